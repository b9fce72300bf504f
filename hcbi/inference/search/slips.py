"""Speckles whose phase has slipped in some frames.

The frames tell a speckle's brightness well and its phase badly. A bright static speckle's amplitude
stays on one side of zero, but the chain's may be on another for a while, and cannot get back
without going dark. The light that it lacks on the way looks like two sources opposite one another.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.twins import lit, padded

#: A speckle is static if its modulus varies by less than this share. A moving one's does by 0.52.
STEADY = 0.36
#: The length of its mean direction is at least this. Less would be a wave that the wind carries.
ALIGNED = 0.4
#: A slip takes it so many times its usual distance from its median, which is over 5 sigma.
FAR = 4.5
#: The frequencies within so many cycles per diameter slip with it.
WIDTH = 1.3


def slipped(amplitudes: NDArray) -> NDArray[np.bool_]:
    """Where a static speckle points away from its usual side. Both arrays are (time, ...)."""
    moduli = abs(amplitudes) + 1e-30
    direction = np.mean(amplitudes / moduli, 0)
    static = (moduli.std(0) < STEADY * moduli.mean(0)) & (abs(direction) > ALIGNED)
    wrong, own, moduli = np.zeros(moduli.shape, bool), amplitudes[:, static], moduli[:, static]
    away = ((own * direction[static].conj()).real < 0) & (moduli > moduli.mean(0) / 2)
    # A speckle that only wanders past zero has not slipped.
    apart = abs(own - np.median(own.real, 0) - 1j * np.median(own.imag, 0))
    wrong[:, static] = away & (apart > FAR * np.median(apart, 0))
    return wrong


def mend(chain: Chain) -> int:
    """Give slipped speckles the amplitude that they have in the other frames. Return how many."""
    grid = chain.grid
    phases = np.concatenate(chain.team.gather(list(chain.phases().values())))
    shown = np.asarray(chain.target.observed.weight.any((1, 2)))
    # The piston and the tilts make no speckle, and those beyond the field are not seen.
    seen = (grid.cycles > 1.5) & (grid.cycles < grid.radius[0].min())
    amplitudes = fft.fft2(lit(phases[shown], grid).astype(np.float32))[:, seen]
    wrong = np.zeros(phases.shape, bool)
    wrong[shown[:, None, None] & seen] = slipped(amplitudes).ravel()
    if not wrong.any():
        return 0
    sigma = WIDTH * grid.screen / grid.cells / 1.5
    near = ndimage.gaussian_filter(wrong.astype(np.float32), (0.7, sigma, sigma), mode="wrap")
    share = (near * 8 * np.pi * sigma**2).clip(0, 1)
    modes, weights = fft.fft2(phases), 1 - share + np.float32(1e-6)
    usual = np.sum(weights * modes, 0) / weights.sum(0)
    steps = fft.ifft2(share * (usual - modes)).real
    chain.static.field += (mean := steps.mean(0))
    for chunk in chain.chunks:
        frames = np.arange(grid.frames)[grid.spans[chunk.index]]
        chunk.moving.field += steps[padded(frames, grid)] - mean
    return int(wrong.any(0).sum()) // 2
