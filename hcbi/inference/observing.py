"""Cut the frames out around the star, and sample them no finer in space and time than is needed."""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np

from hcbi._runtime import devices
from hcbi._runtime.memory import require_memory
from hcbi._runtime.mpi import on_node
from hcbi.assumptions import MODEL_ERROR
from hcbi.errors import InputError
from hcbi.frames import Sequence, crop, resample
from hcbi.frames.timeline import FEWEST_FRAMES
from hcbi.inference import timing
from hcbi.inference.lifetime import best_cadence
from hcbi.inference.observed import Observed, masked_mean
from hcbi.inference.settings import Inference
from hcbi.model.grid import Grid

CHUNK_FRAMES = 150
LEAST_FIELD = 4.0  # λ/D
# Two colours cover a narrow band. Another is added for so many λ/D of smear at the field's edge.
SMEAR_PER_COLOUR = 2.2
#: The weight of an interpolated pixel. It shows in the mean frame, and has no say in the fit.
INTERPOLATED = 1e-6
# Peak memory, measured; see benchmarks/speed.py.
BYTES_PER_PIXEL = {"default": 215, "paper": 290}
STOCK_BYTES_PER_PIXEL = 900
#: So many of those go with the camera's frames, and the rest with the instants.
BYTES_PER_FRAME_PIXEL = 70
#: So many frames tell the cadence on which the memory depends.
JUDGED_FRAMES = 240


def observe(sequence: Sequence, inference: Inference, like: Grid | None = None) -> Observed:
    """The frames of every camera, sampled as optics and speckles need, or `like` a grid."""
    first = _square(sequence.cameras[0], inference, like)
    others = [_square(one, inference, first.grid) for one in sequence.channels]
    frames, cadence = len(sequence.electrons), inference.cadence
    if like is not None:
        steps = len(like.exposure)
        cadence = (
            1 / steps if steps > 1 else like.instrument.frame_time / sequence.instrument.frame_time
        )
        cadence = cadence if cadence < 1 else float(round(cadence))
        zoom = first.grid.instrument.sampling / like.instrument.sampling
        if like.frames != timing.instants(frames, cadence) or like.side % 2 or abs(zoom - 1) > 1e-3:
            raise InputError(
                f"the model's grid has {like.frames} frames of {like.side} pixels of "
                f"{like.instrument.pixel_scale:.4g} mas, which these {frames} frames of "
                f"{sequence.instrument.pixel_scale:.4g} mas cannot be brought to; see make_model"
            )
    elif cadence is None:
        cadence = _cadence(first, inference)
    elif timing.instants(frames, cadence) < FEWEST_FRAMES:
        raise InputError(f"a cadence of {cadence:g} leaves too few of these {frames} frames")
    if others and like is None:
        cells = max(one.grid.needed_cells for one in (first, *others))
        first = replace(first, grid=replace(first.grid, least_cells=cells))
    first = _on_grid(timing.retimed(first, cadence), inference, like)
    # All cameras see one wavefront, on the same cells and at the same instants.
    shared = {"least_cells": first.grid.needed_cells, "exposure": first.grid.exposure}
    others = [timing.retimed(one, cadence) for one in others]
    others = [replace(one, grid=replace(one.grid, **shared)) for one in others]  # type: ignore[arg-type]
    return replace(first, channels=tuple(_on_grid(one, inference, None) for one in others))


def _cadence(observed: Observed, inference: Inference) -> float:
    """The one that the speckles ask for, given every frame."""
    cadence = best_cadence(observed) if inference.searches and not inference.by_frame else 1.0
    return timing.with_gaps(cadence, observed.grid.instrument.duty)


def _square(sequence: Sequence, inference: Inference, like: Grid | None) -> Observed:
    """Every frame, with the weights of the camera's pixels."""
    cut, side = _sides(sequence, inference)
    if like is not None:
        zoom = like.instrument.pixel_scale / sequence.instrument.pixel_scale
        cut, side = round(like.side * zoom), like.side
    square = resample(crop(sequence, cut), side)
    grid = Grid(square.instrument, len(square.electrons), side, fine=False)
    weight = square.valid.astype(np.float32)
    if square.measured is not None:
        weight *= np.where(square.measured, np.float32(4), np.float32(INTERPOLATED))
    if square.read_variance is not None:
        # The likelihood has one read variance; this gives each pixel its own at its usual light.
        light = masked_mean(square.electrons, square.valid).clip(0)
        weight *= (light + grid.read_variance) / (light + square.read_variance.clip(0.1))
    offsets = np.zeros_like(square.shifts) if square.offsets is None else square.offsets
    shifts = square.shifts / square.instrument.pixel_scale
    return Observed(
        grid,
        square.electrons,
        weight,
        shifts,
        offsets,
        psf=square.psf,
        sparse=square.measured is not None,
    )


def _on_grid(observed: Observed, inference: Inference, like: Grid | None) -> Observed:
    """With the model's chunks, colours and mask, and the weights that allow for its errors."""
    grid, camera = observed.grid, observed.grid.instrument
    if camera.mask:
        # The mask stands still on the camera, and the star is on it on average.
        grid = replace(grid, mask_places=observed.offsets - observed.shifts * camera.pixel_scale)
    if inference.searches:
        # At least two chunks, for their agreement tells that the wavefront is found.
        chunks = max(2 * ceil(grid.frames / CHUNK_FRAMES / 2), 2)
        narrow = grid.smear < 0.25 or inference.as_published
        colours = 1 if narrow else 2 + round(grid.smear / SMEAR_PER_COLOUR)
        grid = replace(grid, chunks=chunks, colours=colours, fine=True)
    if like is not None:
        grid = replace(like, instrument=camera, chunks=grid.chunks, mask_places=grid.mask_places)
    observed = replace(observed, grid=grid)
    if inference.searches:
        observed = observed.dimmed()
        doubt = MODEL_ERROR**2 * observed.counted * observed.image.clip(0)
        observed.weight[:] *= (1 / (1 + doubt)).astype(np.float32)
    return observed


def _sides(sequence: Sequence, inference: Inference) -> tuple[int, int]:
    """The modelled square's width in the sequence's pixels, and in the model's."""
    (_, height, width), (x, y) = sequence.electrons.shape, sequence.star
    instrument = sequence.instrument
    reach = min(np.median([x, y, width - x, height - y]), inference.field * instrument.sampling)
    cut = 2 * int(reach)
    # Two pixels per λ/D hold everything, at the band's shortest wavelength too.
    cameras = (one.instrument for one in sequence.cameras)
    side = 2 * ceil(cut * max(max(2.11 / one.sampling, 2 * one.cutoff) for one in cameras) / 2)
    return cut, side if side < 0.9 * cut and sequence.measured is None else cut


def memory(sequence: Sequence, inference: Inference) -> float:
    """About how many bytes of arrays HCBI holds at most for these frames, on each rank."""
    each = BYTES_PER_PIXEL[inference.preset] if inference.tuned else STOCK_BYTES_PER_PIXEL
    cadence = inference.cadence
    if cadence is None:
        start = int(sequence.valid.any((1, 2)).argmax())
        some = sequence.cameras[0].part(slice(start, start + JUDGED_FRAMES))
        cadence = _cadence(_square(some, inference, None), inference)
    mean = (each - BYTES_PER_FRAME_PIXEL) / (cadence or 1) + BYTES_PER_FRAME_PIXEL
    return (
        mean * len(sequence.cameras) * len(sequence.electrons) * _sides(sequence, inference)[1] ** 2
    )


def check(sequence: Sequence, inference: Inference, *, comm: Any = None) -> None:
    """Raise InputError at once if HCBI cannot run on these frames with these settings."""
    frames, (cut, side) = len(sequence.electrons), _sides(sequence, inference)
    sequence.instrument.check_sampling()
    devices.take(inference.device)
    if (mask := sequence.instrument.mask) and not (mask.modelled and inference.searches):
        cause = (
            "the paper's preset has no mask" if mask.modelled else "it has no model of this mask"
        )
        raise InputError(f"HCBI cannot run: {cause}; choose the quick methods")
    if sequence.channels and not inference.searches:
        raise InputError("the paper's preset takes one camera; leave out the channels")
    if mask and inference.telescope:
        raise InputError("a telescope of your own cannot have a mask; edit the beams with `model`")
    if (usable := sequence.valid.any((1, 2)).sum()) < FEWEST_FRAMES:
        raise InputError(f"HCBI needs {FEWEST_FRAMES} usable frames, and there are {usable}")
    reach, needed = (
        cut / 2 / sequence.instrument.sampling,
        max(LEAST_FIELD, 2 * inference.inner_radius),
    )
    if reach < needed - 0.5:
        raise InputError(f"the frames reach {reach:.1f} λ/D from the star; HCBI needs {needed:g}")
    neighbours = on_node(comm)
    job = f"HCBI's {frames} frames of {side} x {side} pixels, on {neighbours} rank(s) of this node,"
    advice = "choose fewer frames with --frames, or a smaller field in the settings"
    require_memory(memory(sequence, inference), job, advice, ranks=neighbours)
