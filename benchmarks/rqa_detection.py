"""The S/N that RQA gives injected companions of 1e-3 at 150-320 mas, under several conditions."""

from dataclasses import replace

import numpy as np
from conditions import cached, options

from hcbi import Recurrence, Simulation
from hcbi.compare import Survey
from hcbi.methods import quick_methods, sky_map
from hcbi.methods.probing import scatter_places
from hcbi.methods.series import smoothed
from hcbi.skymap.regrid import sample

# Changes to the simulation, and to the camera.
CONDITIONS = {
    "steady": ({}, {}),
    "8 bursts a second": ({"bursts": 8.0}, {}),
    "bursts of 3x seeing": ({"bursts": 8.0, "burst_seeing": 3.0}, {}),
    "gain of 4 e/ADU": ({}, {"gain": 4.0}),
    "read noise of 0.2 e": ({}, {"read_noise": 0.2}),
    "read noise of 5 e": ({}, {"read_noise": 5.0}),
    "10x fainter": ({"photons": 1.4e4}, {}),
    "10x fainter, 0.2 e": ({"photons": 1.4e4}, {"read_noise": 0.2, "gain": 0.1}),
    "10x brighter": ({"photons": 1.4e6}, {}),
}
CONTRAST = 1e-3


def after_smoothing(method):
    def smoothed_first(sequence):
        frames = np.nan_to_num(smoothed(sequence, space=0.3, time=0.8))
        return method(replace(sequence, electrons=frames))

    return smoothed_first


arguments = options(__doc__, first=700, count=1, frames=1000)
ours, paper = quick_methods(), quick_methods(Recurrence(recipe="paper"))
methods = {f"paper {name}": paper[name] for name in ("rr", "det", "lam")}
methods |= {"smoothed rr": after_smoothing(paper["rr"])}
methods |= {name: ours[name] for name in ("rr", "det", "lam", "sfi")}
print(f"{'':20}", *(f"{name:>11}" for name in methods))
for label, (air, camera) in CONDITIONS.items():
    heights = []
    for seed in arguments.seeds:
        sequence = cached(Simulation(seed=seed, frames=arguments.frames, **air), **camera)
        grid = sky_map(sequence, np.ones(sequence.electrons.shape[1:]), "grid")
        ring = abs(abs(grid.offsets) - 235) < 85
        places = scatter_places(grid, np.random.default_rng(seed), nearest=1.8, within=ring)
        survey = Survey.of(sequence, methods, seed=seed)
        seen = survey.again(methods, places, np.full(len(places), CONTRAST), seed=seed)
        rises = (seen[n].snr.values - survey.detections[n].snr.values for n in methods)
        heights.append([np.nanmean(sample(grid.like(rise), places)) for rise in rises])
    print(f"{label:20}", *(f"{height:11.1f}" for height in np.mean(heights, 0)), flush=True)
