"""The result of HCBI, and its files."""

import os
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import nifty8 as ift
import numpy as np
from astropy.io import fits
from astropy.table import Table
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from hcbi._runtime.storage import FORMAT_VERSION, State, atomic, from_state
from hcbi.assumptions import MASK_SECONDS, MOST_MASK_ERROR, RESCALING_DOUBT, SPLIT_ERROR
from hcbi.errors import InputError
from hcbi.frames import Sequence
from hcbi.inference.absorption import Absorption, Continued, Linearised
from hcbi.inference.observed import Observed
from hcbi.inference.observing import INTERPOLATED, observe
from hcbi.inference.problem import Problem
from hcbi.inference.samples import Samples, draw_samples, parameter_table
from hcbi.inference.search.evidence import Evidence, at_sources, snr_maps
from hcbi.inference.search.excess import excesses
from hcbi.inference.search.pilot import Pilot
from hcbi.inference.search.response import Probes, response_map, without_halo
from hcbi.inference.search.tally import Start
from hcbi.inference.settings import FILES
from hcbi.inference.signature import Signature
from hcbi.inference.timing import per_frame
from hcbi.inference.variational.posterior import likelihood_of, settled
from hcbi.instrument.diffraction import core_width
from hcbi.model import Grid, Model
from hcbi.model.object import render, sinc_rows
from hcbi.model.operators import Latents, evaluate, filled, keys
from hcbi.skymap import SkyMap
from hcbi.skymap.excess import Excess
from hcbi.skymap.sources import source_table


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Posterior means and standard deviations. Sky maps are on the sequence's grid.

    Attributes
    ----------
    detection : SkyMap
        The S/N of a companion at each place; NaN next to the star and outside the modelled field.
    contrast_error : SkyMap
        The contrast that has an S/N of one.
    object, object_std : SkyMap
        In contrast: the star holds one. A MAP fit has no standard deviation, only NaN.
    sources : Table
        Point sources fitted with the wavefront: dx_mas, dy_mas and contrast, each with an `_err`.
    parameters : Table
        What a chosen prior lists: name, index (into the flattened array), mean and std.
    optics : Table
        What the search has learned of the optics: name, stated and learned.
    chi2 : float
        Per pixel, of the mean model, with the stated noise; for a very bright star, with that of a
        fainter one.
    wavefront, wavefront_std : ndarray, (time, y, x)
        The registered frames' whole phase in rad, static part included. It may be the twin.
    early_phases : ndarray, (2, time, y, x), or None
        The primary and the auxiliary phase in rad after a quarter of the iterations, if the model
        has an auxiliary one. They include piston.
    static : ndarray, (y, x)
        The static aberration in rad.
    aperture : ndarray, (y, x)
        The pupil's amplitude as learned, near one where it is open.
    model : ndarray, (time, y, x)
        The model of `observed.data`, in electrons.
    floor : ndarray, (y, x)
        The model's incoherent light, in electrons.
    signature : Signature
        The camera's `columns` and `response`, zero unless inferred. `observed` is free of them.
    series : Table
        For each frame: time, jitter_x, jitter_y, exp_alpha, exp_alpha_std, chi2.
    moving_power, static_power : ndarray
        Learned variances of the phase's modes in rad², (frequency, ky, kx) and (ky, kx), in the
        order of an FFT. They average to the phase's variance.
    found : bool
        False if the search found no part of the wavefront. The maps are then not to be trusted.
    agreement : float
        Of neighbouring chunks on the phase: 0.4 or more when it is wholly found. It is NaN for
        long exposures, and 0 without a hot start.
    pilot : Pilot or None
        For `reconstruct` on other frames. None unless a hot start has found the wavefront.
    diagnostics : dict
    observed : Observed
        The camera's frames on the model's pixels, with their weights and `grid`.
    cadence : float
        So many of them were fitted at each instant; see `Inference`. All that has an axis of time
        is given for each frame, but for the `fitted_model` and its `latents`.
    excess : tuple of Excess
        With several cameras, what each sees beyond the others.
    samples : Samples
        Of the object, the wavefront and the listed parameters. A MAP fit has none.
    """

    detection: SkyMap
    contrast_error: SkyMap
    object: SkyMap
    object_std: SkyMap
    sources: Table
    parameters: Table
    optics: Table
    chi2: float
    wavefront: NDArray
    wavefront_std: NDArray
    early_phases: NDArray | None
    static: NDArray
    aperture: NDArray
    model: NDArray
    floor: NDArray
    signature: Signature
    series: Table
    moving_power: NDArray
    static_power: NDArray
    found: bool
    agreement: float
    pilot: Pilot | None
    diagnostics: dict[str, Any]
    observed: Observed
    samples: Samples
    cadence: float = 1.0
    excess: tuple[Excess, ...] = ()
    _fitted: "_Fitted | None" = field(default=None, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        # NIFTy's operators cannot be pickled.
        return {f.name: getattr(self, f.name) for f in fields(self)} | {"_fitted": None}

    @property
    def _whole(self) -> "_Fitted":
        if self._fitted is None:
            raise InputError("a Reconstruction loses its operators when it is pickled")
        return self._fitted

    @property
    def residuals(self) -> NDArray:
        """The fitted frames less the `model`, (time, y, x) in electrons; NaN where masked."""
        return np.where(self.observed.weight > 0, self.observed.data - self.model, np.nan)

    @property
    def fitted_model(self) -> Model:
        """The `Model` of the posterior: with the sources, and with what the search has learned."""
        return self._whole.settled[0].model

    @cached_property
    def likelihood(self) -> ift.Operator:
        """NIFTy's energy of the `fitted_model`'s latents, given the `observed` frames."""
        problem = self._whole.settled[0]
        return likelihood_of(
            problem, problem.model.frames(tuned=problem.inference.tuned), precise=True
        )

    @property
    def latents(self) -> ift.MultiField:
        """The posterior's mean, in the domain of the `likelihood`."""
        values = {key: np.asarray(x, float) for key, x in self._whole.settled[1].items()}
        return filled(self.likelihood.domain, values)

    def rise(self, injected: Sequence) -> SkyMap:
        """How the detection map changes, as a contrast, if companions are added to the frames.

        The fit goes on briefly from where it ended, which is much quicker than a new one.

        Parameters
        ----------
        injected : Sequence
            The frames that were fitted, after `hcbi.inject`.
        """
        fitted, problem = self._whole, self._whole.problem
        grid, new = (
            problem.observed.grid,
            observe(injected, problem.inference, problem.observed.grid),
        )
        pairs = zip((problem, *problem.channels), (new, *new.channels), strict=True)
        light = [(one.data - old.observed.data) * (one.weight > 0) for old, one in pairs]
        with threadpool_limits(1):
            rise = fitted.absorption.rise([without_halo(one, grid) for one in light])
        contrast = rise.sharpened(grid) / rise.root / fitted.response * fitted.scale
        return self.detection.like(_on_sequence(contrast, problem))

    @property
    def tested(self) -> bool:
        """Whether `found` rests on the chunks' agreement. Otherwise it is only assumed."""
        return bool(np.nan_to_num(self.agreement))

    def write(self, folder: str | os.PathLike[str]) -> None:
        """Save object.fits, wavefront.fits, model.fits, spectra.fits, samples.fits and tables."""
        grid, (object_, wavefront, model, spectra, samples, *tables) = (
            self.observed.grid,
            (Path(folder, f) for f in FILES),
        )
        camera, middle = grid.instrument, grid.side // 2
        time = ("TIME", "s", camera.frame_time, -float(self.series["time"][0]) / camera.frame_time)
        pupil = [(name, "m", grid.pitch, (grid.pupil - 1) / 2) for name in ("PUPIL-X", "PUPIL-Y")]
        image = [(name, "mas", camera.pixel_scale, middle) for name in ("XOFFSET", "YOFFSET")]
        k = [
            (name, "m-1", 1 / (grid.screen * grid.pitch), grid.screen // 2) for name in ("KX", "KY")
        ]
        period = len(self.moving_power)
        hertz = ("TFREQ", "Hz", 1 / (period * self.cadence * camera.frame_time), period // 2)
        self.object.write(object_, STD=self.object_std)
        hdus = self._images(
            [*pupil, time],
            PHASE=(self.wavefront, "rad"),
            STD=(self.wavefront_std, "rad"),
            STATIC=(self.static, "rad"),
            APERTURE=(self.aperture, ""),
        )
        _save(hdus, wavefront)
        data = np.where(self.observed.weight > 0, self.observed.data, np.nan)
        hdus = self._images(
            [*image, time],
            MODEL=(self.model, "count"),
            DATA=(data, "count"),
            FLOOR=(self.floor, "count"),
            COLUMNS=(self.signature.columns, "count"),
            RESPONSE=(1 + self.signature.response, ""),
        )
        _save(hdus, model)
        moving, static = (
            np.fft.fftshift(power) for power in (self.moving_power, self.static_power)
        )
        _save(self._images([*k, hertz], MOVING=(moving, "rad2"), STATIC=(static, "rad2")), spectra)
        sky, drawn = self.object, self.samples
        offsets = zip(("XOFFSET", "YOFFSET"), sky.star, strict=True)
        hdus = self._images(
            [(n, "mas", sky.pixel_scale, x) for n, x in offsets], OBJECT=(drawn.object, "")
        )
        hdus += self._images([*pupil, time], PHASE=(drawn.wavefront, "rad"))
        columns = {n.encode("unicode_escape").decode(): x for n, x in drawn.parameters.items()}
        if columns:
            hdus.append(fits.BinTableHDU(Table(columns), name="PARAMETERS"))
        _save(hdus, samples)
        for path, table in zip(tables, (self.series, self.parameters, self.optics), strict=True):
            with atomic(path) as new:
                table.write(new, format="ascii.ecsv")

    def _images(
        self, axes: list[tuple[str, str, float, float]], **images: tuple[NDArray, str]
    ) -> list:
        """Each axis, the last array axis first, is (name, unit, step, the index of zero)."""
        hdus = []
        for name, (values, unit) in images.items():
            header = fits.Header({"EXTNAME": name, "BUNIT": unit})
            for n, (kind, axis_unit, step, zero) in enumerate(axes[: values.ndim], 1):
                header.update({f"CTYPE{n}": kind, f"CUNIT{n}": axis_unit, f"CDELT{n}": step})
                header.update({f"CRPIX{n}": zero + 1.0, f"CRVAL{n}": 0.0})
            header["WAVELEN"] = (self.observed.grid.instrument.wavelength, "[m] central wavelength")
            header["FOUND"] = (self.found, "false if the search for the wavefront failed")
            header["TESTED"] = (self.tested, "false if FOUND is only assumed")
            header["HCBIFMT"] = (FORMAT_VERSION, "hcbi file format version")
            hdus.append(fits.ImageHDU(np.asarray(values, np.float32), header))
        return hdus


def _save(hdus: list, path: Path) -> None:
    file = fits.HDUList()
    for hdu in hdus:
        file.append(hdu)
    with atomic(path) as new:
        file.writeto(new)


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A finished fit's operators. They are built when first asked for."""

    problem: Problem
    start: Start | None
    mean: Latents
    evidence: Evidence
    seed: int

    @property
    def scale(self) -> float:
        """The factor from the model's contrasts to true ones."""
        return self.start.overstated if self.start else 1.0

    @cached_property
    def settled(self) -> tuple[Problem, Latents]:
        problem, latents = settled(self.problem, self.start) if self.start else (self.problem, {})
        return problem, latents | self.mean

    @cached_property
    def absorption(self) -> Absorption:
        if self.start:
            return Continued(self.problem, self.start, self.seed)
        return Linearised(self.problem, self.mean, self.seed)

    @cached_property
    def response(self) -> NDArray:
        if self.start:
            return self.start.response
        observed, linear = self.problem.observed, self.absorption
        assert isinstance(linear, Linearised)
        probes = Probes.near_threshold(self.evidence, observed.grid, np.zeros((0, 3)), self.seed)
        rise = linear.rise(
            [probes.light(np.where(observed.weight > 0, observed.data, linear.frames))]
        )
        return response_map(
            probes.gains(rise), np.ones_like(observed.image), observed.image, observed.grid
        )


def gather_result(problem: Problem, state: State, seed: int) -> Reconstruction:
    """The result that a finished state holds."""
    sequence, inference, model = problem.sequence, problem.inference, problem.model
    grid, posterior = problem.observed.grid, state["posterior"]
    start = from_state(Start, state["start"]) if "start" in state else None
    if start:
        # The chain's many wavefronts give a quieter score than the few variational samples.
        own = model.object.sources
        rows = np.zeros((0, 3)) if own is None else evaluate(own, start.latents)
        evidence, shown = start.evidence, start.sky + render(rows, grid.side)
        sources = np.vstack([start.sources, rows])
    else:
        evidence, shown, sources = (posterior[k] for k in ("evidence", "companions", "sources"))
    fitted = _Fitted(problem, start, state["mean"], Evidence(*evidence), seed)
    signature = start.signature if start else Signature.none(problem.observed)
    observed = signature.removed_from(problem.observed)
    tested = start and not np.isnan(start.agreement)
    starlight = start.starlight if start else None
    found = snr_maps(
        fitted.evidence, grid, response=fitted.response, starlight=starlight, stars=sources
    )
    found, doubt = (start.near.patch(found), start.doubt) if start else (found, 1.0)
    snr = _on_sequence(found.including(shown, grid) / doubt, problem)
    error = _on_sequence(np.log(fitted.scale * doubt * found.error), problem)
    if start:
        sourced = replace(problem, model=model.with_sources(start.sources))
        samples = draw_samples(sourced, start.latents, posterior, found.error, start.scatter, seed)
    else:
        samples = draw_samples(problem, fitted.mean, posterior, None, {}, seed)
    spread = samples.object.std(0) if len(samples.object) else np.nan
    camera, lit = sequence.instrument, grid.aperture > 0

    def sky(values: NDArray) -> SkyMap:
        geometry = camera.pixel_scale, sequence.star
        return SkyMap(values, *geometry, "hcbi", camera.resolution, core_width=core_width(camera))

    count = len(sequence.times)
    timed = ("phase", "phase_std", "frames", "exp_alpha", "exp_alpha_std", "chi2")
    posterior = posterior | {
        name: per_frame(posterior[name], observed, count, smooth=name in ("phase", "frames"))
        for name in timed
    }
    scale = np.where(sky(snr).radii < inference.inner_radius / 2, 1, fitted.scale)
    wavefront, cadence = posterior["phase"], observed.cadence
    drawn = np.empty((len(samples.wavefront), *wavefront.shape), "f4")
    for new, one in zip(drawn, samples.wavefront, strict=True):
        new[:] = per_frame(one, observed, count)
    samples = replace(
        samples,
        object=(scale * samples.object).astype("f4"),
        wavefront=drawn,
    )
    if cadence != 1:
        columns = per_frame(signature.columns, observed, count, smooth=False)
        signature = replace(signature, columns=columns)
        every = replace(grid, instrument=replace(grid.instrument, frame_time=camera.frame_time))
        every = replace(every, frames=count, exposure=(1.0,))
        observed = signature.removed_from(observe(sequence.cameras[0], inference, every))
    chi2 = float(_chi2(observed, posterior["frames"]))
    if start and problem.brief:
        # The mean of the chain's wavefronts fits worse than any one, until MGVI has moved it.
        chi2 = float(np.fmin(chi2, start.chi2))
    places = (sources[:, 0] + 1j * sources[:, 1]) * grid.instrument.pixel_scale
    measured = fitted.scale * np.array([sources[:, 2], at_sources(found.error, sources)])
    doubtful = np.hypot(RESCALING_DOUBT * (fitted.scale - 1), SPLIT_ERROR * (cadence < 1))
    if camera.mask:
        brief = min(MASK_SECONDS / (count * camera.frame_time), MOST_MASK_ERROR)
        doubtful = np.hypot(doubtful, brief)
    table = source_table(places, measured[0], measured[1], sky(snr), doubtful * measured[0])
    optics = _optics_table(model, start.latents if start else {})
    diagnostics = {
        "preset and scheme": f"{inference.preset}, {inference.scheme}",
        "χ² per pixel of the mean model": chi2,
        "χ² per pixel of the samples, by iteration": state["chi2"].tolist(),
        "star (electrons per frame)": float(posterior["star"][0]),
        "moving phase (rad rms)": float((wavefront - wavefront.mean(0))[:, lit].std()),
        "mean phase (rad rms)": float(wavefront.mean(0)[lit].std()),
        "frames, pixels, pupil cells, colours": [count, grid.side, grid.pupil, grid.colours],
        "frames for each instant": cadence,
    }
    if start:
        diagnostics |= {
            "wavefront found": start.found if tested else "not tested",
            "agreement of chunks": start.agreement,
            "agreement by chance": start.chance,
            "searches": start.attempts,
        }
    diagnostics |= {f"{name}: stated, learned": values for name, *values in optics.iterrows()}
    return Reconstruction(
        detection=sky(snr),
        contrast_error=sky(np.exp(error)),
        object=sky(scale * posterior["object"]),
        object_std=sky(scale * np.fmax(posterior["object_std"], spread)),
        sources=table,
        parameters=parameter_table(posterior, samples),
        optics=optics,
        chi2=chi2,
        wavefront=wavefront,
        # The mean of a few draws is itself off by some of the posterior's width.
        wavefront_std=posterior["phase_std"] * (1 + 1 / start.draws if start else 1) ** 0.5,
        early_phases=state.get("early"),
        static=posterior["static"],
        aperture=posterior["aperture"],
        model=posterior["frames"],
        floor=posterior["floor"],
        signature=signature,
        series=_series_table(sequence, grid, posterior),
        moving_power=posterior["moving_power"],
        static_power=start.static_power if start else np.zeros_like(grid.cycles),
        found=bool(start.found) if start else True,
        agreement=start.agreement if start else 0.0,
        pilot=start.pilot if start and start.found else None,
        diagnostics=diagnostics,
        observed=observed,
        samples=samples,
        cadence=cadence,
        excess=tuple(
            Excess(
                sky(_on_sequence(one.snr, problem)),
                sky(np.exp(_on_sequence(np.log(fitted.scale * one.error), problem))),
                one.share,
            )
            for one in excesses(start.seen if start else [], grid)
        ),
        _fitted=fitted,
    )


def _optics_table(model: Model, latents: Latents) -> Table:
    rows = [
        (name, stated, float(evaluate(part, latents)))
        for name, (stated, part) in model.beams.learned.items()
        if keys(part) & set(latents)
    ]
    names, kinds = ("name", "stated", "learned"), (str, float, float)
    return Table(rows=rows or None, names=names, dtype=kinds, meta={"format": FORMAT_VERSION})


def _chi2(observed: Observed, model: NDArray) -> float:
    """χ² per pixel with the stated noise alone: every valid pixel has its full weight."""
    valid, shift = observed.weight > 100 * INTERPOLATED, observed.grid.read_variance
    frames = zip(observed.data, model, valid, strict=True)
    total = sum(
        np.sum((d - m) ** 2 / (m.clip(0) + shift), dtype=float, where=v) for d, m, v in frames
    )
    misfit = total / valid.sum()
    return observed.counted * misfit / observed.share_measured


def _on_sequence(image: NDArray, problem: Problem) -> NDArray:
    """A smooth image of the model's grid on the sequence's, NaN where it does not hold."""
    sequence, inference = problem.sequence, problem.inference
    grid, (_, height, width) = problem.observed.grid, sequence.electrons.shape
    zoom = sequence.instrument.pixel_scale / grid.instrument.pixel_scale
    x, y = (
        (np.arange(n) - star) * zoom for n, star in zip((width, height), sequence.star, strict=True)
    )
    up, across = (
        rows / (rows.sum(1, keepdims=True) + 1e-30)
        for rows in (sinc_rows(z, grid.side) for z in (y, x))
    )
    inside = grid.searched(x, y[:, None], inference.inner_radius)
    return np.where(inside & sequence.valid.any(0), up @ image @ across.T, np.nan)


def _series_table(sequence: Sequence, grid: Grid, posterior: dict[str, NDArray]) -> Table:
    """Jitter is what registration removed, plus the tilt that the wavefront still has."""
    basis = (grid.aperture * np.array([*grid.tilts, np.ones_like(grid.aperture)])).reshape(3, -1)
    weighted = (posterior["phase"] * grid.aperture.astype(np.float32)).reshape(-1, basis.shape[1])
    jitter = sequence.shifts + (weighted @ np.linalg.pinv(basis))[:, :2]
    jitter -= 0 if sequence.offsets is None else sequence.offsets
    columns = {"time": sequence.times, "jitter_x": jitter[:, 0], "jitter_y": jitter[:, 1]}
    columns |= {name: posterior[name] for name in ("exp_alpha", "exp_alpha_std", "chi2")}
    units = {"time": "s", "jitter_x": "mas", "jitter_y": "mas"}
    return Table(columns, units=units, meta={"format": FORMAT_VERSION})
