"""The atmosphere after adaptive optics (Secs. 3.2.1 and 3.2.3), as φ_eff of Eqs. 3 and 4.

A path length is a Gaussian field, φ = H(√P ξ): white latents ξ, scaled by the root of a power
spectrum, and brought from Hartley modes to time and pupil. It is in radians at the central
wavelength.
"""

from dataclasses import dataclass

import nifty8 as ift
import numpy as np
from ducc0.fft import genuine_fht
from numpy.typing import NDArray

from hcbi.model.grid import Grid
from hcbi.model.operators import (
    Latents,
    Linear,
    broadcast,
    constant,
    domain,
    evaluate,
    log_normal,
    onto,
    require,
    window,
)


@dataclass(frozen=True)
class Screen:
    """A random phase.

    Attributes
    ----------
    phase : Operator
        From latents to radians, (time, y, x) or, if static, (y, x).
    key : str, optional
        The latent that holds ξ. A phase that is not of the form H(√P ξ) has no key or amplitude.
    amplitude : Operator or ndarray, optional
        √P, (frequency, ky, kx) or (ky, kx); an operator of the latents if it is being learned.
    adaptive : bool
        Whether `amplitude` is only a first guess, which the search replaces by what it learns.
    """

    phase: ift.Operator
    key: str | None = None
    amplitude: ift.Operator | NDArray = None
    adaptive: bool = False

    def power(self, latents: Latents) -> NDArray:
        """The prior variance of each mode, in rad²."""
        if isinstance(self.amplitude, np.ndarray):
            return self.amplitude**2
        return evaluate(self.amplitude, latents) ** 2


def hartley(x: NDArray) -> NDArray:
    """The orthonormal Hartley transform, in place. It is its own inverse."""
    # Checkpoints hold modes that are Re + Im of the FFT. ducc0 gives Re - Im, the same at -k.
    x[...] = np.roll(np.flip(genuine_fht(x, inorm=1, out=x)), 1, tuple(range(x.ndim)))
    return x


def from_modes(grid: Grid) -> Linear:
    """From Hartley modes, (chunk, frequency, ky, kx), to the frames' phases, (time, y, x)."""
    modes = domain(grid.chunks, grid.period, grid.screen, grid.screen)
    corners = [np.s_[: s.stop - s.start, : grid.pupil, : grid.pupil] for s in grid.spans]

    def times(x: NDArray) -> NDArray:
        return np.concatenate([hartley(c.copy())[at] for c, at in zip(x, corners, strict=True)])

    def adjoint(phase: NDArray) -> NDArray:
        x = np.zeros(modes.shape, phase.dtype)
        for chunk, corner, span in zip(x, corners, grid.spans, strict=True):
            chunk[corner] = phase[span]
            hartley(chunk)
        return x

    return Linear(modes, domain(grid.frames, grid.pupil, grid.pupil), times, adjoint)


def make_screen(grid: Grid, power: NDArray | ift.Operator, key: str = "atmosphere") -> Screen:
    """A moving phase with any spectrum, (frequency, ky, kx): one that holds the wind, say.

    `power` is each mode's variance in rad², in the order of an FFT; its mean is the phase's
    variance. As an operator it is learned. As an array it sets the precision of the arithmetic.
    """
    modes = domain(grid.period, grid.screen, grid.screen)
    if isinstance(power, ift.Operator):
        return _learned_screen(grid, onto(modes, power, "the spectrum").sqrt(), key)
    require(modes, domain(*power.shape), "the spectrum")
    transform, amplitude = from_modes(grid), np.sqrt(power)
    scale = ift.DiagonalOperator(constant(amplitude), transform.domain, spaces=(1, 2, 3))
    return Screen(transform @ scale.ducktape(key), key, amplitude)


def _learned_screen(grid: Grid, amplitude: ift.Operator, key: str) -> Screen:
    transform = from_modes(grid)
    xi = ift.FieldAdapter(transform.domain, key)
    return Screen(transform @ ((broadcast(transform.domain, 0) @ amplitude) * xi), key, amplitude)


def make_field(amplitude: NDArray, side: int, key: str) -> ift.Operator:
    """A Gaussian image, `side` wide, cut from a periodic one with this √P, (ky, kx)."""
    modes = domain(*amplitude.shape)
    transform = Linear(
        modes, modes, lambda x: hartley(amplitude * x), lambda x: amplitude * hartley(x.copy())
    )
    return window(modes, (side, side)) @ transform.ducktape(key)


def matern(k: NDArray, a: ift.Operator, b: ift.Operator, c: ift.Operator) -> ift.Operator:
    """The root of Eq. 6, P(k) = a² / (1 + (k/b)²)^c, scaled so that `a` is the field's rms."""
    k_squared = ift.makeOp(constant(k**2))
    everywhere = broadcast(k_squared.target, *range(k.ndim))
    bracket = ift.Adder(1.0, domain=k_squared.target) @ k_squared @ everywhere @ b**-2
    shape = (-0.5 * (everywhere @ c) * bracket.log()).exp()
    rms = ((shape**2).sum() * (1 / k.size)).sqrt()
    return (everywhere @ (a * rms.reciprocal())) * shape


def make_matern_screen(
    grid: Grid, key: str, *, space: tuple[float, float, float], time: tuple[float, float, float]
) -> Screen:
    """The paper's moving phase: Eq. 6 in space times Eq. 6 in time, with a, b, c learned.

    Parameters
    ----------
    grid : Grid
    key : str
        Names the latents.
    space, time : (a, b, c)
        Medians of the log-normal priors. The phase's rms is the product of both a, in rad;
        b is in cycles per diameter and in cycles per frame.
    """

    def axis(name: str, k: NDArray, medians: tuple[float, float, float]) -> ift.Operator:
        priors = zip("abc", medians, (0.2, 0.5, 0.15), strict=True)
        return matern(k, *(log_normal(f"{key} {name} {p}", m, s) for p, m, s in priors))

    modes = domain(grid.period, grid.screen, grid.screen)
    spatial = broadcast(modes, 0) @ axis("space", grid.cycles, space)
    temporal = broadcast(modes, 1, 2) @ axis("time", np.fft.fftfreq(grid.period), time)
    return _learned_screen(grid, spatial * temporal, key)
