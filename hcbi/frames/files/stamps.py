"""The time stamps that a file carries in its headers, its tables or its trailer."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from astropy import units
from astropy.io.fits import VerifyError
from numpy.typing import NDArray

from hcbi.frames.files.cubes import Cube

DAY = 86400.0
MJD_AT_1970, JD_AT_1970 = 40587.0, 2440587.5
#: A stamp beyond so many seconds is a date, and counts from 1970.
DATED = 1e8

#: Keywords that hold a date with its time of day. `DATE` is when the file was written.
DATE_KEYWORDS = ("DATE-BEG", "DATE-OBS", "DATE_OBS", "FRAME")
#: Keywords that hold the time of day, where `DATE-OBS` holds only the date.
TIME_KEYWORDS = ("TIME-OBS", "UT-STR", "UTSTART", "EXPSTART", "UT", "UTC", "LBT_UTC")
#: Keywords that hold a date as a number.
NUMBER_KEYWORDS = ("MJD-BEG", "MJD-OBS", "MJD-STR", "MJD", "JD", "UNIXTIME")

_COLUMN = re.compile(
    r"(frame|unix|obs)?[-_ ]?(t|times?|time[-_ ]?stamps?|m?jd|utc?|date)"
    r"([-_ ]?(obs|utc|m?jd|start|beg|mid))?([-_ ](?P<unit>s|ms|us|ns))?",
    re.IGNORECASE,
)
_TIME_OF_DAY = re.compile(r"\s*(\d\d?):(\d\d):(\d\d?(\.\d*)?)Z?\s*")


class Stamps(NamedTuple):
    """What a file says of the times of its frames. NaN stands for no stamp.

    Attributes
    ----------
    start : float
        Of the first frame, in seconds. They count from 1970 if they exceed `DATED`.
    frames : int
        The whole ones.
    seconds : ndarray, (frames,), optional
        Of each frame, from any origin, if more than the first have a stamp.
    lost : int
        The frames that were cut off the file's end.
    """

    start: float
    frames: int
    seconds: NDArray[np.float64] | None = None
    lost: int = 0


def read_stamps(cubes: Sequence[Cube]) -> Stamps:
    """The stamps of a file whose frames are in `cubes`. What is not readable is no stamp."""
    counts = [cube.frames for cube in cubes]
    frames, lost, start = sum(counts), sum(cube.lost for cube in cubes), _in_headers(cubes[0])
    for column in cubes[0].columns:
        if column.length == frames + lost and (match := _COLUMN.fullmatch(column.name)):
            with suppress(ValueError, TypeError):
                seconds = _in_column(column.read(), match)[:frames]
                if np.isfinite(seconds).any():
                    start = seconds[0] if seconds[0] > DATED or np.isnan(start) else start
                    return Stamps(float(start), frames, seconds, lost)
    if len(cubes) == 1:
        return Stamps(start, frames, None, lost)
    seconds = np.repeat([_in_headers(cube) for cube in cubes], counts)
    return Stamps(start, frames, seconds, lost)


def card(headers: Sequence[Mapping[str, Any]], *keywords: str) -> Any:
    """The value of the first of `keywords` in the first header that has one, or None."""
    for header in headers:
        for keyword in keywords:
            if keyword in header:
                with suppress(VerifyError):
                    return header[keyword]
    return None


def from_text(text: Any) -> float:
    """Seconds since 1970 of an ISO date with its time of day, in UTC by default; or NaN."""
    # A date alone would be read as midnight.
    if isinstance(text, str) and ":" in text:
        with suppress(ValueError):
            moment = datetime.fromisoformat(text.strip())
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return np.nan


def _in_headers(cube: Cube) -> float:
    """Seconds since 1970. The cube's own header counts before the file's primary one."""
    headers = cube.headers[:2]
    for own in ([header] for header in headers):
        for keyword in DATE_KEYWORDS:
            if np.isfinite(seconds := from_text(card(own, keyword))):
                return seconds
        for keyword in TIME_KEYWORDS:
            if np.isfinite(seconds := _time_of_day(card(own, keyword))):
                date = str(card(headers, "DATE-OBS", "DATE_OBS"))[:10]
                if np.isfinite(midnight := from_text(f"{date}T00:00")):
                    return midnight + seconds
        for keyword in NUMBER_KEYWORDS:
            with suppress(ValueError, TypeError):
                value = float(card(own, keyword))
                if np.isfinite(seconds := _from_date_numbers(value, value)):
                    return seconds
    return np.nan


def _time_of_day(text: Any) -> float:
    match = _TIME_OF_DAY.fullmatch(str(text))
    return 3600 * int(match[1]) + 60 * int(match[2]) + float(match[3]) if match else np.nan


def _from_date_numbers(values: Any, typical: float) -> Any:
    """Seconds since 1970 of MJDs, JDs or Unix times, which a `typical` one tells apart; or NaN."""
    if 15_000 < typical < 100_000:
        return (values - MJD_AT_1970) * DAY
    if 2_415_000 < typical < 2_500_000:
        return (values - JD_AT_1970) * DAY
    for ticks in (1, 1e3, 1e6, 1e9):
        if 9e8 < typical / ticks < 4.2e9:
            return values / ticks
    return values * np.nan


def _in_column(column: Any, name: re.Match[str]) -> NDArray[np.float64]:
    """Seconds, since 1970 if the column holds dates. Without a unit, its numbers must tell."""
    cells = np.ravel(np.ma.getdata(column))
    if cells.size != len(column):
        raise ValueError("not one value a row")
    if cells.dtype.kind in "SU":
        texts = cells.astype(str).tolist()
        return np.fmax(list(map(from_text, texts)), list(map(_time_of_day, texts)))
    values = np.where(np.ma.getmaskarray(column).ravel(), np.nan, np.array(cells, float))
    if not (finite := values[np.isfinite(values)]).size:
        return values
    unit = getattr(column, "unit", None) or (name["unit"] or "").lower()
    unit = units.Unit(unit, parse_strict="silent")
    typical, timed = float(np.median(finite)), unit.is_equivalent(units.s)
    # Seconds of the day are as large as an MJD, but they grow faster.
    in_days = "jd" in name[0].lower() or (unit == units.day if timed else np.ptp(finite) < 1e-3)
    if in_days or (typical > DATED and not timed):
        dates = _from_date_numbers(values, typical)
        if np.isfinite(dates).any():
            return dates
    return values * (unit.to(units.s) if timed else 1)
