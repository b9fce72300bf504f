"""When an observation began."""

import re
import warnings
from typing import Any

import erfa
import numpy as np
from astropy.time import Time

from hcbi.errors import InputError
from hcbi.frames.files.stamps import DAY, MJD_AT_1970
from hcbi.frames.recording import Recording
from hcbi.frames.timeline import Rotation
from hcbi.observations.rotation.angle_files import number


def first_mjd(recording: Recording, rotation: Rotation) -> float:
    """The MJD in UTC at which the first frame starts, as set or else as stamped; or NaN."""
    if str(rotation.start)[0].isdigit():
        return as_mjd(str(rotation.start), "start")
    start = recording.files[0].start if recording.files else None
    return np.nan if start is None else MJD_AT_1970 + start / DAY


def as_mjd(value: Any, name: str) -> float:
    """A UTC or an MJD as the user has typed it. `name` says where."""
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
