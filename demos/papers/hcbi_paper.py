"""Figures 1-6 of Roth et al., with the paper's preset, with that and a search, and by default."""

import time
from dataclasses import replace

import nifty8 as ift
import numpy as np
from drawing import circle, colour_bar, log_scale, outer_labels, page, show_pupil, show_sky
from numpy.typing import NDArray
from scipy import ndimage
from study import Study, binned, run, with_planets

import hcbi
from hcbi import model as m
from hcbi.compare import geometric_mean
from hcbi.inference import Reconstruction, reconstruct
from hcbi.methods import mean, sfi, sky_map

# The paper gives only the ranges. These places wind round the star by the golden angle.
CONTRASTS = np.array([100, 50, 20, 10, 10, 6, 6, 4, 3, 2, 1.5, 1]) / 1e4
PLACES = np.resize([315, 185, 250, 280, 220], 12) * np.exp(2.4j * np.arange(12))
REACH = 23.6  # λ/D, for the paper's 100 × 100 pixels
VARIANTS: dict[str, dict] = {
    "paper": {"preset": "paper"},
    "paper + search": {"preset": "paper", "search": True},
    "default": {},
}
QUICK = {"iterations": 2, "sample_pairs": 1, "sampling_steps": 4, "effort": 0.1, "attempts": 1}
SCALES = {"paper": 3e-6, "default": 1e-10}  # of the inverse gamma
SKY = {"norm": log_scale(1e-5, 1e-2)}

Fits = dict[str, Reconstruction]


def main(study: Study) -> None:
    """Remake Figures 1-6 of "Fast-Cadence High-Contrast Imaging with Information Field Theory"."""
    size = 0.5 if study.quick else 1.0
    places, lengths = size * study.zoom * PLACES, (study.count, max(study.count // 6, 10))
    whole, part = (
        binned(with_planets(study.load(0, n), places, CONTRASTS), size * REACH) for n in lengths
    )
    long = {preset: fitted(study, whole, preset) for preset in VARIANTS}
    short = {preset: fitted(study, part, preset) for preset in VARIANTS}
    plain = fitted(study, part, "paper", auxiliary=False)

    figure_1(study, long)
    figure_2(study, long)
    figure_3(study, short, plain)
    figure_4(study, long, short, places)
    figure_5(study, long)
    maps = figure_6(study, whole, long, places)

    photometry = {"contrast": CONTRASTS, "separation_mas": abs(places)}
    for fit in (*long.values(), *short.values()):
        maps[f"object: {name(fit)}"] = convolved(fit.object)
        maps[f"S/N map: {name(fit)}"] = fit.detection
        apertures = abs(fit.object.offsets - places[:, None, None]) < fit.object.resolution
        photometry[name(fit)] = (apertures * fit.object.values).sum((1, 2)) / CONTRASTS
    study.tabulate("photometry", photometry)
    study.tabulate("limits", [{"map": key} | limit(sky, places) for key, sky in maps.items()])
    fits = *long.values(), *short.values(), plain
    study.tabulate("fits", [summary(fit) for fit in fits])


def fitted(study: Study, frames: hcbi.Sequence, preset: str, **options: bool) -> Reconstruction:
    """A reconstruction, resumed or read from its checkpoint if there is one."""
    inference = hcbi.Inference(**VARIANTS[preset], **options, **(QUICK if study.quick else {}))
    title = f"{preset}, {len(frames.times)} frames" + ", no auxiliary" * bool(options)
    checkpoint = study.output / f"{title.replace(', ', '-').replace(' ', '-')}.h5"
    timing, fresh, start = (
        checkpoint.with_suffix(".cpu"),
        not checkpoint.exists(),
        time.process_time(),
    )
    fit = reconstruct(frames, inference, checkpoint=checkpoint)
    if fresh:  # the time of a resumed fit is unknown
        timing.write_text(f"{time.process_time() - start:.1f}\n")
    seconds = float(timing.read_text()) if timing.exists() else np.nan
    return replace(fit, diagnostics=fit.diagnostics | {"name": title, "cpu_s": seconds})


def name(fit: Reconstruction) -> str:
    """Its preset and number of frames."""
    return fit.diagnostics["name"]


def summary(fit: Reconstruction) -> dict:
    """Time, misfit, and the signs of phase wraps: cells beyond ±π, and steps of over π."""
    phase = np.where(fit.observed.grid.aperture > 0, fit.wavefront, np.nan)
    steps = np.concatenate([np.diff(phase, axis=axis).ravel() for axis in (1, 2)])
    beyond, jumps = (100 * np.mean(abs(x[np.isfinite(x)]) > np.pi) for x in (phase, steps))
    return {
        "fit": name(fit),
        "cpu_s": fit.diagnostics["cpu_s"],
        "agreement": fit.agreement,
        "chi2": fit.diagnostics["χ² per pixel of the mean model"],
        "rms_rad": np.nanstd(phase),
        "beyond_pi_percent": beyond,
        "jumps_percent": jumps,
        "exp_alpha_rms": np.std(fit.series["exp_alpha"]),
    }


def convolved(sky: hcbi.SkyMap) -> hcbi.SkyMap:
    """An object without its star, seen through a Gaussian of peak one and the PSF's FWHM."""
    sigma = sky.fwhm / np.sqrt(8 * np.log(2))
    return sky.like(
        2 * np.pi * sigma**2 * ndimage.gaussian_filter(sky.values * (sky.radii > 1), sigma)
    )


def heights(sky: hcbi.SkyMap, places: NDArray) -> NDArray:
    """The map's highest value within half a λ/D of each place."""
    return np.array(
        [np.nanmax(sky.values[abs(sky.offsets - z) < sky.resolution / 2]) for z in places]
    )


def limit(sky: hcbi.SkyMap, places: NDArray) -> dict:
    """The contrast down to which every planet tops every false peak at the planets' separations."""
    radii, width = abs(sky.offsets), sky.resolution
    ring = (radii > abs(places).min() - width) & (radii < abs(places).max() + width)
    clear = (abs(sky.offsets - places[:, None, None]) > 2 * width).all(0)
    false = np.nanmax(sky.values[ring & clear])
    seen = heights(sky, places) > false
    complete = [c for c in CONTRASTS if seen[c <= CONTRASTS].all()]
    return {"limit": min(complete, default=np.nan), "seen": seen.sum(), "highest_false": false}


def figure_1(study: Study, fits: Fits) -> None:
    """One frame, its model and its wavefront."""
    figure, axes = page(3, 3, 8.0)
    for row, fit in zip(axes, fits.values(), strict=True):
        data = fit.observed.data
        t, scale = len(data) // 3, {"norm": log_scale(data.max() / 3e3, data.max())}
        show_sky(row[0], on_grid(data[t], fit.observed.grid), f"Frame {t}", **scale)
        show_sky(row[1], on_grid(fit.model[t], fit.observed.grid), f"Model\n{name(fit)}", **scale)
        show_pupil(row[2], fit.wavefront[t], fit.observed.grid, f"Wavefront\n{name(fit)}")
    colour_bar(axes[:, :2], "electrons per pixel", location="bottom", aspect=40)
    colour_bar(axes[:, 2], "phase (rad)", location="bottom")
    study.save("figure-1", figure)


def on_grid(image: NDArray, grid: m.Grid) -> hcbi.SkyMap:
    """An image of the model's as a map."""
    return hcbi.SkyMap(image, grid.instrument.pixel_scale, (grid.side // 2,) * 2, "hcbi")


def figure_2(study: Study, fits: Fits) -> None:
    """Draws from the priors, with the spectra of the phase that each preset learned."""
    figure, axes = page(2, 2, 6.0)
    for (top, bottom), (preset, scale) in zip(axes.T, SCALES.items(), strict=True):
        fit = fits[preset]
        grid = fit.fitted_model.grid
        priors = (
            m.make_object(grid, 1.0, m.make_pixels(grid, scale, inner_radius=1.0)),
            m.make_screen(grid, fit.moving_power).phase,
            m.make_static_screen(grid, fit.static_power).phase,
        )
        with ift.random.Context(0):
            sky, moving, static = (prior(ift.from_random(prior.domain)).val for prior in priors)
        title = f"Object, {preset}: pixel scale {scale:g}".replace("pixel", "inverse-gamma")
        show_sky(top, on_grid(sky / sky[grid.radius == 0], grid), title, norm=log_scale(1e-11, 1))
        show_pupil(bottom, moving[0] + static, grid, f"Wavefront, {preset}")
    colour_bar(axes[0], "contrast")
    colour_bar(axes[1], "phase (rad)")
    study.save("figure-2", figure)


def figure_3(study: Study, fits: Fits, plain: Reconstruction) -> None:
    """The paper's two phases early in the fit, and the last phase of three fits."""
    figure, axes = page(2, 3, 5.0)
    paper, t = fits["paper"], len(plain.wavefront) // 2
    for ax, phase, kind in zip(axes[0], paper.early_phases, ("Primary", "Auxiliary"), strict=False):
        show_pupil(ax, phase[t], paper.observed.grid, f"{kind}, early\n{name(paper)}")
    for ax, fit in zip((axes[0, 2], *axes[1]), (paper, plain, fits["default"]), strict=False):
        show_pupil(ax, fit.wavefront[t], fit.observed.grid, f"Final\n{name(fit)}")
        phase, bins = fit.wavefront[:, fit.observed.grid.aperture > 0], np.linspace(-7, 7, 57)
        axes[1, 2].stairs(np.histogram(phase, bins, density=True)[0], bins, label=name(fit))
    axes[1, 2].set(xlabel="phase (rad)", ylabel="density (1/rad)", yscale="log", ylim=(1e-5, 50))
    axes[1, 2].legend(fontsize=6, loc="upper center")
    colour_bar(axes, "phase (rad)")
    study.save("figure-3", figure)


def truth(grid: hcbi.SkyMap, places: NDArray) -> hcbi.SkyMap:
    """The star and the planets, each in its nearest pixel."""
    values = 1.0 * (grid.radii == 0)
    values.flat[[abs(grid.offsets - z).argmin() for z in places]] = CONTRASTS
    return grid.like(values)


def figure_4(study: Study, long: Fits, short: Fits, places: NDArray) -> None:
    """The true object, and those from all frames and from a sixth of them."""
    figure, axes = page(3, 3, 7.0)
    for row, preset in zip(axes, VARIANTS, strict=True):
        show_sky(row[0], truth(long[preset].object, places), "Truth", **SKY)
        for ax, fit in zip(row[1:], (long[preset], short[preset]), strict=True):
            show_sky(ax, fit.object, name(fit), **SKY)
        for ax in row:
            circle(ax, places, 1.6 * study.instrument.resolution)
    outer_labels(axes)
    colour_bar(axes, "contrast")
    study.save("figure-4", figure)


def figure_5(study: Study, fits: Fits) -> None:
    """The wave's amplitude against time."""
    figure, ax = page(1, 1, 3.0)
    for fit in fits.values():
        times, amplitude = np.array(fit.series["time"]), np.array(fit.series["exp_alpha"])
        ax.plot(times, amplitude / amplitude.mean(), linewidth=0.8, label=name(fit))
    flux = np.ma.masked_array(fit.observed.data, fit.observed.weight == 0).mean((1, 2))
    ax.plot(times, (flux / flux.mean()) ** 0.5, "k.", markersize=1.5, label="√ of the frames' flux")
    ax.set(xlabel="time (s)", ylabel="exp α(t) over its mean")
    ax.legend()
    study.save("figure-5", figure)


def figure_6(study: Study, frames: hcbi.Sequence, fits: Fits, places: NDArray) -> dict:
    """The methods side by side. Returns the maps that are not HCBI's alone."""
    average = np.ma.masked_array(frames.electrons, ~frames.valid).mean(0).filled(np.nan)
    average = sky_map(frames, average / np.nanmax(average), "average")
    # The quick maps are brought to contrast by the brightest planet.
    plain, free = (
        sky.like(sky.values * CONTRASTS[0] / heights(sky, places)[0])
        for sky in (mean(frames), sfi(frames))
    )
    maps = {"b) Average less background": plain, "c) SFI": free}
    seen = {preset: convolved(fit.object) for preset, fit in fits.items()}
    joined = {f"e) √(SFI × HCBI), {p}": geometric_mean(free, sky) for p, sky in seen.items()}
    rows = (
        maps | {"f) Truth, labelled in 10⁻⁴": convolved(truth(average, places))},
        {f"d) HCBI, {preset}": sky for preset, sky in seen.items()},
        joined,
    )

    figure, axes = page(3, 4, 5.8)
    show_sky(axes[0, 0], average, "a) Aligned average", norm=log_scale(1e-3, 1))
    for row, panels in zip(axes[:, 1:], rows, strict=True):
        for ax, (title, sky) in zip(row, panels.items(), strict=True):
            show_sky(ax, sky, title.replace("), ", "),\n"), vmin=0, vmax=1e-3)
    for z, contrast in zip(places, CONTRASTS, strict=True):
        label, above = f"{1e4 * contrast:g}", z.imag + average.resolution * 1.5
        axes[0, 3].text(z.real, above, label, c="w", ha="center", fontsize=6)
    outer_labels(axes)
    for blank, ax, label in zip(
        axes[1:, 0], axes[0], ("a: share of peak", "b-f: contrast"), strict=False
    ):
        blank.axis("off")
        bar = blank.inset_axes((0.08, 0.5, 0.84, 0.06))
        figure.colorbar(ax.images[0], bar, label=label, orientation="horizontal")
    bar.ticklabel_format(axis="x", scilimits=(-3, -3))
    study.save("figure-6", figure)
    return {title[3:]: sky for title, sky in (maps | joined).items()}


if __name__ == "__main__":
    run(main, hcbi.Simulation(frames=600, seed=701), hcbi.Simulation(frames=30, side=104, seed=701))
