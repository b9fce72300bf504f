"""The parallactic angle of every frame: from a file, from the headers, or from time and place."""

import re
import warnings
from typing import Any

import erfa
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.time import Time
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.recording import FrameFile, Recording
from hcbi.frames.timeline import Rotation
from hcbi.observations.angle_files import number, read_angles, reading, table_angles

DAY = 86400.0


def frame_angles(recording: Recording, rotation: Rotation) -> NDArray[np.float64]:
    """Degrees for each frame of ``recording.span``, offset included, without jumps of 360°."""
    span = recording.span
    if rotation.angles is not None:
        angles = _spread(read_angles(rotation.angles, rotation.column), recording, rotation.angles)
    elif rotation.target:
        angles = _computed(recording, rotation)
    else:
        parts = [_in_file(file, rotation) for file in _files(recording)]
        angles = np.concatenate(parts)[span.start : span.stop]
    return np.unwrap(angles, period=360) + rotation.offset


def parallactic_angle(mjd: NDArray, target: SkyCoord, site: SkyCoord) -> NDArray[np.float64]:
    """The position angle of the zenith in degrees, from ICRS north, at times in UTC.

    `site` holds the east longitude as its right ascension, and the latitude as its declination.
    UT1 is taken for UTC, from which it differs by under 0.9 s, so no table has to be fetched.
    """
    # Once a second is enough, and a million frames would take minutes.
    seconds = np.unique(np.floor(mjd * DAY))
    knots = np.union1d(seconds, seconds + 1) / DAY
    with warnings.catch_warnings(action="ignore", category=erfa.ErfaWarning):
        where = site.ra.rad, site.dec.rad, 0, 0, 0
        zenith = erfa.atoc13("A", 0, 0, erfa.DJM0, knots, 0, *where, 0, 0, 0, 1)
    if np.any(erfa.seps(target.ra.rad, target.dec.rad, *zenith) > np.pi / 2):
        raise InputError("the target is below the horizon then; check target, site and start (UTC)")
    angles = np.unwrap(erfa.pas(target.ra.rad, target.dec.rad, *zenith))
    return np.degrees(np.interp(mjd, knots, angles))


def _spread(angles: NDArray, recording: Recording, path: str) -> NDArray[np.float64]:
    span, total = recording.span, recording.starts[-1]
    if len(angles) == len(span):
        return angles
    if len(angles) == len(recording.files):
        angles = np.repeat(angles, np.diff(recording.starts))
    if len(angles) != total:
        raise InputError(f"{path}: holds {len(angles)} angles, but there are {total} frames")
    return angles[span.start : span.stop]


def _files(recording: Recording) -> list[FrameFile]:
    if not recording.files:
        raise InputError("prepared frames have no headers or tables; give a file of angles")
    return recording.files


def _in_file(file: FrameFile, rotation: Rotation) -> NDArray[np.float64]:
    if rotation.keywords:
        keywords = rotation.keywords.split(",")
        if len(keywords) > 2:
            raise InputError(f"keywords takes one keyword or two, not {rotation.keywords!r}")
        ends = [number(_card(file.path, keyword)) for keyword in keywords]
        if not np.isfinite(ends).all():
            raise InputError(f"{file.path}: {rotation.keywords} is not a number of degrees")
        first, last = np.unwrap(ends, period=360)[[0, -1]]
        return np.linspace(first, last, file.frames)
    angles = table_angles(file.path, rotation.column)
    if len(angles) != file.frames:
        raise InputError(f"{file.path}: holds {len(angles)} angles for {file.frames} frames")
    return angles


def _card(path: str, keyword: str) -> Any:
    with reading(path), fits.open(path) as hdus:
        for hdu in hdus:
            if keyword.strip() in hdu.header:
                return hdu.header[keyword.strip()]
        raise InputError(f"no header has the keyword {keyword.strip()}")


def _computed(recording: Recording, rotation: Rotation) -> NDArray[np.float64]:
    start, span = str(rotation.start), recording.span
    if start[0].isdigit():
        firsts, counts = [_mjd(start, "start")], [recording.starts[-1]]
    else:
        files = _files(recording)
        firsts = [_mjd(_card(file.path, start), f"{file.path}: {start}") for file in files]
        counts = [file.frames for file in files]
    step = recording.instrument.frame_time / DAY
    times = [first + step * (np.arange(n) + 0.5) for first, n in zip(firsts, counts, strict=True)]
    target, site = _place(str(rotation.target), "target"), _place(str(rotation.site), "site")
    return parallactic_angle(np.concatenate(times)[span.start : span.stop], target, site)


def _mjd(value: Any, name: str) -> float:
    try:
        if 15000 < number(value) < 100000:
            return number(value)
        # A date alone would be read as midnight.
        if re.search(r"\d:\d", str(value)):
            with warnings.catch_warnings(action="ignore", category=erfa.ErfaWarning):
                return float(Time(value.strip().replace(" ", "T"), format="isot").mjd)
    except ValueError:
        pass
    raise InputError(f"{name} must be a UTC like 2015-06-04T09:12:30 or an MJD, not {value!r}")


def _place(text: str, name: str) -> SkyCoord:
    words = text.replace(",", " ").replace("−", "-").split()
    first, second = " ".join(words[: len(words) // 2]), " ".join(words[len(words) // 2 :])
    try:
        if name == "site":
            return SkyCoord(second, first, unit="deg")
        return SkyCoord(
            first, second, unit=("deg" if np.isfinite(number(first)) else "hour", "deg")
        )
    except ValueError:
        example = "32.7013 -109.8891" if name == "site" else "20h03m37s +29d53m48s"
        raise InputError(f'{name} must be like "{example}", not {text!r}') from None
