"""A simulated sequence with its truth, and its files."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from hcbi._runtime.memory import require_memory
from hcbi.errors import InputError
from hcbi.frames import Companion
from hcbi.instrument import Instrument
from hcbi.simulate.layouts import lay_out
from hcbi.simulate.settings import Simulation

TRUTH_FORMAT = 1
# The loop's period in seconds, unless frames come faster.
LOOP_STEP = 1e-3
# The star's brightness wanders by this fraction, with this memory in seconds.
FLICKER, FLICKER_TIME = 0.02, 0.02


@dataclass(frozen=True, eq=False)
class Observation:
    """Raw frames, and the truth about them.

    Attributes
    ----------
    frames : ndarray of integers, (time, y, x)
        In ADU.
    instrument : Instrument
        With the frame time that was simulated.
    simulation : Simulation
    companions : tuple of Companion
    strehl : ndarray, (time,)
        The height of each frame's highest peak over that of a perfect PSF.
    phase : ndarray of float32, (time, y, x), or None
        In radians at the central wavelength and in mid-exposure, on a grid one diameter across.
        It is zero outside the pupil.
    """

    frames: NDArray[np.integer]
    instrument: Instrument
    simulation: Simulation
    companions: tuple[Companion, ...]
    strehl: NDArray[np.float64]
    phase: NDArray[np.float32] | None

    def phase_correlation(self, phase: NDArray, pitch: float) -> float:
        """How well a phase, (time, y, x) on cells `pitch` metres wide, follows the true one.

        It is the correlation with the truth or with its twin, whichever is higher, over the open
        cells, without piston, tilt and the time mean.
        """
        if self.phase is None:
            raise InputError("the true phase was not kept; simulate with keep_phase=True")
        count, cells = phase.shape[-1], self.phase.shape[-1]
        step = pitch * cells / self.instrument.diameter
        places = (np.arange(count) - (count - 1) / 2) * step + (cells - 1) / 2
        rows = (1 - abs(np.arange(cells) - places[:, None]) / max(step, 1)).clip(0)
        truth, lit = rows @ self.phase @ rows.T, self.instrument.aperture(count, pitch) > 0.99
        tilts = np.linalg.qr(np.column_stack([*np.nonzero(lit), np.ones(lit.sum())]))[0]
        moving = (p[:, lit] - p[:, lit].mean(0) for p in (phase, truth, -truth[:, ::-1, ::-1]))
        return float(np.corrcoef([(p - p @ tilts @ tilts.T).ravel() for p in moving])[0, 1:].max())

    @property
    def angles(self) -> NDArray[np.float64]:
        """The parallactic angle of each frame, in degrees."""
        step = self.simulation.rotation * self.instrument.frame_time
        return np.asarray(step * np.arange(len(self.frames)), float)

    @property
    def truth(self) -> dict[str, Any]:
        """The companions, the mean Strehl ratio and the settings, as JSON types."""
        return {
            "format": TRUTH_FORMAT,
            "companions": [
                {"dx_mas": c.dx, "dy_mas": c.dy, "contrast": c.contrast} for c in self.companions
            ],
            "mean_strehl": float(self.strehl.mean()),
            "instrument": self.instrument.describe(),
            "simulation": asdict(self.simulation),
        }


def simulate(
    simulation: Simulation,
    instrument: Instrument,
    *,
    keep_phase: bool = False,
    progress: bool = False,
) -> Observation:
    """Observe a star through turbulence and a closed adaptive-optics loop.

    A longer sequence with the same seed starts with the same frames. The companions, the
    brightness and the camera do not change the wavefronts.

    Parameters
    ----------
    simulation : Simulation
    instrument : Instrument
    keep_phase : bool
        Also return the true wavefronts.
    progress : bool
        Show a progress bar on a terminal.
    """
    # HCIPy takes seconds to import, which commands that do not simulate should not pay.
    from hcbi.simulate.adaptive_optics import residual_paths
    from hcbi.simulate.atmosphere import scintillation
    from hcbi.simulate.imaging import Imager

    instrument.check_sampling()
    if instrument.unknown:
        raise InputError(f"a simulation needs the instrument's {' and '.join(instrument.unknown)}")
    if simulation.exposure is not None:
        instrument = replace(instrument, frame_time=simulation.exposure / 1e3)
    sky, loop, vanes, twinkle, flicker, camera = np.random.default_rng(simulation.seed).spawn(6)
    companions = (*lay_out(simulation.layout, instrument, sky), *simulation.companions)
    count, side = simulation.frames, simulation.side
    extent = np.hypot if simulation.rotation else max
    reach = max((extent(abs(c.dx), abs(c.dy)) for c in companions), default=0)
    reach /= instrument.pixel_scale
    if reach > side / 2:
        raise InputError(f"the companions need a side of {2 * reach + 1:.0f} pixels, not {side}")

    dispersion = simulation.dispersion * np.exp(1j * np.radians(simulation.dispersion_angle))
    least_cells = int(2.5 * np.sqrt(simulation.modes)) + 8
    imager = Imager(instrument, side, companions, least_cells, dispersion)
    cells = imager.cells
    pitch = instrument.diameter / cells
    aperture = _aperture(instrument, simulation.vanes / 100, cells, vanes)
    lit = instrument.aperture(cells, pitch) > 0
    dtype, ceiling = _digitiser(instrument, simulation.photons)
    per_frame = np.dtype(dtype).itemsize * side**2 + 4 * keep_phase * cells**2
    require_memory(count * per_frame, f"{count} simulated frames", "ask for fewer")
    frames, strehl = np.empty((count, side, side), dtype), np.empty(count)
    phase = np.empty((count, cells, cells), np.float32) if keep_phase else None

    steps = max(1, round(instrument.frame_time / LOOP_STEP))
    step = instrument.frame_time / steps
    paths = residual_paths(simulation, instrument, lit, step, loop)
    twinkling = scintillation(simulation, instrument.wavelength, cells, pitch, step, twinkle)
    memory, wander = np.exp(-instrument.frame_time / FLICKER_TIME), flicker.normal()
    path = np.zeros((cells, cells), np.float32)
    # One BLAS thread, so that a seed gives the same frames on any number of cores.
    with threadpool_limits(1):
        for t in tqdm(range(count), "simulating", unit="frame", disable=None if progress else True):
            psf: Any = 0
            for tick in range(steps):
                path[lit] = next(paths)
                psf += imager.psf(aperture * next(twinkling), path) / steps
                if phase is not None and tick == steps // 2:
                    phase[t] = 2 * np.pi / instrument.wavelength * path
            strehl[t] = imager.strehl(psf, aperture)
            wander = memory * wander + np.sqrt(1 - memory**2) * flicker.normal()
            if simulation.rotation:
                imager.turn(simulation.rotation * instrument.frame_time * t)
            light = imager.frame(psf) * (simulation.photons * np.exp(FLICKER * wander))
            electrons = camera.poisson(light)
            if spread := instrument.excess_noise**2 - 1:
                electrons = camera.gamma(electrons / spread, spread)
            electrons = electrons + camera.normal(0, instrument.read_noise, light.shape)
            counts = np.rint(electrons / instrument.gain + instrument.bias)
            frames[t] = np.clip(counts, np.iinfo(dtype).min, ceiling)
    return Observation(frames, instrument, simulation, companions, strehl, phase)


def write_observation(
    observation: Observation, name: str | Path, *, overwrite: bool = False
) -> dict[str, Path]:
    """Write NAME.fits, NAME.truth.json, NAME.instrument.toml and, if kept, NAME.phase.fits.

    If the field turns, NAME.angles.txt holds each frame's parallactic angle in degrees. Returns the
    paths, under "frames", "truth", "instrument", "phase" and "angles". Nothing is written if one of
    the files exists, unless `overwrite` is set.
    """
    stem = str(name).removesuffix(".fits")
    endings = {"frames": ".fits", "truth": ".truth.json", "instrument": ".instrument.toml"}
    if observation.phase is not None:
        endings["phase"] = ".phase.fits"
    if observation.simulation.rotation:
        endings["angles"] = ".angles.txt"
    paths = {part: Path(stem + ending) for part, ending in endings.items()}
    for path in paths.values():
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists already")
    instrument, frames = observation.instrument, observation.frames
    header = fits.Header({"BUNIT": "adu", "EXPTIME": instrument.frame_time, "ORIGIN": "hcbi"})
    cube = fits.CompImageHDU(frames, header, "FRAMES", tile_shape=(1, *frames.shape[1:]))
    try:
        paths["frames"].parent.mkdir(parents=True, exist_ok=True)
        fits.HDUList([fits.PrimaryHDU(), cube]).writeto(paths["frames"], overwrite=True)
        paths["truth"].write_text(json.dumps(observation.truth, indent=1, default=float) + "\n")
        paths["instrument"].write_text(instrument.to_toml(), encoding="utf-8")
        if "angles" in paths:
            np.savetxt(paths["angles"], observation.angles, "%.8f")
        if observation.phase is not None:
            pitch = instrument.diameter / observation.phase.shape[-1]
            scale = {"BUNIT": "rad", "CDELT1": pitch, "CDELT2": pitch, "CUNIT1": "m", "CUNIT2": "m"}
            fits.writeto(paths["phase"], observation.phase, fits.Header(scale), overwrite=True)
    except OSError as error:
        raise InputError(f"cannot write {stem}: {error}") from None
    return paths


def _aperture(
    instrument: Instrument, vane_width: float, cells: int, rng: np.random.Generator
) -> NDArray[np.float32]:
    """The pupil's amplitude with two more vanes, scaled to carry a flux of 1."""
    pitch = instrument.diameter / cells
    aperture = instrument.aperture(cells, pitch)
    if vane_width:
        angles = rng.uniform(0, 320) + np.array([0, 35])
        bare = replace(instrument, spider_width=0.0, spider_angles=())
        vanes = replace(bare, spider_width=vane_width, spider_angles=tuple(angles))
        aperture *= vanes.aperture(cells, pitch) / np.maximum(bare.aperture(cells, pitch), 1e-9)
    return (aperture / np.linalg.norm(aperture)).astype(np.float32)


def _digitiser(instrument: Instrument, photons: float) -> tuple[type[np.integer], float]:
    """The frames' type and their highest value: 16 bits, unless that would clip by accident."""
    brightest = instrument.bias + 2 * photons / instrument.sampling**2 / instrument.gain
    ceiling = instrument.saturation or np.inf
    noise = 7 * instrument.read_noise / instrument.gain
    narrow = noise <= instrument.bias and min(brightest + noise, ceiling) < 2**16
    dtype = np.uint16 if narrow else np.int32
    return dtype, min(np.ceil(ceiling), np.iinfo(dtype).max)
