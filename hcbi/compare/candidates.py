"""The table of candidate companions."""

from collections.abc import Mapping

import numpy as np
from astropy.table import Table

from hcbi.compare.fitted import Measurement
from hcbi.compare.peaks import Peak
from hcbi.compare.products import TIMES
from hcbi.compare.regrid import sample
from hcbi.compare.snr import paper_snr, small_sample_snr
from hcbi.skymap import SkyMap
from hcbi.skymap.sources import FITTED


def candidate_table(
    peaks: list[Peak], measurements: list[Measurement], maps: Mapping[str, SkyMap]
) -> Table:
    """One row for each peak of ``maps["combined"]``; docs/detections.md explains the columns."""
    combined, places = maps["combined"], np.array([peak.offset for peak in peaks], complex)
    rows = [
        (one.place.real, one.place_error, one.place.imag, one.place_error, *one[2:4])
        for one in measurements
    ]
    table = Table(np.array(rows, float).reshape(-1, len(FITTED)), names=FITTED)
    _add_polar(table, combined)
    if combined.orientation:
        table.meta["orientation"] = combined.orientation
    table["false_alarm"] = np.array([peak.false_alarm for peak in peaks])
    table["snr"] = np.array([peak.snr for peak in peaks])
    table["snr_small_sample"] = np.array([small_sample_snr(combined, place) for place in places])
    table["measured_by"] = np.array([one.origin for one in measurements], "U8")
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
