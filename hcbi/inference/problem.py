"""From frames and settings to the one model that every stage works on."""

from dataclasses import dataclass, field, replace

from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.inference import presets
from hcbi.inference.observed import Observed
from hcbi.inference.observing import check, observe
from hcbi.inference.own_priors import OwnPriors, edited, load_priors
from hcbi.inference.search.first_guess import Guess, first_guess
from hcbi.inference.settings import Inference
from hcbi.inference.variational.mgvi import Schedule
from hcbi.model import Model
from hcbi.model.operators import Latents, keys


@dataclass(frozen=True, eq=False)
class Problem:
    """A `model`, the frames as it is fitted to them, and the first `guess` at the wavefront.

    `own` holds the operators that the user has given. `channels` are the problems of any further
    cameras, each as if it were alone; once the search has fitted one, its own latents are `held`.
    A `brief` one wants the maps and the sky, and no samples of the wavefront.
    """

    sequence: Sequence
    inference: Inference
    observed: Observed
    model: Model
    guess: Guess
    own: OwnPriors
    channels: "tuple[Problem, ...]" = ()
    held: Latents = field(default_factory=dict)
    brief: bool = False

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
    observed, own = _with_priors(sequence, inference)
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
    pairs = zip(sequence.channels, observed.channels, strict=True)
    channels = tuple(_channel(*pair, inference) for pair in pairs)
    return Problem(
        sequence, inference, observed.doubting(guess.beyond), model, guess, own, channels
    )


def _with_priors(sequence: Sequence, inference: Inference) -> tuple[Observed, OwnPriors]:
    observed = observe(sequence, inference)
    own = load_priors(inference, observed.grid)
    retimed = observed.cadence != 1 and inference.cadence is None
    # The slight blur of averaged frames would pass for a detector's non-linearity.
    if retimed and (own.tells_frames_apart() or own.bends(observed.data)):
        return _with_priors(sequence, replace(inference, cadence=1.0))
    return observed, own


def _channel(sequence: Sequence, observed: Observed, inference: Inference) -> Problem:
    """A further camera sees the user's object, through the preset's optics and detector."""
    inference = replace(inference.without_priors(), object=inference.object)
    own = load_priors(inference, observed.grid)
    model, guess = presets.build(observed, inference, own)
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
        return _with_priors(sequence, inference)[1].identity()
    return None
