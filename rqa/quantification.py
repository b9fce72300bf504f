"""The recurrence measures: Eqs. 2-4 of Stangalini et al., and those of the line histograms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .embedding import Reals, as_series, complete_states, entropy
from .progress import Track, shown, silent
from .settings import Settings


@dataclass(frozen=True, eq=False)
class Measures:
    """Recurrence measures: numbers for one series, arrays for a cube or a sweep.

    A series without lines has 0 for the measures of lines. A pixel that cannot be analysed has
    NaN for every measure and 0 for the counts.

    Attributes
    ----------
    rr, det, lam
        Recurrence rate, determinism and laminarity, as fractions.
    radius
        The ε that was applied, in the units of the series.
    states
        Number of states without a gap, N.
    points
        Number of recurrent points: ``rr = points / states**2``.
    l_mean, l_max, entr
        With `histograms`: mean and longest diagonal line in samples; entropy of lengths in nats.
    tt, v_max
        With `histograms`: mean (trapping time) and longest vertical line, in samples.
    diagonal_lines, vertical_lines
        With `histograms`, for one series: element l is the number of lines of length l.
    """

    rr: Any
    det: Any
    lam: Any
    radius: Any
    states: Any
    points: Any
    l_mean: Any = None
    l_max: Any = None
    entr: Any = None
    tt: Any = None
    v_max: Any = None
    diagonal_lines: Any = None
    vertical_lines: Any = None

    def as_dict(self) -> dict[str, Any]:
        """The measures that were computed, by name, without the two histograms."""
        named = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: v for k, v in named.items() if v is not None and not k.endswith("_lines")}


def measures(
    series: ArrayLike,
    dim: int = 1,
    delay: int = 10,
    threshold: float = 1.0,
    min_line: int = 3,
    *,
    progress: bool = False,
    **options: Any,
) -> Measures:
    """Quantify the recurrences of one series.

    Parameters
    ----------
    series : array_like, shape (samples,)
        Evenly spaced samples. A NaN, infinite or masked sample is a gap: states that hold it
        never recur, break lines, and are left out of N.
    dim, delay : int
        Embedding dimension m, and delay τ in samples.
    threshold : float
        Radius ε, in standard deviations of the series unless ``normalise=False``.
    min_line : int
        Shortest diagonal and vertical line.
    progress : bool
        Show a progress bar on standard error for each stage that takes over a second.
    **options
        Any other field of `Settings`, such as `norm`, `rate`, `theiler` or `histograms`.

    Returns
    -------
    Measures

    Raises
    ------
    ValueError
        If the series has fewer than two complete states, or is constant and to be normalised.
    """
    settings = Settings(dim, delay, threshold, min_line, **options)
    batch = as_series(series)[np.newaxis]
    result = quantify(batch, settings, shown if progress else silent)
    require_radius(result.radius[0], result.states[0])
    values = {name: value.item() for name, value in result.as_dict().items()}
    for name in ("l_max", "v_max") if settings.histograms else ():
        values[name] = int(values[name])
    for name in ("diagonal_lines", "vertical_lines") if settings.histograms else ():
        values[name] = getattr(result, name)[0]
    return Measures(**values)


def quantify(batch: Reals, settings: Settings, track: Track = silent) -> Measures:
    """The measures of each row of `batch`, which comes from `as_samples`."""
    size = settings.states(batch.shape[1])
    from .counting import count_runs

    radius, states = radii(batch, settings, track)
    usable = ~np.isnan(radius)
    counted = count_runs(batch if usable.all() else batch[usable], radius[usable], settings, track)
    runs = np.zeros((len(batch), *counted.shape[1:]), np.int64)
    runs[usable] = counted
    diagonal, vertical = runs[:, 0], runs[:, 1]
    l_min, v_min = settings.shortest_lines(size)

    values = {
        "rr": _ratio(vertical[:, 1], states**2),  # Eq. 2
        "det": _ratio(_points_on_lines(diagonal, l_min), diagonal[:, 1]),  # Eq. 3
        "lam": _ratio(_points_on_lines(vertical, v_min), vertical[:, 1]),  # Eq. 4
    }
    histograms = {}
    if settings.histograms:
        p_l, p_v = _histogram(diagonal), _histogram(vertical)
        histograms = {"diagonal_lines": p_l, "vertical_lines": p_v}
        values |= {
            "l_mean": _ratio(_points_on_lines(diagonal, l_min), p_l[:, l_min:].sum(axis=1)),
            "l_max": np.count_nonzero(diagonal, axis=1),
            "entr": entropy(p_l[:, l_min:]),
            "tt": _ratio(_points_on_lines(vertical, v_min), p_v[:, v_min:].sum(axis=1)),
            "v_max": np.count_nonzero(vertical, axis=1),
        }
    values = {name: np.where(usable, value, np.nan) for name, value in values.items()}
    points = vertical[:, 1].copy()
    return Measures(radius=radius, states=states, points=points, **values, **histograms)


def radii(
    batch: Reals, settings: Settings, track: Track = silent
) -> tuple[Reals, NDArray[np.int64]]:
    """Each row's radius in its own units (NaN if it has none), and its complete states."""
    with np.errstate(over="ignore", invalid="ignore"):
        spread = np.ptp(batch, axis=1)
        gappy = np.isnan(spread)
        states = np.full(len(batch), settings.states(batch.shape[1]))
        states[gappy] = complete_states(batch[gappy], settings).sum(axis=1)
        usable = states >= 2
        radius = np.where(usable, float(settings.threshold), np.nan)

        if settings.rate is not None:
            from .counting import radius_for_rate

            for row in np.flatnonzero(usable):
                radius[row] = radius_for_rate(batch[row], int(states[row]), settings, track)
        elif settings.normalise:
            # Scaling the radius, not the samples, keeps equal distances equal.
            sigma = batch.std(axis=1)
            for row in np.flatnonzero(gappy & usable):
                present = batch[row][~np.isnan(batch[row])]
                sigma[row], spread[row] = present.std(), np.ptp(present)
            # Rounding can leave a constant series a tiny σ, so its spread decides.
            radius *= np.where((spread > 0) & (sigma > 0) & (sigma < np.inf), sigma, np.nan)
    return radius, states


def require_radius(radius: float, states: int) -> None:
    """Explain why a single series has no radius."""
    if states < 2:
        raise ValueError("the series has fewer than two states without a gap (NaN or infinity)")
    if np.isnan(radius):
        raise ValueError(
            "the series is constant, or its standard deviation is outside the range of float64: "
            "it cannot be normalised"
        )


def combine(parts: Sequence[Measures], join: Callable[[list[Any]], Any]) -> Measures:
    """Apply `join` to the list of each measure's values."""
    named = [part.as_dict() for part in parts]
    return Measures(**{name: join([part[name] for part in named]) for name in named[0]})


def _points_on_lines(runs: NDArray[np.int64], shortest: int) -> NDArray[np.int64]:
    """Σ l P(l) over l ≥ `shortest`, from two counts of runs (Schultz et al. 2015)."""
    return shortest * runs[:, shortest] - (shortest - 1) * runs[:, shortest + 1]


def _histogram(runs: NDArray[np.int64]) -> NDArray[np.int64]:
    """P(l) for l from 0 to N: the second difference of the runs."""
    lines = np.diff(runs, n=2, axis=1)
    lines[:, 0] = 0
    return lines


def _ratio(part: NDArray[np.int64], whole: NDArray[np.int64]) -> Reals:
    return part / np.maximum(whole, 1)
