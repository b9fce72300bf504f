"""Telescope, filter and camera, and the file that describes them."""

import hashlib
import json
import tomllib
from dataclasses import MISSING, asdict, dataclass, fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.instrument.pupils import TELESCOPES, on_cells, read_pupil, telescope_pupil

__all__ = ["MAS", "PRESETS", "Instrument", "load_instrument"]

MAS = np.pi / 180 / 3600e3
_MEASURABLE = ("gain", "read_noise")


class _Key(NamedTuple):
    """The unit that a value is kept in, an example as typed, and the range that is not absurd."""

    unit: str
    example: str
    low: float
    high: float


_KEYS = {
    "diameter": _Key("m", '"8.22 m"', 0.02, 120),
    "obstruction": _Key("", "0.11", 0, 0.9),
    "wavelength": _Key("m", '"630 nm"', 1e-7, 3e-5),
    "bandwidth": _Key("m", '"40 nm"', 0, 3e-5),
    "pixel_scale": _Key("mas", '"3.73 mas"', 0.05, 1e4),
    "frame_time": _Key("s", '"1 ms"', 1e-6, 3600),
    "gain": _Key("", "0.6", 1e-4, 1e3),
    "read_noise": _Key("", "1.5", 0, 1e4),
    "excess_noise": _Key("", "1.41", 1, 10),
    "bias": _Key("", "100", -1e6, 1e6),
    "binning": _Key("", "2", 1, 1e3),
    "saturation": _Key("", "65535", 1, 1e12),
    "spider_width": _Key("m", '"4 cm"', 0, 10),
    "spider_angles": _Key("deg", '["45 deg", "135 deg"]', -360, 360),
    "pupil_angle": _Key("deg", '"30 deg"', -360, 360),
    "pixel_scale_error": _Key("%", '"0.02 mas" or "0.5 %"', 0, 20),
    "true_north_error": _Key("deg", '"0.1 deg"', 0, 30),
}


@dataclass(frozen=True, kw_only=True)
class Instrument:
    """What the methods need to know of telescope, filter and camera.

    Lengths are in metres, angles on the sky in mas and times in seconds. `pixel_scale` and
    `read_noise` (electrons) describe the pixels of the frames at hand, so binning changes them;
    `binning` is how many camera pixels one such pixel spans along an axis.

    `gain` is in electrons per ADU, and `bias` and `saturation` are raw ADU. A `gain` or
    `read_noise` of NaN is measured when frames are prepared. `excess_noise` is the factor by which
    an amplifying camera widens photon noise.

    `obstruction` is a fraction of the diameter. Each of `spider_angles` is a vane from the centre
    to the rim, in degrees from +x towards +y. `pupil` names a telescope whose pupil is taken,
    with `obstruction` if that is larger than its own. `pupil_image` is a FITS image that takes
    the place of all these but the vanes. `diameter` is its width if it is square, and otherwise
    the larger extent of its open part. `pupil_angle` turns `pupil` or `pupil_image`.

    `pixel_scale_error`, in percent, and `true_north_error`, in degrees, are the 1σ errors of the
    astrometric calibration. They enter the candidates' errors and nothing else.
    """

    diameter: float
    obstruction: float
    wavelength: float
    bandwidth: float
    pixel_scale: float
    frame_time: float
    gain: float = np.nan
    read_noise: float = np.nan
    excess_noise: float = 1.0
    bias: float = 0.0
    binning: float = 1.0
    saturation: float | None = None
    spider_width: float = 0.0
    spider_angles: tuple[float, ...] = ()
    pupil: str | None = None
    pupil_image: str | None = None
    pupil_angle: float = 0.0
    pixel_scale_error: float = 0.0
    true_north_error: float = 0.0

    def __post_init__(self) -> None:
        for name, key in _KEYS.items():
            value = getattr(self, name)
            for number in () if value is None or name in self.unknown else np.atleast_1d(value):
                if not key.low <= number <= key.high:
                    raise InputError(
                        f"{name} is {_with_unit(number, key)}, outside the plausible range of "
                        f"{key.low:g} to {_with_unit(key.high, key)}"
                    )
        if self.bandwidth > self.wavelength / 2:
            raise InputError("bandwidth is more than half the wavelength")
        if self.saturation is not None and self.saturation <= self.bias:
            raise InputError("saturation is not above the bias; both are raw ADU")
        if bool(self.spider_width) != bool(self.spider_angles):
            raise InputError("spiders need both spider_width and spider_angles")
        if self.spider_width > self.diameter / 4:
            raise InputError("spider_width is more than a quarter of the diameter")
        if self.pupil is not None and self.pupil not in TELESCOPES:
            raise InputError(f"unknown pupil {self.pupil!r} (pupils: {', '.join(TELESCOPES)})")
        if self.pupil_angle and not (self.pupil or self.pupil_image):
            raise InputError("pupil_angle needs a pupil or a pupil_image to turn")

    @property
    def unknown(self) -> list[str]:
        """The names of the camera's figures that are left to be measured."""
        return [name for name in _MEASURABLE if np.isnan(getattr(self, name))]

    @property
    def resolution(self) -> float:
        """λ/D in mas."""
        return self.wavelength / self.diameter / MAS

    @property
    def sampling(self) -> float:
        """Pixels per λ/D."""
        return self.resolution / self.pixel_scale

    @property
    def cutoff(self) -> float:
        """The highest spatial frequency of any light in the band, in cycles per pixel."""
        return 1 / self.sampling / (1 - self.bandwidth / self.wavelength / 2)

    def check_sampling(self) -> None:
        """Raise InputError unless the pixels resolve the PSF, as Fourier shifts need them to."""
        pixels = f"pixel_scale of {self.pixel_scale:.4g} mas gives {self.sampling:.2f} pixels"
        pixels += f" per λ/D ({self.resolution:.4g} mas)"
        if self.sampling < 2 - 1e-9:
            raise InputError(f"undersampled: {pixels}, and at least 2 are needed")
        if self.sampling > 50:
            raise InputError(f"{pixels}; check its unit, the wavelength and the diameter")

    def aperture(self, side: int, pitch: float) -> NDArray[np.float64]:
        """Open fraction of each cell of a (y, x) grid of `pitch` metres, centred on the pupil.

        The orientation is that in which `psf[y, x] = |Σ A[v, u] exp(-2πi (u x + v y) / λ)|²`.
        """
        fine = 8
        u = ((np.arange(side * fine) + 0.5) / fine - side / 2) * pitch
        v = u[:, None]
        r = np.hypot(u, v) / (self.diameter / 2)
        if self.pupil_image is not None:
            clear = on_cells(read_pupil(self.pupil_image), u / self.diameter, self.pupil_angle)
        elif self.pupil is not None:
            clear = on_cells(telescope_pupil(self.pupil), u / self.diameter, self.pupil_angle)
            if self.obstruction > TELESCOPES[self.pupil].obstruction:
                clear *= r >= self.obstruction
        else:
            clear = ((r < 1) & (r >= self.obstruction)).astype(float)
        for angle in np.radians(self.spider_angles):
            cos, sin = np.cos(angle), np.sin(angle)
            # Grey edges keep the shadow's area right for a vane thinner than a sample.
            sample = pitch / fine * max(abs(cos), abs(sin))
            across, half = (v * cos - u * sin) / sample, self.spider_width / sample / 2
            shadow = np.clip(across + 0.5, -half, half) - np.clip(across - 0.5, -half, half)
            clear *= 1 - shadow * (u * cos + v * sin > 0)
        return clear.reshape(side, fine, side, fine).mean((1, 3)).round(12)

    def to_toml(self) -> str:
        """The text of an instrument file that `load_instrument` reads back as this instrument."""
        lines = []
        for field in fields(self):
            value = getattr(self, field.name)
            if value == field.default or field.name in self.unknown:
                continue
            if field.name == "pupil_image":
                value = str(Path(value).resolve())
            elif field.name == "spider_angles":
                value = [f"{float(angle)} deg" for angle in value]
            elif field.name in _KEYS:
                unit = _KEYS[field.name].unit
                value = f"{float(value)} {unit}" if unit else float(value)
            lines.append(f"{field.name} = {json.dumps(value, ensure_ascii=False)}\n")
        return "".join(lines)

    def describe(self) -> dict[str, Any]:
        """The fields as JSON types, with a digest of the pupil image in place of its path.

        The astrometric errors are left out, since no map depends on them.
        """
        description = asdict(self) | {"spider_angles": list(self.spider_angles)}
        description |= dict.fromkeys(self.unknown)
        del description["pixel_scale_error"], description["true_north_error"]
        if self.pupil_image is not None:
            digest = hashlib.sha256(read_pupil(self.pupil_image).tobytes()).hexdigest()
            description["pupil_image"] = f"sha256:{digest}"
        return description


PRESETS = {
    # SHARK-VIS Forerunner at the LBT. The camera's three figures are typical of an sCMOS.
    "forerunner": Instrument(
        diameter=8.22,
        obstruction=0.11,
        wavelength=630e-9,
        bandwidth=40e-9,
        pixel_scale=3.73,
        frame_time=1e-3,
        gain=0.6,
        read_noise=1.5,
        bias=100.0,
    )
}


def load_instrument(source: str | Path) -> Instrument:
    """Read an instrument file, or take a preset.

    Parameters
    ----------
    source : str or Path
        A TOML file, or a name in `PRESETS`. In a file, ``preset = "forerunner"`` supplies every
        key that the file leaves out, and a preset of "keck", "magellan", "subaru" or "vlt" supplies
        the telescope.

    Raises
    ------
    InputError
        For an unknown or missing key, a wrong or missing unit, an absurd value, or pixels that
        undersample the PSF.
    """
    path = Path(source)
    if str(source) in PRESETS and not path.is_file():
        return PRESETS[str(source)]
    if str(source).lower() in TELESCOPES and not path.is_file():
        raise InputError(
            f'{source} is only a telescope: write a file with preset = "{source}", wavelength, '
            "bandwidth, pixel_scale and frame_time"
        )
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        instrument = _from_table(table, path.parent)
        instrument.check_sampling()
    except FileNotFoundError:
        raise InputError(
            f"{source}: no such instrument file or preset (presets: {', '.join(PRESETS)})"
        ) from None
    except UnicodeDecodeError:
        raise InputError(f"{source}: not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{source}: not valid TOML: {error}; lines look like diameter = "8.22 m" or gain = 0.6'
        ) from None
    except (OSError, InputError) as error:
        raise InputError(f"{source}: {error}") from None
    return instrument


def _from_table(table: dict[str, Any], folder: Path) -> Instrument:
    values: dict[str, Any] = {}
    if "preset" in table:
        preset = str(table.pop("preset")).lower()
        if preset in PRESETS:
            values = asdict(PRESETS[preset])
        elif preset in TELESCOPES:
            diameter, obstruction, _ = TELESCOPES[preset]
            values = {"diameter": diameter, "obstruction": obstruction, "pupil": preset}
        else:
            presets = ", ".join([*PRESETS, *TELESCOPES])
            raise InputError(f"unknown preset {preset!r} (presets: {presets})")
    known = [field.name for field in fields(Instrument)] + ["preset"]
    for name, value in table.items():
        if name not in known:
            close = get_close_matches(name.lower(), known, 1)
            hint = f"did you mean {close[0]!r}?" if close else f"the keys are {', '.join(known)}"
            raise InputError(f"unknown key {name!r}; {hint}")
        if name == "pupil_image":
            values[name] = str((folder / Path(str(value)).expanduser()).resolve())
            values.setdefault("obstruction", 0.0)
            read_pupil(values[name])
        elif name == "pupil":
            values[name] = str(value).lower()
        elif name == "spider_angles":
            angles = value if isinstance(value, list) else [value]
            values[name] = tuple(_number(name, angle) for angle in angles)
        elif name != "pixel_scale_error":
            values[name] = _number(name, value)
    missing = [f.name for f in fields(Instrument) if f.default is MISSING and f.name not in values]
    if missing:
        raise InputError("missing " + ", ".join(f"{n} (like {_KEYS[n].example})" for n in missing))
    if "pixel_scale_error" in table:
        values["pixel_scale_error"] = _percent(table["pixel_scale_error"], values["pixel_scale"])
    return Instrument(**values)


def _percent(error: Any, pixel_scale: float) -> float:
    """The pixel scale's error, typed as an angle or a share. A plain number could be either."""
    if "%" in str(error):
        return _number("pixel_scale_error", error)
    try:
        return 100 * _number("pixel_scale", error) / max(pixel_scale, 1e-300)
    except InputError:
        example = _KEYS["pixel_scale_error"].example
        raise InputError(f"pixel_scale_error = {error!r} needs a unit, like {example}") from None


def _number(name: str, value: Any) -> float:
    """A value of the file, in the unit that `Instrument` keeps."""
    from astropy import units  # Slow to import, and presets do not need it.

    key = _KEYS[name]
    typed = {
        "pixel_scale": [units.mas / units.pixel],
        "gain": [units.electron / units.adu],
        "read_noise": [units.electron],
        "bias": [units.adu],
        "saturation": [units.adu],
    }
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        for unit in [key.unit, *typed.get(name, [])]:
            try:
                # 15 digits drop the rounding of the conversion: 630 nm is exactly 630e-9 m.
                quantity = units.Quantity(value)
                number = float(quantity.to_value(unit))
                return number if quantity.unit == unit else float(f"{number:.15g}")
            except (TypeError, ValueError):
                continue
    need = f"a unit convertible to {key.unit}" if key.unit else "a plain number"
    need += ", the fraction of the diameter" if name == "obstruction" else ""
    raise InputError(f"{name} = {value!r} needs {need}, like {name} = {key.example}")


def _with_unit(number: float, key: _Key) -> str:
    return f"{number:g} {key.unit}".strip()
