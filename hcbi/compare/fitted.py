"""Which measurement of a source is listed: HCBI's fit, or that of the quick methods."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from astropy.table import Table

from hcbi.assumptions import GOOD_FIT

#: Two measurements within this many λ/D are of one source.
MATCH = 0.7
#: They are consistent if they differ by no more than so many of their errors.
CONSISTENT = 4.0


class Measurement(NamedTuple):
    """A source's `place`, dx + i dy in mas, and its contrast; each with its error."""

    place: complex
    place_error: float
    contrast: float
    contrast_error: float
    origin: str = "combined"

    def is_consistent_with(self, other: "Measurement") -> bool:
        """Whether both place and contrast are. An unknown contrast contradicts nothing."""
        place_error = np.hypot(self.place_error, other.place_error)
        contrast_error = np.hypot(self.contrast_error, other.contrast_error)
        return not (
            abs(self.place - other.place) > CONSISTENT * place_error
            or abs(self.contrast - other.contrast) > CONSISTENT * contrast_error
        )


def fitted_sources(table: Table) -> list[Measurement]:
    """The rows of a table of HCBI's sources."""
    names = ("dx_mas", "dy_mas", "dx_mas_err", "contrast", "contrast_err")
    rows = table.iterrows(*names)
    return [Measurement(complex(x, y), a, b, c, "hcbi") for x, y, a, b, c in rows]


def best_measurement(
    seen: Measurement,
    fitted: Iterable[Measurement],
    quick: Iterable[Measurement],
    *,
    chi2: float,
    resolution: float,
) -> Measurement:
    """What to list for a source that is `seen` in the combined map.

    That map leans on HCBI, so a doubtful fit gives way to the `quick` methods' own measurement.
    `chi2` is the fit's, and `resolution` is λ/D in mas.
    """

    def match(others: Iterable[Measurement]) -> Measurement | None:
        near = [one for one in others if abs(one.place - seen.place) < MATCH * resolution]
        return max(near, key=lambda one: one.contrast, default=None)

    fit, check = match(fitted), match(quick)
    if check is None:
        return fit or seen
    if chi2 > GOOD_FIT or (fit and not fit.is_consistent_with(check)):
        return check
    return fit or seen
