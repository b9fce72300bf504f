"""A short simulated observation and maps of smooth noise, which several test folders share."""

import signal
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from threadpoolctl import threadpool_limits

from hcbi.frames import Companion, prepare
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate, write_observation
from hcbi.skymap import SkyMap

SMALL_CAMERA = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=3.0)
SMALL = Simulation(frames=120, side=64, seed=31, wind=2.0)


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    """As in a run. More threads only slow these small products down."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c():
    """A shell makes its background jobs ignore SIGINT, and their children would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def lone_star():
    """A prepared sequence with no companion."""
    return prepare(simulate(SMALL, SMALL_CAMERA).frames, SMALL_CAMERA)


@pytest.fixture(scope="session")
def two_companions():
    """The same wavefronts, with two companions that went through the simulator's optics."""
    companions = (Companion(120.0, -95.0, 2e-2), Companion(-60.0, 170.0, 6e-3))
    return simulate(replace(SMALL, companions=companions), SMALL_CAMERA)


@pytest.fixture(scope="session")
def observation_files(two_companions, tmp_path_factory):
    return write_observation(two_companions, tmp_path_factory.mktemp("observation") / "frames")


@pytest.fixture(scope="session")
def noise_map():
    """Makes maps of unit Gaussian noise, λ/D wide, plus (offset in mas, height) sources."""

    def make(seed, sources=(), *, shape=(64, 64), star=None, scale=7.5, method="noise"):
        sigma = 0.42 * 15.8 / scale
        noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma)
        star = star or (shape[1] // 2, shape[0] // 2)
        sky = SkyMap(noise * 2 * np.sqrt(np.pi) * sigma, scale, star, method, 15.8)
        for offset, height in sources:
            sky.values[:] += height * np.exp(-(abs(sky.offsets - offset) ** 2) / (2 * 8.0**2))
        return sky

    return make
