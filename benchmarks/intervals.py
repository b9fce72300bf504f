"""How often the 68% intervals of the candidates hold the truth, over simulated companions."""

from dataclasses import replace

import numpy as np
from conditions import cached, options, varied

from hcbi import Companion, Settings, detect
from hcbi.compare.findings import limit_map
from hcbi.methods.probing import scatter_places
from hcbi.skymap.regrid import sample

#: Contrasts lie between these multiples of the limit.
FAINTEST, BRIGHTEST = 1.2, 8

arguments = options(__doc__, first=800, count=30)
settings = Settings(methods=arguments.methods)
pulls, brightness, injected, false = [], [], 0, 0
for seed in arguments.seeds:
    simulation, rng = varied(seed, arguments.frames), np.random.default_rng([seed, 5])
    empty = detect(cached(simulation), settings).findings
    limit = limit_map(empty.detections["combined"], settings.search)
    places = scatter_places(limit, rng, nearest=1.8, apart=8)
    limits = sample(limit, places, order=1)
    factors = FAINTEST * (BRIGHTEST / FAINTEST) ** rng.uniform(size=len(places))
    chosen = rng.permutation(np.flatnonzero(limits * factors < 0.05))[:10]
    places, contrasts = places[chosen].round(1), (limits * factors)[chosen].round(6)
    # The companions go through the simulator's optics, not through the pipeline's own injection.
    companions = tuple(map(Companion, places.real, places.imag, contrasts))
    sequence = cached(replace(simulation, companions=companions))
    injected += len(companions)
    for row in detect(sequence, settings).findings.candidates:
        misses = abs(places - complex(row["dx_mas"], row["dy_mas"]))
        if misses.min() > sequence.instrument.resolution:
            false += 1
            continue
        place, contrast = places[misses.argmin()], contrasts[misses.argmin()]
        turn = row["position_angle_deg"] - np.degrees(np.arctan2(-place.real, place.imag))
        errors = {
            "dx_mas": row["dx_mas"] - place.real,
            "dy_mas": row["dy_mas"] - place.imag,
            "separation_mas": row["separation_mas"] - abs(place),
            "position_angle_deg": (turn + 180) % 360 - 180,
            "contrast": row["contrast"] - contrast,
        }
        pulls.append([error / row[f"{name}_err"] for name, error in errors.items()])
        brightness.append(factors[chosen][misses.argmin()])

print(f"{len(pulls)} of {injected} companions were found, and {false} false ones")
print(f"{'':20} covered  faint half  bright half  mean error / sigma")
faint = np.less(brightness, np.median(brightness))
for name, pull in zip(errors, np.transpose(pulls), strict=True):
    shares = (np.mean(abs(part) <= 1) for part in (pull, pull[faint], pull[~faint]))
    print(f"{name:16}", *(f"{share:11.0%}" for share in shares), f"{pull.mean():12.2f}")
