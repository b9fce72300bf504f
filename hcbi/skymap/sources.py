"""The errors of point sources that were fitted together with the wavefront."""

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from hcbi.skymap import SkyMap

#: The columns of a table of sources.
FITTED = [f"{name}{end}" for name in ("dx_mas", "dy_mas", "contrast") for end in ("", "_err")]
#: Errors of the model that no number of frames removes: relative in contrast, and in λ/D.
LEAST_CONTRAST_ERROR, LEAST_POSITION_ERROR = 0.015, 0.01
#: The floor is not copied to a second star. That errs by this share of the contrast's square.
UNCOPIED = 0.04
#: The error of a position at an S/N of 1, over the FWHM: √2 standard deviations of the core.
POSITION_GAIN = 0.6


def source_table(places: NDArray, contrasts: NDArray, noise: NDArray, sky: SkyMap) -> Table:
    """The columns `FITTED` of sources at `places`, dx + i dy in mas, brightest first.

    `noise` is the contrast that has an S/N of one at each, and `sky` states the PSF's width.
    """
    blur = POSITION_GAIN * sky.fwhm * noise / contrasts
    position = sky.pixel_scale * np.hypot(blur, LEAST_POSITION_ERROR * sky.sampling)
    spread = np.hypot(noise, (LEAST_CONTRAST_ERROR + UNCOPIED * contrasts) * contrasts)
    columns = [places.real, position, places.imag, position, contrasts, spread]
    return Table(columns, names=FITTED)[np.argsort(-contrasts)]
