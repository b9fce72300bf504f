"""One application of the Fisher metric on 600 x 100 x 100: fused, stock, and its bare FFTs."""

import sys
import time
from dataclasses import replace

import nifty8 as ift
import numpy as np
from ducc0 import fft
from threadpoolctl import threadpool_limits

from hcbi import model as m
from hcbi.instrument import PRESETS

FRAMES = int(sys.argv[1]) if len(sys.argv) > 1 else 600
camera = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=3.0, binning=2.0)
grid = m.Grid(camera, FRAMES, 100, chunks=max(FRAMES // 150, 1), colours=2)


def best(job, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def metric(precision):
    power = np.full((grid.period, grid.screen, grid.screen), 0.4, precision)
    model = m.Model(
        grid,
        m.make_object(grid, 1.4e5, m.make_pixels(grid, 1e-10, 1.0)),
        m.make_screen(grid, power),
        *(m.make_series(grid, name, 0.1) for name in ("jitter_x", "jitter_y", "alpha")),
        static=m.make_static_screen(grid, 20 / (4 + grid.cycles**2)),
        floor=m.make_floor(grid, np.ones((100, 100))),
    )
    frames = model.frames(tuned=precision == np.float32)
    ones = np.ones(frames.target.shape, precision)
    dtypes = dict.fromkeys(frames.domain.keys(), float) | {"atmosphere": precision}
    x, step = (ift.from_random(frames.domain, dtype=dtypes) for _ in range(2))
    point = ift.Linearization.make_var(x, want_metric=True)
    fisher = (m.ShiftedPoisson(ones, ones, 9.0) @ frames)(point).metric
    return best(lambda: fisher(step))


def bare_ffts():
    """Float32, in cache: each colour's propagation, the convolution and the prior, both ways."""
    side = fft.good_size(round(grid.cells * camera.sampling))
    wave, image = np.ones((4, side, side), "c8"), np.ones((4, grid.padded, grid.padded), "f4")
    spectrum, field = fft.r2c(image, axes=(1, 2)), np.empty_like(wave)
    screen, modes = np.ones((2, grid.period, grid.screen, grid.screen), "f4")

    def one_way():
        for _ in range(FRAMES // 4):
            for _ in range(grid.colours):
                fft.c2c(wave, axes=(1, 2), out=field)
            fft.r2c(image, axes=(1, 2), out=spectrum)
            fft.c2r(spectrum, axes=(1, 2), lastsize=grid.padded, inorm=2, out=image)
        for _ in range(grid.chunks):
            fft.genuine_fht(screen, out=modes)

    return 2 * best(one_way)


with threadpool_limits(1):
    fused, ffts, stock = metric(np.float32), bare_ffts(), metric(np.float64)
print(f"fused {fused:.2f} s, stock {stock:.2f} s, bare FFTs {ffts:.2f} s, on one thread")
print(f"{stock / fused:.1f} times faster than stock; {fused / ffts:.2f} times the FFTs")
