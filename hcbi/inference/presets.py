"""The two ways to fill the model's parts, each with its schedule for the variational stage.

The paper states no hyperparameters, sample counts or fading schedule. Those here are ours.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.inference.observed import Observed
from hcbi.inference.own_priors import OwnPriors
from hcbi.inference.search.first_guess import CUTOFF, Guess, first_guess
from hcbi.inference.settings import Inference
from hcbi.inference.variational.mgvi import Schedule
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
from hcbi.model.auxiliary import make_auxiliary_screen
from hcbi.model.coronagraph import make_spots
from hcbi.model.effects import make_optics
from hcbi.model.object import pixel_latents, shared_rows
from hcbi.model.operators import Latents, constant, fixed, keys
from hcbi.model.optics import Optics

#: Registration leaves so many λ/D of jitter.
JITTER = 0.05
#: A mask hides the star's flicker. The rms of α is then taken to be this.
FLICKER = 0.01
#: A first guess at the low modes of the aperture's logarithm.
SHADING = 0.1
# The floor's standard deviation is this share of the light, up to so many typical halos. In the
# core it is only what the exposure blurs, or the floor would mimic a change of the core's shape.
FLOOR_SPREAD, FLOOR_REACH = 0.5, 4


def _paper(model: Model, observed: Observed, guess: Guess, inference: Inference) -> Model:
    """One Matérn path length, and an auxiliary one."""
    grid, cutoff = model.grid, CUTOFF / guess.lifetime
    rms = float(np.sqrt(guess.moving.mean() + guess.static.mean()))
    space, time = (rms, 12.0, 1.5), (1.0, cutoff / 2, 1.5)
    return replace(
        model,
        atmosphere=make_matern_screen(grid, "atmosphere", space=space, time=time),
        auxiliary=make_auxiliary_screen(grid, rms, cutoff) if inference.auxiliary else None,
    )


def _default(model: Model, observed: Observed, guess: Guess, inference: Inference) -> Model:
    """Screens whose spectra the search learns: moving, static, and the shading; and a floor."""
    grid, precision = model.grid, np.float32 if inference.tuned else np.float64
    shading = make_static_screen(grid, SHADING**2 / (1 + (grid.cycles / 8) ** 2), "static shading")
    # The floor gives back only slowly what it has taken from a resolved star or a disk.
    light = guess.image.clip(observed.halo / 2, FLOOR_REACH * observed.halo)
    spread = FLOOR_SPREAD * np.maximum(light, guess.floor)
    pointlike = model.object.extended is None and model.object.star is None
    floor = make_floor(grid, guess.floor * pointlike, spread)
    if guess.beyond.any():
        floor = floor + make_floor(grid, guess.beyond, FLOOR_SPREAD * guess.beyond, "floor beyond")
    return replace(
        model,
        atmosphere=replace(make_screen(grid, guess.moving.astype(precision)), adaptive=True),
        static=replace(make_static_screen(grid, guess.static), adaptive=True),
        shading=replace(shading, adaptive=True),
        floor=floor,
    )


class _Preset(NamedTuple):
    """`pixels` is the inverse gamma's scale. `rest` adds the parts that need the first guess."""

    pixels: float
    optics: Callable[[Grid], Optics]
    rest: Callable[[Model, Observed, Guess, Inference], Model]
    schedule: Schedule


# By default the search's point sources carry all that is significant, and the pixels stay dark.
# With a smaller scale than the paper's preset has, a dark pixel's prior keeps it from ever growing.
PRESETS = {
    "default": _Preset(1e-10, make_optics, _default, Schedule(1, 2, 12, 1, 4)),
    "paper": _Preset(3e-6, Optics.stated, _paper, Schedule(12, 1, 15, 3, 10)),
}


def schedule(inference: Inference) -> Schedule:
    """The preset's schedule, with what the user has set."""
    names = ("iterations", "sample_pairs", "sampling_steps")
    chosen = {name: value for name in names if (value := getattr(inference, name))}
    # A search leaves as little to do in the paper's model as in the default one.
    return replace(PRESETS["default" if inference.searches else "paper"].schedule, **chosen)


def lit_pixels(sources: NDArray, side: int) -> NDArray:
    """The latents of the paper's pixels that hold `sources`, rows of (dx, dy, contrast)."""
    x, y, contrast = sources.T
    image = (shared_rows(y, side).T * contrast) @ shared_rows(x, side)
    return pixel_latents(image, PRESETS["paper"].pixels)


def build(observed: Observed, inference: Inference, own: OwnPriors) -> tuple[Model, Guess]:
    """The preset's model with the user's priors in their places, and the guess that it rests on."""
    grid, preset = observed.grid, PRESETS[inference.preset]
    companions = make_pixels(grid, preset.pixels, inference.inner_radius)
    if own.object:
        excess = own.object.excess(grid)
        companions = companions + excess if own.object.companions else excess
    if (spots := make_spots(grid)) is not None:
        companions = companions + spots
    light = observed.data.sum((1, 2), where=observed.weight > 0)[observed.weight.any((1, 2))]
    flicker = FLICKER if grid.instrument.mask else max(float(light.std() / light.mean() / 2), 0.003)
    jitter = JITTER * grid.instrument.resolution
    model = Model(
        grid,
        sky=make_object(grid, 1.05 * observed.flux, companions),
        atmosphere=Screen(fixed(np.zeros((grid.frames, grid.pupil, grid.pupil), np.float32))),
        jitter_x=ift.Adder(constant(observed.offsets[:, 0]))
        @ make_series(grid, "jitter_x", jitter),
        jitter_y=ift.Adder(constant(observed.offsets[:, 1]))
        @ make_series(grid, "jitter_y", jitter),
        alpha=make_series(grid, "alpha", flicker),
        object=own.object or Object(),
        optics=preset.optics(grid),
        telescope=own.telescope,
        detector=own.detector,
        parameters=own.parameters,
    )
    guess = first_guess(model, observed)
    if grid.instrument.mask:
        model = replace(model, sky=make_object(grid, guess.flux, companions))
    model = preset.rest(model, observed, guess, inference)
    return replace(model, atmosphere=own.atmosphere or model.atmosphere), guess


def prior_draw(model: Model, seed: int) -> Latents:
    """The paper's start: the object, the path lengths, the jitter and α, drawn from their priors.

    The star and the hyperparameters begin at their medians.
    """
    rng, parts = np.random.default_rng((seed, 4)), model.parts(auxiliary=bool(model.auxiliary))
    spaces = {key: part.domain[key] for part in parts.values() for key in keys(part)}
    drawn = sorted(set(spaces) - model.hyperparameters - keys(model.flux))
    return {key: rng.standard_normal(spaces[key].shape) for key in drawn}
