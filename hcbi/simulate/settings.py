"""What to simulate."""

from dataclasses import dataclass
from numbers import Integral, Real

from hcbi.errors import InputError
from hcbi.frames import Companion
from hcbi.simulate.layouts import LAYOUTS

_WHOLE = {"frames": (1, 10**8), "seed": (0, 2**63), "side": (16, 1024), "modes": (3, 2000)}
_REAL = {
    "seeing": (0.01, 5),
    "wind": (0, 10),
    "boiling": (0, 1),
    "bursts": (0, 100),
    "burst_seeing": (1, 10),
    "static": (0, 5000),
    "polish": (0, 5000),
    "jitter": (0, 1000),
    "photons": (0, 1e10),
    "vanes": (0, 100),
    "scintillation": (0, 1),
    "dispersion": (0, 1000),
    "dispersion_angle": (-360, 360),
    "exposure": (0.01, 1e4),
    "rotation": (-1e4, 1e4),
}


@dataclass(frozen=True, kw_only=True)
class Simulation:
    """The star, the air and the adaptive optics of a simulated sequence.

    Attributes
    ----------
    frames : int
    seed : int
    side : int
        Of a frame, in pixels. Before jitter, the star is on pixel ``side // 2``.
    seeing : float
        In arcseconds at 500 nm.
    wind : float
        Factor on the speeds of the three layers, which are 9, 16 and 28 m/s.
    boiling : float
        Share of the turbulence that decays in place instead of blowing past.
    bursts : float
        Mean number per second of bursts of bad seeing, each about 35 ms long.
    burst_seeing : float
        Factor on the seeing at the height of a burst.
    modes : int
        Karhunen-Loève modes that the loop corrects.
    static : float
        Static aberration in those modes, in nm rms.
    polish : float
        Static aberration at finer scales, in nm rms.
    jitter : float
        Amplitude of the telescope's vibration, in mas.
    photons : float
        Photo-electrons per frame from the star, inside and outside the frame.
    vanes : float
        Width in cm of two vanes that the instrument does not mention.
    scintillation : float
        Relative variance of the intensity in the pupil.
    dispersion, dispersion_angle : float
        The length in mas of the star's spectrum across the band, and the direction of its red end
        in degrees from +x towards +y.
    exposure : float, optional
        Of a frame, in ms, in place of the instrument's frame time.
    rotation : float
        Growth of the parallactic angle from 0, in degrees per second. The pupil stays put.
    layout : str
        A named set of companions, one of `LAYOUTS`.
    companions : tuple of Companion
        Added to those of the layout. Each may be given as (dx, dy, contrast) or as a table.
    """

    frames: int = 600
    seed: int = 1
    side: int = 200
    seeing: float = 0.85
    wind: float = 1.0
    boiling: float = 0.3
    bursts: float = 0.0
    burst_seeing: float = 2.0
    modes: int = 500
    static: float = 65.0
    polish: float = 30.0
    jitter: float = 12.0
    photons: float = 1.4e5
    vanes: float = 0.0
    scintillation: float = 0.0
    dispersion: float = 0.0
    dispersion_angle: float = 0.0
    exposure: float | None = None
    rotation: float = 0.0
    layout: str = "none"
    companions: tuple[Companion, ...] = ()

    def __post_init__(self) -> None:
        for name, (low, high) in (_WHOLE | _REAL).items():
            value = getattr(self, name)
            if name == "exposure" and value is None:
                continue
            kind, words = (Integral, "a whole number") if name in _WHOLE else (Real, "a number")
            if not (isinstance(value, kind) and low <= float(value) <= high):
                raise InputError(f"{name} must be {words} from {low:g} to {high:g}, not {value!r}")
        if self.layout not in LAYOUTS:
            raise InputError(f"layout must be one of {', '.join(LAYOUTS)}, not {self.layout!r}")
        try:
            object.__setattr__(self, "companions", tuple(map(_companion, self.companions)))
        except TypeError:
            raise InputError("each of companions needs the numbers dx, dy and contrast") from None


def _companion(given: Companion | dict | tuple | list) -> Companion:
    if isinstance(given, Companion):
        return given
    return Companion(**given) if isinstance(given, dict) else Companion(*given)
