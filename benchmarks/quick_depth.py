"""How deep each map goes on simulated ladders of 24 companions, judged by ranks alone.

The depth is the contrast of the n-th brightest companion, n being the mean number found.
"""

from dataclasses import replace

import numpy as np
from conditions import cached, companions_of, found, options, varied

from hcbi import Settings, detect

arguments = options(__doc__, first=600, count=12, frames=600)
counts: dict[str, list[int]] = {}
for seed in arguments.seeds:
    simulation = replace(varied(seed, arguments.frames), layout="ladder")
    places, contrasts = companions_of(simulation)
    findings = detect(cached(simulation), Settings(methods=arguments.methods)).findings
    for name, sky in (
        {n: d.snr for n, d in findings.detections.items()} | findings.products
    ).items():
        counts.setdefault(name, []).append(found(sky, places))

ladder = np.log(sorted(contrasts, reverse=True))
print(f"{'':14} found   depth")
for name, numbers in counts.items():
    depth = np.exp(np.interp(np.mean(numbers), np.arange(1, len(ladder) + 1), ladder))
    print(f"{name:14} {np.mean(numbers):5.1f} {depth:8.1e}")
