"""The chance that noise alone makes a peak so significant, anywhere in the searched field.

Speckles give a map an exponential tail, heaviest near the star, and so does a product of maps.
Positive values are therefore modelled as ``scale * g + tail * g**2`` of a smooth Gaussian field
g. The map's own histogram gives a posterior of both numbers at each radius, and a peak's chance
is averaged over it, so that what few speckles leave unknown counts against the peak.
"""

from dataclasses import dataclass, replace
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import interpolate, optimize, special

from hcbi.assumptions import SPECKLE_TAIL, STATIC_TAIL, TAIL_FLOOR, TAIL_MARGIN
from hcbi.compare.detection import Detection
from hcbi.methods.background import mirrored
from hcbi.methods.noise import clear_of_sources, noise_rings
from hcbi.methods.rings import Rings

#: The grid of the posterior.
SCALES = np.geomspace(0.15, 2, 48)[:, None, None]
TAILS = np.append(0, np.geomspace(0.01, 2, 32))[:, None]
#: The histogram's bins, and the heights at which chances are tabulated.
EDGES = np.array([0, 0.3, 0.6, 1, 1.4, 1.8, 2.2, 2.6, 3, 3.5, 4, 5, 1e6])
HEIGHTS = np.append(np.geomspace(1, 100, 40), [300, 1e3, 1e4])
#: A peak is first taken for a source if it has this height, then if it has this false alarm.
SUSPECT, SOURCE = 5.0, 0.02
#: It is left out to this many λ/D, which takes in its first ring.
REACH = 1.7


@dataclass(frozen=True, eq=False)
class NoiseModel:
    """A standardised map's empty sky.

    Attributes
    ----------
    roughness : float
        The variance of the map's slope along an axis, per (λ/D)².
    area : float
        Of the searched field, in (λ/D)².
    radii : ndarray
        In λ/D.
    sigmas : ndarray, (radius, height)
        The Gaussian deviate that is as rare as each of `HEIGHTS`.
    """

    roughness: float
    area: float
    radii: NDArray[np.float64]
    sigmas: NDArray[np.float64]

    @classmethod
    def of(cls, detection: Detection) -> Self:
        """Measure the model on a map, for a search of all of it."""
        snr = detection.snr
        narrow = noise_rings(snr)
        radii = narrow.radii
        empty = snr.like(np.where(clear_of_sources(snr), snr.values, np.nan))
        roughness = _roughness(empty.values)
        # Independent values per pixel. Speckles opposite one another may count as one.
        worth = min(roughness / np.pi, 1) / (1 + correlation(empty.values, mirrored(empty)) ** 2)
        nodes = np.linspace(1, np.sqrt(max(radii.max(), 2)), 16) ** 2
        # The noise was measured in narrow rings, twice, which leaves Student's t of this freedom.
        samples = np.interp(nodes, narrow.nodes, narrow.count(np.isfinite(empty.values))) * worth
        freedom = np.maximum(samples / 1.5 - 2, 1)
        deviates = _deviates(HEIGHTS, TAIL_MARGIN * TAILS + TAIL_FLOOR * detection.tail)
        chances = _student_tails(freedom, deviates.reshape(-1, len(HEIGHTS)))
        # No wider, since the tail is heavier at the edge of the corrected field than beside it.
        wide = Rings(radii, width=1.5)

        area = np.isfinite(snr.values).sum() / snr.sampling**2
        # Sources must stay out of the histogram, or they would vouch for a heavy tail and hide one
        # another. All high peaks are out at first, and those that the fit explains come back.
        threshold, used = np.full(radii.shape, SUSPECT), np.zeros(radii.shape, bool)
        # Where a fit has removed the speckles, a crowd of faint sources must not pass for a tail.
        most = 1.5 * detection.tail + 0.02 if detection.tail < SPECKLE_TAIL / 2 else np.inf
        # The score of a model that fits errs both ways alike, and only one way has the sources.
        values = -snr.values if detection.tail < STATIC_TAIL / 2 else snr.values
        for _ in range(12):
            before = used
            used = clear_of_sources(snr.like(snr.values.clip(0) / threshold), above=1, by=REACH)
            counts = wide.histograms(np.where(used, values, np.nan), EDGES, nodes) * worth
            everywhere = np.histogram(values[used], EDGES)[0] * worth
            typical = np.sum(_posterior(everywhere[None], detection.tail, most) * TAILS[:, 0])
            posterior = _posterior(counts, max(detection.tail, typical), most).reshape(
                len(nodes), 1, -1
            )
            sigmas = -special.ndtri((posterior @ chances)[:, 0].clip(1e-300))
            model = cls(roughness * snr.sampling**2, area, nodes, sigmas)
            threshold = np.maximum(threshold, model.threshold(SOURCE, radii))
            if np.array_equal(before, used):
                break
        return model

    def false_alarm(self, heights: ArrayLike, radii: ArrayLike) -> NDArray[np.float64]:
        """The whole-field false-alarm probability of peaks of `heights` at `radii` in λ/D."""
        table = interpolate.RegularGridInterpolator((self.radii, HEIGHTS), self.sigmas)
        radii, heights = np.clip(radii, *self.radii[[0, -1]]), np.clip(heights, *HEIGHTS[[0, -1]])
        return -np.expm1(-self._peaks_above(table((radii, heights))))

    def threshold(self, false_alarm: float, radii: ArrayLike) -> NDArray[np.float64]:
        """The height that a peak at each of `radii` in λ/D needs to reach `false_alarm`."""
        peaks = min(-np.log1p(-false_alarm), float(self._peaks_above(1.0)))
        sigma = optimize.brentq(lambda level: self._peaks_above(level) - peaks, 1, 40)
        heights = [np.interp(sigma, row, HEIGHTS) for row in self.sigmas]
        return 1 / np.interp(np.asarray(radii), self.radii, np.reciprocal(heights))

    def _peaks_above(self, sigmas: ArrayLike) -> NDArray[np.float64]:
        """The mean number in a Gaussian field: the Euler characteristic of its excursions."""
        level = np.maximum(sigmas, 1.0)
        return self.area * self.roughness / (2 * np.pi) ** 1.5 * level * np.exp(-(level**2) / 2)


class Significance:
    """The false alarms of a standardised map's peaks, in a search of the pixels in `searched`."""

    def __init__(self, detection: Detection, searched: NDArray[np.bool_]) -> None:
        self.grid, area = detection.snr, searched.sum() / detection.snr.sampling**2
        patches = detection.patches or ((np.ones_like(searched), detection),)
        self.models = [
            (own, replace(_model_of(one), area=area)) for own, one in patches if own.any()
        ]

    def thresholds(self, false_alarm: float) -> NDArray[np.float64]:
        """The height (y, x) that a peak needs to reach `false_alarm`."""
        radii = self.grid.radii
        return np.sum([own * model.threshold(false_alarm, radii) for own, model in self.models], 0)

    def at(self, offset: complex) -> NoiseModel:
        """The model that holds `offset` (dx + i dy) mas from the star."""
        nearest = abs(self.grid.offsets - offset).argmin()
        return next(model for own, model in self.models if own.flat[nearest])


_MODELS: WeakKeyDictionary[Detection, NoiseModel] = WeakKeyDictionary()


def _model_of(detection: Detection) -> NoiseModel:
    """The combination, the search and the limits all ask for it."""
    if detection not in _MODELS:
        _MODELS[detection] = NoiseModel.of(detection)
    return _MODELS[detection]


def correlation(first: NDArray, second: NDArray) -> float:
    """The correlation of two arrays of zero mean, over the places where both are finite."""
    both = np.isfinite(first) & np.isfinite(second)
    first, second = first[both], second[both]
    return float(first @ second / max(np.sqrt((first @ first) * (second @ second)), 1e-300))


def _roughness(values: NDArray) -> float:
    """The variance of the slope per pixel, from the correlation of neighbouring pixels."""
    alike = (correlation(values[1:], values[:-1]) + correlation(values[:, 1:], values[:, :-1])) / 2
    # White noise, read between its pixels, has π²/3.
    return float(np.clip(-2 * np.log(max(alike, 1e-3)), 1e-4, np.pi**2 / 3))


def _student_tails(freedom: NDArray, deviates: NDArray) -> NDArray[np.float64]:
    """The chance to exceed `deviates` for each freedom, interpolated for speed."""
    knots = np.geomspace(deviates.min(), deviates.max(), 400)
    logs = np.log(special.stdtr(freedom[:, None], -knots).clip(1e-300))
    return np.exp(interpolate.make_interp_spline(knots, logs, k=1, axis=1)(deviates))


def _deviates(heights: NDArray, tails: NDArray = TAILS) -> NDArray[np.float64]:
    """The g that gives each height, as (scale, tail, height)."""
    return 2 * heights / (SCALES + np.sqrt(SCALES**2 + 4 * tails * heights))


def _posterior(counts: NDArray, mean_tail: float, most: float) -> NDArray[np.float64]:
    """(histogram, scale, tail), given histograms of independent values in the bins `EDGES`."""
    shares = -np.diff(special.ndtr(-_deviates(EDGES)))
    log_shares = np.log(shares / shares.sum(-1, keepdims=True) + 1e-300)
    tails = TAILS[:, 0]
    log_prior = np.log(np.gradient(tails)) - np.where(tails > most, np.inf, tails / mean_tail)
    return special.softmax(np.einsum("hb,stb->hst", counts, log_shares) + log_prior, axis=(1, 2))
