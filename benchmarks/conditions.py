"""Simulated sequences under varied conditions, cached on disk, for the detection benchmarks."""

import argparse
import hashlib
import json
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from hcbi.frames import Preparation, Sequence, load_sequence
from hcbi.instrument import PRESETS, Instrument
from hcbi.simulate import Simulation, simulate, write_observation
from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import sample

CACHE = Path(tempfile.gettempdir()) / "hcbi-benchmarks"
FORERUNNER = PRESETS["forerunner"]


def varied(seed: int, frames: int) -> Simulation:
    """Seeing of 0.6-1.2", wind x0.3-2.5, 30-100 nm of static error, brightness x0.3-10."""
    rng = np.random.default_rng([seed, 4])
    return Simulation(
        seed=seed,
        frames=frames,
        seeing=rng.uniform(0.6, 1.2),
        wind=0.3 * (2.5 / 0.3) ** rng.uniform(),
        static=rng.uniform(30, 100),
        photons=1.4e5 * 0.3 * (10 / 0.3) ** rng.uniform(),
        bursts=float(rng.choice([0, 0, 5])),
        vanes=float(rng.choice([0, 0, 6])),
        scintillation=float(rng.choice([0, 0, 0.1])),
    )


def cached_file(simulation: Simulation, instrument: Instrument = FORERUNNER) -> Path:
    """The FITS file of a simulation, which is run only once. Its truth lies beside it."""
    key = hashlib.sha256(repr((simulation, instrument)).encode()).hexdigest()[:12]
    path = CACHE / f"{simulation.seed}-{key}.fits"
    if not path.with_suffix(".instrument.toml").exists():
        write_observation(simulate(simulation, instrument), path, overwrite=True)
    return path


def cached(simulation: Simulation, **camera: float) -> Sequence:
    """The prepared sequence of a simulation, binned by 2."""
    instrument = replace(FORERUNNER, **camera)
    return load_sequence(cached_file(simulation, instrument), instrument, Preparation(bin=2))


def companions_of(simulation: Simulation) -> tuple[np.ndarray, np.ndarray]:
    """As `read_companions`."""
    return read_companions(cached_file(simulation))


def read_companions(frames: Path) -> tuple[np.ndarray, np.ndarray]:
    """The places, dx + i dy in mas, and the contrasts in the truth file beside these `frames`."""
    truth = json.loads(frames.with_suffix(".truth.json").read_text())["companions"]
    places = [complex(one["dx_mas"], one["dy_mas"]) for one in truth]
    return np.array(places), np.array([one["contrast"] for one in truth])


def found(sky: SkyMap, places: np.ndarray, zoom: float = 1.0) -> int:
    """How many companions have a peak that at most one false peak at 150-330 mas reaches.

    All lengths grow with the `zoom`.
    """
    values = np.nan_to_num(sky.values, nan=-np.inf)
    peaks = values == ndimage.maximum_filter(values, 3)
    heights, offsets = values[peaks], sky.offsets[peaks] / zoom
    distances = abs(offsets - places[:, None] / zoom)
    false = np.sort(heights[(distances.min(0) > 20) & (abs(abs(offsets) - 240) <= 90)])
    return int(np.sum(np.where(distances <= 9, heights, -np.inf).max(1) > false[-2]))


def depths(sky: SkyMap, places: np.ndarray, contrasts: np.ndarray) -> tuple[float, float]:
    """The contrast of the n-th brightest companion if n are `found`, and the map's 3 sigma."""
    empty = (abs(sky.offsets[..., None] - places).min(-1) > 20) & (abs(abs(sky.offsets) - 240) < 90)
    # The brightest saturate some maps, and the faintest are lost in all.
    response = np.median((sample(sky, places) / contrasts)[np.argsort(-contrasts)[:12]])
    ladder = [np.inf, *sorted(contrasts, reverse=True)]
    return ladder[found(sky, places)], 3 * np.nanstd(sky.values[empty]) / response


def options(
    description: str | None, *, first: int, count: int, frames: int = 100
) -> argparse.Namespace:
    """The command line that the detection benchmarks share."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--methods", default="mean,sfi,dark-speckle,rr,det,lam")
    parser.add_argument("--first", type=int, default=first, help="the first seed")
    parser.add_argument("--count", type=int, default=count, help="how many sequences")
    parser.add_argument("--frames", type=int, default=frames)
    arguments = parser.parse_args()
    arguments.methods = tuple(arguments.methods.split(","))
    arguments.seeds = range(arguments.first, arguments.first + arguments.count)
    return arguments
