"""The way from raw frames to a `Sequence`: calibrate, register, bin, select."""

import warnings
from contextlib import ExitStack
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.memory import require_memory
from hcbi.errors import InputError
from hcbi.frames.blocks import for_each_block, working_memory
from hcbi.frames.core import check_core
from hcbi.frames.files.axes import time_first
from hcbi.frames.files.reading import FrameFiles, RawFrames, Region
from hcbi.frames.fourier import regrid, regrid_mask, regrid_variance
from hcbi.frames.geometry import binned
from hcbi.frames.overview import check_cores, overview, spoiled_cores
from hcbi.frames.registration import PEAKS, find_peaks, follow_core, fragmented, matched
from hcbi.frames.sequence import Sequence
from hcbi.frames.settings import Preparation
from hcbi.instrument import Instrument

DEFAULTS = Preparation()
SMALLEST_SIDE = 8


def prepare(
    raw: RawFrames,
    instrument: Instrument,
    preparation: Preparation = DEFAULTS,
    *,
    among: tuple[int, int] | None = None,
) -> Sequence:
    """Calibrate, register, bin and select raw frames.

    Parameters
    ----------
    raw : array, (time, y, x)
        In ADU. NaN marks a bad pixel. Anything with a shape that can be sliced will do,
        such as a memory map or an HDF5 dataset. It is not changed.
    instrument : Instrument
    preparation : Preparation
    among : (int, int), optional
        If `raw` is part of a recording, how many frames come before it and how many there are in
        all. A cube of `bad_pixels` has a mask for each of those.

    Returns
    -------
    Sequence
        The star is on the whole pixel nearest its usual place, or on ``side // 2`` if it is close
        to that. A frame without a star, or with a saturated or fragmented core, is masked.

    Raises
    ------
    InputError
        If there is no star, if it has no core or one that is saturated in most frames, if the
        binned pixels undersample the PSF, or if the result cannot fit in memory.

    Warns
    -----
    UserWarning
        If the noise of the frames refutes a stated gain, read noise or bias. The measured figure
        is used, and `Sequence.notes` says so too.
    """
    raw = time_first(raw, preparation.time_axis)
    camera, (before, total) = raw.shape[1:], among or (0, raw.shape[0])
    with ExitStack() as opened:
        masks = None
        if (path := preparation.bad_pixels) and _has_mask_for_each_frame(path, (total, *camera)):
            masks = opened.enter_context(FrameFiles(path, "all"))
            preparation = replace(preparation, bad_pixels=None)
        region = Region(raw, *preparation.box(camera), masks, before)
        sequence = _prepared(region, camera, instrument, preparation)
    check_core(sequence)
    return sequence


def _has_mask_for_each_frame(path: str, shape: tuple[int, ...]) -> bool:
    with FrameFiles(path, "all") as masks:
        if masks.shape[0] == 1:
            return False
        if masks.shape != shape:
            raise InputError(
                f"{path}: holds masks of shape {masks.shape}; give one for all frames, or one for "
                f"each, of shape {shape}"
            )
        if (masks[0:1, 0 : shape[1], 0 : shape[2]] != 0).mean() > 0.5:
            last = masks[shape[0] - 1 : shape[0], 0 : shape[1], 0 : shape[2]]
            if (last != 0).mean() > 0.5:
                raise InputError(f"{path}: marks most pixels bad; good ones are 0")
    return True


def _prepared(
    raw: Region, camera: tuple[int, ...], instrument: Instrument, preparation: Preparation
) -> Sequence:
    span, shape = _plan(raw.shape, instrument, preparation)
    count, factor, sampling = len(span), preparation.bin, instrument.sampling
    found = overview(raw, camera, span, instrument, preparation)
    star = _star_pixel(found.star / factor, shape, sampling / factor)
    rows, columns = found.window
    whole = np.s_[:, : shape[0] * factor, : shape[1] * factor]

    electrons = np.empty((count, *shape), np.float32)
    valid = np.empty(electrons.shape, bool)
    pattern = found.calibration.read_variance
    variance = None if pattern is None else np.empty_like(electrons)
    places, heights = np.empty((count, PEAKS, 2)), np.empty((count, PEAKS))
    choice = np.zeros(count, np.intp)
    saturated, missing = np.empty((2, count), bool)

    def register(block: slice) -> None:
        counts = raw[span.start + block.start : span.start + block.stop]
        frames, good = found.calibration.apply(counts)
        peaks, heights[block] = find_peaks(matched(frames[:, rows, columns], sampling, found.stars))
        places[block] = peaks + (columns.start, rows.start)
        cores = places[block][np.arange(len(frames)), choice[block]]
        spoiled = spoiled_cores(counts, good, cores, found.calibration, sampling)
        saturated[block], missing[block] = spoiled
        origins = cores - factor * star
        electrons[block] = regrid(frames[whole], origins, shape)
        valid[block] = regrid_mask(good[whole], origins, shape)
        if pattern is not None and variance is not None:
            each = np.broadcast_to(pattern, frames.shape)
            variance[block] = regrid_variance(each[whole], origins, shape)

    # First on each frame's highest peak, then again wherever that was a speckle.
    for_each_block(register, (count, *raw.shape[1:]))
    kept = heights[:, 0] > found.faintest
    choice[kept] = follow_core(places[kept], heights[kept], sampling)
    for_each_block(register, (count, *raw.shape[1:]), only=choice > 0)

    check_cores(saturated[kept], missing[kept], found.calibration)
    kept &= ~(saturated | missing)
    kept[kept] = ~fragmented(heights[kept], choice[kept], preparation.selection)
    valid[~kept] = False
    if found.calibration.refuted:
        warnings.warn(" ".join(found.calibration.notes), stacklevel=3)

    t = np.arange(count)
    track = np.transpose([np.interp(t, t[kept], axis[kept]) for axis in places[t, choice].T])
    return Sequence(
        electrons=electrons,
        valid=valid,
        times=np.array(span, float) * instrument.frame_time,
        instrument=binned(found.calibration.instrument, factor),
        star=(int(star[0]), int(star[1])),
        shifts=(track - track.mean(0)) * instrument.pixel_scale,
        read_variance=variance,
        striped=found.calibration.columns is not None,
        notes=found.calibration.notes,
    )


def _plan(
    raw: tuple[int, ...], instrument: Instrument, preparation: Preparation
) -> tuple[range, tuple[int, int]]:
    """The frames to take and their binned shape, checked before any is read."""
    span, factor = preparation.span(raw[0]), preparation.bin
    instrument.check_sampling()
    most = int(instrument.sampling / 2 + 1e-9)
    if factor > most:
        raise InputError(
            f"bin {factor} would undersample the PSF, at {instrument.sampling / factor:.2f} pixels "
            f"per λ/D where 2 are needed; use bin {most}"
        )
    shape = raw[1] // factor, raw[2] // factor
    if min(shape) < SMALLEST_SIDE:
        raise InputError(
            f"frames of {shape[1]} x {shape[0]} pixels are too small; is time the first axis?"
        )
    require_memory(
        (9 if preparation.read_noise_map else 5) * len(span) * shape[0] * shape[1]
        + working_memory(raw),
        f"{len(span)} frames of {shape[1]} x {shape[0]} pixels",
        "take fewer frames" + (" or bin them" if factor < most else ""),
    )
    return span, shape


def _star_pixel(place: NDArray, shape: tuple[int, int], sampling: float) -> NDArray[np.intp]:
    """The pixel (x, y) to register on: the centre, unless that would lose much of the frame."""
    size = np.array(shape[::-1])
    centred = abs(place - size // 2) <= np.minimum(2 * sampling, size / 8)
    return np.where(centred, size // 2, np.clip(np.rint(place), 0, size - 1)).astype(np.intp)
