"""Figures of maps, limits, residuals and frames. Margins are fixed, which halves their cost."""

import io
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from astropy.table import Table
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import AsinhNorm, LogNorm
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.patches import Circle
from matplotlib.ticker import MaxNLocator, NullLocator, StrMethodFormatter

from hcbi.compare import Findings
from hcbi.compare.completeness import Completeness
from hcbi.compare.findings import FIVE_SIGMA
from hcbi.compare.residuals import EDGES
from hcbi.frames import Sequence
from hcbi.methods.series import core_height, kept_frames
from hcbi.skymap import SkyMap

COLOURS = colormaps["inferno"].with_extremes(bad="0.45")
#: The S/N at the ends of the common colour scale.
SCALE = {"vmin": -2, "vmax": 8}
_USUAL_CURVE: dict[str, Any] = {"label": "usual 5σ curve", "color": "black", "linestyle": ":"}


def png(figure: Figure) -> bytes:
    """The figure as a PNG file's content."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def pdf(figure: Figure) -> bytes:
    """The figure as a PDF file's content. It has no date, so a rerun gives the same bytes."""
    buffer = io.BytesIO()
    figure.savefig(buffer, format="pdf", dpi=200, metadata={"CreationDate": None})
    return buffer.getvalue()


def candidates(findings: Findings, average: SkyMap | None, label: str) -> Figure:
    """The combined map with the candidates ringed, beside the star's image if there is one."""
    figure = Figure((12.0 if average else 6.4, 6.0))
    if average:
        axes = figure.add_axes((0.06, 0.09, 0.35, 0.72))
        floor = max(float(np.nanquantile(average.values, 0.02)), 1e-5)
        shown = average.like(average.values.clip(floor))
        image = _show(axes, shown, "Aligned average, over the star's peak", norm=LogNorm(floor, 1))
        _sky_axes(axes, average)
        _colour_bar(axes, image, "")
    axes = figure.add_axes((0.58, 0.09, 0.35, 0.72) if average else (0.13, 0.09, 0.7, 0.72))
    combined, table = findings.detections["combined"].snr, findings.candidates
    top = max(10.0, float(np.median(table["snr"])) if len(table) else 0)
    image = _show(axes, combined, "Combined map", norm=AsinhNorm(6, -1, top))
    _sky_axes(axes, combined)
    _colour_bar(axes, image, "S/N", ticks=MaxNLocator(6), format=StrMethodFormatter("{x:g}"))
    radius = 1.6 * combined.sampling * combined.pixel_scale
    for number, (dx, dy) in enumerate(table.iterrows("dx_mas", "dy_mas"), 1):
        axes.add_patch(Circle((dx, dy), radius, fill=False, color="cyan", linewidth=1))
        axes.text(dx + 0.8 * radius, dy + 0.8 * radius, str(number), color="cyan", clip_on=True)
    figure.text(0.5, 0.965, label, ha="center", weight="bold", parse_math=False)
    return figure


def maps(skies: Mapping[str, SkyMap]) -> Figure:
    """Maps in units of their noise, on one colour scale."""
    columns = min(4, len(skies))
    rows = math.ceil(len(skies) / columns)
    width, height = 2.6 * columns + 1.6, 2.8 * rows + 0.6
    figure = Figure((width, height))
    for index, (name, sky) in enumerate(skies.items()):
        row, column = divmod(index, columns)
        left, bottom = (0.8 + 2.6 * column) / width, 1 - 2.8 * (row + 1) / height
        axes = figure.add_axes((left, bottom, 2.5 / width, 2.5 / height))
        image = _show(axes, sky, name, **SCALE)
        if not index:
            _compass(axes, sky)
        lowest, first = index + columns >= len(skies), column == 0
        axes.xaxis.set_major_locator(MaxNLocator(4, prune="both") if lowest else NullLocator())
        axes.yaxis.set_major_locator(MaxNLocator(4) if first else NullLocator())
        axes.set(xlabel="dx (mas)" if lowest else "", ylabel="dy (mas)" if first else "")
    bar = figure.add_axes((1 - 0.8 / width, 1 - 2.8 / height, 0.12 / width, 2.5 / height))
    figure.colorbar(image, bar, label="S/N", extend="both")
    return figure


def limits(findings: Findings) -> Figure:
    """Each method's limit against separation, with the candidates."""
    figure = Figure((12, 4.8))
    axes = figure.add_axes((0.07, 0.11, 0.7, 0.77))
    table, found = findings.limits, findings.candidates
    for name in table.colnames[1:]:
        style = _USUAL_CURVE if name == FIVE_SIGMA else _style(name, findings)
        axes.plot(table["separation_mas"].value, table[name], **style)
    if len(found):
        separation = found["separation_mas"].value
        axes.errorbar(
            separation,
            found["contrast"],
            found["contrast_err"],
            fmt="ok",
            mfc="cyan",
            label="candidates",
        )
    _contrast_axes(axes, "contrast at the threshold", findings)
    _legend(axes, 1.07)
    return figure


def residuals(findings: Findings) -> Figure:
    """The distribution of each map's values away from the candidates."""
    figure, (axes,) = _row(1)
    centres = (EDGES[1:] + EDGES[:-1]) / 2
    for name, density in findings.residuals.density.items():
        axes.plot(centres, np.where(density > 0, density, np.nan), **_style(name, findings))
    axes.fill_between(
        centres, np.exp(-(centres**2) / 2) / np.sqrt(2 * np.pi), color="0.88", label="Gaussian"
    )
    axes.set(yscale="log", ylim=(1e-4, 3), xlabel="value (standard deviations)", ylabel="density")
    axes.yaxis.set_minor_locator(NullLocator())
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    _legend(axes)
    return figure


def frames(sequence: Sequence) -> Figure:
    """The star's core and the image motion against time."""
    figure, (left, right) = _row(2)
    times, kept, core = sequence.times, kept_frames(sequence), core_height(sequence)
    left.plot(times, np.where(kept, core, np.nan), linewidth=0.8, label="kept")
    if not kept.all():
        left.plot(times[~kept], core[~kept], "x", color="red", label="dropped")
        left.legend()
    left.set(xlabel="time (s)", ylabel="central pixel (electrons)", ylim=(0, None))
    right.plot(times, sequence.shifts, linewidth=0.8, label=["dx", "dy"])
    right.set(xlabel="time (s)", ylabel="image motion removed (mas)")
    right.legend(loc="upper right")
    return figure


def segments(table: Table) -> Figure:
    """The star's core and the weight in the join, segment by segment."""
    figure, panels = _row(2)
    labels = {"core": "central pixel (electrons)", "weight": "weight over the mean"}
    for axes, (name, label) in zip(panels, labels.items(), strict=True):
        values = table[name] * (len(table) if name == "weight" else 1)
        axes.plot((table["start"] + table["stop"]) / 2, values, ".")
        axes.set(xlabel="frame", ylabel=label, ylim=(0, 1.1 * np.nanmax(values)))
    return figure


def completeness(result: Completeness, findings: Findings) -> Figure:
    """The contrast curves, beside the first method's injections."""
    figure = Figure((13, 5.0))
    left, right = (figure.add_axes((x, 0.11, 0.37, 0.71)) for x in (0.07, 0.575))
    for name in dict.fromkeys(result.curves["method"]):
        curve, style = result.curves[result.curves["method"] == name], _style(name, findings)
        left.errorbar(
            *curve["separation_mas", "contrast_50", "contrast_50_err"].itercols(),
            marker=".",
            **style,
        )
        ends = curve["separation_mas"], curve["contrast_50"], curve["contrast_90"]
        left.fill_between(*ends, color=style["color"], alpha=0.12, linewidth=0)
    _contrast_axes(left, "contrast", findings)
    left.set_title("50% recovered; shaded up to 90%")
    left.legend(ncols=2)
    first = result.curves["method"][0]
    rows = result.injections[result.injections["method"] == first]
    for outcome, marker, label in ((True, "o", "recovered"), (False, "x", "missed")):
        chosen = rows[rows["recovered"] == outcome]
        right.plot(chosen["separation_mas"], chosen["contrast"], marker, markersize=4, label=label)
    _contrast_axes(right, "contrast", findings)
    right.set_title(f"Injections into {first}")
    right.legend()
    return figure


def _show(axes: Axes, sky: SkyMap, title: str, **colours: Any) -> AxesImage:
    corner = 0.5 * (1 + 1j) * sky.pixel_scale
    low, high = sky.offsets[0, 0] - corner, sky.offsets[-1, -1] + corner
    # A fixed height spares matplotlib its search for one.
    axes.set_title(title, y=1, fontsize=11)
    extent = (low.real, high.real, low.imag, high.imag)
    return axes.imshow(
        sky.values, COLOURS, origin="lower", extent=extent, interpolation="nearest", **colours
    )


def _colour_bar(axes: Axes, image: AxesImage, label: str, **options: Any) -> None:
    options = {"format": StrMethodFormatter("{x:.0e}")} | options
    bar = axes.figure.colorbar(image, axes.inset_axes((1.02, 0, 0.035, 1)), label=label, **options)
    bar.minorticks_off()


def _row(panels: int) -> tuple[Figure, list[Axes]]:
    figure = Figure((12, 4.2))
    boxes = [(0.07, 0.74)] if panels == 1 else [(0.07, 0.41), (0.57, 0.41)]
    return figure, [figure.add_axes((left, 0.13, width, 0.79)) for left, width in boxes]


def _sky_axes(axes: Axes, sky: SkyMap) -> None:
    axes.set(xlabel="dx (mas)", ylabel="dy (mas)")
    axes.set_title(axes.get_title(), y=1.11, fontsize=11)
    _in_resolutions(axes, sky, "dx")
    _compass(axes, sky)


def _in_resolutions(axes: Axes, sky: SkyMap, name: str) -> None:
    """A second x axis along the top."""
    unit = sky.sampling * sky.pixel_scale
    top = axes.secondary_xaxis(
        "top", functions=(lambda x: np.divide(x, unit), lambda x: np.multiply(x, unit))
    )
    top.set_xlabel(f"{name} (λ/D)")


def _compass(axes: Axes, sky: SkyMap) -> None:
    """Arrows towards north and east, or along the frames' axes if those are not known."""
    arrows = {"N": sky.north, "E": sky.east} if sky.orientation else {"y": 1j, "x": 1}
    for name, direction in arrows.items():
        tip = 0.16 + 0.16j + 0.12 * complex(direction or 0)
        axes.annotate(
            name,
            (0.16, 0.16),
            (tip.real, tip.imag),
            "axes fraction",
            arrowprops={"arrowstyle": "<-", "color": "white", "shrinkB": 0},
            color="white",
            ha="center",
            va="center",
        )


def _contrast_axes(axes: Axes, label: str, findings: Findings) -> None:
    axes.set(yscale="log", xlabel="separation (mas)", ylabel=label, xlim=(0, None))
    low, high = axes.get_ylim()
    axes.set_ylim(min(low, 0.1), min(high, 1))
    axes.yaxis.set_major_formatter(StrMethodFormatter("{x:.0e}"))
    axes.grid(color="0.9")
    _in_resolutions(axes, findings.detections["combined"].snr, "separation")
    magnitudes = axes.twinx()
    magnitudes.set(ylim=-2.5 * np.log10(axes.get_ylim()), ylabel="Δmag")


def _legend(axes: Axes, left: float = 1.01) -> None:
    axes.legend(loc="upper left", bbox_to_anchor=(left, 1), frameon=False)


def _style(name: str, findings: Findings) -> dict[str, Any]:
    """A method has one look in every figure."""
    index = [*findings.detections, *findings.products].index(name)
    if index == 0:
        return {"label": name, "color": "black", "linewidth": 2.5}
    dashes = "--" if name in findings.products else "-"
    return {"label": name, "color": f"C{index - 1}", "linewidth": 1.2, "linestyle": dashes}
