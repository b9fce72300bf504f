"""Copies of the candidates, injected into some segments to calibrate their contrasts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from hcbi.compare import Survey
from hcbi.compare.regrid import sample
from hcbi.errors import InputError
from hcbi.methods import Method
from hcbi.observations.plan import Plan, Segment
from hcbi.observations.segment import survey
from hcbi.observations.stacks import Mean
from hcbi.skymap import SkyMap

#: At most so many pilot segments are read again.
PROBED_SEGMENTS = 4


@dataclass(frozen=True, eq=False)
class Probes:
    """Stands in for the `Survey` of a whole observation.

    `pilots` holds the segments that may be probed, each with its survey if that is still at hand.
    """

    plan: Plan
    pilots: dict[Segment, Survey | None]
    methods: Mapping[str, Method]
    average: SkyMap
    coverage: SkyMap

    def rise(
        self, names: Iterable[str], places: NDArray, contrasts: NDArray, *, seed: int
    ) -> dict[str, SkyMap]:
        """As `Survey.rise`, on the sky's grid. It is empty if the frames can no longer be read."""
        methods, segments = {name: self.methods[name] for name in names}, list(self.pilots)
        count = min(len(segments), PROBED_SEGMENTS) if methods else 0
        means: dict[str, Mean] = {}
        for n in range(count):
            segment = segments[int((n + 0.5) / count * len(segments))]
            try:
                probed = self.pilots[segment] or self._survey(segment, methods)
            except InputError:
                continue
            orientation = self.plan.orientation(segment)
            at = orientation.to_frames(places)
            inside = np.isfinite(sample(probed.average, at, order=0))
            rise = probed.rise(methods, at[inside], contrasts[inside], seed=seed, turn=segment.turn)
            for name, sky in rise.items():
                means.setdefault(name, Mean(self.average)).add(sky, orientation)
            del probed
        return {name: mean.result() for name, mean in means.items()}

    def _survey(self, segment: Segment, methods: Mapping[str, Method]) -> Survey:
        settings = replace(self.plan.settings, methods=(), seed=self.plan.seed(segment))
        return survey(
            self.plan.recording.load(segment.start, segment.stop), settings, methods, None
        )
