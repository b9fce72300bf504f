"""What `hcbi run --dry-run` predicts, beside what the run then takes. Needs a quiet machine."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from conditions import cached_file

from hcbi import Simulation

JOBS = {
    "quick-600": "--frames 0:600 --methods mean,sfi,dark-speckle,rr,det,lam",
    "quick-2400": "--methods mean,sfi,dark-speckle",
    "hcbi-100": "--frames 0:100",
    "hcbi-600": "--frames 0:600 --bin 2",
    "hcbi-1200": "--frames 0:1200 --bin 2",
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default all")
names = parser.parse_args().jobs or JOBS
frames = cached_file(Simulation(seed=700, frames=2400))
for name in names:
    command = [sys.executable, "-m", "hcbi", "run", frames, "--instrument", "forerunner"]
    command += JOBS[name].split()
    print(name, subprocess.check_output([*command, "--dry-run"], text=True), sep=": ", end="")
    with tempfile.TemporaryDirectory() as output:
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        job = subprocess.Popen([*command, "-o", output], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        raise SystemExit("hcbi run failed")
    print(f"Measured: {time.perf_counter() - start:.1f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB\n")
