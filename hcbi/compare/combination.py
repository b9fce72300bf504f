"""`combined`: the weighted sum of detection maps that is most sensitive to a companion."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize

from hcbi.assumptions import INNER, LIMIT_QUANTILE, SPECKLE_TAIL
from hcbi.compare.detection import Detection
from hcbi.compare.significance import Significance
from hcbi.methods.noise import clear_of_sources, standardise
from hcbi.methods.recurrence import MEASURES
from hcbi.methods.rings import Rings, ring_quantiles

#: Maps are compared at this false-alarm probability, whatever the search's.
USUAL_RISK = 0.01
#: A part takes the sum's place if it is deeper by this share.
WORTH_A_PATCH = 0.03


@dataclass(frozen=True, eq=False)
class Combination:
    """The combined detection, and each input's share (y, x) in a companion's signal there."""

    detection: Detection
    shares: dict[str, NDArray[np.float64]]

    def patched(self, pixels: NDArray[np.bool_], other: "Combination") -> "Combination":
        """This combination with the answer of `other` at `pixels`."""
        shares = {n: np.where(pixels, other.shares.get(n, 0.0), s) for n, s in self.shares.items()}
        return Combination(self.detection.patched(pixels, other.detection), shares)


def combine(detections: Mapping[str, Detection]) -> Combination:
    """Weigh standardised maps on one grid by their sensitivity and their correlation.

    In each ring the weights w maximise w·s / √(w·C·w), where s holds the maps' sensitivities and
    C the correlation of their residuals. No weight is negative: such a gain would rest on s being
    exact. Where some maps are NaN, the others carry on. A sum inherits its parts' heavy tails, so
    in a ring where one part alone has a deeper limit, that part is taken.
    """
    gaussian = [d.snr.values for d in detections.values() if d.tail < SPECKLE_TAIL]
    others = {name: d for name, d in detections.items() if d.tail >= SPECKLE_TAIL}
    if not (gaussian and others):
        return _at_least_its_parts(_weighted_sum(detections), detections, False)
    # Beyond HCBI's field the noise has a much heavier tail, and needs a model of its own.
    beyond = np.isnan(np.fmax.reduce(gaussian))
    within = _weighted_sum({name: d.without(beyond) for name, d in detections.items()})
    return _at_least_its_parts(within.patched(beyond, _weighted_sum(others)), detections, beyond)


def _at_least_its_parts(
    total: Combination, detections: Mapping[str, Detection], beyond: NDArray[np.bool_] | bool
) -> Combination:
    """Take a part in each ring where it is deeper; apart for the pixels `beyond` HCBI's field."""
    grid, seen = total.detection.snr, np.isfinite(total.detection.snr.values)
    if len(detections) == 1 or total.detection.contrast_error is None or not seen.any():
        return total

    def limit(detection: Detection) -> NDArray:
        assert detection.contrast_error
        heights = Significance(detection, seen).thresholds(USUAL_RISK)
        return np.where(
            np.isfinite(detection.snr.values), heights * detection.contrast_error.values, np.nan
        )

    zones, best = 2 * (2 * grid.radii).astype(int) + beyond, limit(total.detection)
    for name, part in detections.items():
        # The RQA maps saturate, so their limits are not what they seem.
        if name not in MEASURES and np.isfinite(part.snr.values).any():
            known = np.isfinite((own := limit(part)) + best)
            (nodes, mine, _), (_, others, _) = (
                ring_quantiles(np.where(known, x, np.nan), zones, width=1, quantile=LIMIT_QUANTILE)
                for x in (own, best)
            )
            deeper = known & np.isin(zones, np.rint(nodes[mine < (1 - WORTH_A_PATCH) * others]))
            if deeper.any():
                total = total.patched(deeper, Combination(part, {name: np.ones(own.shape)}))
                best = np.where(deeper, own, best)
    return total


def _weighted_sum(detections: Mapping[str, Detection]) -> Combination:
    grid = next(iter(detections.values())).snr
    snr = np.array([detection.snr.values for detection in detections.values()])
    measured = all(detection.contrast_error for detection in detections.values())
    sensitivity = _measured(detections) if measured else _from_peaks(detections, snr, grid.sampling)
    usable = np.isfinite(snr) & (sensitivity > 0)
    snr, sensitivity = np.where(usable, snr, 0), np.where(usable, sensitivity, 0)

    rings = Rings(grid.radii, width=1.5, growth=0.2)
    clear = clear_of_sources(grid.like(abs(snr).max(0)))
    correlation = _correlation(rings, snr, usable & clear)
    typical = np.array([rings.average(s, u) for s, u in zip(sensitivity, usable, strict=True)]).T
    weights = np.zeros(snr.shape)
    patterns, pattern_of = np.unique(usable.reshape(len(snr), -1), axis=1, return_inverse=True)
    for index, present in enumerate(patterns.T):
        here = pattern_of.reshape(grid.values.shape) == index
        best = [_best_weights(c, s * present) for c, s in zip(correlation, typical, strict=True)]
        for weight, profile in zip(weights, np.transpose(best), strict=True):
            weight[here] = np.interp(rings.radii[here], rings.nodes, profile)

    total, noise = grid.like(np.sum(weights * snr, 0), "combined"), np.ones(snr.shape[1:])
    if any(detection.least_noise for detection in detections.values()):
        # HCBI has measured its noise without its sources, which a second estimate would count.
        total = total.like(np.where(usable.any(0) & (grid.radii >= INNER), total.values, np.nan))
    else:
        total, noise = standardise(total)
    response = np.sum(weights * sensitivity, 0)
    response[~(response > 0)] = np.nan
    shares = dict(zip(detections, weights * sensitivity / response, strict=True))
    tail = sum(detections[n].tail * np.nansum(share) for n, share in shares.items())
    tail = tail / np.isfinite(response).sum() if tail else SPECKLE_TAIL
    error = total.like(noise / response) if measured else None
    return Combination(Detection(total, error, float(tail)), shares)


def _measured(detections: Mapping[str, Detection]) -> NDArray:
    errors = [d.contrast_error.values for d in detections.values() if d.contrast_error]
    return 1 / np.where(np.greater(errors, 0), errors, np.inf)


def _from_peaks(detections: Mapping[str, Detection], snr: NDArray, sampling: float) -> NDArray:
    """Relative sensitivities from the sources that any map detects; equal without them."""
    thresholds = [
        Significance(d, np.isfinite(d.snr.values)).thresholds(USUAL_RISK)
        for d in detections.values()
    ]
    highest = np.nan_to_num(snr).max(0)
    peaks = (snr > thresholds).any(0) & (
        highest == ndimage.maximum_filter(highest, int(2 * sampling) | 1)
    )
    # Relative to the highest, so that one bright source does not decide alone.
    heights = (np.nan_to_num(snr[:, peaks]) / highest[peaks]).sum(1)
    return np.broadcast_to(np.maximum(heights, 1e-3)[:, None, None], snr.shape)


def _correlation(rings: Rings, snr: NDArray, used: NDArray) -> NDArray:
    """(ring, map, map), each pair over the pixels that both maps have."""
    everywhere = np.ones(snr.shape[1:])
    products = rings.products(snr * used, everywhere)
    products /= np.maximum(rings.products(used.astype(float), everywhere), 1e-300)
    scale = np.sqrt(np.einsum("rii->ri", products)).clip(1e-6)
    return products / scale[:, :, None] / scale[:, None, :]


def _best_weights(correlation: NDArray, sensitivity: NDArray) -> NDArray:
    """Non-negative weights that give a sum of unit variance."""
    weights, present = np.zeros(len(sensitivity)), sensitivity > 0
    if present.any():
        values, vectors = np.linalg.eigh(correlation[np.ix_(present, present)])
        # The floor lets identical maps share a weight.
        root = np.sqrt(values.clip(0.01))
        # A weaker map's sensitivity is discounted: it is measured, and its tail is not in C.
        target = vectors.T @ (sensitivity[present] / sensitivity.max()) ** 1.5 / root
        best, _ = optimize.nnls(root[:, None] * vectors.T, target)
        weights[present] = best / np.linalg.norm(root * (vectors.T @ best))
    return weights
