"""How often companion-free simulated sequences yield a candidate."""

import numpy as np
from conditions import cached, options, varied

from hcbi import Search, Settings, detect
from hcbi.observations.result import NOT_FOUND

LEVELS = (0.01, 0.1, 0.5)

arguments = options(__doc__, first=900, count=100)
settings = Settings(methods=arguments.methods, search=Search(false_alarm=max(LEVELS)))
lowest: dict[str, list[float]] = {}
close = failures = 0
for seed in arguments.seeds:
    result = detect(cached(varied(seed, arguments.frames)), settings)
    failures += NOT_FOUND in result.notes
    for name, detection in result.findings.detections.items():
        peaks = settings.search.peaks(detection)
        lowest.setdefault(name, []).append(min((peak.false_alarm for peak in peaks), default=1))
    table = result.findings.candidates
    for row in table[table["false_alarm"] <= LEVELS[0]]:
        print(f"seed {seed}: S/N {row['snr']:.1f} at {row['separation_mas']:.0f} mas", flush=True)
    close += any(table["separation_mas"].value < 150)

print(f"Sequences with a false candidate, of {arguments.count} of {arguments.frames} frames")
print(f"{'threshold':14}", *(f"{level:5.0%}" for level in LEVELS))
for name, chances in lowest.items():
    print(f"{name:14}", *(f"{np.sum(np.less_equal(chances, level)):5}" for level in LEVELS))
print(f"At {max(LEVELS):.0%}, combined has one inside 150 mas in {close}.")
if "hcbi" in arguments.methods:
    print(f"HCBI did not find the wavefront in {failures}.")
