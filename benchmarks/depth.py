"""Depth, time and memory of every method, on simulated ladders under many conditions.

Each method runs as its own `hcbi run`. `depth` is the contrast of the n-th brightest of the 24
companions, where n outrank all false peaks but one. `3 sigma` is three times the map's noise, over
its response to the companions; it moves smoothly, where the depth moves in steps of 17%.
"""

import argparse
import tempfile
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from astropy.io import fits
from command import measure
from conditions import FORERUNNER, depths, varied

from hcbi import Inference, Preparation, Settings, Simulation
from hcbi.compare import Detection
from hcbi.settings import METHODS
from hcbi.simulate import Observation, simulate


@dataclass(frozen=True)
class Condition:
    """Changes to the usual simulation, to the true camera, to the stated one, and to settings."""

    sky: dict = field(default_factory=dict)
    camera: dict = field(default_factory=dict)
    stated: dict = field(default_factory=dict)
    preparation: dict = field(default_factory=dict)
    inference: dict = field(default_factory=dict)


CONDITIONS = {
    "usual": Condition(),
    "varied": Condition(),
    "poor-seeing": Condition(sky={"seeing": 1.1}),
    "faint": Condition(sky={"photons": 1.4e4}),
    "3-ms": Condition(sky={"exposure": 3.0, "photons": 4.2e5}),
    "wrong-scale": Condition(stated={"pixel_scale": 1.02 * FORERUNNER.pixel_scale}),
    "wrong-diameter": Condition(stated={"diameter": 0.98 * FORERUNNER.diameter}),
    "wrong-obstruction": Condition(stated={"obstruction": FORERUNNER.obstruction + 0.03}),
    "wrong-gain": Condition(stated={"gain": 0.7 * FORERUNNER.gain}),
    "columns": Condition(),
    "response": Condition(inference={"pixel_response": True}),
    "scmos": Condition(),
    "emccd": Condition(camera={"excess_noise": 2**0.5, "read_noise": 0.3, "gain": 0.2}),
    "saturated": Condition(preparation={"keep_saturated": True}),
}


def observe(name: str, seed: int, frames: int, folder: Path) -> tuple[Observation, Preparation]:
    """Write frames.fits and instrument.toml."""
    condition, rng = CONDITIONS[name], np.random.default_rng((seed, 5))
    sky = varied(seed, frames) if name == "varied" else Simulation(seed=seed, **condition.sky)
    sky = replace(sky, layout="ladder", frames=round(frames / (sky.exposure or 1)))
    camera = replace(
        FORERUNNER, **condition.camera, **({"read_noise": 0} if name == "scmos" else {})
    )
    observation = simulate(sky, camera, keep_phase=True)
    counts, preparation = (
        observation.frames.astype("f4"),
        Preparation(bin=2, **condition.preparation),
    )
    stated, (count, *shape) = replace(observation.instrument, **condition.stated), counts.shape
    if name == "columns":  # 1.5 e⁻ rms, anew in each frame
        counts += rng.normal(0, 1.5 / camera.gain, (count, 1, shape[1]))
    elif name == "response":  # 3% rms
        counts += (counts - camera.bias) * rng.normal(0, 0.03, shape)
    elif name == "scmos":  # the usual read noise in the mean square, with a long tail
        noise = rng.lognormal(0, 0.5, shape)
        noise *= FORERUNNER.read_noise / np.sqrt(np.mean(noise**2))
        counts += noise / camera.gain * rng.standard_normal(counts.shape, "f4")
        fits.writeto(folder / "noise.fits", noise)
        stated = replace(stated, read_noise=FORERUNNER.read_noise)
        preparation = replace(preparation, read_noise_map=folder / "noise.fits")
    elif name == "saturated":  # at half the usual peak
        stated = replace(stated, saturation=float(np.median(counts.max((1, 2))) // 2))
        counts = counts.clip(None, stated.saturation)
    fits.writeto(folder / "frames.fits", counts)
    (folder / "instrument.toml").write_text(stated.to_toml())
    return observation, preparation


def trial(method: str, folder: Path, observation: Observation, settings: Settings) -> list[float]:
    """Depth, 3 sigma, the wavefront's correlation, and the `Cost`."""
    name, output = "hcbi" if method == "paper" else method, folder / method
    inference = Inference(preset="paper") if method == "paper" else settings.inference
    settings = replace(settings, methods=(name,), inference=inference)
    (folder / "settings.toml").write_text(settings.to_toml())
    files = ["--instrument", folder / "instrument.toml", "--config", folder / "settings.toml"]
    cost, correlation = measure(["run", folder / "frames.fits", *files, "-o", output]), np.nan
    sky = Detection.read(output / "maps" / f"{name}.fits").snr
    # A wrong pixel scale makes the map's offsets so many times too large.
    zoom = sky.pixel_scale / (2 * FORERUNNER.pixel_scale)
    places = zoom * np.array([complex(one.dx, one.dy) for one in observation.companions])
    contrasts = np.array([one.contrast for one in observation.companions])
    if name == "hcbi":
        phase, header = fits.getdata(output / "wavefront.fits", header=True)
        pitch = header["CDELT1"] * zoom
        correlation = observation.phase_correlation(phase, pitch)
    return [*depths(sky, places, contrasts), correlation, *cost]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("conditions", nargs="*", help=f"of {', '.join(CONDITIONS)}; by default all")
parser.add_argument("--seeds", type=int, nargs="+", default=[501, 502, 503, 504])
parser.add_argument("--methods", nargs="+", default=[*METHODS, "paper"])
parser.add_argument("--frames", type=int, default=600)
arguments = parser.parse_args()

ROW = "{:18} {:13} {:>5} {:8.1e} {:8.2e} {:11.2f} {:7.0f} {:6.0f} {:5.2f}"
print(f"{'':32}  seed    depth  3 sigma correlation seconds  CPU s    GB")
for condition in arguments.conditions or CONDITIONS:
    rows: dict[str, list] = {method: [] for method in arguments.methods}
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as folder:
            observation, preparation = observe(condition, seed, arguments.frames, Path(folder))
            inference = Inference(**CONDITIONS[condition].inference)
            settings = Settings(preparation=preparation, inference=inference)
            for method, results in rows.items():
                results.append(trial(method, Path(folder), observation, settings))
                print(ROW.format(condition, method, seed, *results[-1]), flush=True)
    for method, results in rows.items() if len(arguments.seeds) > 1 else ():
        print(ROW.format(condition, method, "mean", *np.exp(np.log(results).mean(0))), flush=True)
