"""How an observation is cut into segments, and where its parallactic angles come from."""

import math
from dataclasses import dataclass
from numbers import Integral
from os import fspath

from hcbi.errors import InputError

#: No method works on fewer frames.
FEWEST_FRAMES = 10


@dataclass(frozen=True, kw_only=True)
class Segments:
    """The stretches of a long observation that are analysed apart and then joined.

    Attributes
    ----------
    length : int
        The most frames in a segment. Memory grows with it.
    pilot_every : int
        One segment in so many is a pilot. Those after it take the quick methods' responses from
        it, and start HCBI from its static aberration and spectra. With 1, each stands alone.
    posteriors : bool
        Keep HCBI's posterior of every segment, and not only of the first.
    """

    length: int = 600
    pilot_every: int = 8
    posteriors: bool = False

    def __post_init__(self) -> None:
        for name, least in (("length", 2 * FEWEST_FRAMES), ("pilot_every", 1)):
            if not (isinstance(value := getattr(self, name), Integral) and int(value) >= least):
                raise InputError(f"{name} must be a whole number from {least} up, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Rotation:
    """The parallactic angle of each frame, in degrees. By default nothing is derotated.

    A frame turned by its angle from +x towards +y has north along +y and east along -x.

    Attributes
    ----------
    angles : str, optional
        A text, CSV, ECSV, FITS or NumPy file with an angle for each frame, or for each file.
    column : str or int, optional
        The column of `angles`. Without `angles`, a column of a table in each file of frames.
    keywords : str, optional
        A header keyword of each file of frames; or two, as "START,END", for its first and last.
    target : str, optional
        The star's ICRS coordinates, as "20h03m37s +29d53m48s" or in degrees.
    site : str, optional
        The telescope's latitude and east longitude, as "32.7013 -109.8891".
    start : str, optional
        The UTC at which the first frame starts, as "2015-06-04T09:12:30"; or the header keyword
        that holds it in each file, as such a text or as an MJD.
    offset : float
        Added to every angle, for the camera's mounting.
    mirrored : bool
        The frames show the sky's mirror image. They are flipped in x before they are turned.
    still : bool, optional
        The field stands still in the frames, whatever the headers say: a derotator held it, or
        the mount is equatorial. Otherwise frames whose headers show a turning field need angles.
    """

    angles: str | None = None
    column: str | int | None = None
    keywords: str | None = None
    target: str | None = None
    site: str | None = None
    start: str | None = None
    offset: float = 0.0
    mirrored: bool = False
    still: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "angles", self.angles and fspath(self.angles))
        computed = [self.target, self.site, self.start]
        sources = [self.angles is not None or self.column is not None, self.keywords, any(computed)]
        if sum(map(bool, sources)) > 1:
            raise InputError("give one source of angles: angles or column, keywords, or target")
        if any(computed) and not all(computed):
            raise InputError("target, site and start are needed together")
        if not math.isfinite(self.offset):
            raise InputError(f"offset must be a number of degrees, not {self.offset}")
        if (self.offset or self.mirrored) and not any(sources):
            raise InputError("offset and mirrored need angles, column, keywords or target")
        if self.still and any(sources):
            raise InputError("a field that is still has no angles; leave out `still`, or them")

    @property
    def given(self) -> bool:
        """Whether there are angles."""
        return self != Rotation(still=self.still)
