"""From ADU to electrons: dark, flat and bad pixels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.columns import ColumnBias
from hcbi.frames.defects import excess, fill, find_spikes
from hcbi.frames.reading import read_image
from hcbi.frames.settings import Preparation
from hcbi.instrument import Instrument

# Dividing by a lower response would raise a pixel's noise far above what the methods assume.
LOWEST_RESPONSE = 0.5


@dataclass(frozen=True, eq=False, kw_only=True)
class Calibration:
    """What turns a raw frame into electrons.

    Attributes
    ----------
    offset, gain : ndarray, (y, x)
        In ADU, and in electrons per ADU.
    good : ndarray of bool, (y, x)
    saturation : float
        In raw ADU.
    read_noise : float
        In electrons.
    spike_limit : float
        The `excess` above which a pixel may be a cosmic ray.
    columns : ColumnBias, optional
    """

    offset: NDArray[np.float32]
    gain: NDArray[np.float32]
    good: NDArray[np.bool_]
    saturation: float
    read_noise: float
    spike_limit: float = np.inf
    columns: ColumnBias | None = None

    def apply(self, raw: NDArray) -> tuple[NDArray[np.float32], NDArray[np.bool_]]:
        """Electrons (time, y, x), with the bad pixels filled in, and the mask of the valid ones."""
        with np.errstate(invalid="ignore", over="ignore"):
            electrons = raw.astype(np.float32, order="C")
            valid = (raw < self.saturation) & self.good
            electrons -= self.offset
            electrons *= self.gain
        # Some pipelines mark a bad pixel with a huge number instead of NaN.
        valid &= abs(electrons) < 1e15
        fill(electrons, valid)
        if self.spike_limit < np.inf:
            spikes = find_spikes(electrons, excess(electrons, self.read_noise) > self.spike_limit)
            if spikes[0].size:
                valid[spikes] = False
                fill(electrons, valid)
        if self.columns is not None:
            electrons -= self.columns.offsets(electrons)
        return electrons, valid


def read_calibration(
    sample: NDArray, camera: tuple[int, ...], instrument: Instrument, preparation: Preparation
) -> Calibration:
    """The calibration of raw frames like `sample`, from the files that `preparation` names."""
    shape, box = sample.shape[1:], preparation.box(camera)
    full_scale = np.iinfo(sample.dtype).max if sample.dtype.kind in "iu" else np.inf
    offset = np.full(shape, instrument.bias, np.float32)
    response = np.ones(shape, np.float32)
    good = np.ones(shape, bool)
    if preparation.dark:
        offset = read_image(preparation.dark, camera)[box]
        good &= np.isfinite(offset)
    if preparation.flat:
        flat = np.nan_to_num(read_image(preparation.flat, camera)[box], posinf=0, neginf=0)
        if not np.median(flat) > 0:
            raise InputError(f"{preparation.flat}: most pixels of this flat are not positive")
        response = flat / np.median(flat)
        good &= response > LOWEST_RESPONSE
    if preparation.bad_pixels:
        bad = read_image(preparation.bad_pixels, camera)[box] != 0
        if bad.mean() > 0.5:
            raise InputError(f"{preparation.bad_pixels}: marks most pixels bad; good ones are 0")
        good &= ~bad
    gain = (instrument.gain / np.where(good, response, 1)).astype(np.float32)
    return Calibration(
        offset=np.where(good, offset, 0),
        gain=gain,
        good=good,
        saturation=min(instrument.saturation or np.inf, full_scale),
        read_noise=instrument.read_noise,
    )
