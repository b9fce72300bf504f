"""The candidates' astrometry, as the orbit-fitting package orbitize! reads it."""

import numpy as np
from astropy.table import Table

#: orbitize!'s name for each column of the candidates.
COLUMNS = {
    "sep": "separation_mas",
    "sep_err": "separation_mas_err",
    "pa": "position_angle_deg",
    "pa_err": "position_angle_deg_err",
}


def orbitize_csv(candidates: Table) -> str | None:
    """The text of a table in which each candidate is an object, counted from 1.

    It is None unless there are candidates, and both north and the epoch are known. Separation and
    position angle are given, because the errors of plate scale and north leave those uncorrelated.
    """
    if not (len(candidates) and {"delta_ra_mas", "epoch_mjd"} <= set(candidates.colnames)):
        return None
    epochs, objects = candidates["epoch_mjd"].value, np.arange(1, len(candidates) + 1)
    rows = zip(epochs, objects, *(candidates[name].value for name in COLUMNS.values()), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in [("epoch", "object", *COLUMNS), *rows])
