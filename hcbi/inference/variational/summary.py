"""Averages over the posterior's samples."""

from typing import Any

import nifty8 as ift
import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from hcbi._runtime.mpi import Team
from hcbi._runtime.storage import FORMAT_VERSION
from hcbi.frames import Sequence
from hcbi.inference.newton import Hamiltonian, inverse, solve
from hcbi.inference.problem import Problem
from hcbi.inference.search.evidence import weigh
from hcbi.inference.variational.mgvi import Samples
from hcbi.model import Grid, Model, ShiftedPoisson
from hcbi.model.atmosphere import from_modes
from hcbi.model.fused.convolution import Convolution
from hcbi.model.object import render
from hcbi.model.operators import Latents, constant, evaluate, filled, keys

#: These quantities also get a standard deviation.
SPREAD = ("object", "phase", "exp_alpha")
MOST_SOLVED, SOLVING_STEPS = 6, 30
#: The name of each of the model's parameters starts so.
LISTED = "parameter "


def summarise(
    problem: Problem,
    samples: Samples,
    held: Latents,
    frames: ift.Operator,
    noise: ShiftedPoisson,
    team: Team,
) -> dict[str, NDArray]:
    """The mean of each quantity in `describe`, and for some a standard deviation, NAME_std.

    `held` has the latents that were not sampled.
    """
    model, observed, sequence = problem.model, problem.observed, problem.sequence
    grid, parts = model.grid, model.parts()
    aperture = np.linalg.norm(evaluate(parts.pop("beam_amplitudes"), held), axis=0)
    lit, piston = grid.aperture > 0, aperture**2 / np.sum(aperture**2)
    own, centre = model.object, grid.radius == 0
    listed = {LISTED + name: operator for name, operator in model.parameters.items()}
    spread = (*SPREAD, *listed)

    def in_pupil(phase: NDArray) -> NDArray:
        """The phase without its piston, which no frame shows."""
        return ((phase - np.tensordot(phase, piston)[..., None, None]) * lit).astype("f4")

    def describe(sample: ift.MultiField) -> dict[str, Any]:
        latents = held | sample.val
        value = {name: evaluate(part, latents) for name, part in parts.items()}
        rows = [evaluate(part, latents) for part in (model.sources, own.sources) if part]
        sources, light = np.vstack([np.zeros((0, 3)), *rows]), evaluate(frames, latents)
        images = (evaluate(part, latents) for part in (own.star, own.extended) if part)
        diffuse, point = sum(images, np.zeros(centre.shape)), centre * (own.star is None)
        star = evaluate(model.flux, latents).reshape(1)
        jitter = np.column_stack([value["jitter_x"], value["jitter_y"]])
        pixels = value["sky"] / star - diffuse - render(sources, grid.side)
        quantities = {name: evaluate(part, latents) for name, part in listed.items()} | {
            "object": _on_sequence(pixels, diffuse, sources, grid.instrument.pixel_scale, sequence),
            "companions": value["sky"] / star - diffuse - point,
            "star": star,
            "sources": sources,
            "phase": in_pupil(
                value["atmosphere"] + value["static"] + np.tensordot(jitter, grid.tilts, 1)
            ),
            "static": in_pupil(value["static"]),
            "aperture": aperture / np.median(aperture[lit]),
            "floor": value["floor"],
            "exp_alpha": np.exp(value["alpha"]),
            "frames": light.astype(np.float32),
            "chi2": noise.chi2(light),
            "moving_power": model.atmosphere.power(latents)
            if model.atmosphere.key
            else _periodogram(value["atmosphere"], observed.grid),
        }
        if not problem.inference.searches:
            precision = observed.weight / noise.variance(light)
            slope = precision * (observed.data - light)
            quantities["evidence"] = weigh(
                Convolution(grid), light - value["floor"], slope, precision
            )
        return quantities | {f"{name}_std": np.square(quantities[name]) for name in spread}

    local = [_Terms(describe(sample)) for sample in samples.local()]
    means = {name: total / samples.number for name, total in team.sum(local).items()}
    for name in spread:
        variance = np.maximum(means[f"{name}_std"] - means[name] ** 2, 0)
        means[f"{name}_std"] = np.sqrt(variance) if samples.number > 1 else variance + np.nan
    return means


def marginal_deviations(
    model: Model,
    likelihood: ift.Operator,
    mean: ift.MultiField,
    held: Latents,
    diagonal: Latents,
    team: Team,
) -> dict[str, NDArray]:
    """Standard deviations of the listed parameters, from one solution with the metric for each.

    A few samples give them only roughly. Parameters with many elements keep those of the samples.
    """
    elements: list[tuple[str, int]] = []
    for name, part in sorted(model.parameters.items(), key=lambda item: item[1].target.size):
        if len(elements) + part.target.size <= MOST_SOLVED and keys(part) & set(mean.keys()):
            elements += [(name, index) for index in range(part.target.size)]
    mine, variances = [elements[n] for n in team.part(len(elements))], []
    metric: Any = mine and Hamiltonian(likelihood)(ift.Linearization.make_var(mean, True)).metric
    for name, index in mine:
        part = model.parameters[name]
        jacobian = part(ift.Linearization.make_var(filled(part.domain, held))).jac
        one = np.reshape(np.arange(part.target.size) == index, part.target.shape) * 1.0
        pulled = jacobian.adjoint(ift.makeField(part.target, np.array(one))).val
        slope = ift.MultiField.union(
            [0 * mean, ift.makeField(part.domain, pulled).extract_part(mean.domain)]
        )
        variances.append(slope.s_vdot(solve(metric, slope, inverse(diagonal, mean), SOLVING_STEPS)))
    deviations = np.sqrt(team.gather(variances))
    names = np.array([name for name, _ in elements])
    return {
        f"{LISTED}{name}_std": deviations[names == name].reshape(
            model.parameters[name].target.shape
        )
        for name in set(names.tolist())
    }


def parameter_table(posterior: dict[str, NDArray], scatter: dict[str, NDArray]) -> Table:
    """A row for each element of each of the model's parameters.

    The `scatter` that the search has left in a parameter widens its standard deviation.
    """
    listed = sorted(name.removeprefix(LISTED) for name in posterior if name.startswith(LISTED))
    rows = [
        (name, index, *moments)
        for name in listed
        if (std := posterior.get(f"{LISTED}{name}_std")) is not None
        for index, moments in enumerate(
            np.broadcast(posterior[LISTED + name], np.hypot(std, scatter.get(name, 0)))
        )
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
