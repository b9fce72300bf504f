"""How long the speckles live, and how many instants it therefore takes to model the frames."""

from math import ceil

import numpy as np

from hcbi.inference.observed import MOST_HALO, Observed

#: Frozen speckles' rms over their mean is 1, less what the band and static light take.
FROZEN_CONTRAST = 0.7
#: That is for a band that smears the halo's speckles by so many λ/D. More smear averages over
#: this many independent speckles for each λ/D.
USUAL_SMEAR, SMEAR = 1.0, 0.75
#: So many instants in a speckle's lifetime follow it well enough.
PER_LIFETIME = 1.9
#: Frames are summed only while so many instants remain, and never more than so many frames.
FEWEST_INSTANTS, MOST_SUMMED = 60, 16
#: An exposure is split if less than this share of the phase holds still in it. If it would take
#: more than so many instants, the floor stands in for what it blurs.
SPLIT_BELOW, MOST_STEPS = 0.83, 8
#: An instant of a split exposure lasts so many seconds, as the air renews speckles in about that.
SHORTEST_INSTANT, LONGEST_INSTANT = 2.5e-3, 6e-3
#: In frames that are briefer still, at least this share holds still. A lower contrast then comes
#: from static speckles, which fill the halo near the star at a high Strehl ratio.
BRIEF = 0.7
#: Speckles across the wind outlive the others, so an exposure needs so many times the instants that
#: its contrast suggests.
STEPS_MARGIN = 2.0


def band_sharpness(observed: Observed) -> float:
    """The share of the speckles' usual variance that a broad band leaves."""
    grid, camera = observed.grid, observed.grid.instrument
    smear = np.median(grid.radius[observed.outskirts]) * camera.bandwidth / camera.wavelength
    return float(min(np.hypot(1, SMEAR * USUAL_SMEAR) / np.hypot(1, SMEAR * smear), 1.0))


def speckle_statistics(observed: Observed, sharpness: float = 1.0) -> tuple[float, float]:
    """The halo's lifetime in instants, and the share of the moving phase that holds still in one.

    That share shows in the speckles' contrast, of whose variance the sky leaves `sharpness`.
    """
    grid, halo, steps = observed.grid, observed.outskirts, len(observed.grid.exposure)
    start = observed.weight.any((1, 2)).argmax()
    frames = slice(start, start + 600 * steps, steps)
    data, seen = observed.data[frames, halo], observed.weight[frames, halo] > 0
    mean = observed.image[halo].astype(np.float32)
    scale = 1 / (abs(mean) + np.float32(grid.read_variance**0.5))
    series = seen * (data - mean) * scale

    def at_lag(n: int) -> float:
        return np.vdot(series[n:], series[:-n]) / max((seen[n:] & seen[:-n]).sum(), 1)

    lags = np.arange(1, np.clip(len(series) // 3, 3, 40))
    covariance = [at_lag(n) for n in lags]
    lifetime = np.interp(-0.5 * covariance[0], -np.minimum.accumulate(covariance), lags)
    # Lag zero also holds speckles that live for one frame, but needs the noise to be as stated.
    noise = np.mean((mean.clip(0) + grid.read_variance) * scale**2) / max(observed.cadence, 1)
    variance = max(np.vdot(series, series) / max(seen.sum(), 1) - 1.7 * noise, covariance[0], 0)
    # A short sequence's mean takes up part of the speckles, and lowers all lags alike.
    variance -= min(at_lag(min(2 * len(series) // 3, 40)), 0)
    variance *= (
        max(np.count_nonzero(grid.exposure) / STEPS_MARGIN, 1)
        / sharpness
        / band_sharpness(observed)
    )
    contrast = np.sqrt(variance / max(float(np.mean((mean * scale) ** 2)), 1e-30))
    brief = grid.instrument.frame_time / observed.cadence <= SHORTEST_INSTANT
    return float(lifetime), float(np.clip(contrast / FROZEN_CONTRAST, BRIEF if brief else 0.02, 1))


def best_cadence(observed: Observed) -> float:
    """The number of the camera's frames for each instant, given them all as `observed`."""
    lifetime, frozen = speckle_statistics(observed)
    exposure = observed.grid.instrument.duty * observed.grid.instrument.frame_time
    fewest, most = ceil(exposure / LONGEST_INSTANT - 1e-6), int(exposure / SHORTEST_INSTANT + 1e-6)
    needed = max(round(STEPS_MARGIN / frozen**2) if frozen < SPLIT_BELOW else 1, fewest)
    if lifetime < 2 and needed <= MOST_STEPS and min(needed, most) > 1:
        return 1 / min(needed, most)
    # Only what the speckles outlive is summed, and not what stands still through long exposures.
    dim = MOST_HALO / max(observed.halo, 1)
    summed = min(observed.grid.frames // FEWEST_INSTANTS, dim, MOST_SUMMED)
    return float(max(min(round(lifetime / PER_LIFETIME * (frozen > 0.5)), int(summed)), 1))
