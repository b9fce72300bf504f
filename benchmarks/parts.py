"""What a user's telescope and a user's detector measure, and cost beside the default model."""

import argparse
import time
from dataclasses import replace

import nifty8 as ift
import numpy as np
from conditions import cached

from hcbi import Companion, Inference, Sequence, Simulation
from hcbi import priors as p
from hcbi.inference import reconstruct
from hcbi.model import Grid
from hcbi.model.operators import Linear

GHOST, GHOST_PIXELS, LOSS = 0.02, 10, 0.05


def ghostly(grid: Grid, phase: ift.Operator) -> tuple[ift.Operator, dict]:
    psf, share = p.make_psf(grid, phase), p.normal("ghost", 0.0, 0.1)
    there, back = (lambda x, n=n: np.roll(x, n, 2) for n in (GHOST_PIXELS, -GHOST_PIXELS))
    ghost = Linear(psf.target, psf.target, there, back) @ psf
    return psf + (p.broadcast(psf.target, 0, 1, 2) @ share) * ghost, {"ghost": share}


def jobs(sky: Simulation) -> dict[str, tuple[Sequence, Inference]]:
    plain = cached(sky)
    full = float(plain.electrons.max((1, 2)).mean())

    def bent(grid: Grid, light: ift.Operator) -> tuple[ift.Operator, dict]:
        loss = p.normal("loss", 0.0, 0.1)
        lost = (p.broadcast(light.target, 0, 1, 2) @ loss) * (light**2).scale(1 / full)
        return light - lost, {"loss": loss}

    ghost = Companion(GHOST_PIXELS * plain.instrument.pixel_scale, 0.0, GHOST)
    electrons = plain.electrons - np.float32(LOSS / full) * plain.electrons**2
    return {
        "default": (plain, Inference()),
        "ghost": (cached(replace(sky, companions=(ghost,))), Inference(telescope=ghostly)),
        "loss": (replace(plain, electrons=electrons), Inference(detector=bent)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[821, 822, 823])
    parser.add_argument("--frames", type=int, default=300)
    parser.add_argument("--side", type=int, default=128, help="before binning by 2")
    options = parser.parse_args()
    print(f"The ghost is {GHOST}, and the detector loses {LOSS} at the star's peak.")
    for seed in options.seeds:
        seconds = []
        for name, job in jobs(
            Simulation(seed=seed, frames=options.frames, side=options.side)
        ).items():
            start = time.process_time()
            fit = reconstruct(*job, progress=False)
            seconds.append(time.process_time() - start)
            values = [f"{row['mean']:.4f} ± {row['std']:.4f}" for row in fit.parameters]
            cost = f"{seconds[-1]:.0f} CPU s, {seconds[-1] / seconds[0]:.2f} x"
            print(f"{seed} {name:8} {cost}", *values, flush=True)
