"""How far the field turns according to the files, where the user gave no angles."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from astropy.coordinates import Angle, EarthLocation
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.cubes import Cube
from hcbi.frames.files.stamps import card
from hcbi.frames.recording import Recording
from hcbi.frames.timeline import Rotation
from hcbi.observations.rotation.angles import angles_in_file, frame_angles

Headers = Sequence[Mapping[str, Any]]

#: The angle changes slowly, so this many files stand for all.
MOST_FILES = 200
#: These hold the sky's angle behind the rotator, so they stand still when it holds the field:
#: those of Subaru's AO188, and of ESO's adapters.
ROTATOR_KEYWORDS = ("D_IMRPAD", "ESO ADA POSANG")
#: Cards that say that the field is held: Keck's, SPHERE's, and those of an equatorial mount.
HELD = {"ROTMODE": "position angle", "ESO INS4 DROT2 MODE": "sky", "PIERSIDE": "east|west"}
#: Keywords and columns of the parallactic angle, such as PARANG, PAR_ANG, PARANTEL and LBT_PARA.
PARALLACTIC = re.compile(r"par+a?[-_ ]?an[gt]|parallac|lbt_para|^pa([-_ ](str|start|beg))?$", re.I)
#: The keywords of the star's right ascension and declination.
POINTINGS = (("RA", "DEC"), ("OBJCTRA", "OBJCTDEC"), ("LBT_RA", "LBT_DEC"), ("TELRA", "TELDEC"))
#: The keywords of the telescope's latitude and longitude.
PLACES = (
    ("ESO TEL GEOLAT", "ESO TEL GEOLON"),
    ("OBSGEO-B", "OBSGEO-L"),
    ("SITELAT", "SITELONG"),
    ("LATITUDE", "LONGITUD"),
    ("LAT-OBS", "LONG-OBS"),
)
#: Latitude and east longitude in degrees, by a part of the keyword TELESCOP.
SITES = {
    "keck": (19.83, -155.47),
    "lbt": (32.70, -109.89),
    "subaru": (19.83, -155.48),
    "vlt": (-24.63, -70.40),
}
_START = re.compile(r"START|STR|BEGIN|BEG")


class Turn(NamedTuple):
    """By how many `degrees` the field turns, what shows it, and the `settings` that derotate it."""

    degrees: float
    evidence: str
    settings: str


def stated_turn(recording: Recording) -> Turn | None:
    """The turn over the frames that are taken, or None if the files show none."""
    if not recording.files:
        return None
    span = recording.span
    numbers = recording.files_of(span.start, span.stop)
    chosen = np.unique(np.linspace(numbers[0], numbers[-1], MOST_FILES, dtype=int)).tolist()
    cubes = recording.cubes(recording.files[chosen[0]])
    headers = cubes[0].headers
    if any(re.fullmatch(mode, str(card(headers, key)).lower()) for key, mode in HELD.items()):
        return None
    sources = list(_sources(cubes))
    found: list[list[NDArray]] = [[] for _ in sources]
    for number in chosen if sources else ():
        file, before = recording.files[number], int(recording.starts[number])
        cubes, taken = recording.cubes(file), slice(max(span.start - before, 0), span.stop - before)
        for source, angles in zip(sources, found, strict=True):
            # Other files may still tell, where one lacks the keyword.
            with suppress(InputError):
                angles.append(angles_in_file(file.path, cubes, source)[taken])
    turns = []
    for source, parts in zip(sources, found, strict=True):
        key, name = ("keywords", source.keywords) if source.keywords else ("column", source.column)
        if (degrees := _range(parts)) is not None:
            turns.append(Turn(degrees, str(name), f'{key} = "{name}"'))
    if behind_rotator := [one for one in turns if one.evidence.startswith(ROTATOR_KEYWORDS)]:
        turns = behind_rotator
    elif not turns or (len(chosen) == 1 and not max(turns).degrees):
        # A single reading does not tell how far the field turns within its cube.
        turns = list(_from_pointing(recording, headers))
    turn = max(turns, default=None)
    return turn if turn and turn.degrees else None


def _range(parts: list[NDArray]) -> float | None:
    """The range of the angles, leaving out those like -9999 that stand for a missing one."""
    angles = np.concatenate([[], *parts])
    angles = angles[abs(angles) <= 720]
    return float(np.ptp(np.unwrap(angles, period=360))) if angles.size else None


def _sources(cubes: Sequence[Cube]) -> Iterator[Rotation]:
    """The keywords and columns of a file that may hold the angle."""
    keys = dict.fromkeys(key for header in cubes[0].headers for key in header)
    for key in keys:
        if key in ROTATOR_KEYWORDS or (PARALLACTIC.search(key) and "END" not in key):
            end = _START.sub("END", key) if _START.search(key) else f"{key} END"
            yield Rotation(keywords=f"{key},{end}" if end in keys else key)
    for column in cubes[0].columns:
        if PARALLACTIC.search(column.name) or column.name.lower() in ("angle", "angles"):
            yield Rotation(column=column.name)


def _from_pointing(recording: Recording, headers: Headers) -> Iterator[Turn]:
    """The turn that follows from the time stamps, the star's place and the telescope's."""
    target, site, start = _pair(headers, POINTINGS, "hour"), _site(headers), recording.clock.start
    if target is None or site is None or np.isnan(start):
        return
    moment = datetime.fromtimestamp(start, UTC).replace(tzinfo=None).isoformat()
    # Some programs count the longitude towards the west, which may put the star below the horizon.
    for longitude in (site[1], -site[1]):
        values = {
            "target": f"{target[0]:.5f} {target[1]:.5f}",
            "site": f"{site[0]:.4f} {longitude:.4f}",
            "start": moment,
        }
        with suppress(InputError):
            angles = frame_angles(recording, Rotation(**values))  # type: ignore[arg-type]
            settings = ", ".join(f'{key} = "{value}"' for key, value in values.items())
            yield Turn(float(np.ptp(angles)), "time and pointing", settings)
            return


def _site(headers: Headers) -> tuple[float, float] | None:
    if stated := _pair(headers, PLACES, "deg"):
        return stated
    metres = [card(headers, f"OBSGEO-{axis}") for axis in "XYZ"]
    if all(isinstance(one, int | float) for one in metres):
        place = EarthLocation.from_geocentric(*metres, unit="m")
        return place.lat.deg, place.lon.deg
    telescope = str(card(headers, "TELESCOP")).lower()
    return next((site for name, site in SITES.items() if name in telescope), None)


def _pair(
    headers: Headers, keywords: Sequence[tuple[str, str]], sexagesimal: str
) -> tuple[float, float] | None:
    """The first pair of angles in degrees. If the first has minutes, its unit is `sexagesimal`."""
    for keys in keywords:
        first, second = (card(headers, key) for key in keys)
        if first is not None and second is not None:
            unit = sexagesimal if re.search(r"\d[: ]\d", str(first)) else "deg"
            with suppress(ValueError, TypeError):
                return float(Angle(first, unit).deg), float(Angle(second, "deg").deg)
    return None
