"""The depth of VIP's ADI beside ours, on simulated ladders.

ADI needs a turning field, so it gets the same air and light with the sky turning by 30 degrees in
0.6 s. On the sky that would take many minutes. The other methods get a field that stands still.
"""

import argparse
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from conditions import cached, cached_file, companions_of, depths

from hcbi import Settings, Simulation, detect
from hcbi.methods import sky_map
from hcbi.methods.background import remove_background, smooth
from hcbi.methods.noise import standardise

TURN = 30.0  # degrees
VIP = """
import numpy as np
from vip_hci.psfsub import median_sub, pca
cube, angles = np.load("in.npz").values()
options = dict(imlib="opencv", interpolation="lanczos4", collapse="mean", verbose=False)
maps = {f"PCA {n}": pca(cube, angles, ncomp=n, **options) for n in (3, 10, 30, 100)}
np.savez("out.npz", median=median_sub(cube, angles, **options), **maps)
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("python", type=Path, help="that of an environment with vip_hci and OpenCV")
parser.add_argument("--seeds", type=int, nargs="+", default=[761, 762])
options = parser.parse_args()
rows: dict[str, list] = {}
for seed in options.seeds:
    still = Simulation(seed=seed, layout="ladder")
    turning = replace(still, rotation=TURN / 0.6)
    found = detect(cached(still), Settings(methods=("dark-speckle", "hcbi"))).findings.detections
    maps = {name: found[name].snr for name in ("dark-speckle", "hcbi")}
    frames, angles = cached(turning), np.loadtxt(cached_file(turning).with_suffix(".angles.txt"))
    kept = frames.valid.any((1, 2))
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "in.npz"), frames.electrons[kept], angles[kept])
        subprocess.run([options.python.absolute(), "-c", VIP], cwd=folder, check=True)
        for name, image in np.load(Path(folder, "out.npz")).items():
            # VIP's maps get the filters that ours have.
            sky = smooth(remove_background(sky_map(frames, image.astype(float), name)), 0.45)
            maps[f"VIP {name}"] = standardise(sky)[0]
    for name, sky in maps.items():
        rows.setdefault(name, []).append(depths(sky, *companions_of(still)))
print(f"{'Geometric means':16} depth   3 sigma")
for name, values in rows.items():
    print(f"{name:16}", *(f"{x:.1e}" for x in np.exp(np.log(values).mean(0))))
