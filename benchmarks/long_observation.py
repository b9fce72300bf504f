"""Time, memory and depth of 6000 simulated frames against their first 600.

The second run adds nine segments to the first. Noise is the rms of the contrast at 150-330 mas,
away from the true companions.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from astropy.table import Table
from command import measure
from conditions import cached_file

from hcbi import Simulation
from hcbi.compare import Detection
from hcbi.skymap.regrid import sample

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--methods", default="mean,sfi,dark-speckle,rr,det,lam,hcbi")
parser.add_argument("--rotation", type=float, default=0.0, help="in degrees per second")
parser.add_argument("--frames", type=Path, help="a `ladder` simulation, in place of a new one")
parser.add_argument("--output", type=Path, default=tempfile.mkdtemp())
options = parser.parse_args()
simulation = Simulation(seed=710, frames=6000, layout="ladder", rotation=options.rotation)
frames, output = options.frames or cached_file(simulation), options.output
truth = json.loads(frames.with_suffix(".truth.json").read_text())["companions"]
places = np.array([complex(c["dx_mas"], c["dy_mas"]) for c in truth])
contrasts = np.array([c["contrast"] for c in truth])
flags = ["--instrument", "forerunner", "--bin", "2", "--methods", options.methods, "-o", output]
if options.rotation:
    flags += ["--angles", frames.with_suffix(".angles.txt")]

first: dict[str, float] = {}
for count in (600, 6000):
    cost = measure(["run", frames, "--frames", f"0:{count}", *flags])
    print(f"Up to {count} frames: {cost}")
    for name in options.methods.split(","):
        found = Detection.read(output / "maps" / f"{name}.fits")
        sky = found.snr.like(found.snr.values * found.contrast_error.values)
        empty = (abs(sky.offsets[..., None] - places).min(-1) > 30) & (
            abs(abs(sky.offsets) - 240) < 90
        )
        noise = np.sqrt(np.nanmean(sky.values[empty] ** 2))
        gain = first.setdefault(name, noise) / noise
        read = np.median(sample(sky, places[8:20]) / contrasts[8:20])
        print(f"  {name:13} noise {noise:.2e}, {gain:.2f} times lower; faint ones read {read:.2f}")
    table = Table.read(output / "candidates.ecsv")
    misses = abs((table["dx_mas"].value + 1j * table["dy_mas"].value)[:, None] - places)
    rows, nearest = table[misses.min(1) < 12], misses.argmin(1)[misses.min(1) < 12]
    pulls = [
        np.sqrt(np.mean(((rows[name].value - true) / rows[f"{name}_err"].value) ** 2))
        for name, true in (("dx_mas", places[nearest].real), ("contrast", contrasts[nearest]))
    ]
    print(
        f"  {len(rows)} of {len(truth)} found, down to {contrasts[nearest].min(initial=1):.1e}, "
        f"and {len(table) - len(rows)} false; rms error over the stated one: {pulls[0]:.1f} in dx, "
        f"{pulls[1]:.1f} in contrast",
        flush=True,
    )
