"""A prepared sequence of frames."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hcbi.instrument import Instrument


@dataclass(frozen=True, eq=False)
class Sequence:
    """Calibrated frames, one frame time apart, registered on the star.

    Attributes
    ----------
    electrons : ndarray of float32, (time, y, x)
        Finite everywhere, also where `valid` is false. With an excess noise F they are electrons
        over F², whose photon noise is Poisson's.
    valid : ndarray of bool, (time, y, x)
        False for bad, saturated and unobserved pixels, and for the whole of a dropped frame.
    times : ndarray, (time,)
        Seconds since the first frame of the observation.
    instrument : Instrument
        Its pixel scale, gain and read noise are those of `electrons`, with no excess noise left.
    star : (int, int)
        The pixel (x, y), counted from 0, that the star is centred on.
    shifts : ndarray, (time, 2)
        The image motion (dx, dy) in mas that registration removed, about its mean.
    read_variance : ndarray of float32, (time, y, x), optional
        In electrons², if the camera's pixels differ; it moves with registration. Otherwise every
        pixel has the square of the instrument's read noise.
    striped : bool
        Whether column offsets were found and subtracted. HCBI then infers what is left of them.
    notes : tuple of str
        What a reader of the results must know of the frames, such as a gain that was replaced.
    """

    electrons: NDArray[np.float32]
    valid: NDArray[np.bool_]
    times: NDArray[np.float64]
    instrument: Instrument
    star: tuple[int, int]
    shifts: NDArray[np.float64]
    read_variance: NDArray[np.float32] | None = None
    striped: bool = False
    notes: tuple[str, ...] = ()

    def part(self, frames: slice) -> Self:
        """Some of the frames, not copied."""
        names = ("electrons", "valid", "times", "shifts", "read_variance")
        arrays = {name: getattr(self, name) for name in names}
        return replace(self, **{n: a[frames] for n, a in arrays.items() if a is not None})
