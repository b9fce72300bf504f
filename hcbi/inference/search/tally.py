"""What the hot start keeps count of, and what it hands on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Tally:
    """All that the hot start carries from round to round, apart from the chain's phases.

    `sources` holds rows of (dx, dy, contrast). Each has a `pace`, and the contrast that it had
    `before` the sky stage or on entering later. The sums run over the `count` rounds of the sky
    stage, the chain's totals over `snapshots`; `source_sums` has its counts in a fourth column.
    """

    floor: NDArray
    signature: dict[str, NDArray]
    sources: NDArray = field(default_factory=lambda: np.zeros((0, 3)))
    pace: NDArray = field(default_factory=lambda: np.zeros(0))
    before: NDArray = field(default_factory=lambda: np.zeros(0))
    source_sums: NDArray = field(default_factory=lambda: np.zeros((0, 4)))
    attempt: int = 0
    remakes: int = 0
    round: int = 0
    size: float = 1.0
    chi2: float = np.nan
    ends: Any = 0.0
    pilot: dict[str, Any] = field(default_factory=dict)
    count: int = 0
    snapshots: int = 0
    agreement_sum: float = 0.0
    evidence_sum: Any = 0.0
    sky_sum: Any = 0.0

    def revise(self, keep: NDArray[np.bool_], new: NDArray) -> None:
        """Keep these sources, and add the new."""
        self.sources = np.vstack([self.sources[keep], new])
        self.pace = np.append(self.pace[keep], np.zeros(len(new)))
        self.before = np.append(self.before[keep], new[:, 2])
        self.source_sums = np.vstack([self.source_sums[keep], np.zeros((len(new), 4))])

    def clear_sums(self) -> None:
        """Forget the sky stage and all after it."""
        self.count = self.snapshots = 0
        self.agreement_sum = self.evidence_sum = self.sky_sum = self.source_sums[:] = 0.0


@dataclass(frozen=True)
class Start:
    """What the hot start hands on. Arrays are described in `Chain`, `Tally` and `Evidence`."""

    moving: NDArray  # Hartley modes in rad, (chunk, frequency, ky, kx)
    static: NDArray  # likewise, (ky, kx)
    transmission: NDArray  # multiplies the stated aperture, (y, x)
    moving_power: NDArray
    static_power: NDArray
    flux: NDArray  # the star's electrons in each frame; zero for a dropped one
    floor: NDArray
    sources: NDArray
    sky: NDArray  # the mean image of the sources that `evidence` is the residual of
    evidence: NDArray
    agreement: float
    found: bool
    attempts: int
    pilot: dict[str, Any]  # the fields of a `Pilot`
    near: dict[str, Any]  # the fields of a `Near`
    signature: dict[str, NDArray]  # the fields of a `Signature`
