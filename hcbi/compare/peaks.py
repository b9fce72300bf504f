"""Find the peaks of a detection map that noise and brighter sources do not explain."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.assumptions import INNER
from hcbi.compare.detection import Detection
from hcbi.compare.significance import Significance
from hcbi.methods.background import disc, remove_background
from hcbi.methods.rings import ring_quantiles
from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import sample

#: Two peaks nearer than this many λ/D are one source.
RESOLVED = 1.1
#: A fitted star still disturbs the map within so many λ/D.
DISTURBED = 4.0
#: The fit takes out this share of a fainter source's rings and speckles.
CLEANED = 0.8
#: From a source, in λ/D.
DISTANCES = np.arange(0, 60, 0.25)


@dataclass(frozen=True)
class Peak:
    """A peak of a detection map.

    Attributes
    ----------
    offset : complex
        From the star, as dx + i dy in mas.
    error : float
        Of dx and of dy, 1σ.
    snr : float
    flux, noise : float
        Its height and the noise there, as contrasts if the map's sensitivity is known.
    false_alarm : float
    """

    offset: complex
    error: float
    snr: float
    flux: float
    noise: float
    false_alarm: float


def find_peaks(
    detection: Detection,
    significance: Significance,
    searched: NDArray[np.bool_],
    *,
    false_alarm: float,
    psf: SkyMap | None = None,
    known: Sequence[Peak] = (),
    fitted: SkyMap | None = None,
) -> list[Peak]:
    """The peaks in `searched` whose false-alarm probability is at most `false_alarm`.

    Going from the brightest down, each source's own rings and speckles count as further noise for
    the fainter ones, around it and opposite it. They are measured on `psf`, the star's image.
    The sources that are `known` already come first, and are left out of the result. `fitted` is
    the share of the map that comes from a model with those, and so is free of their rings.
    """
    snr = detection.snr
    unit = snr.sampling * snr.pixel_scale
    values = np.where(np.isfinite(snr.values), snr.values, -np.inf)
    highest = ndimage.maximum_filter(values, footprint=disc(max(1.5, 0.7 * snr.sampling)))
    # Between pixels a peak is up to a quarter higher.
    hopeful = (
        searched & (values == highest) & (values > 0.75 * significance.thresholds(false_alarm))
    )
    # A value that still rises at the map's border is no peak.
    hopeful[[0, -1]] = hopeful[:, [0, -1]] = False
    places, heights, _ = summits(snr, snr.offsets[hopeful])
    for own, part in detection.patches:
        # At a seam, a peak must not take its height from one map and its chance from the other.
        inside = sample(snr.like(1.0 * own), places, order=0) == 1
        heights[inside] = summits(part.snr, places[inside])[1]
    # Noise that varies across a source would displace it, so it is measured as a contrast.
    noise = detection.contrast_error or snr.like(np.ones(values.shape))
    starts = places
    places, fluxes, curvatures = summits(snr.like(snr.values * noise.values), places)
    noises = sample(noise, places, order=1)
    psf = psf and _without(psf, known)
    wings, peaks, leaks = _wings(psf), list(known), np.zeros(len(places))

    clean = np.nan_to_num(sample(fitted, places, order=1)) if fitted else 0.0

    def leak(peak: Peak, heights: NDArray) -> NDArray:
        around, opposite = (
            peak.flux * np.interp(abs(places - centre) / unit, DISTANCES, heights)
            for centre in (peak.offset, -peak.offset)
        )
        return around**2 + (opposite / 2) ** 2

    if known and detection.contrast_error:
        # A bright star's speckles are suppressed as those of the first are, which the map shows.
        nodes, left, _ = ring_quantiles(noise.values, snr.radii, width=1.0)
        suppressed, rings = np.interp(DISTANCES, nodes, left), _wings(psf, speckles=False)
        for peak in known:
            ringed = 1 - clean * (abs(places - peak.offset) > DISTURBED * unit)
            leaks += np.maximum(leak(peak, suppressed), ringed**2 * leak(peak, rings))
    widened = np.sqrt(noises**2 + leaks)
    for i in np.argsort(-fluxes, kind="stable"):
        place = complex(places[i])
        model = significance.at(complex(starts[i]))
        error = np.sqrt(model.roughness) * widened[i] / curvatures[i] * unit
        # A summit under the star's core is that of the core's own residual.
        if abs(place) < INNER * unit:
            continue
        if not error > 0 or any(abs(place - p.offset) < RESOLVED * unit for p in peaks):
            continue
        height = heights[i] / np.sqrt(1 + leaks[i] / noises[i] ** 2)
        chance = float(model.false_alarm(height, abs(place) / unit))
        if chance <= false_alarm:
            peaks.append(Peak(place, error, heights[i], fluxes[i], widened[i], chance))
            leaks += (1 - CLEANED * clean) ** 2 * leak(peaks[-1], wings)
    return peaks[len(known) :]


def _without(psf: SkyMap, sources: Sequence[Peak]) -> SkyMap:
    """The star's image with no values around other sources, which are not its speckles."""
    values, offsets = psf.values.copy(), psf.offsets
    for source in sources:
        distance = abs(offsets - source.offset)
        values[(distance < 3 * psf.sampling * psf.pixel_scale) & (distance < abs(offsets))] = np.nan
    return psf.like(values)


def summits(sky: SkyMap, starts: NDArray) -> tuple[NDArray, NDArray, NDArray]:
    """The offsets, heights and curvatures (per (λ/D)²) of the maxima within a pixel of `starts`."""
    unit, steps = sky.sampling * sky.pixel_scale, np.linspace(-1, 1, 9)
    square = (steps + 1j * steps[:, None]).ravel() * sky.pixel_scale
    places = starts
    for zoom in (1, 1 / 5, 1 / 25):
        values = np.nan_to_num(sample(sky, places[:, None] + zoom * square), nan=-1e300)
        places, heights = places + zoom * square[values.argmax(1)], values.max(1)
    step = 0.25
    around = sample(sky, places[:, None] + step * unit * np.array([1, 1j, -1, -1j]))
    drop = np.ma.masked_invalid(heights[:, None] - around).mean(1).filled(0)
    return places, heights, np.maximum(2 * drop / step**2, 0.5 * abs(heights))


def _wings(psf: SkyMap | None, *, speckles: bool = True) -> NDArray:
    """How high a source's rings and `speckles` are, over its peak, at `DISTANCES`."""
    # An obstructed Airy pattern, in case the star's image is unknown or masked.
    wings = 0.06 * (1.7 / DISTANCES.clip(1.7)) ** 2.5
    if psf is not None:
        radii, ripple = psf.radii, speckles * remove_background(psf).values
        # Rings are part of the radial profile, and do not cancel around a companion.
        nodes, profile, _ = ring_quantiles(psf.values, radii, width=0.25)
        rings = profile - ndimage.median_filter(profile, 9, mode="nearest")
        ripple = abs(ripple + np.interp(radii, nodes, rings))
        nodes, high, _ = ring_quantiles(ripple, radii, width=1.0, quantile=0.97)
        wings = np.maximum(wings, np.interp(DISTANCES.clip(1.7), nodes, high, right=0))
    return wings
