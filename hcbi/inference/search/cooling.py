"""The schedule of the hot start.

Descent from a cold start ends in wavefronts that fit the frames nearly as well as the true one
and are unrelated to it. With the likelihood weakened by a power β, the true one is the only
minimum deep enough to hold the chain. The stages are:

apart
    Each chunk has a static phase of its own, and so settles on either twin unhindered.
guided
    In place of that, the chunks are given a pilot's static phase, which holds still.
unite
    The chunks share one static phase and learn the spectrum, until they agree where they meet.
    Stretches of frames that have strayed from it are begun anew.
cool
    β rises, and sources and the pupil's shading join the fit. If the chunks still disagree, the
    search starts again, hotter.
chill
    β reaches one, on a finer pupil and in all colours, with the floor fitted.
probe
    The chain runs twice from one state, once with probes in the frames, to measure the response.
    A search that follows another segment's takes that one's.
settle
    The sources on trial grow. Those that have gained too little likelihood are then dropped.
sky
    The score is averaged over the chain.
linger, measure
    Any listed parameters are given time to come to rest, and then averaged.
"""

from enum import Flag, auto
from typing import NamedTuple

import numpy as np

from hcbi.inference.observed import FAINT, Observed
from hcbi.inference.search.first_guess import Guess
from hcbi.inference.search.oscillator import KICK_EVERY

HOT_STEPS, COLD_STEPS = 40, 20
APART_ROUNDS, UNITE_ROUNDS = 4, 20
#: The wavefront has absorbed what it can of a change after so many steps.
SETTLING_STEPS = 6
USUAL_LIFETIME = 4.0  # frames

Span = tuple[float, float]


class Task(Flag):
    """What a round does besides moving the wavefront of each frame."""

    NONE = 0
    STATIC = auto()  # Move one static phase for all chunks.
    SPECTRA = auto()  # Learn the spectra.
    SKY = auto()  # Fit the sources and the pupil's shading.
    SOURCES = auto()  # Add and drop sources.
    COLD = auto()  # Use the fine pupil and all colours; while hot, less is enough.
    OPTICS = auto()  # Step the beams' latents.
    SCAN = auto()  # Try far values of some of them.
    JITTER = auto()  # Step the jitter's latents.
    PROBE = auto()  # Measure the response.
    MAP = auto()  # Add to the detection map.
    MEAN = auto()  # Add to the mean wavefront.
    MEASURE = auto()  # Add to the mean of the other latents.


_FIT, _COLD = Task.STATIC | Task.SKY, Task.COLD | Task.OPTICS
STAGES = {
    "apart": Task.NONE,
    "guided": Task.NONE,
    "unite": Task.STATIC | Task.SPECTRA,
    "cool": _FIT | Task.SPECTRA | Task.SOURCES,
    "chill": _FIT | Task.SPECTRA | Task.SOURCES | _COLD | Task.SCAN | Task.JITTER,
    "probe": _FIT | Task.COLD | Task.SPECTRA | Task.SOURCES | Task.PROBE,
    "settle": _FIT | _COLD | Task.SPECTRA | Task.SOURCES | Task.MEAN,
    "sky": _FIT | _COLD | Task.MAP | Task.MEAN | Task.MEASURE,
    "linger": _FIT | _COLD | Task.MEAN,
    "measure": _FIT | _COLD | Task.MEAN | Task.MEASURE,
}


class Round(NamedTuple):
    """A run of the chain. `floor` is a generous one in units of the halo, or None if fitted.

    The first `settling` of its steps are left out of the scores.
    """

    stage: str
    steps: int
    beta: float
    friction: float
    floor: float | None = None
    settling: int = 0

    def does(self, task: Task) -> bool:
        """Whether the round's stage has this task."""
        return task in STAGES[self.stage]

    def kept_velocity(self, size: float) -> float:
        """The share of it that friction leaves between kicks, in steps of this `size`."""
        return np.exp(-KICK_EVERY * self.friction * size)

    @property
    def work(self) -> float:
        """Roughly, in one-colour gradients."""
        return self.steps * (3.2 if self.does(Task.COLD) else 1.0) * (1 + self.does(Task.PROBE))


def after_change(stage: str) -> Round:
    """A cold round that first lets the wavefront absorb a change of the sky or the frames."""
    return Round(stage, SETTLING_STEPS + COLD_STEPS, 1.0, 0.05, settling=SETTLING_STEPS)


def schedule(
    observed: Observed,
    guess: Guess,
    effort: float,
    attempt: int,
    *,
    guided: bool = False,
    following: bool = False,
) -> list[Round]:
    """The most rounds that an attempt, counted from 0, may take.

    It is `following` if the pilot that it is `guided` by has measured the response and the optics.
    """
    brightness = observed.brightness * guess.sharpness
    # A generous floor smooths the search. Read noise does that for a faint star.
    generous = min(brightness / FAINT, 1) * guess.frozen
    # Slow speckles are seen in more frames, and so freeze at a lower β.
    slow = max(guess.lifetime / USUAL_LIFETIME, 1) ** 0.7 * (1 + attempt) ** 0.5

    def hot(stage: str, count: float, heat: Span, floor: Span) -> list[Round]:
        count = max(round(effort * count), 1)
        betas = np.minimum(np.geomspace(*heat, count) / brightness, 1)
        floors = generous * np.geomspace(*floor, count)
        return [Round(stage, HOT_STEPS, b, 0.01, f) for b, f in zip(betas, floors, strict=True)]

    first = ("guided", 3 if following else 5) if guided else ("apart", APART_ROUNDS * (1 + attempt))
    plan = hot(*first, (0.04 / slow, 0.046 / slow), (0.62, 0.62))
    plan += hot("unite", UNITE_ROUNDS, (0.052 / slow, 0.066 / slow), (0.58, 0.5))
    plan += hot("cool", 3 if following else 4, (0.075 / slow, 0.25), (0.38, 0.07))
    count = max(round(1.5 * np.log(1 / plan[-1].beta)), 2)
    betas = np.geomspace(plan[-1].beta, 1, count + 1)[1:]
    plan += [Round("chill", COLD_STEPS, beta, 0.07, 0.035 * generous) for beta in betas]

    def cold(stage: str, count: int) -> list[Round]:
        return [Round(stage, COLD_STEPS, 1.0, 0.05)] * max(round(effort * count), 2)

    # In split exposures the static phase mimics more of a source, and gives it back slowly.
    settling = 2 if len(observed.grid.exposure) == 1 else 7
    plan += cold("chill", 2)
    plan += [] if following else [after_change("probe")]
    plan += [*cold("settle", settling), after_change("sky"), *cold("sky", 3)[1:]]
    return plan + cold("linger", 4) + cold("measure", 4)
