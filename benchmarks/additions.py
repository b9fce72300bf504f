"""What each addition to the paper's model and scheme is worth, on simulated ladders."""

import argparse
from dataclasses import replace
from functools import partial

import numpy as np
from conditions import cached, companions_of, depths

from hcbi import Inference, Sequence, Simulation
from hcbi.inference import make_model, reconstruct
from hcbi.model import Model, Object, Optics

#: All rows but the first average so many frames, as the default does with these.
CADENCE = 3


def keeping(parts: tuple[str, ...], paper: Model, default: Model) -> Model:
    """The default model with only these of its own parts, and the paper's for the rest."""
    plain = {"atmosphere": paper.atmosphere, "optics": Optics.stated(default.grid)}
    plain |= dict.fromkeys(("static", "shading", "floor"))
    return replace(default, **{name: part for name, part in plain.items() if name not in parts})


def steps(sequence: Sequence) -> dict[str, tuple[Sequence, Inference]]:
    searching = Inference(preset="paper", search=True, cadence=CADENCE)
    paper, default = make_model(sequence, searching), Inference(cadence=CADENCE)
    one_colour = replace(sequence, instrument=replace(sequence.instrument, bandwidth=0))

    def only(*parts: str) -> Inference:
        return replace(default, model=partial(keeping, parts, paper))

    def no_sources(model: Model) -> Model:
        return replace(model, object=Object(companions=False))

    return {
        "the paper's scheme": (sequence, Inference(preset="paper")),
        "+ search": (sequence, searching),
        "+ band": (sequence, only()),
        "+ static aberration": (sequence, only("static")),
        "+ learned wind": (sequence, only("static", "atmosphere")),
        "+ floor, shading, optics": (sequence, default),
        "- band": (one_colour, only("static", "atmosphere")),
        "- point sources": (sequence, replace(default, model=no_sources)),
    }


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, nargs="+", default=[761])
rows: dict[str, list] = {}
for seed in parser.parse_args().seeds:
    sky = Simulation(seed=seed, layout="ladder")
    for name, job in steps(cached(sky)).items():
        fit = reconstruct(*job, posterior=False, progress=False)
        rows.setdefault(name, []).append(row := depths(fit.detection, *companions_of(sky)))
        print(
            f"{seed} {name:26} {row[0]:.1e} {row[1]:.2e} agreement {fit.agreement:.2f}", flush=True
        )
print(f"{'Geometric means':30} depth   3 sigma")
for name, values in rows.items():
    print(f"{name:30}", *(f"{x:.1e}" for x in np.exp(np.log(values).mean(0))))
