"""Averages over the posterior's samples."""

from typing import Any

import nifty8 as ift
import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from hcbi._runtime.storage import FORMAT_VERSION
from hcbi.frames import Sequence
from hcbi.inference.observed import Observed
from hcbi.inference.search.evidence import weigh
from hcbi.inference.team import Team
from hcbi.model import Grid, Model, ShiftedPoisson
from hcbi.model.atmosphere import from_modes
from hcbi.model.fused.convolution import Convolution
from hcbi.model.object import render
from hcbi.model.operators import constant

SPREAD = ("object", "phase", "exp_alpha")  # these also get a standard deviation
LISTED = "parameter "  # starts the name of each of the model's parameters


def summarise(
    samples: ift.ResidualSampleList,
    model: Model,
    frames: ift.Operator,
    energy: ShiftedPoisson,
    observed: Observed,
    sequence: Sequence,
    team: Team,
    *,
    with_evidence: bool,
) -> dict[str, NDArray]:
    """The mean of each quantity in `describe`, and for some a standard deviation, NAME_std."""
    grid, parts, lit = model.grid, model.parts(), model.grid.aperture > 0
    own, centre = model.object, grid.radius == 0
    listed = {LISTED + name: operator for name, operator in model.parameters.items()}
    spread = (*SPREAD, *listed)

    def in_pupil(phase: NDArray) -> NDArray:
        """Without the piston, which no frame shows."""
        return ((phase - np.tensordot(phase, grid.aperture**2)[..., None, None]) * lit).astype("f4")

    def describe(latents: ift.MultiField) -> dict[str, Any]:
        value = {name: part.force(latents).val for name, part in parts.items()}
        rows = [part.force(latents).val for part in (model.sources, own.sources) if part]
        sources, light = np.vstack([np.zeros((0, 3)), *rows]), frames(latents).val
        images = (part.force(latents).val for part in (own.star, own.extended) if part)
        diffuse, point = sum(images, np.zeros(centre.shape)), centre * (own.star is None)
        star = value["sky"][centre] / (point + diffuse)[centre]
        jitter = np.column_stack([value["jitter_x"], value["jitter_y"]])
        pixels = value["sky"] / star - diffuse - render(sources, grid.side)
        quantities = {name: part.force(latents).val for name, part in listed.items()} | {
            "object": _on_sequence(pixels, diffuse, sources, grid.instrument.pixel_scale, sequence),
            "companions": value["sky"] / star - diffuse - point,
            "star": star,
            "sources": sources,
            "phase": in_pupil(
                value["atmosphere"] + value["static"] + np.tensordot(jitter, grid.tilts, 1)
            ),
            "static": in_pupil(value["static"]),
            "aperture": grid.aperture / np.median(grid.aperture[lit]),
            "floor": value["floor"],
            "exp_alpha": np.exp(value["alpha"]),
            "frames": light.astype(np.float32),
            "chi2": energy.chi2(light),
            "moving_power": model.atmosphere.power(latents)
            if model.atmosphere.key
            else _periodogram(value["atmosphere"], grid),
        }
        if with_evidence:
            precision = observed.weight / energy.variance(light)
            slope = precision * (observed.data - light)
            quantities["evidence"] = weigh(
                Convolution(grid), light - value["floor"], slope, precision
            )
        return quantities | {f"{name}_std": np.square(quantities[name]) for name in spread}

    local = [_Terms(describe(sample)) for sample in samples.local_iterator()]
    means = {name: total / samples.n_samples for name, total in team.sum(local).items()}
    for name in spread:
        variance = np.maximum(means[f"{name}_std"] - means[name] ** 2, 0)
        means[f"{name}_std"] = np.sqrt(variance) if samples.n_samples > 1 else variance + np.nan
    return means


def parameter_table(posterior: dict[str, NDArray]) -> Table:
    """A row for each element of each of the model's parameters."""
    rows = [
        (name.removeprefix(LISTED), index, *moments)
        for name, mean in sorted(posterior.items())
        if name.startswith(LISTED) and f"{name}_std" in posterior
        for index, moments in enumerate(np.broadcast(mean, posterior[f"{name}_std"]))
    ]
    names, kinds = ("name", "index", "mean", "std"), (str, int, float, float)
    return Table(rows=rows or None, names=names, dtype=kinds, meta={"format": FORMAT_VERSION})


def _periodogram(phase: NDArray, grid: Grid) -> NDArray:
    """A stand-in for the spectrum of a phase whose prior states none."""
    power = np.square(from_modes(grid).adjoint(constant(phase)).val).mean(0)
    return power * (np.square(phase).mean() / power.mean())


class _Terms(dict):
    def __add__(self, other: dict) -> "_Terms":
        return _Terms({name: value + other[name] for name, value in self.items()})


def _on_sequence(
    pixels: NDArray, diffuse: NDArray, sources: NDArray, pixel_scale: float, sequence: Sequence
) -> NDArray:
    """The object on the sequence's grid. Each point is shared between its four nearest pixels.

    The `diffuse` light is interpolated, or it would leave gaps on a finer grid.
    """
    zoom, (_, height, width) = (
        pixel_scale / sequence.instrument.pixel_scale,
        sequence.electrons.shape,
    )

    def spread(x: NDArray, y: NDArray, reach: float = 1.0) -> tuple[NDArray, NDArray]:
        across, up = (
            (1 - abs(np.arange(n)[:, None] - star - zoom * z) / reach).clip(0) / reach
            for n, star, z in zip((width, height), sequence.star, (x, y), strict=True)
        )
        return up, across.T

    places = np.arange(len(pixels)) - len(pixels) // 2
    (up, across), (source_up, source_across) = spread(places, places), spread(*sources.T[:2])
    points = up @ pixels.clip(0) @ across + (source_up * sources[:, 2].clip(0)) @ source_across
    up, across = spread(places, places, zoom)
    return points + up @ diffuse @ across
