"""The auxiliary path length (Sec. 4.2), whose image is mixed in at first and then fades out."""

import numpy as np

from hcbi.model.atmosphere import Screen, make_matern_screen
from hcbi.model.grid import Grid

FIRST_WEIGHT = 0.5
#: The shares of the run at which the fading begins and ends.
FADING = 0.2, 0.7


def make_auxiliary_screen(grid: Grid, rms: float, cutoff: float) -> Screen:
    """A phase of `rms` rad and `cutoff` cycles per frame, with spectra flatter than φ_eff's."""
    return make_matern_screen(grid, "auxiliary", space=(rms, 15.0, 1.0), time=(1.0, cutoff, 1.2))


def fade(iteration: int, iterations: int, span: tuple[float, float] = FADING) -> float:
    """The auxiliary image's share of the PSF. It falls to none over a `span` of the run."""
    return float(np.interp((iteration + 1) / iterations, span, (FIRST_WEIGHT, 0.0)))
