"""The objects that the paper names as future work. Each comes with the parameters to list."""

from collections.abc import Callable, Sequence

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from hcbi.errors import InputError
from hcbi.model import Grid, Object
from hcbi.model.atmosphere import make_field
from hcbi.model.operators import Linear, constant, domain, log_normal, normal
from hcbi.model.parametric import Parametric

Listed = tuple[Object, dict[str, ift.Operator]]


def disk(
    grid: Grid,
    *,
    inner: float | None = None,
    outer: float | None = None,
    length: float | None = None,
    brightness: float = 1e-5,
    spread: float = 2.0,
) -> Listed:
    """A circumstellar disk: a log-normal correlated field, beside the preset's point sources.

    Parameters
    ----------
    grid : Grid
    inner, outer : float, optional
        It is dark outside these separations in mas: by default 2 λ/D, and the field's half-width.
    length : float, optional
        The length in mas at which the correlation has fallen to a half; by default 2 λ/D.
    brightness : float
        The median contrast in a square λ/D wide.
    spread : float
        The standard deviation of the brightness's natural logarithm.
    """
    camera = grid.instrument
    radius = grid.radius * camera.resolution
    inner = 2 * camera.resolution if inner is None else inner
    length = 2 * camera.resolution if length is None else length
    outer = radius[0].min() if outer is None else outer
    _positive(outer=outer, length=length, brightness=brightness, spread=spread)
    if not (lit := (radius >= inner) & (radius <= outer)).any():
        raise InputError(f"no pixel lies between inner = {inner:g} and outer = {outer:g} mas")
    # Eq. 6 with c = 2.5, whose correlation (1 + x) exp(-x) is a half at x = 1.68.
    k = 2 * np.pi * fft.fftfreq(grid.padded, camera.pixel_scale) * length / 1.68
    power = (1 + k**2 + k[:, None] ** 2) ** -2.5
    field = make_field(spread * np.sqrt(power / power.mean()), grid.side, "disk")
    image = ift.makeOp(constant(lit * brightness / camera.sampling**2)) @ field.exp()
    return Object(extended=image), {"disk_contrast": image.sum()}


def resolved_star(grid: Grid, *, diameter: float | None = None, darkening: float = 0.0) -> Listed:
    """A round star of unknown diameter.

    Parameters
    ----------
    grid : Grid
    diameter : float, optional
        The median in mas of its prior, which is log-normal with σ = 0.5; by default 1 λ/D.
    darkening : float
        u of the linear law of limb darkening, I(μ) ∝ 1 - u (1 - μ), from 0 to 1.
    """
    diameter = grid.instrument.resolution if diameter is None else diameter
    _positive(diameter=diameter)
    if not 0 <= darkening <= 1:
        raise InputError(f"darkening must be from 0 to 1, not {darkening}")
    f = fft.fftfreq(grid.side, grid.instrument.pixel_scale)
    frequency = np.hypot(f[:, None], f) + 1e-12
    # Beyond the telescope's cutoff the image is free. Fading it out there shortens its ringing.
    cutoff = max(grid.band)[0] / grid.instrument.resolution
    fade = np.exp(-2 * ((frequency / cutoff - 1).clip(0) / 0.2) ** 2)

    def image(diameter_mas: float) -> NDArray:
        # A disk's edge is sharper than a pixel, so it is drawn from its visibility.
        x = np.pi * diameter_mas * frequency
        visibility = ((1 - darkening) * special.j1(x) + darkening * special.spherical_jn(1, x)) / x
        return fft.fftshift(fft.ifft2(fade * visibility / visibility[0, 0]).real)

    parameters = {"diameter_mas": log_normal("diameter", diameter, 0.5)}
    return Object(star=Parametric(image, **parameters)), parameters


def points(
    grid: Grid,
    *,
    at: Sequence[tuple[float, float]],
    within: float | None = None,
    contrast: float = 1e-3,
) -> Listed:
    """Point sources near known places, with free positions and contrasts.

    Parameters
    ----------
    grid : Grid
    at : sequence of (dx, dy)
        In mas from the star.
    within : float, optional
        The standard deviation in mas of the prior on each coordinate; by default λ/2D.
    contrast : float
        The median of the contrasts' prior, which is log-normal with σ = a factor of ten.
    """
    scale, places = grid.instrument.pixel_scale, np.array(at, float, ndmin=2)
    within = grid.instrument.resolution / 2 if within is None else within
    _positive(within=within, contrast=contrast)
    if places.shape[1:] != (2,):
        raise InputError(f"at must be a list of (dx, dy) in mas, not {at!r}")
    for dx, dy in places:
        if not grid.searched(dx / scale, dy / scale, 0.5):
            raise InputError(f"({dx:g}, {dy:g}) mas is on the star or outside the modelled field")
    parameters = {
        "dx_mas": normal("dx", places[:, 0], within),
        "dy_mas": normal("dy", places[:, 1], within),
        "contrast": log_normal("contrast", np.full(len(places), contrast), np.log(10)),
    }

    def column(unit: NDArray) -> Linear:
        rows = domain(len(places), 3)
        return Linear(rows[0], rows, lambda x: np.outer(x, unit), lambda x: x @ unit)

    x, y, light = map(column, np.diag([1 / scale, 1 / scale, 1]))
    rows = x @ parameters["dx_mas"] + y @ parameters["dy_mas"] + light @ parameters["contrast"]
    return Object(sources=rows), parameters


def _positive(**options: float) -> None:
    for name, value in options.items():
        if not 0 < value < np.inf:
            raise InputError(f"{name} must be a positive number, not {value!r}")


#: The priors that a bare name chooses, for each part of the model.
SHIPPED: dict[str, dict[str, Callable]] = {
    "object": {prior.__name__: prior for prior in (disk, points, resolved_star)}
}
