"""From the coarse pupil of the search to the fine one of the fit.

The search succeeds more often with fewer unknowns, and the sky needs the finer model. Both screens
span the same width, so the coarse modes are a part of the fine ones.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hcbi.inference.observed import Observed
from hcbi.inference.search.first_guess import Guess
from hcbi.inference.search.langevin import Chain


def coarse_chain(observed: Observed, guess: Guess, **options: Any) -> Chain:
    """A chain on the coarse pupil, with the guess's spectra."""
    coarse = replace(observed, grid=replace(observed.grid, fine=False))
    return Chain(coarse, *coarse_spectra(coarse.grid.screen, guess), **options)


def coarse_spectra(screen: int, guess: Guess) -> list[NDArray[np.float32]]:
    """The guess's moving and static spectra on a screen of fewer cells."""
    k = np.rint(np.fft.fftfreq(screen) * screen).astype(int)
    share = np.float32(screen / len(guess.static)) ** 2
    return [
        np.ascontiguousarray(share * power[..., k[:, None], k])
        for power in (guess.moving, guess.static)
    ]


def refined_chain(coarse: Chain, observed: Observed, guess: Guess, **options: Any) -> Chain:
    """A joined chain on the fine pupil, in the coarse one's state. Finer modes start at zero."""
    old, new = coarse.grid, observed.grid
    k, zoom = np.arange(-((old.screen - 1) // 2), (old.screen + 1) // 2), new.screen / old.screen
    places = (np.arange(new.screen) - (new.pupil - 1) / 2) / zoom + (old.pupil - 1) / 2
    turns = np.multiply.outer(places[:, None] - np.arange(old.screen), k) / old.screen
    matrix = (np.cos(2 * np.pi * turns).sum(-1) / old.screen).astype(np.float32)

    def spectrum(learned: NDArray, guessed: NDArray) -> NDArray:
        power = guessed.copy()
        power[..., k[:, None], k] = zoom**2 * learned[..., k[:, None], k]
        return power

    powers = (
        spectrum(coarse.moving_power, guess.moving),
        spectrum(coarse.static_power, guess.static),
    )
    chain = Chain(observed, *powers, **options)
    chain.shading_power = spectrum(coarse.shading_power, chain.shading_power)
    chain.joined, chain.steps = True, coarse.steps
    pairs = [(chain.static, coarse.static), (chain.shading, coarse.shading)]
    for chunk, before in zip(chain.chunks, coarse.chunks, strict=True):
        chunk.frames.star[:] = before.frames.star
        pairs.append((chunk.moving, before.moving))
    for oscillator, source in pairs:
        oscillator.field[:] = matrix @ source.field @ matrix.T
    return chain
