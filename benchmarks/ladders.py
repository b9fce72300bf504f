"""Depth, listed depth and pulls of `hcbi run` on a folder of simulated ladders, from any simulator.

The folder holds CONDITION-SEED.fits with its .instrument.toml and .truth.json, and any
.unocculted.fits or .settings.toml, as `hcbi simulate` writes them. Results are kept beside them,
and a second call only reads those.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

import numpy as np
from astropy.table import Table
from command import measure
from conditions import FORERUNNER, found, read_companions

from hcbi.compare import Detection

QUICK = ("mean", "sfi", "dark-speckle", "rr")
MATCH_MAS = 9.0


def run(path: Path) -> tuple[Path, float]:
    """The folder of results, and the CPU seconds that it took."""
    output, cost = path.with_suffix(".result"), path.with_suffix(".cpu")
    if not cost.exists():
        flags = {"instrument": ".instrument.toml", "unocculted": ".unocculted.fits"}
        files = {flag: path.with_suffix(end) for flag, end in flags.items()}
        files["config"] = path.with_suffix(".settings.toml")
        words = [f"--{flag}={file}" for flag, file in files.items() if file.exists()]
        cost.write_text(json.dumps(measure(["run", path, *words, "-o", output], 0, 1).cpu_seconds))
    return output, json.loads(cost.read_text())


def scores(path: Path) -> dict[str, float]:
    (output, seconds), (places, contrasts) = run(path), read_companions(path)
    ladder, figures = [np.inf, *sorted(contrasts, reverse=True)], {"seconds": seconds}
    for name in (*QUICK, "hcbi"):
        sky = Detection.read(output / "maps" / f"{name}.fits").snr
        # The ladder's separations grow with λ/D.
        zoom = sky.resolution / FORERUNNER.resolution
        figures[name] = ladder[found(sky, places, zoom)]
    table = Table.read(output / "candidates.ecsv")
    apart = abs(np.array(table["dx_mas"] + 1j * table["dy_mas"])[:, None] - places)
    true, which = apart.min(1) <= MATCH_MAS * zoom, apart.argmin(1)
    pulls = np.array((table["contrast"] - contrasts[which]) / table["contrast_err"])[true]
    listed = ladder[len(set(which[true]))]
    return figures | {"listed": listed, "pulls": np.mean(pulls**2) ** 0.5, "false": np.sum(~true)}


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path)
conditions = defaultdict(list)
for truth in sorted(parser.parse_args().folder.glob("*.truth.json")):
    name = truth.name.removesuffix(".truth.json")
    conditions[name.rpartition("-")[0]].append(scores(truth.with_name(f"{name}.fits")))
print("| Condition | Seeds | Best quick depth | HCBI's depth | Listed | Pulls | False | CPU |")
for name, runs in conditions.items():
    mean = {
        key: np.prod([one[key] for one in runs], dtype=float) ** (1 / len(runs)) for key in runs[0]
    }
    contrasts = min(mean[one] for one in QUICK), mean["hcbi"], mean["listed"]
    cells = [name, len(runs), *(f"{x:.1e}".replace("e-0", "e-") for x in contrasts)]
    cells += [f"{mean['pulls']:.1f}", sum(one["false"] for one in runs), f"{mean['seconds']:.0f} s"]
    print("|", " | ".join(map(str, cells)), "|")
