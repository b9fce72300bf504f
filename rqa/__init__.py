"""Exact recurrence quantification analysis of one time series or of every pixel of a cube."""

from .cubes import maps
from .delays import choose_delay, mutual_information
from .embedding import embed
from .matrix import recurrence_matrix
from .quantification import Measures, measures
from .settings import Settings
from .sweeps import sweep

__all__ = [
    "Measures",
    "Settings",
    "choose_delay",
    "embed",
    "maps",
    "measures",
    "mutual_information",
    "recurrence_matrix",
    "sweep",
]
