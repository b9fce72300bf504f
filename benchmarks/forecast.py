"""What `hcbi run --dry-run` predicts, beside what the run then takes. Needs a quiet machine."""

import argparse
import subprocess
import sys
import tempfile

from command import measure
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
frames = cached_file(Simulation(seed=700, frames=2400, layout="paper"))
for name in names:
    words = ["run", frames, "--instrument", "forerunner", *JOBS[name].split()]
    print(name, flush=True)
    subprocess.run([sys.executable, "-m", "hcbi", *words, "--dry-run"], check=True)
    with tempfile.TemporaryDirectory() as output:
        print(f"Measured: {measure([*words, '-o', output])}\n", flush=True)
