"""The paper's preset, iteration by iteration, for several schedules. It takes over a CPU hour.

Each finished run is kept in the output folder, and `paper-scheme.png` shows them all.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from astropy.table import Table
from conditions import cached, companions_of, found
from matplotlib.figure import Figure
from scipy import ndimage

from hcbi import Inference, Simulation
from hcbi._runtime.mpi import Team
from hcbi._runtime.progress import Progress
from hcbi.inference import presets
from hcbi.inference.problem import pose
from hcbi.inference.search.evidence import on_sky
from hcbi.inference.variational.posterior import Posterior
from hcbi.model.operators import evaluate

SKY = Simulation(seed=745, layout="paper")
PAPER = presets.PRESETS["paper"]
#: The frames, the iterations, the pairs of samples, and the span of the fading if there is any.
RUNS = {
    "600 frames, fading from 0.2 to 0.7": (600, 40, 1, (0.2, 0.7)),
    "600 frames, no auxiliary": (600, 40, 1, None),
    "100 frames, fading from 0.2 to 0.7": (100, 40, 1, (0.2, 0.7)),
    "100 frames, no auxiliary": (100, 40, 1, None),
    "100 frames, fading from 0.05 to 0.3": (100, 40, 1, (0.05, 0.3)),
    "100 frames, fading from 0.5 to 0.95": (100, 40, 1, (0.5, 0.95)),
    "100 frames, fading from 0.2 to 0.7, 4 pairs": (100, 40, 4, (0.2, 0.7)),
    "600 frames, fading from 0.05 to 0.3, 2 pairs": (600, 40, 2, (0.05, 0.3)),
    "100 frames, fading from 0.2 to 0.7, twice as long": (100, 80, 1, (0.2, 0.7)),
}


def trace(frames: int, iterations: int, pairs: int, fading: tuple[float, float] | None) -> Table:
    """The state of the object after each iteration."""
    schedule = replace(PAPER.schedule, fading=fading or PAPER.schedule.fading)
    presets.PRESETS["paper"] = PAPER._replace(schedule=schedule)
    choices = {"iterations": iterations, "sample_pairs": pairs, "auxiliary": bool(fading)}
    problem = pose(cached(SKY).part(slice(frames)), Inference(preset="paper", **choices))
    model, (places, contrasts) = problem.model, companions_of(SKY)
    posterior, grid = Posterior(problem, 0, Team(), Progress(shown=False)), model.grid
    start, rows = time.process_time(), []
    for state in posterior.iterations(presets.prior_draw(model, 0), {}):
        sky = evaluate(model.sky, state["mean"]) / evaluate(model.flux, state["mean"])
        sky, sigma = sky * (grid.radius > 1), grid.core_sigma
        seen = on_sky(2 * np.pi * sigma**2 * ndimage.gaussian_filter(sky, sigma), grid)
        apart = abs(seen.offsets - places[:, None, None])
        shares = np.sum(sky * (apart < grid.instrument.resolution), (1, 2)) / contrasts
        clear = (apart.min(0) > 20) & (abs(abs(seen.offsets) - 240) < 90)
        rows.append(
            {
                "cpu_s": time.process_time() - start,
                "chi2": state["chi2"][-1],
                "depth": [np.nan, *sorted(contrasts)[::-1]][found(seen, places)],
                "brightest": shares[contrasts.argmax()],
                "highest_false": seen.values[clear].max(),
            }
        )
    return Table(rows)


def plot(traces: dict[str, Table]) -> Figure:
    labels = {
        "depth": "depth of the object (simulated)",
        "highest_false": "highest false peak",
        "chi2": "χ² per pixel",
    }
    figure = Figure((10, 6), layout="constrained")
    axes = figure.subplots(2, 3, sharex="row", sharey="col")
    for name, table in traces.items():
        row = axes[int(name.startswith("100"))]
        for ax, (column, label) in zip(row, labels.items(), strict=True):
            ax.plot(1 + np.arange(len(table)), table[column], label=name, linewidth=1)
            ax.set(ylabel=label, yscale="linear" if column == "chi2" else "log")
        row[0].legend(fontsize=6, loc="upper right")
    axes[0, 0].set_ylim(4e-4, 3e-2)
    axes[0, 2].set_ylim(1, 2)
    for ax in axes[:, 0]:
        ax.axhline(6e-4, color="k", linestyle=":", linewidth=1)
    figure.supxlabel("iteration; the dotted line is the paper's limit on sky, with 600 frames")
    return figure


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("output", type=Path)
folder = parser.parse_args().output
folder.mkdir(parents=True, exist_ok=True)
traces = {}
for name, run in RUNS.items():
    if not (path := folder / f"{name}.ecsv").exists():
        trace(*run).write(path)
    traces[name] = Table.read(path)
    print(name, *(f"{key} {value:.3g}" for key, value in dict(traces[name][-1]).items()), sep="; ")
plot(traces).savefig(folder / "paper-scheme.png", dpi=110)
