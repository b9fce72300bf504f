"""Figures 1-10 and Table 1 of Stangalini et al., with the paper's recipe and with the default."""

import time
from itertools import product

import numpy as np
from drawing import circle, colour_bar, log_scale, outer_labels, page, show_sky
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import stats
from study import Study, binned, run, with_planets

import hcbi
import rqa
from hcbi.compare import paper_products, paper_snr
from hcbi.methods import quick_methods, remove_background, sfi, sky_map
from rqa.plots import plot_matrix, plot_trajectory

PLACES = np.array([-200, -150, -100, -50, 50, 100, 150, 200]) + 0j
CONTRASTS = np.where(PLACES.real < 0, 1e-3, 5e-4)
BRIGHT = PLACES.real < 0
STRIP = 30  # half the height of the box around the planets, in mas
INNER = 5  # λ/D, within which static speckles would swamp every scale and statistic
MEASURES = ("rr", "det", "lam")
RECIPES = {"paper": "paper's recipe", "reciprocal": "default recipe"}

Maps = dict[str, dict[str, hcbi.SkyMap]]


def main(study: Study) -> None:
    """Remake the figures of "Recurrence quantification analysis as a post-processing technique"."""
    wanted = (200, 300) if study.quick else (2000, 12000, 21000)
    lengths = [n for n in wanted if n <= study.count] or [study.count]
    places, star = PLACES * study.zoom, study.load(0, lengths[0])
    frames = with_planets(star, places, CONTRASTS)
    free = sfi(frames)
    maps = {recipe: starred(frames, free, recipe) for recipe in RECIPES}

    figure_1(study, frames, places)
    figure_2(study, star)
    figures_3_and_4(study, star)
    figure_5(study, frames, maps, places)
    figure_6(study, binned(frames, 15), places)
    figure_7(study, lengths, places)
    figure_8(study, maps, places)
    figure_9(study, maps, places)
    figure_10(study, star)
    table_1(study, maps, places)


def starred(frames: hcbi.Sequence, free: hcbi.SkyMap, recipe: str) -> dict[str, hcbi.SkyMap]:
    """The paper's maps less their background, each higher at a planet, and their products."""
    methods = quick_methods(hcbi.Recurrence(recipe=recipe))
    maps = {name: methods[name](frames) for name in MEASURES}
    products = paper_products(maps | {"sfi": free})
    return maps | {"sfi": remove_background(free, radius=5.2)} | products


def title(name: str) -> str:
    """A map's name in the paper's notation."""
    return " × ".join(f"{factor.upper()}*" for factor in name.split("-x-"))


def counts(frames: hcbi.Sequence) -> NDArray:
    """Electrons (time, y, x), with NaN for the gaps that `rqa` allows for."""
    return np.where(frames.valid, frames.electrons, np.nan)


def in_strip(study: Study, sky: hcbi.SkyMap) -> NDArray:
    """The pixels of the box around the planets."""
    offsets = sky.offsets / study.zoom
    return (abs(offsets.imag) <= STRIP) & (abs(offsets.real) <= PLACES.real.max() + STRIP)


def draw_strip(study: Study, ax: object) -> None:
    """Outline that box."""
    x, y = (PLACES.real.max() + STRIP) * study.zoom, STRIP * study.zoom
    ax.plot([-x, x, x, -x, -x], [-y, -y, y, y, -y], "w--", lw=0.6, scalex=False, scaley=False)


def figure_1(study: Study, frames: hcbi.Sequence, places: NDArray) -> None:
    """One frame and the sum of all."""
    figure, axes = page(1, 2, 3.3)
    images = {
        "One frame": frames.electrons[0],
        f"{len(frames.times)} frames": frames.electrons.sum(0),
    }
    for ax, (name, image) in zip(axes, images.items(), strict=True):
        show_sky(
            ax, sky_map(frames, image, name), name, norm=log_scale(image.max() / 1e3, image.max())
        )
        colour_bar(ax, "electrons per pixel")
    circle(axes[0], places, study.instrument.resolution)
    draw_strip(study, axes[1])
    study.save("figure-1", figure)


def figure_2(study: Study, star: hcbi.Sequence) -> None:
    """The series at the star's peak, its trajectory and its recurrence plot."""
    peak = counts(star)[:, star.star[1], star.star[0]]
    figure = Figure(figsize=(7.5, 5.2), layout="constrained")
    grid = figure.add_gridspec(2, 2, height_ratios=(1, 2.5))
    top = figure.add_subplot(grid[0, :], xlabel="time (s)", ylabel="I (e⁻)")
    top.plot(star.times, peak, linewidth=0.6)
    phase_space(figure, grid[1, 0], grid[1, 1], peak, 3, np.nanstd(peak), "Star's peak")
    study.save("figure-2", figure)


def phase_space(
    figure: Figure, left: object, right: object, series: NDArray, dim: int, radius: float, name: str
) -> float:
    """Draw a trajectory and its recurrence plot, for ε = `radius` electrons. Returns RR."""
    ax = plot_trajectory(rqa.embed(series, dim, 10), figure.add_subplot(left, projection="3d"))
    ax.set(title=f"{name}\nm = {dim}, τ = 10 frames", xlabel="I(t) (e⁻)", ylabel="I(t + τ) (e⁻)")
    ax.set_zlabel("I(t + 2τ) (e⁻)")
    ax.set_box_aspect(None, zoom=0.75)
    ax.locator_params(nbins=3)
    figure.colorbar(ax.collections[0], label="time (frames)", shrink=0.6, location="left")
    settings = {"dim": dim, "delay": 10, "threshold": radius, "normalise": False}
    rate = rqa.measures(series, **settings).rr
    ax = plot_matrix(rqa.recurrence_matrix(series, **settings), figure.add_subplot(right))
    ax.set(title=f"ε = {radius:.3g} e⁻, RR = {rate:.3f}", xlabel="frame j", ylabel="frame i")
    return rate


def speckle(star: hcbi.Sequence, length: int) -> NDArray:
    """A random series with the mean and the spectrum of 10 × 10 pixels, 6 λ/D from the star."""
    x, y = star.star[0] - 5, star.star[1] + round(6 * star.instrument.sampling) - 5
    box = star.electrons[star.valid.any((1, 2)), y : y + 10, x : x + 10]
    spectrum = abs(np.fft.rfft(box - box.mean(0), axis=0)).mean((1, 2))
    amplitude = np.interp(np.fft.rfftfreq(length), np.fft.rfftfreq(len(box)), spectrum)
    turns = np.exp(2j * np.pi * np.random.default_rng(0).random(len(amplitude)))
    return box.mean() + np.fft.irfft(amplitude * turns, length) * np.sqrt(length / len(box))


def figures_3_and_4(study: Study, star: hcbi.Sequence) -> None:
    """A periodic and a random speckle, each without and with a planet's photons."""
    rng, peak = np.random.default_rng(1), star.electrons[:, star.star[1], star.star[0]].clip(0)
    random, rows = speckle(star, len(peak)), []
    periodic = random.mean() + random.std() * np.sin(2 * np.pi * np.arange(len(peak)) / 137)
    for number, kind, series, contrast in (
        (3, "Periodic", periodic, 1e-3),
        (4, "Random", random, 1e-4),
    ):
        figure = Figure(figsize=(7.5, 6.6), layout="constrained")
        grid, radius = figure.add_gridspec(2, 2), np.sqrt(10) * series.std()
        lit, name = (
            series + rng.poisson(contrast * peak),
            f"{kind} speckle and a planet of {contrast:g}",
        )
        alone = phase_space(figure, grid[0, 0], grid[0, 1], series, 10, radius, f"{kind} speckle")
        both = phase_space(figure, grid[1, 0], grid[1, 1], lit, 10, radius, name)
        study.save(f"figure-{number}", figure)
        rows.append(
            {"speckle": kind, "contrast": contrast, "rr_alone": alone, "rr_with_planet": both}
        )
    study.tabulate("speckles", rows)


def figure_5(study: Study, frames: hcbi.Sequence, maps: Maps, places: NDArray) -> None:
    """RR, DET, LAM and SFI around the planets: the paper's raw measures, and the default's."""
    figure, axes = page(4, 2, 3.6)
    raw, reach = rqa.maps(counts(frames)), (PLACES.real.max() + STRIP) * study.zoom
    for (left, right), name in zip(axes, (*MEASURES, "sfi"), strict=True):
        panels = {right: (maps["reciprocal"][name], f"{title(name)}, default recipe", "inferno")}
        if name in MEASURES:
            measure = sky_map(frames, getattr(raw, name), name)
            panels[left] = measure, f"{name.upper()}, paper's recipe", "inferno_r"
        else:
            panels = dict.fromkeys((left, right), (maps["paper"][name], "SFI*", "inferno"))
        for ax, (sky, heading, colours) in panels.items():
            low, high = np.nanpercentile(
                sky.values[in_strip(study, sky) & (sky.radii > INNER)], (1, 99.5)
            )
            show_sky(ax, sky, heading, cmap=colours, vmin=low, vmax=high)
            ax.set(xlim=(-reach, reach), ylim=np.multiply((-STRIP, STRIP), study.zoom))
            circle(ax, places, study.instrument.resolution)
            colour_bar(ax, "share" if name in MEASURES else "of peak", aspect=8, shrink=0.7)
    outer_labels(axes)
    study.save("figure-5", figure)


def figure_6(study: Study, frames: hcbi.Sequence, places: NDArray) -> None:
    """The S/N in RR* against the embedding. τ has no effect at m = 1."""
    figure, axes = page(1, 2, 3.0, sharey=True)
    delays, rows = (1, 10) if study.quick else (1, 10, 20), []
    for ax, (recipe, heading) in zip(axes, RECIPES.items(), strict=True):
        for dim in (1, 2, 3):
            snr = []
            for delay in delays[: 1 if dim == 1 else None]:
                rr = quick_methods(hcbi.Recurrence(recipe=recipe, dim=dim, delay=delay))["rr"]
                snr.append(paper_snr(rr(frames), places)[BRIGHT].mean())
                rows.append({"recipe": recipe, "m": dim, "tau": delay, "snr": snr[-1]})
            ax.plot(delays, np.resize(snr, len(delays)), "os^"[dim - 1] + "-", label=f"m = {dim}")
        ax.set(title=f"RR*, {heading}", xlabel="τ (frames)", xticks=delays)
    axes[0].set_ylabel("mean S/N of the 10⁻³ planets (σ)")
    axes[0].legend()
    study.save("figure-6", figure)
    study.tabulate("embedding", rows)


def figure_7(study: Study, lengths: list[int], places: NDArray) -> None:
    """The paper's measures along the row through the planets, for longer and longer series."""
    blocks = []
    for start in range(0, lengths[-1], lengths[0]):  # all frames at once would take gigabytes
        star = study.load(start, min(start + lengths[0], lengths[-1]))
        both = star, with_planets(star, places, CONTRASTS, seed=start)
        blocks.append(np.stack([counts(frames)[:, star.star[1]] for frames in both], 1))
    cuts = rqa.sweep(np.concatenate(blocks), {"length": lengths})
    dx = sky_map(star, star.electrons[0], "frame").offsets[0].real
    at_planets = abs(dx - places.real[BRIGHT, None]).min(0) < study.instrument.resolution / 4
    halo = (abs(dx) > abs(places).min()) & (abs(dx) < abs(places).max())

    figure, axes = page(3, 1, 5.5, sharex=True)
    rows = []
    for ax, name in zip(axes, MEASURES, strict=True):
        for length, (alone, cut) in zip(lengths, getattr(cuts, name), strict=True):
            ax.plot(dx, cut, linewidth=0.9, label=f"{length * study.instrument.frame_time:g} s")
            mirror = np.interp(-dx, dx, alone)  # which shares the radial trend
            change, scatter = (
                np.nanmean((cut - alone)[at_planets]),
                np.nanstd((alone - mirror)[halo]),
            )
            rows.append(
                {"measure": name, "frames": length, "change": change, "scatter": scatter / 2**0.5}
            )
        ax.plot(dx, alone, "k:", linewidth=0.9, label="the longest, without planets")
        ax.vlines(
            places.real, 0, 1, "0.8", linewidth=0.6, zorder=0, transform=ax.get_xaxis_transform()
        )
        ax.set_ylabel(f"{name.upper()} (share)")
    axes[0].set_title("Paper's recipe. Grey lines mark the planets: 10⁻³ left, 5 × 10⁻⁴ right.")
    axes[2].set_xlabel("dx (mas)")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    study.save("figure-7", figure)
    study.tabulate("lengths", rows)


def figure_8(study: Study, maps: Maps, places: NDArray) -> None:
    """SFI*, RR* and their product, each over its scatter outside the box."""
    figure, axes = page(2, 3, 4.7)
    for row, (recipe, heading) in zip(axes, RECIPES.items(), strict=True):
        for ax, name in zip(row, ("sfi", "rr", "sfi-x-rr"), strict=True):
            sky = maps[recipe][name]
            noise = np.nanstd(sky.values[~in_strip(study, sky) & (sky.radii > INNER)])
            sky = sky.like(sky.values / noise)
            show_sky(ax, sky, title(name) + f", {heading}" * (name != "sfi"), vmin=-2, vmax=12)
        draw_strip(study, row[0])
    outer_labels(axes)
    colour_bar(axes, f"σ outside the box and {INNER} λ/D")
    study.save("figure-8", figure)


def figure_9(study: Study, maps: Maps, places: NDArray) -> None:
    """The distributions in the box, their kurtosis, and the correlation of SFI* and RR*."""
    figure, axes = page(1, 2, 3.2, sharey=True)
    rows, bins = [], np.arange(-8, 12, 0.4)
    for (ax, recipe), inner in product(zip(axes, RECIPES, strict=True), (2, INNER)):
        free, rr = maps[recipe]["sfi"], maps[recipe]["rr"]
        known, box = (
            np.isfinite(free.values * rr.values) & (free.radii > inner),
            in_strip(study, rr),
        )
        row: dict = {"recipe": recipe, "beyond_lambda_d": inner}
        for name in ("sfi", "rr", "sfi-x-rr"):
            values = stats.zscore(maps[recipe][name].values[box & known])
            row[f"kurtosis_{name}"] = stats.kurtosis(values, fisher=False)
            if inner == INNER:
                ax.hist(values, bins, density=True, histtype="step", label=title(name))
        planets = abs(free.offsets - places[:, None, None]).min(0) < free.resolution
        for name, region in (("outside", ~box & known), ("planets", planets & known)):
            row[f"correlation_{name}"] = np.corrcoef(free.values[region], rr.values[region])[0, 1]
        ax.set(title=f"Beyond {INNER} λ/D, {RECIPES[recipe]}", xlabel="value (σ)", yscale="log")
        rows.append(row)
    axes[0].set_ylabel("density (1/σ)")
    axes[0].legend()
    study.save("figure-9", figure)
    study.tabulate("statistics", rows)


def figure_10(study: Study, star: hcbi.Sequence) -> None:
    """The time for one pixel, measured up to the length to which the paper extrapolates."""
    lengths, seconds = (
        [2000, 6000, 21_000, 120_000, 400_000, 1_200_000][: 3 if study.quick else None],
        [],
    )
    for length in lengths:
        series, marks = speckle(star, length), [time.process_time()]
        for _ in range(3):  # the first call may have to compile
            rqa.measures(series)
            marks.append(time.process_time())
        seconds.append(np.diff(marks).min())
    figure, ax = page(1, 1, 3.2)
    ax.loglog(lengths, seconds, "o-", label="rqa, measured")
    ax.loglog(1.2e6, 7.5 * 3600, "k*", markersize=9, label="the paper's extrapolation, on its CPU")
    ax.set(xlabel="samples in the series", ylabel="CPU time for RR, DET and LAM (s)")
    ax.legend()
    study.save("figure-10", figure)
    study.tabulate("times", {"samples": lengths, "cpu_s": seconds})


def table_1(study: Study, maps: Maps, places: NDArray) -> None:
    """The mean S/N of each set of planets, and that of the bright one nearest the star."""
    rows = []
    for recipe in RECIPES:
        for name, sky in maps[recipe].items():
            snr = paper_snr(sky, places)
            means = {"snr_1e-3": snr[BRIGHT].mean(), "snr_5e-4": snr[~BRIGHT].mean()}
            rows.append({"recipe": recipe, "map": name} | means | {"innermost": snr[BRIGHT][-1]})
    study.tabulate("table-1", rows)


if __name__ == "__main__":
    run(main, *(hcbi.Simulation(frames=n, side=128, seed=702) for n in (21_000, 300)))
