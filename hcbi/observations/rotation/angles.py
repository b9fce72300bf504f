"""The parallactic angle of every frame: from a file, from the headers, or from time and place."""

import warnings
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import erfa
import numpy as np
from astropy.coordinates import SkyCoord
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.cubes import Cube
from hcbi.frames.files.stamps import DAY, card
from hcbi.frames.recording import FrameFile, Recording
from hcbi.frames.timeline import Rotation
from hcbi.observations.rotation.angle_files import column_angles, number
from hcbi.observations.rotation.epoch import as_mjd
from hcbi.observations.rotation.pairing import paired


def frame_angles(recording: Recording, rotation: Rotation) -> NDArray[np.float64]:
    """Degrees for each frame of ``recording.span``, offset included, without jumps of 360°."""
    span = recording.span
    if rotation.angles is not None:
        angles = paired(rotation.angles, rotation.column, recording)
    elif rotation.target:
        angles = _computed(recording, rotation)
    else:
        parts = [angles_in_file(f.path, recording.cubes(f), rotation) for f in _files(recording)]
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


def _files(recording: Recording) -> list[FrameFile]:
    if not recording.files:
        raise InputError("frames in memory have no headers or tables; give a file of angles")
    return recording.files


def angles_in_file(path: str, cubes: Sequence[Cube], rotation: Rotation) -> NDArray[np.float64]:
    """Degrees for each whole frame of a file's `cubes`, from its headers or one of its tables."""
    frames, stated = sum(cube.frames for cube in cubes), sum(cube.stated for cube in cubes)
    if not rotation.keywords:
        angles = column_angles(path, cubes[0].columns, rotation.column)
        if len(angles) not in (frames, stated):
            raise InputError(f"{path}: holds {len(angles)} angles for {frames} frames")
        return angles[:frames]
    keywords = rotation.keywords.split(",")
    if len(keywords) > 2:
        raise InputError(f"keywords takes one keyword or two, not {rotation.keywords!r}")
    parts = []
    # Cubes that have the same values share those of the file, which then span them all.
    for ends, alike in groupby(cubes, lambda c: [number(_card(path, c, k)) for k in keywords]):
        if not np.isfinite(ends).all():
            raise InputError(f"{path}: {rotation.keywords} is not a number of degrees")
        first, last = np.unwrap(ends, period=360)[[0, -1]]
        parts.append(np.linspace(first, last, sum(cube.stated for cube in alike)))
    return np.concatenate(parts)[:frames]


def _card(path: str, cube: Cube, keyword: str) -> Any:
    if (value := card(cube.headers, keyword.strip())) is None:
        raise InputError(f"{path}: no header has the keyword {keyword.strip()}")
    return value


def _computed(recording: Recording, rotation: Rotation) -> NDArray[np.float64]:
    start, span, times = str(rotation.start), recording.span, recording.clock.times
    if start[0].isdigit():
        origins = np.full(len(times), as_mjd(start, "start"))
    else:
        firsts = [
            as_mjd(_card(file.path, recording.cubes(file)[0], start), f"{file.path}: {start}")
            for file in _files(recording)
        ]
        origins = np.repeat(firsts - times[recording.starts[:-1]] / DAY, np.diff(recording.starts))
    middles = origins + (times + recording.instrument.frame_time / 2) / DAY
    target, site = _place(str(rotation.target), "target"), _place(str(rotation.site), "site")
    return parallactic_angle(middles[span.start : span.stop], target, site)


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
