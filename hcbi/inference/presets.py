"""The two ways to fill the model's parts, each with a starting point and a schedule.

The paper states no hyperparameters, sample counts or fading schedule. Those here are ours.
"""

from collections.abc import Callable
from dataclasses import replace

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.inference.observed import Observed
from hcbi.inference.own_fit import phase_latents
from hcbi.inference.own_priors import OwnPriors
from hcbi.inference.search.first_guess import CUTOFF, Guess
from hcbi.inference.search.sources import plain_sources
from hcbi.inference.search.tally import Start
from hcbi.inference.settings import Inference
from hcbi.inference.variational.mgvi import Schedule, Steps
from hcbi.model import (
    Grid,
    Model,
    Object,
    Screen,
    make_floor,
    make_matern_screen,
    make_object,
    make_pixels,
    make_screen,
    make_series,
    make_static_screen,
)
from hcbi.model.atmosphere import from_modes
from hcbi.model.auxiliary import make_auxiliary_screen
from hcbi.model.object import Render, make_sources, pixel_latents
from hcbi.model.operators import constant

JITTER = 0.05  # λ/D, left after registration
# Scales of the inverse-gamma pixels. By default point sources carry all that is significant.
PAPER_PIXELS, DEFAULT_PIXELS = 1e-7, 1e-10


SCHEDULES = {"default": Schedule(1, 2, 12, 1, 4), "paper": Schedule(12, 1, 15, 3, 10)}
# Where the hot start has sampled another model than the user's, the way left to go is longer.
SCHEDULES["own"] = Schedule(4, 2, 12, 2, 12)


def schedule(inference: Inference, own: OwnPriors) -> Schedule:
    """The preset's schedule, with what the user has set."""
    chosen = {
        name: getattr(inference, name) for name in ("iterations", "sample_pairs", "sampling_steps")
    }
    kind = "own" if inference.preset == "default" and not own.in_chain else inference.preset
    return replace(SCHEDULES[kind], **{k: v for k, v in chosen.items() if v})


def _model(
    grid: Grid,
    own: OwnPriors,
    flux: float,
    companions: ift.Operator,
    atmosphere: Screen,
    flicker: float,
) -> Model:
    """What the presets share, with the user's priors in their places."""
    if own.object:
        excess = own.object.excess(grid)
        companions = companions + excess if own.object.companions else excess
    x, y = (make_series(grid, f"jitter_{x}", JITTER * grid.instrument.resolution) for x in "xy")
    return Model(
        grid,
        make_object(grid, flux, companions),
        own.atmosphere or atmosphere,
        x,
        y,
        make_series(grid, "alpha", max(flicker, 0.003)),
        object=own.object or Object(),
        telescope=own.telescope,
        detector=own.detector,
        parameters=own.parameters,
    )


def _flicker(observed: Observed) -> float:
    flux = observed.data.sum((1, 2))[observed.weight.any((1, 2))]
    return float(flux.std() / flux.mean() / 2)


def paper_model(observed: Observed, guess: Guess, inference: Inference, own: OwnPriors) -> Model:
    """One Matérn path length and an auxiliary one, in one colour, and inverse-gamma pixels."""
    grid, cutoff = observed.grid, CUTOFF / guess.lifetime
    rms = float(np.sqrt(guess.moving.mean() + guess.static.mean()))
    pixels = make_pixels(grid, PAPER_PIXELS, inference.inner_radius)
    atmosphere = make_matern_screen(
        grid, "atmosphere", space=(rms, 12.0, 1.5), time=(1.0, cutoff / 2, 1.5)
    )
    model = _model(grid, own, 1.05 * observed.flux, pixels, atmosphere, _flicker(observed))
    if not inference.auxiliary:
        return model
    return replace(model, auxiliary=make_auxiliary_screen(grid, rms, cutoff))


def paper_latents(
    model: Model, observed: Observed, guess: Guess, inference: Inference, seed: int
) -> dict[str, NDArray]:
    """Path lengths drawn from the prior, and a lit pixel at every peak of the mean frame.

    A flat wavefront is a saddle of the likelihood. A false pixel fades in a few steps, whereas
    the wavefront would absorb a companion long before a dark pixel had grown to it.
    """
    rng, contrast = np.random.default_rng((seed, 4)), np.zeros_like(observed.image)
    peaks = plain_sources(observed, guess, inference.inner_radius, 2.0)
    x, y = (np.rint(peaks[:, :2]).astype(int) + model.grid.side // 2).clip(0, model.grid.side - 1).T
    contrast[y, x] = peaks[:, 2]
    screens = filter(None, (model.atmosphere, model.auxiliary))
    latents = {
        key: rng.standard_normal(space.shape)
        for screen in screens
        for key, space in screen.phase.domain.items()
        if key not in model.hyperparameters
    }
    return latents | {"pixels": pixel_latents(contrast, PAPER_PIXELS)}


def default_model(
    observed: Observed, start: Start, inference: Inference, priors: Callable[[Grid], OwnPriors]
) -> Model:
    """The hot start's spectra, a static aberration, a floor, and its sources among the pixels."""
    grid = replace(observed.grid, transmission=start.transmission)
    own, precision = priors(grid), np.float32 if inference.tuned else np.float64
    companions, sources = make_pixels(grid, DEFAULT_PIXELS, inference.inner_radius), None
    if len(start.sources):
        sources = make_sources(start.sources)
        companions = companions + Render(len(start.sources), grid.side) @ sources
    flux, alpha = _photometry(start)
    atmosphere = make_screen(grid, start.moving_power.astype(precision))
    return replace(
        _model(grid, own, flux, companions, atmosphere, float(alpha.std())),
        static=make_static_screen(grid, start.static_power),
        floor=make_floor(grid, start.floor),
        sources=sources,
    )


def first_model(observed: Observed, guess: Guess, inference: Inference, own: OwnPriors) -> Model:
    """The preset's model before anything is fitted. The default one has the guessed spectra."""
    if inference.preset == "paper":
        return paper_model(observed, guess, inference, own)
    grid = observed.grid
    pixels = make_pixels(grid, DEFAULT_PIXELS, inference.inner_radius)
    atmosphere = make_screen(grid, guess.moving)
    return replace(
        _model(grid, own, 1.05 * observed.flux, pixels, atmosphere, _flicker(observed)),
        static=make_static_screen(grid, guess.static),
        floor=make_floor(grid, guess.floor),
    )


def default_latents(
    model: Model, observed: Observed, start: Start, own: dict[str, NDArray]
) -> dict[str, NDArray]:
    """The hot start's mean wavefront, the α(t) of its fluxes, and its fit of the `own` priors."""
    lit, alpha = start.flux > 0, _photometry(start)[1]
    precision = constant(4 * start.flux.astype(float) * lit)
    energy = ift.GaussianEnergy(constant(alpha), ift.makeOp(precision, sampling_dtype=float))
    posterior = ift.StandardHamiltonian(energy @ model.alpha)
    spectrum = sorted(model.hyperparameters & set(posterior.domain.keys()))
    linear = ift.EnergyAdapter(
        ift.full(posterior.domain, 0.0), posterior, spectrum, want_metric=True
    )
    problem = ift.QuadraticEnergy(linear.position, linear.metric, -linear.gradient)
    solver = ift.ConjugateGradient(Steps(100))
    screen, static = model.atmosphere, start.static / np.sqrt(start.static_power, dtype=float)
    if screen.key:
        # Cold, the chain has had the screen's own spectrum.
        precision = getattr(screen.amplitude, "dtype", float)
        moving = {screen.key: start.moving / np.sqrt(start.moving_power, dtype=precision)}
    else:
        moving = phase_latents(screen, from_modes(model.grid)(constant(start.moving)).val, observed)
    return solver(problem)[0].position.val | own | moving | {"static": static}


def _photometry(start: Start) -> tuple[float, NDArray]:
    """The star's typical electrons in a frame, and α(t), which is zero for dropped frames."""
    lit = start.flux > 0
    flux = np.exp(np.log(start.flux[lit], dtype=float).mean())
    return float(flux), 0.5 * np.log(np.where(lit, start.flux / flux, 1.0))
