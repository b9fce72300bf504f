"""Panels of the sky and of the pupil, sized for a page 7.5 inches wide."""

from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import NDArray

from hcbi import SkyMap
from hcbi.model import Grid

mpl.rcParams.update({"font.size": 8, "axes.titlesize": 8, "image.origin": "lower"})


def page(rows: int, columns: int, height: float, **options: Any) -> tuple[Figure, Any]:
    """A figure `height` inches high, and its axes."""
    figure = Figure(figsize=(7.5, height), layout="constrained")
    return figure, figure.subplots(rows, columns, **options)


def log_scale(low: float, high: float) -> LogNorm:
    """A colour scale on which zero and negative values are darkest, not blank."""
    return LogNorm(low, high, clip=True)


def show_sky(ax: Axes, sky: SkyMap, title: str, **style: Any) -> None:
    """An image with axes in mas. `style` goes to `imshow`."""
    half = (1 + 1j) * sky.pixel_scale / 2
    low, high = sky.offsets[0, 0] - half, sky.offsets[-1, -1] + half
    extent = low.real, high.real, low.imag, high.imag
    ax.imshow(sky.values, extent=extent, **{"cmap": "inferno", "interpolation": "none"} | style)
    ax.set(title=title, xlabel="dx (mas)", ylabel="dy (mas)", facecolor="0.6")


def show_pupil(ax: Axes, phase: NDArray, grid: Grid, title: str) -> None:
    """A phase (y, x) in rad, less its piston, with axes in metres."""
    phase = np.where(grid.aperture > 0, phase, np.nan)
    extent = (-grid.pupil * grid.pitch / 2, grid.pupil * grid.pitch / 2) * 2
    ax.imshow(phase - np.nanmean(phase), extent=extent, cmap="RdBu_r", vmin=-4, vmax=4)
    ax.set(title=title, xlabel="x (m)", ylabel="y (m)", facecolor="0.6")


def colour_bar(axes: Any, label: str, **options: Any) -> None:
    """One bar for panels that share a colour scale."""
    axes = list(np.ravel(axes))
    axes[0].figure.colorbar(axes[0].images[0], ax=axes, label=label, **{"shrink": 0.8} | options)


def circle(ax: Axes, places: NDArray, radius: float) -> None:
    """Mark `places`, dx + i dy, with circles of `radius`, both in mas."""
    rims = places + radius * np.exp(2j * np.pi * np.linspace(0, 1, 30))[:, None]
    ax.plot(rims.real, rims.imag, color="cyan", linewidth=0.5, scalex=False, scaley=False)


def outer_labels(axes: NDArray) -> None:
    """Keep the axis labels only on the left and at the bottom."""
    for ax in axes.flat:
        ax.label_outer()
