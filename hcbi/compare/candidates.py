"""The table of candidate companions."""

from collections.abc import Mapping

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from hcbi.compare.peaks import Peak
from hcbi.compare.products import TIMES
from hcbi.compare.regrid import sample
from hcbi.compare.snr import paper_snr, small_sample_snr
from hcbi.skymap import SkyMap

#: Registration and interpolation leave this error in a position, in λ/D.
POSITION_FLOOR = 0.007
#: A fitted source within this many λ/D of a peak is that peak.
MATCH = 0.7
FITTED = [f"{name}{end}" for name in ("dx_mas", "dy_mas", "contrast") for end in ("", "_err")]


def candidate_table(
    peaks: list[Peak],
    photometry: tuple[NDArray, NDArray],
    maps: Mapping[str, SkyMap],
    *,
    fitted: Table | None = None,
) -> Table:
    """One row a peak of ``maps["combined"]``; docs/detections.md explains the columns.

    `photometry` holds the contrasts and their errors. A source in `fitted` that matches a peak
    replaces its position and contrast.
    """
    combined = maps["combined"]
    unit = combined.sampling * combined.pixel_scale
    places = np.array([peak.offset for peak in peaks], complex)
    errors = np.hypot([peak.error for peak in peaks], POSITION_FLOOR * unit)
    table = Table([places.real, errors, places.imag, errors, *photometry], names=FITTED)
    origin = np.full(len(peaks), "combined")
    if fitted is not None and len(peaks):
        for source in fitted:
            distances = abs(places - complex(source["dx_mas"], source["dy_mas"]))
            if distances.min() < MATCH * unit and origin[row := distances.argmin()] != "hcbi":
                table[row], origin[row] = [source[name] for name in FITTED], "hcbi"
    _add_polar(table, combined)
    if combined.orientation:
        table.meta["orientation"] = combined.orientation
    table["false_alarm"] = np.array([peak.false_alarm for peak in peaks])
    table["snr"] = np.array([peak.snr for peak in peaks])
    table["snr_small_sample"] = np.array([small_sample_snr(combined, place) for place in places])
    table["measured_by"] = origin
    for name, sky in maps.items():
        if name != "combined" and TIMES not in name:
            table[f"snr_{name}"] = sample(sky, places)
    for name, sky in maps.items():
        table[f"paper_snr_{name}"] = paper_snr(sky, places)
    for name in table.colnames:
        if name.removesuffix("_err").endswith(("_mas", "_deg")) and "snr" not in name:
            table[name].unit = name.removesuffix("_err")[-3:]
    return table


def _add_polar(table: Table, sky: SkyMap) -> None:
    """The separation and the position angle, which runs from north (or +y) through east (or -x)."""
    dx, dy, dx_err, dy_err = (
        np.array(table[name]) for name in ("dx_mas", "dy_mas", "dx_mas_err", "dy_mas_err")
    )
    separation = np.hypot(dx, dy)
    north, east = (((dx - 1j * dy) * axis).real for axis in (sky.north or 1j, sky.east or -1))
    table["separation_mas"] = separation
    table["separation_mas_err"] = np.hypot(dx * dx_err, dy * dy_err) / separation
    table["position_angle_deg"] = np.degrees(np.arctan2(east, north)) % 360
    table["position_angle_deg_err"] = np.degrees(np.hypot(dy * dx_err, dx * dy_err) / separation**2)
