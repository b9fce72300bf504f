"""From frames and settings to the one model that every stage works on."""

from dataclasses import dataclass, replace

from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.inference import presets
from hcbi.inference.observed import Observed, check, observe
from hcbi.inference.own_priors import OwnPriors, edited, load_priors
from hcbi.inference.search.first_guess import Guess, first_guess
from hcbi.inference.settings import Inference
from hcbi.inference.variational.mgvi import Schedule
from hcbi.model import Model
from hcbi.model.operators import keys


@dataclass(frozen=True, eq=False)
class Problem:
    """A `model`, the frames as it is fitted to them, and the first `guess` at the wavefront.

    `own` holds the operators that the user has given.
    """

    sequence: Sequence
    inference: Inference
    observed: Observed
    model: Model
    guess: Guess
    own: OwnPriors

    @property
    def identity(self) -> str:
        """A digest of what the user's priors compute."""
        return self.own.identity()

    @property
    def schedule(self) -> Schedule:
        """The schedule of the variational stage."""
        return presets.schedule(self.inference)


def pose(sequence: Sequence, inference: Inference) -> Problem:
    """Build the preset's model with the user's parts, and let any `model` function edit it."""
    observed = observe(sequence, inference)
    own = load_priors(inference, observed.grid)
    model, guess = presets.build(observed, inference, own)
    if inference.model:
        before, (model, own) = model, edited(model, own, inference)
        if model.grid is not before.grid:
            observed = observe(sequence, inference, model.grid)
            model = replace(model, grid=replace(model.grid, instrument=observed.grid.instrument))
        if "sources" in keys(model.sky):
            raise InputError("the name 'sources' is not free for a latent; choose another")
        if model.sources is not None:
            model = replace(
                model, object=replace(model.object, sources=model.sources), sources=None
            )
        if any(
            getattr(model, part) is not getattr(before, part) for part in ("sky", "optics", "grid")
        ):
            guess = first_guess(model, observed)
    return Problem(sequence, inference, observed.doubting(guess.beyond), model, guess, own)


def make_model(sequence: Sequence, inference: Inference | None = None) -> Model:
    """The model that `reconstruct` takes for these frames, before anything is fitted.

    Parameters
    ----------
    sequence : Sequence
    inference : Inference, optional
    """
    inference = inference or Inference()
    check(sequence, inference)
    return pose(sequence, inference).model


def identify_priors(sequence: Sequence, inference: Inference) -> str | None:
    """A digest of what the user's priors compute for these frames; None if there are none."""
    if inference.model:
        return pose(sequence, inference).identity
    if inference.has_priors:
        return load_priors(inference, observe(sequence, inference).grid).identity()
    return None
