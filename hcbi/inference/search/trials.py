"""Sources on trial.

The static aberration can mimic nearly all of a companion, whose peak in the score then stays low
however bright it is. So low peaks enter the model too. As each grows, its score is integrated into
the likelihood that it has gained, and that decides whether it stays.
"""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Trials:
    """For each source: its last contrast, the score that it then left, and ∫ score d(contrast).

    The integral is infinite for a source that needs no trial.
    """

    contrast: NDArray = field(default_factory=lambda: np.zeros(0))
    left: NDArray = field(default_factory=lambda: np.zeros(0))
    integral: NDArray = field(default_factory=lambda: np.zeros(0))

    def revised(self, keep: NDArray[np.bool_], heights: NDArray) -> Self:
        """Keep these sources, and add new ones whose peaks have these `heights` of the score."""
        new = (
            np.zeros(len(heights)),
            np.nan_to_num(heights, posinf=0),
            np.where(np.isinf(heights), np.inf, 0),
        )
        old = self.contrast, self.left, self.integral
        return type(self)(*(np.append(x[keep], y) for x, y in zip(old, new, strict=True)))

    def followed(self, contrast: NDArray, left: NDArray) -> Self:
        """Go on to a round in which sources of this `contrast` have `left` this score."""
        gained = (left + self.left) / 2 * (contrast - self.contrast)
        return type(self)(contrast, left, self.integral + gained)

    def snr(self, noise: NDArray, error: NDArray) -> NDArray:
        """√(2 log likelihood ratio) of each source, given the score's noise and the contrast's."""
        return np.sqrt((2 * self.integral / (noise * error) + (self.left / noise) ** 2).clip(0))
