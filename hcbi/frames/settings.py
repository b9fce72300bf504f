"""How raw frames are prepared."""

import re
from dataclasses import dataclass
from numbers import Integral, Real
from os import PathLike, fspath

from hcbi.errors import InputError

#: The settings that name files.
CALIBRATION_FILES = ("dark", "flat", "bad_pixels", "read_noise_map")


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """Settings of the way from raw frames to a `Sequence`. Every value is one that TOML has.

    Attributes
    ----------
    frames : str
        "A:B" takes frames A to B - 1, counted from 0 through all files. Either may be left out.
    region : str
        "X0:X1,Y0:Y1" takes columns X0 to X1 - 1 and rows Y0 to Y1 - 1 of the camera, from 0.
    bin : int
        Camera pixels along each axis of a prepared pixel.
    extension : int or str, optional
        The FITS extension or HDF5 dataset that holds the frames, or "all" for each in turn.
        Needed only if a file leaves that open.
    time_axis : int, optional
        The axis of a stored cube that is time, as NumPy counts: 0, 1 or 2. The other two are y
        and x, in that order. By default it is 0, and a cube that shows otherwise is refused.
    dark : str, optional
        A dark or bias frame in raw ADU, subtracted in place of the instrument's bias.
    flat : str, optional
        An image of the pixels' response, already free of bias, at any scale.
    bad_pixels : str, optional
        An image that is not zero at bad pixels, or a cube with one for each frame.
    read_noise_map : str, optional
        An image of each pixel's read noise, at any scale: its rms is the instrument's read noise.
    find_hot_pixels : bool
        Mask cosmic rays, and whatever stands still on the camera and is not starlight.
    column_bias : bool
        Subtract each frame's column offsets, if the frames show any.
    keep_saturated : bool
        Keep the frames whose core is saturated, if it can be restored from the light around it.
        The saturated pixels stay masked.
    check_noise : bool
        Replace a stated gain, read noise or bias that the noise of the frames refutes.
    selection : float
        Drop a frame whose core is fragmented and lower than this fraction of the median core.
        0 keeps every frame that shows the star.
    """

    frames: str = ":"
    region: str = ":,:"
    bin: int = 1
    extension: int | str | None = None
    time_axis: int | None = None
    dark: str | None = None
    flat: str | None = None
    bad_pixels: str | None = None
    read_noise_map: str | None = None
    find_hot_pixels: bool = True
    column_bias: bool = True
    keep_saturated: bool = False
    check_noise: bool = True
    selection: float = 0.5

    def __post_init__(self) -> None:
        self._frames(), self._region()
        if isinstance(self.bin, bool) or not isinstance(self.bin, Integral) or self.bin < 1:
            raise InputError(f"bin must be a whole number of 1 or more, not {self.bin!r}")
        if not (isinstance(self.selection, Real) and 0 <= self.selection < 1):
            raise InputError(f"selection must be at least 0 and below 1, not {self.selection!r}")
        if not isinstance(self.extension, int | str | None):
            raise InputError(f"extension must be a number or a name, not {self.extension!r}")
        if isinstance(self.time_axis, bool | float) or self.time_axis not in (None, 0, 1, 2):
            raise InputError(f"time_axis must be 0, 1 or 2, not {self.time_axis!r}")
        for name in ("find_hot_pixels", "column_bias", "keep_saturated", "check_noise"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false, not {getattr(self, name)!r}")
        for name in CALIBRATION_FILES:
            path = getattr(self, name)
            if not isinstance(path, str | PathLike | None):
                raise InputError(f"{name} must be the path of an image, not {path!r}")
            object.__setattr__(self, name, path and fspath(path))

    def span(self, available: int) -> range:
        """The numbers of the frames to take, out of `available`."""
        start, stop = self._frames()
        stop = available if stop is None else stop
        if not start < stop <= available:
            raise InputError(f"frames {self.frames} were asked for, but there are {available}")
        return range(start, stop)

    def box(self, shape: tuple[int, ...]) -> tuple[slice, slice]:
        """The rows and the columns to take, out of frames of `shape` (y, x)."""
        (left, right), (bottom, top) = self._region()
        top, right = top or shape[0], right or shape[1]
        if not (bottom < top <= shape[0] and left < right <= shape[1]):
            raise InputError(
                f"region {self.region} does not lie in frames of x = 0:{shape[1]}, y = 0:{shape[0]}"
            )
        return slice(bottom, top), slice(left, right)

    def _frames(self) -> tuple[int, int | None]:
        if bounds := _bounds(str(self.frames)):
            return bounds
        raise InputError(f'frames must be "A:B" with 0 <= A < B, not {self.frames!r}')

    def _region(self) -> tuple[tuple[int, int | None], ...]:
        x, y = map(_bounds, str(self.region).partition(",")[::2])
        if x and y:
            return x, y
        raise InputError(f'region must be "X0:X1,Y0:Y1", like "0:200,50:250", not {self.region!r}')


def _bounds(text: str) -> tuple[int, int | None] | None:
    match = re.fullmatch(r"\s*(\d*)\s*:\s*(\d*)\s*", text)
    if not match or (match[2] and int(match[2]) <= int(match[1] or 0)):
        return None
    return int(match[1] or 0), int(match[2]) if match[2] else None
