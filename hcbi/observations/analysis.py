"""The methods, applied to one sequence that fits in memory."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hcbi import inference
from hcbi._runtime.memory import require_memory
from hcbi._runtime.mpi import together
from hcbi.compare import Detection, Findings, Survey, assess
from hcbi.compare.detection import FAILED, INNER, hcbi_tail
from hcbi.compare.products import TIMES
from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.frames.timeline import FEWEST_FRAMES
from hcbi.methods import Method, quick_methods
from hcbi.methods.background import smooth
from hcbi.methods.series import aligned_average, kept_frames, thinned
from hcbi.settings import METHODS, QUICK, Settings
from hcbi.skymap import SkyMap

if TYPE_CHECKING:
    from astropy.table import Table

    from hcbi.inference.reconstruction import Reconstruction

#: The quick methods hold six float32 copies of the frames that they see.
QUICK_BYTES = 24
NOT_FOUND = "HCBI did not find the wavefront, so these are the results of the quick methods alone."
UNTESTED = "HCBI's wavefront is untested: the test needs frozen speckles and the default preset."


@dataclass(frozen=True, eq=False)
class Result:
    """The outcome of a job.

    Attributes
    ----------
    findings : Findings
        The candidates, maps and limits.
    notes : tuple of str
        What a reader must know beside the verdict.
    reconstruction : hcbi.inference.Reconstruction or None
        HCBI's posterior, if the frames were analysed in one piece.
    segments : astropy.table.Table or None
        Otherwise, a row for each segment that was joined or left out.
    """

    findings: Findings
    notes: tuple[str, ...] = ()
    reconstruction: Reconstruction | None = None
    segments: Table | None = None


def check(sequence: Sequence, settings: Settings, own: Iterable[str], comm: Any) -> None:
    """Stop an impossible job before any work. `own` names the user's methods."""
    if not (settings.methods or own):
        raise InputError(f"no method was chosen; choose from {', '.join(METHODS)}")
    for name in own:
        if not re.fullmatch("[a-z0-9][a-z0-9_-]*", name) or TIMES in name:
            raise InputError(f"a method's name takes a-z, 0-9, - and _, and no {TIMES}: {name!r}")
        if name in (*METHODS, "combined", FAILED):
            raise InputError(f"the name {name!r} is that of a built-in method")
    if (kept := kept_frames(sequence).sum()) < FEWEST_FRAMES:
        raise InputError(f"only {kept} frames are usable, and {FEWEST_FRAMES} are needed")
    settings.search.check(aligned_average(sequence))
    if {"rr", "det", "lam"} & set(settings.methods):
        settings.recurrence.check(len(sequence.electrons))
    with together(comm):
        require_memory(_quick_memory(sequence, settings), "the quick methods", "take fewer frames")
    if "hcbi" in settings.methods:
        inference.check(sequence, settings.inference, comm=comm)


def memory(sequence: Sequence, settings: Settings) -> float:
    """About how many bytes of arrays the analysis of `sequence` holds at most, on each rank."""
    needed = sequence.electrons.nbytes + sequence.valid.nbytes + _quick_memory(sequence, settings)
    if "hcbi" in settings.methods:
        from hcbi.inference import observed

        hcbi = settings.inference
        each = (
            observed.BYTES_PER_PIXEL[hcbi.preset] if hcbi.tuned else observed.STOCK_BYTES_PER_PIXEL
        )
        needed = max(needed, each * observed.observe(sequence, hcbi).data.size)
    return needed


def _quick_memory(sequence: Sequence, settings: Settings) -> float:
    thinning = min(1, (settings.search.sampling or np.inf) / sequence.instrument.sampling)
    return QUICK_BYTES * sequence.electrons.size * thinning**2


def quick(settings: Settings, own: Mapping[str, Method]) -> dict[str, Method]:
    """The chosen methods other than HCBI, by name."""
    built_in = quick_methods(settings.recurrence)
    return {name: built_in[name] for name in settings.methods if name != "hcbi"} | dict(own)


def survey(
    sequence: Sequence,
    settings: Settings,
    own: Mapping[str, Method],
    comm: Any,
    *,
    known: Mapping[str, SkyMap] | None = None,
) -> Survey:
    """Run the quick methods, and measure their responses unless those are `known`."""
    methods = quick(settings, own)
    frames = thinned(sequence, settings.search.sampling) if methods else sequence
    return Survey.of(frames, methods, seed=settings.seed, comm=comm, known=known)


def reconstruct(
    sequence: Sequence,
    settings: Settings,
    checkpoint: Path | None,
    comm: Any,
    *,
    pilot: Any = None,
    progress: bool = True,
) -> Reconstruction | None:
    """Run HCBI, if it is among the methods."""
    if "hcbi" not in settings.methods:
        return None
    options = {"seed": settings.seed, "checkpoint": checkpoint, "comm": comm, "progress": progress}
    return inference.reconstruct(sequence, settings.inference, pilot=pilot, **options)


def hcbi_map(fit: Reconstruction) -> Detection:
    """HCBI's map as its posterior scales it. Its method says if the wavefront was not found."""
    snr = fit.detection.like(fit.detection.values, "hcbi" if fit.found else FAILED)
    tail = hcbi_tail(fit.agreement, faint=fit.faint)
    return Detection(snr, snr.like(fit.contrast_error.values), tail)


def hcbi_detection(fit: Reconstruction | None, grid: SkyMap) -> dict[str, Detection]:
    """HCBI's standardised map on `grid` under its name, if the wavefront was found."""
    return {"hcbi": hcbi_map(fit).on(grid).standardised()} if fit and fit.found else {}


def pictures(fit: Reconstruction) -> dict[str, bytes]:
    """The report's PNG files of a fit, by name."""
    from hcbi.report import plots, reconstruction

    return {name: plots.png(figure) for name, figure in reconstruction.figures(fit).items()}


def conclude(
    sequence: Sequence, settings: Settings, surveyed: Survey, fit: Reconstruction | None = None
) -> Result:
    """Combine the maps and list the candidates."""
    grid = aligned_average(sequence)
    hcbi = hcbi_detection(fit, grid)
    failed = fit is not None and not hcbi
    if failed and not surveyed.methods:
        surveyed = survey(sequence, replace(settings, methods=QUICK), {}, None)
    detections = {name: one.on(grid) for name, one in surveyed.detections.items()} | hcbi
    more: dict[str, Any] = {}
    if hcbi and fit:
        # As in the paper, the object is seen through a Gaussian as wide as the PSF's core.
        sigma = grid.fwhm / grid.sampling / np.sqrt(8 * np.log(2))
        seen = smooth(grid.like(fit.object.values * (grid.radii >= INNER)), sigma).values
        seen *= 2 * np.pi * (sigma * grid.sampling) ** 2 / fit.contrast_error.values
        more = {"fitted": fit.sources, "hcbi_object": grid.like(seen, "hcbi")}
    findings = assess(detections, settings.search, survey=surveyed, seed=settings.seed, **more)
    untested = fit is not None and not (failed or fit.tested)
    return Result(findings, (NOT_FOUND,) * failed + (UNTESTED,) * untested + sequence.notes, fit)
