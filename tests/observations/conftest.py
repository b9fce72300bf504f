from dataclasses import replace

import pytest
from astropy.io import fits

from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate, write_observation

CAMERA = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=3.0)


@pytest.fixture(scope="session")
def turning(tmp_path_factory):
    """The files of 160 frames in which the field turns by 9.6°, also as four `cubes`."""
    simulation = Simulation(
        frames=160, side=48, modes=200, seed=32, wind=2, rotation=60, companions=((-70, 95, 2e-2),)
    )
    observation, folder = simulate(simulation, CAMERA), tmp_path_factory.mktemp("turning")
    files = write_observation(observation, folder / "star")
    files["cubes"] = [folder / f"cube{n}.fits" for n in range(4)]
    for path, frames in zip(files["cubes"], observation.frames.reshape(4, 40, 48, 48), strict=True):
        fits.writeto(path, frames)
    return files
