"""The generative model, one module for each section of the paper."""

from hcbi.model.atmosphere import Screen, make_matern_screen, make_screen
from hcbi.model.detector import ShiftedPoisson, make_floor
from hcbi.model.forward import Model
from hcbi.model.grid import Grid
from hcbi.model.object import Object, make_object, make_pixels
from hcbi.model.optics import Optics
from hcbi.model.telescope import make_psf, make_series, make_static_screen

__all__ = [
    "Grid",
    "Model",
    "Object",
    "Optics",
    "Screen",
    "ShiftedPoisson",
    "make_floor",
    "make_matern_screen",
    "make_object",
    "make_pixels",
    "make_psf",
    "make_screen",
    "make_series",
    "make_static_screen",
]
