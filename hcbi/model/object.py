"""The object (Sec. 3.1): a star and its companions. Operators give (y, x) images."""

from dataclasses import dataclass
from functools import reduce
from operator import add

import nifty8 as ift
import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

from hcbi.model.grid import Grid
from hcbi.model.operators import (
    Differentiable,
    Point,
    broadcast,
    constant,
    domain,
    log_normal,
    normal,
)


@dataclass(frozen=True, kw_only=True)
class Object:
    """What is known of an object besides a point-like star. Give at least one operator.

    Attributes
    ----------
    extended : Operator, optional
        Light around the star, (y, x), in contrast per pixel.
    star : Operator, optional
        The star's own image, (y, x), of sum one.
    sources : Operator, optional
        Point sources, as rows of (dx, dy, contrast) with offsets in pixels.
    companions : bool
        Whether the preset may add point sources that it finds itself.
    """

    extended: ift.Operator | None = None
    star: ift.Operator | None = None
    sources: ift.Operator | None = None
    companions: bool = True

    def excess(self, grid: Grid) -> ift.Operator:
        """The contrast that all this adds to a point-like star, (y, x)."""
        terms = [] if self.extended is None else [self.extended]
        if self.star is not None:
            terms.append(ift.Adder(constant(-1.0 * (grid.radius == 0))) @ self.star)
        if self.sources is not None:
            terms.append(Render(self.sources.target.shape[0], grid.side) @ self.sources)
        return reduce(add, terms)


def make_object(grid: Grid, flux: float, companions: ift.Operator) -> ift.Operator:
    """The sky in electrons per frame: a log-normal star near `flux`, times (δ + `companions`)."""
    star = log_normal("star", flux, 0.5)
    contrast = ift.Adder(constant((grid.radius == 0).astype(float))) @ companions
    return (broadcast(contrast.target, 0, 1) @ star) * contrast


def make_pixels(grid: Grid, scale: float, inner_radius: float) -> ift.Operator:
    """Independent inverse-gamma contrasts, zero within `inner_radius` λ/D of the star.

    With a shape of 1, a pixel exceeds a contrast c ≫ `scale` with probability `scale` / c.
    """
    allowed = constant((grid.radius >= inner_radius).astype(float))
    pixels = ift.InverseGammaOperator(allowed.domain, alpha=1.0, q=scale).ducktape("pixels")
    return ift.makeOp(allowed) @ pixels


def pixel_contrasts(latents: NDArray, scale: float) -> NDArray:
    """What `make_pixels` gives for these `latents`, in closed form."""
    return -scale / special.log_ndtr(latents)


def shared_rows(places: NDArray, side: int) -> NDArray[np.float64]:
    """Rows, (place, pixel), that share a point between its two nearest pixels."""
    return (1 - abs(np.arange(side) - side // 2 - places[:, None])).clip(0)


def pixel_latents(contrast: NDArray, scale: float) -> NDArray:
    """The latents for which `make_pixels` gives this `contrast`, or its median if that is more."""
    return special.ndtri(np.exp(-scale / contrast.clip(scale / np.log(2))))


def sinc_rows(places: ArrayLike, side: int, *, slope: bool = False) -> NDArray[np.float64]:
    """Rows, (place, pixel), that put a point between pixels; or their slope by its place.

    Places count from the star. The PSF is band-limited, so a tapered sinc shifts it without blur.
    """
    if slope:
        return (
            sinc_rows(np.add(places, 1e-5), side) - sinc_rows(np.add(places, -1e-5), side)
        ) / 2e-5
    distance = np.arange(side) - side // 2 - np.asarray(places)[:, None]
    return np.sinc(distance) * np.exp(-(distance**2) / 32)


def render(sources: NDArray, side: int) -> NDArray[np.float64]:
    """The image of point sources, given as rows of (dx, dy, contrast) with offsets in pixels."""
    x, y, contrast = sources.T
    return (sinc_rows(y, side).T * contrast) @ sinc_rows(x, side)


def render_slopes(sources: NDArray, side: int) -> tuple[NDArray, NDArray]:
    """The derivatives of `render`, as factors along y and x, each (source, parameter, pixel)."""
    x, y, contrast = sources.T
    across, up = sinc_rows(x, side), sinc_rows(y, side)
    d_across, d_up = (contrast[:, None] * sinc_rows(z, side, slope=True) for z in (x, y))
    return np.stack([up, d_up, up], 1), np.stack([d_across, across, across], 1)


class Render(Differentiable):
    """`render` as an operator."""

    def __init__(self, count: int, side: int) -> None:
        super().__init__(domain(count, 3), domain(side, side))

    def at(self, x: NDArray, *, derivatives: bool) -> Point:
        side = self.target.shape[0]
        up, across = (rows.reshape(-1, side) for rows in render_slopes(x, side))
        return Point(
            render(x, side),
            lambda step: (up.T * step.ravel()) @ across,
            lambda image: (up @ image * across).sum(-1).reshape(-1, 3),
        )


def make_sources(guess: NDArray) -> ift.Operator:
    """Rows of (dx, dy, contrast) near a `guess`: within a pixel, and the contrast's own size."""
    sigma = np.column_stack([np.full((len(guess), 2), 0.5), guess[:, 2]])
    return normal("sources", guess, sigma)
