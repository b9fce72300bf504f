"""What the hot start keeps count of, and what it hands on."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass
class Tally:
    """All that the hot start carries from round to round, apart from the chain's phases.

    `sources` holds rows of (dx, dy, contrast). The sums run over the `count` rounds of the sky
    stage, the chain's totals over `snapshots`; `source_sums` has its counts in a fourth column.
    """

    floor: NDArray
    sources: NDArray
    signature: dict[str, NDArray]
    attempt: int = 0
    round: int = 0
    size: float = 1.0
    chi2: float = np.nan
    ends: Any = 0.0
    pilot: dict[str, Any] = field(default_factory=dict)
    pace: Any = None
    source_sums: Any = None
    count: int = 0
    snapshots: int = 0
    agreement_sum: float = 0.0
    evidence_sum: Any = 0.0
    sky_sum: Any = 0.0

    def __post_init__(self) -> None:
        if self.pace is None:
            self.pace, self.source_sums = (
                np.zeros(len(self.sources)),
                np.zeros((len(self.sources), 4)),
            )

    def revise(self, keep: NDArray[np.bool_], new: NDArray) -> None:
        """Keep these sources, and add the new."""
        self.sources = np.vstack([self.sources[keep], new])
        self.pace = np.append(self.pace[keep], np.zeros(len(new)))
        self.source_sums = np.vstack([self.source_sums[keep], np.zeros((len(new), 4))])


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
