"""Frames per second and memory of the quick methods, on a long observation of 200 x 200 frames.

The observation is one simulated cube of 2400 frames in plain 16-bit FITS, copied many times.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from astropy.io import fits
from command import measure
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
        simulation = Simulation(seed=700, frames=2400, layout="paper")
        fits.writeto(cube, fits.getdata(cached_file(simulation)))
    count = -(-options.frames // fits.getval(cube, "NAXIS3"))
    copies = [shutil.copyfile(cube, Path(folder, f"copy{n}.fits")) for n in range(count)]
    for methods in options.methods:
        flags = f"--instrument forerunner --frames 0:{options.frames} --methods {methods}".split()
        cost = measure(["run", *copies, *flags, "-o", Path(folder, methods)], options.ranks)
        print(f"{methods}: {options.frames / cost.seconds:.0f} frames a second; {cost}", flush=True)
