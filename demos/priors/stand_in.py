"""Simulated frames of objects made of many points. No prior has a part in them."""

import argparse
from dataclasses import replace

import numpy as np

import hcbi
from hcbi.frames import prepare
from hcbi.simulate import simulate

CAMERA = replace(hcbi.load_instrument("forerunner"), pixel_scale=7.46, read_noise=3.0)


def arguments(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=21, help="of the simulation")
    parser.add_argument("--frames", type=int, default=100)
    return parser


def observe(places, contrasts, options, *, photons=1.4e5):
    """Prepared frames of a star of `photons`, and of points at dx + i dy in mas."""
    points = tuple((z.real, z.imag, c) for z, c in np.broadcast(places, contrasts))
    air = hcbi.Simulation(frames=options.frames, seed=options.seed, side=64, modes=250, seeing=0.7)
    frames = simulate(replace(air, companions=points, photons=photons), CAMERA).frames
    return prepare(frames, CAMERA)
