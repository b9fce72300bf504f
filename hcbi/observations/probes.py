"""Copies of the candidates, injected into some segments to calibrate their contrasts."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from numpy.typing import NDArray

from hcbi._runtime.storage import State
from hcbi.compare import Survey
from hcbi.errors import InputError
from hcbi.methods import Method
from hcbi.methods.adi import TURNING
from hcbi.observations.outcome import unpacked
from hcbi.observations.plan import Plan, Segment
from hcbi.observations.rotation.derotation import Orientation
from hcbi.observations.segment import survey
from hcbi.observations.stacks import Mean
from hcbi.skymap import SkyMap

T = TypeVar("T")

#: At most so many segments are read again.
PROBED_SEGMENTS = 4


def evenly_spaced(items: list[T], most: int) -> list[T]:
    """At most so many of the `items`, each from the middle of its share of them."""
    count = min(len(items), most)
    return [items[int((n + 0.5) / count * len(items))] for n in range(count)]


class Probed(NamedTuple):
    """A segment, with its `survey` if that is at hand, and the `responses` that its maps used."""

    segment: Segment
    survey: Survey | None
    responses: State


class Spread:
    """Keeps a few evenly spaced ones of any number of segments."""

    def __init__(self) -> None:
        self._kept: list[Probed] = []
        self._count, self._every = 0, 1

    def add(self, probed: Probed) -> None:
        """Offer the next."""
        if self._count % self._every == 0:
            self._kept.append(probed)
        self._count += 1
        if len(self._kept) > 4 * PROBED_SEGMENTS:
            self._kept, self._every = self._kept[::2], 2 * self._every

    def chosen(self) -> list[Probed]:
        """Those to be probed."""
        return evenly_spaced(self._kept, PROBED_SEGMENTS)


@dataclass(frozen=True, eq=False)
class Probes:
    """Stands in for the `Survey` of a whole observation. `turning` is that of ADI, if any."""

    plan: Plan
    segments: list[Probed]
    methods: Mapping[str, Method]
    average: SkyMap
    coverage: SkyMap
    turning: Survey | None = None

    @property
    def masked(self) -> bool:
        """As in `Survey`."""
        return self.plan.recording.instrument.mask is not None

    def rise(
        self, names: Iterable[str], places: NDArray, contrasts: NDArray, *, seed: int
    ) -> dict[str, SkyMap]:
        """As `Survey.rise`, on the sky's grid. It is empty if the frames can no longer be read."""
        methods = {name: self.methods[name] for name in names}
        of_adi = [name for name in TURNING if methods.pop(name, None)]
        means: dict[str, Mean] = {}

        def add(
            probed: Survey, names: Iterable[str], orientation: Orientation, turn: float
        ) -> None:
            sources = probed.within(orientation.to_frames(places), contrasts)
            for name, sky in probed.rise(names, *sources, seed=seed, turn=turn).items():
                means.setdefault(name, Mean(self.average)).add(sky, orientation)

        for segment, held, responses in self.segments if methods else ():
            with suppress(InputError):
                orientation = self.plan.orientation(segment)
                add(
                    held or self._survey(segment, methods, responses),
                    methods,
                    orientation,
                    segment.turn,
                )
        if self.turning:
            add(self.turning, of_adi, Orientation(0, self.plan.settings.rotation.mirrored), 0)
        return {name: mean.result() for name, mean in means.items()}

    def _survey(self, segment: Segment, methods: Mapping[str, Method], responses: State) -> Survey:
        """A pilot's responses suit the other segments only roughly, which the probes must share."""
        settings = replace(self.plan.settings, methods=(), seed=self.plan.seed(segment))
        sequence = self.plan.recording.load(segment.start, segment.stop)
        known = {name: unpacked(sky, name) for name, sky in responses.items()}
        return survey(sequence, settings, methods, None, known=known)
