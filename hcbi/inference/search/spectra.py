"""The prior spectra of the chain's screens: guessed, learned, or as the model has them."""

from dataclasses import dataclass

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.inference.newton import nearest
from hcbi.inference.search.first_guess import Guess
from hcbi.inference.search.langevin import Chain
from hcbi.model import Grid, Model, Screen
from hcbi.model.operators import Latents

#: The chain divides by each mode's variance, which is at least this share of the mean.
LEAST_POWER = 1e-8


@dataclass(frozen=True)
class Spectra:
    """A `model`'s spectra on the search's fine `grid`. Those of `adaptive` screens are learned."""

    model: Model
    guess: Guess
    grid: Grid

    def first(self) -> tuple[NDArray, NDArray, NDArray]:
        """The first spectra of the moving phase, the static one and the shading."""
        model, moving = self.model, self.guess.moving
        if _is_binding(model.atmosphere):
            # The frames' halo knows the spectrum in space better than any prior does.
            power = self._power(model.atmosphere, {})
            moving = power * (moving.mean(0) / power.mean(0))
        shading = np.full_like(self.guess.static, 1e-12)
        if model.shading and model.shading.key:
            shading = self._power(model.shading, {})
        return moving, self.guess.static, shading

    def impose(self, chain: Chain, latents: Latents) -> None:
        """Give a fine chain the spectra that the model insists on.

        The first time, their own `latents` are fitted to what the chain has learned.
        """
        model, frames = self.model, self.grid.frames
        observed = chain.target.observed
        photons = observed.counted * observed.flux * np.max(chain.grid.aperture**2)
        screens = (
            ("moving_power", model.atmosphere, 1, self.grid.chunks),
            ("static_power", model.static, frames, 1),
            ("shading_power", model.shading, frames, 1),
        )
        for name, screen, exposures, copies in screens:
            if screen and _is_binding(screen):
                if not isinstance(screen.amplitude, np.ndarray):
                    learned = getattr(chain, name)
                    signal = learned * exposures * photons
                    self._fit(screen, learned, 2 * copies * (signal / (1 + signal)) ** 2, latents)
                setattr(chain, name, self._power(screen, latents))
        if not (model.static and model.static.key):
            chain.static_power = np.full_like(chain.static_power, 1e-12)
        if not (model.shading and model.shading.key):
            chain.shading_power = np.full_like(chain.shading_power, 1e-12)

    def _fit(self, screen: Screen, learned: NDArray, weight: NDArray, latents: Latents) -> None:
        amplitude: ift.Operator = screen.amplitude
        if set(amplitude.domain.keys()) <= set(latents):
            return
        if learned.ndim == 3:
            learned, weight = (at_period(x, self.model.grid.period) for x in (learned, weight))
        logarithm = amplitude.clip(float(np.sqrt(LEAST_POWER * learned.mean())), np.inf).log()
        latents |= nearest(logarithm, 0.5 * np.log(learned), weight)

    def _power(self, screen: Screen, latents: Latents) -> NDArray[np.float32]:
        power = screen.power(latents)
        power = at_period(power, self.grid.period) if power.ndim == 3 else power
        return power.clip(LEAST_POWER * power.mean()).astype(np.float32)


def _is_binding(screen: Screen) -> bool:
    return screen.key is not None and not screen.adaptive


def at_period(power: NDArray, period: int) -> NDArray:
    """A spectrum (frequency, ky, kx) at the frequencies of chunks of another length."""
    return power[np.rint(np.fft.fftfreq(period) * len(power)).astype(int)]
