"""Recurrence quantification of each pixel's series (Stangalini et al.)."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

import rqa
from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.methods.background import radial_profile, remove_background, smooth
from hcbi.methods.series import (
    aligned_average,
    bridged,
    core_height,
    holed,
    kept_frames,
    per_sequence,
    sharp_series,
    sky_map,
    time_scatter,
)
from hcbi.skymap import SkyMap

MEASURES = ("rr", "det", "lam")
#: The paper's median filter has a radius of 22 pixels of 3.73 mas, at λ/D = 15.8 mas.
PAPER_MEDIAN = 22 * 3.73 / 15.81


@dataclass(frozen=True, kw_only=True)
class Recurrence:
    """How the `rr`, `det` and `lam` maps are made.

    Attributes
    ----------
    recipe : {"reciprocal", "paper"}
        The paper analyses each pixel's counts, with a threshold in units of their own scatter,
        and a companion lowers the measures. Ours analyses the reciprocal of the smoothed counts,
        with a threshold in units of the scatter at that radius, and a companion raises them.
    dim, delay : int
        The embedding's dimension m, and its delay τ in frames.
    threshold : float
        ε, in the recipe's units.
    min_line : int
        The shortest diagonal and vertical line.
    """

    recipe: str = "reciprocal"
    dim: int = 1
    delay: int = 10
    threshold: float = 1.0
    min_line: int = 3

    def __post_init__(self) -> None:
        if self.recipe not in ("reciprocal", "paper"):
            raise InputError(f'recipe must be "reciprocal" or "paper", not {self.recipe!r}')
        self.check(np.iinfo(int).max)

    def check(self, frames: int) -> None:
        """Raise InputError unless these settings can be applied to so many frames."""
        try:
            rqa.Settings(self.dim, self.delay, self.threshold, self.min_line).states(frames)
        except ValueError as error:
            raise InputError(str(error)) from None


def recurrence_methods(settings: Recurrence) -> dict[str, Callable[[Sequence], SkyMap]]:
    """The methods `rr`, `det` and `lam`, which share one pass over a sequence."""

    @per_sequence
    def measures(sequence: Sequence) -> rqa.Measures:
        settings.check(len(sequence.electrons))
        paper = settings.recipe == "paper"
        counts = np.where(sequence.valid, sequence.electrons, np.nan) if paper else None
        return rqa.maps(
            _reciprocal(sequence) if counts is None else counts,
            dim=settings.dim,
            delay=settings.delay,
            threshold=settings.threshold,
            min_line=settings.min_line,
            normalise=paper,
        )

    def method(name: str, sequence: Sequence) -> SkyMap:
        measure = bridged(sequence, getattr(measures(sequence), name))
        if settings.recipe == "paper":
            flat = remove_background(sky_map(sequence, 1 - measure, name), radius=PAPER_MEDIAN)
        else:
            flat = smooth(remove_background(sky_map(sequence, measure, name)), 0.3)
        return holed(sequence, flat)

    return {name: functools.partial(method, name) for name in MEASURES}


def _reciprocal(sequence: Sequence) -> NDArray[np.float32]:
    """Series that swing most when a pixel is dark, which a companion prevents.

    Recurrences ignore a constant, so on the counts themselves a companion is nearly invisible.
    """
    peak = core_height(sequence)[kept_frames(sequence)].mean(dtype=np.float64)
    halo = radial_profile(aligned_average(sequence)).clip(0)
    noise = np.sqrt(sequence.instrument.read_noise**2 + 1 + halo * peak) / peak
    knee = (0.3 * halo + noise).astype(np.float32)
    series = np.maximum(sharp_series(sequence), -knee / 2)
    series += knee
    np.reciprocal(series, out=series)
    scatter = radial_profile(sky_map(sequence, time_scatter(series), "scatter"))
    series /= np.where(scatter > 0, scatter, np.nan).astype(np.float32)
    return series
