"""Frames per second and memory of the quick methods, on a long observation of 200 x 200 frames.

The observation is one simulated cube of 2400 frames in plain 16-bit FITS, given many times.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from astropy.io import fits
from conditions import cached_file

from hcbi import Simulation

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--frames", type=int, default=100_000)
parser.add_argument("--ranks", type=int, default=0, help="under mpiexec; by default threads")
parser.add_argument("--cube", type=Path, help="in place of the simulated one")
parser.add_argument(
    "methods", nargs="*", default=["mean,sfi,dark-speckle", "mean,sfi,dark-speckle,rr,det,lam"]
)
options = parser.parse_args()
with tempfile.TemporaryDirectory() as folder:
    cube = options.cube or Path(folder, "cube.fits")
    if not options.cube:
        fits.writeto(cube, fits.getdata(cached_file(Simulation(seed=700, frames=2400))))
    copies = [cube] * -(-options.frames // fits.getval(cube, "NAXIS3"))
    mpi = [Path(sys.executable).with_name("mpiexec"), "-n", str(options.ranks)] * bool(
        options.ranks
    )
    for methods in options.methods:
        flags = f"--instrument forerunner --frames 0:{options.frames} --methods {methods}".split()
        command = [*mpi, sys.executable, "-m", "hcbi", "run", *copies, *flags]
        start, quiet = time.perf_counter(), subprocess.DEVNULL
        job = subprocess.Popen([*command, "-o", Path(folder, methods)], stdout=quiet, stderr=quiet)
        _, status, usage = os.wait4(job.pid, 0)
        if status:
            raise SystemExit("hcbi run failed")
        wall, cpu = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
        print(
            f"{methods}: {options.frames / wall:.0f} frames a second, {options.frames / cpu:.0f} "
            f"a CPU second, {usage.ru_maxrss * 1024 / 1e9:.2f} GB in one process"
        )
