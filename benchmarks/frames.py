"""Time the simulator and the preparation of frames: ``python benchmarks/frames.py [FRAMES]``.

``python benchmarks/frames.py gain`` prints how well the frames give their gain.
"""

import gzip
import os
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from threading import Event, Thread
from typing import Any

import fitsio
import h5py
import numpy as np
import psutil
from astropy.io import fits

from hcbi.frames import (
    Companion,
    Preparation,
    count_frames,
    frame_files,
    inject,
    load_sequence,
    prepare,
    resample,
)
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate, write_observation
from rqa.parallel import threads

INSTRUMENT = PRESETS["forerunner"]
MANY_FILES = 100_000


def measure(label: str, job: Callable[[], Any]) -> Any:
    """Run `job`, and print its times and how far it raised the resident memory."""
    process, done = psutil.Process(), Event()
    resident = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.02):
            resident.append(process.memory_info().rss)

    Thread(target=watch, daemon=True).start()
    wall, cpu = time.perf_counter(), time.process_time()
    result = job()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    done.set()
    growth = (max(*resident, process.memory_info().rss) - resident[0]) / 1e6
    print(f"{label:46} {wall:6.2f} {cpu:6.2f} {growth:7.0f}", flush=True)
    return result


def make_file(path: Path, count: int) -> None:
    settings = Simulation(frames=100, layout="ladder")
    measure("simulate 100 x 200 x 200, importing HCIPy", lambda: simulate(settings, INSTRUMENT))
    observation = measure("the same again", lambda: simulate(settings, INSTRUMENT))
    measure("simulate 30 x 48 x 48", lambda: simulate(Simulation(frames=30, side=48), INSTRUMENT))
    # Back and forth through the same frames, so that the star never jumps.
    order = np.resize(np.r_[0:100, 99:-1:-1], count)
    write_observation(replace(observation, frames=observation.frames[order]), path)


def load_file(path: Path, count: int, factor: int) -> None:
    label = f"load {count} frames, bin {factor} (result {count * 0.2 / factor**2:.0f} MB)"
    sequence = measure(label, lambda: load_sequence(path, INSTRUMENT, Preparation(bin=factor)))
    if factor == 2:
        companions = [Companion(30.0 * n, 150.0, 1e-3) for n in range(-6, 6)]
        measure("inject 12 companions into those", lambda: inject(sequence, companions, seed=1))
        measure("resample those to 96 x 96", lambda: resample(sequence, 96))


def load_formats(path: Path) -> None:
    """Print what a frame costs in a span of 600, in each format."""
    frames, preparation = fits.getdata(path)[:600], Preparation(bin=2)
    names = "a.fits", "a.npy", "a.h5", "a.fits.gz", "tiles.fz", "rows.fz", "folder"
    plain, array, hdf5, zipped, tiles, rows, folder = files = [path.with_name(n) for n in names]
    fits.writeto(plain, frames)
    np.save(array, frames)
    with h5py.File(hdf5, "w") as file:
        file["frames"] = frames
    zipped.write_bytes(gzip.compress(plain.read_bytes(), 1))
    fits.CompImageHDU(frames, tile_shape=(1, *frames.shape[1:])).writeto(tiles)
    fitsio.write(rows, frames, compress="rice", tile_dims=(1, 1, frames.shape[2]))
    folder.mkdir()
    for number, frame in enumerate(frames):
        fits.writeto(folder / f"frame{number}.fits", frame)

    def cost(label: str, paths: Any, frames: str = ":") -> None:
        start = time.process_time()
        count = len(load_sequence(paths, INSTRUMENT, replace(preparation, frames=frames)).times)
        print(f"{label:46} {(time.process_time() - start) / count * 1e3:6.2f} CPU ms a frame")

    load_sequence(plain, INSTRUMENT, preparation)
    for file in files:
        cost(f"load {file.name}, bin 2", file)
    for number in range(len(frames), MANY_FILES):
        copy, source = (folder / f"frame{n}.fits" for n in (number, number % len(frames)))
        # The files that are never read are left as holes, which take no room.
        copy.write_bytes(source.read_bytes() if number >= MANY_FILES - len(frames) else b"")
        os.truncate(copy, source.stat().st_size)
    many = measure(f"list {MANY_FILES} files", lambda: frame_files(folder))
    measure("count their frames", lambda: count_frames(many))
    cost("load the first 600 of them", many, ":600")
    cost("load the last 600 of them", many, f"{MANY_FILES - 600}:")


def measure_gains() -> None:
    warnings.simplefilter("ignore")
    coarse = replace(INSTRUMENT, pixel_scale=7.46, read_noise=3.0)
    print("px per λ/D, photons | measured / true gain | replaced at 1, 0.7 and 1.3 x gain")
    for camera, side, frames in (INSTRUMENT, 200, 64), (coarse, 100, 256):
        for photons in 1.4e4, 1.4e5, 1.4e6:
            gains, noted = [], np.zeros(3, int)
            for seed in range(40, 44):
                settings = Simulation(frames=frames, side=side, seed=seed, photons=photons)
                raw = simulate(settings, camera).frames
                stated = [replace(camera, gain=factor * camera.gain) for factor in (1, 0.7, 1.3)]
                noted += [prepare(raw, one).instrument.gain != one.gain for one in stated]
                gains.append(prepare(raw, replace(camera, gain=np.nan)).instrument.gain)
            ratios = np.round(np.divide(gains, camera.gain), 2)
            print(f"{camera.sampling:.1f} {photons:.1e} | {ratios} | {noted}", flush=True)


def main() -> None:
    if sys.argv[1:] == ["gain"]:
        return measure_gains()
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
    print(f"{f'threads: {threads()}':46} wall s  CPU s peak MB", flush=True)
    # A fresh process for each job, so that none inherits imports or memory.
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool,
    ):
        path = Path(folder, "frames.fits")
        pool.submit(make_file, path, count).result()
        for factor in (2, 1):
            pool.submit(load_file, path, count, factor).result()
        pool.submit(load_formats, path).result()


if __name__ == "__main__":
    main()
