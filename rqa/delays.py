"""The mutual information between a series and its past, and the delay that it suggests."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .embedding import Reals, as_series, entropy
from .settings import whole_number

Whole = NDArray[np.intp]

# Each bin is cut into so many before it is blurred.
_FINE = 4
# Long delays are tried at this ratio from one to the next.
_RATIO = 1.02
# A curve is level if, up to so many times the delay, it loses under this share of its fall so far.
_AHEAD, _LEVEL = 1.3, 0.04


def mutual_information(series: ArrayLike, max_delay: int = 50, bins: int = 16) -> Reals:
    """Mutual information between a series and its delayed copies.

    Parameters
    ----------
    series : array_like, shape (samples,)
        Evenly spaced samples. Pairs that hold a gap are left out.
    max_delay : int
        Longest delay, in samples.
    bins : int
        Number of equally filled bins, which outliers cannot distort.

    Returns
    -------
    ndarray, shape (max_delay + 1,)
        The information in bits at delays 0, 1, ...; NaN at a delay that has no pair.
    """
    x, bins = as_series(series), whole_number("bins", bins, least=2)
    present = np.count_nonzero(~np.isnan(x))
    if whole_number("max_delay", max_delay, least=1) + 2 > present:
        raise ValueError(f"{present} samples are too few for delays up to {max_delay}")
    labels = _labels(x, bins)
    joints = (_joint(labels, delay, bins) for delay in range(max_delay + 1))
    return np.array([_nats(joint) if joint.any() else np.nan for joint in joints]) / np.log(2)


def choose_delay(series: ArrayLike, max_delay: int | None = None, bins: int = 16) -> int:
    """The delay at the first minimum of the mutual information: a quarter period for a sine.

    The bins are blurred, since sharp edges put ripples into the information, and a dip counts only
    if noise does not explain it. The minimum of an oscillation is flat, so it is placed at the zero
    of the autocorrelation. Where the information only levels off, as for a random process, the
    delay is that at which it does so.

    Parameters
    ----------
    series : array_like, shape (samples,)
        Evenly spaced samples. Pairs that hold a gap are left out.
    max_delay : int, optional
        Longest delay to accept, in samples. By default half the series.
    bins : int
        Number of equally filled bins. Each is blurred by its own width.

    Returns
    -------
    int
        In samples.

    Raises
    ------
    ValueError
        If the series is constant or very short, or has no such delay up to `max_delay`.
    """
    x, bins = as_series(series), whole_number("bins", bins, least=2)
    present, half = x[~np.isnan(x)], len(x) // 2
    longest = half if max_delay is None else whole_number("max_delay", max_delay, least=1)
    if len(present) < 8:
        raise ValueError(f"{len(present)} samples are too few to choose a delay")
    if present.min() == present.max():
        raise ValueError("the series is constant, so no delay is better than another")
    labels = _labels(x, _FINE * bins)
    # Delays beyond `max_delay` are looked at too, since they show whether a dip is a minimum.
    delays = np.unique(np.geomspace(1, half, 2 + int(np.log(half) / np.log(_RATIO))).round())
    shuffled = np.random.default_rng(0).permutation(labels)
    chance = _Curves.of(shuffled, np.arange(1, 7), bins).dependence.mean()
    delay = _Curves.of(labels, delays, bins).first_minimum(chance)
    if delay is None or delay > longest:
        advice = "raise max_delay" if delay else "the series is too short, or has a trend"
        reached = longest if delay else half
        raise ValueError(f"the mutual information still falls at delay {reached}: {advice}")
    return delay


class _Curves(NamedTuple):
    """How a series depends on its past, at each of `delays`.

    `dependence` is √(2 I) from blurred bins. Where it is weak it is like the rank `correlation`
    without its sign, and both have the `noise` 1 / √pairs.
    """

    delays: Reals
    dependence: Reals
    correlation: Reals
    noise: Reals

    @classmethod
    def of(cls, labels: Whole, delays: NDArray, bins: int) -> Self:
        """At those of `delays` for which the gaps leave enough pairs."""
        places = np.arange(_FINE * bins) / _FINE
        blur = np.exp(-0.5 * (places[:, None] - places) ** 2)
        blur /= blur.sum(0)
        present = places[labels[labels < len(places)]]
        scores = (places - present.mean()) / present.std()
        joints = (_joint(labels, int(delay), len(places)) for delay in delays)
        sums = np.array([(_nats(blur @ j @ blur.T), scores @ j @ scores, j.sum()) for j in joints])
        # Gaps can leave a delay with so few pairs that they are no fair sample.
        known = sums[:, 2] > sums[:, 2].max() / 20
        nats, products, pairs = sums[known].T
        return cls(delays[known], np.sqrt(2 * nats.clip(0)), products / pairs, pairs**-0.5)

    def first_minimum(self, chance: float) -> int | None:
        """The delay, given the dependence that independent samples show by `chance`."""
        delays, dependence, _, noise = self
        lowest = np.minimum.accumulate(dependence)
        fall, ahead = dependence[:1] - lowest, np.searchsorted(delays, _AHEAD * delays)
        further = lowest - np.append(lowest, -np.inf)[ahead]
        # Before a clear fall, a level stretch is the top of the curve or a ripple of the noise.
        level = (further < _LEVEL * fall) & (fall > 9 * noise)
        stops = np.flatnonzero(level | (dependence < chance + noise))
        stop, middle = stops[0] if len(stops) else None, self.quarter_period()
        if middle is None:
            return None if stop is None else int(delays[stop])
        if stop is not None and delays[stop] < middle:
            # An oscillation's valley can have a flat floor. But this may be an earlier valley.
            step = abs(np.interp(middle, delays, dependence) - dependence[stop])
            if step > fall[stop] / 10 + 3 * noise[stop]:
                return int(delays[stop])
        return max(1, round(middle))

    def quarter_period(self) -> float | None:
        """The first zero of the correlation, if a trough follows it as in an oscillation."""
        delays, correlation = np.r_[0, self.delays], np.r_[1, self.correlation]
        if not (correlation < 0).any():
            return None
        first = int(np.argmax(correlation < 0))
        around = slice(first - 1, first + 1)
        zero = float(np.interp(0, -correlation[around], delays[around]))
        trough = abs(self.delays - 2 * zero) <= max(zero / 2, 0.5)
        depth = -self.correlation[trough].sum() / max(trough.sum(), 1)
        # A random process swings below zero too, but by a small share of its first correlation.
        return zero if depth > max(0.35 * abs(correlation[1]), 2 * self.noise[0]) else None


def _labels(x: Reals, bins: int) -> Whole:
    """Each sample's bin, and `bins` for a gap. Tied samples share the bin of their middle rank."""
    present = ~np.isnan(x)
    _, level, tied = np.unique(x[present], return_inverse=True, return_counts=True)
    labels = np.full(len(x), bins)
    labels[present] = ((2 * np.cumsum(tied) - tied) * bins // (2 * len(level)))[level]
    return labels


def _joint(labels: Whole, delay: int, bins: int) -> Whole:
    """The histogram of the pairs of samples that lie `delay` apart."""
    pair = labels[: len(labels) - delay] * (bins + 1) + labels[delay:]
    return np.bincount(pair, minlength=(bins + 1) ** 2).reshape(bins + 1, -1)[:bins, :bins]


def _nats(joint: NDArray) -> float:
    return float(entropy(joint.sum(0)) + entropy(joint.sum(1)) - entropy(joint.ravel()))
