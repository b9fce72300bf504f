"""Time and memory of `hcbi run` from the FITS file to the report."""

import argparse
import tempfile

from command import measure
from conditions import cached_file

from hcbi import Simulation
from hcbi.settings import QUICK


def run(frames: int, *flags: str) -> list:
    path = cached_file(Simulation(seed=700, frames=frames, layout="paper"))
    return ["run", path, "--instrument", "forerunner", *flags]


# The command's words, then any MPI ranks and threads.
JOBS = {
    "demo": lambda: (["demo"],),
    "100": lambda: (run(100, "--bin", "2"),),
    "100-unbinned": lambda: (run(100),),
    "600": lambda: (run(600, "--bin", "2"),),
    "600-unbinned": lambda: (run(600),),
    "600-one-thread": lambda: (run(600, "--bin", "2"), 1, 1),
    "600-two-ranks": lambda: (run(600, "--bin", "2"), 2, 1),
    "quick-600": lambda: (run(600, "--bin", "2", "--methods", ",".join(QUICK)),),
    "quick-2400": lambda: (run(2400, "--methods", ",".join(QUICK)),),
}
parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("jobs", nargs="*", help=f"of {', '.join(JOBS)}; by default all")
for name in parser.parse_args().jobs or JOBS:
    words, *team = JOBS[name]()
    with tempfile.TemporaryDirectory() as output:
        cost = measure([*words, "-o", output], *team)
    print(f"{name:16}{cost}", flush=True)
