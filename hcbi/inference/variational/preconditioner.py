"""A diagonal likeness of the posterior's metric, without which conjugate gradients crawl."""

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.inference.observed import Observed
from hcbi.inference.search.first_guess import phase_information
from hcbi.model import Model, Screen
from hcbi.model.fused.convolution import Convolution
from hcbi.model.operators import constant

PROBES = 12


def metric_diagonal(
    model: Model, observed: Observed, mean: ift.MultiField, likelihood: ift.Operator, *, fade: float
) -> dict[str, NDArray]:
    """1 + the Fisher information on each latent. Draws from NIFTy's current random stream.

    The information on each part of the model is known in closed form. It is carried back to the
    latents exactly for a screen's modes, and by random probes of the part's prior for the rest.
    The latents of a user's telescope or detector take probes of the whole `likelihood`.
    """
    grid, rng = observed.grid, ift.random.current_rng()
    convolution, modes = Convolution(grid), phase_information(observed)
    light, cells = observed.image.clip(0), (grid.aperture / grid.aperture.max()) ** 2
    precision = observed.weight.sum(0) / (light + grid.read_variance)
    psf = convolution.spectrum(light / observed.flux).conj()
    tilt = modes[0, 1] * (cells * grid.tilts[0] ** 2).sum()
    information = {
        "sky": precision,
        "floor": precision,
        "alpha": 4 * (precision * light**2).sum() / grid.frames,
        "jitter_x": tilt,
        "jitter_y": tilt,
        "static": grid.frames * modes,
        "atmosphere": (1 - fade) ** 2 * modes,
        "auxiliary": fade**2 * modes,
    }
    diagonal = {key: np.ones(value.shape) for key, value in mean.items()}
    for name, part in model.parts(auxiliary=fade > 0).items():
        screen, known = getattr(model, name), information[name]
        probed = set(part.domain.keys()) if screen is not None else set()
        if isinstance(screen, Screen):
            if screen.key:
                diagonal[screen.key] += known * screen.power(mean)
            probed, known = probed - {screen.key}, cells * known.mean()
        if not probed:
            continue
        jacobian = part(ift.Linearization.make_var(mean.extract(part.domain))).jac
        for _ in range(PROBES):
            noise = np.sqrt(known) * rng.standard_normal(part.target.shape)
            if name == "sky":
                noise = convolution.transfer_adjoint(psf * convolution.spectrum(noise)).astype(
                    float
                )
            pulled = jacobian.adjoint(constant(noise)).val
            for key in probed:
                diagonal[key] += pulled[key] ** 2 / PROBES
    own = {key for part in (model.telescope, model.detector) if part for key in part.domain.keys()}  # noqa: SIM118
    if own := own & set(diagonal):
        fisher = likelihood(ift.Linearization.make_var(mean, want_metric=True)).metric
        for _ in range(PROBES):
            pulled = fisher.draw_sample().val
            for key in own:
                diagonal[key] += pulled[key] ** 2 / PROBES
    return diagonal
