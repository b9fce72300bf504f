"""Angles from a list or a table, as people keep them."""

import csv
import re
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from hcbi.errors import InputError

#: The column that is taken unasked, if only one has such a name.
_ANGLE = re.compile(r"par.*ang|angle|^pa\b|^pa_", re.IGNORECASE)
_FITS = re.compile(r"\.(fits?|fts)(\.gz|\.fz)?$", re.IGNORECASE)


def read_angles(path: str, column: str | int | None) -> NDArray[np.float64]:
    """The angles in a text, CSV, ECSV, FITS or NumPy file, in degrees."""
    with reading(path):
        if _FITS.search(path):
            with fits.open(path) as hdus:
                if column is None and not any(_is_table(hdu) for hdu in hdus):
                    return _degrees(fits.getdata(path), fits.getheader(path).get("BUNIT"))
            return table_angles(path, column)
        if path.lower().endswith(".npy"):
            return _degrees(np.load(path))
        text = Path(path).read_text(encoding="utf-8-sig")
        if text.startswith("# %ECSV"):
            return _from_columns(Table.read(text, format="ascii.ecsv").columns, column)
        return _from_columns(_text_columns(text), column)


def table_angles(path: str, column: str | int | None) -> NDArray[np.float64]:
    """The angles in a column of any table of a FITS file, in degrees."""
    with reading(path), fits.open(path) as hdus:
        tables = [Table.read(hdu) for hdu in hdus if _is_table(hdu)]
        if not tables:
            raise InputError("holds no table of angles")
        return _from_columns({name: t[name] for t in tables for name in t.colnames}, column)


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Name `path` in whatever goes wrong."""
    try:
        with warnings.catch_warnings(action="ignore", category=AstropyWarning):
            yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; save it as UTF-8") from None
    except (OSError, ValueError, LookupError, EOFError, csv.Error) as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())
        raise InputError(f"{path}: {cause.removeprefix(f'{path}: ')}") from None


def number(cell: Any) -> float:
    """A number as it is typed, or NaN."""
    text = re.sub(r"\s*(°|deg)$", "", str(cell).strip()).replace("−", "-").replace(",", ".")
    try:
        return float(text)
    except ValueError:
        return np.nan


def _is_table(hdu: Any) -> bool:
    return isinstance(hdu, fits.BinTableHDU | fits.TableHDU) and not hdu.is_image


def _text_columns(text: str) -> dict[str, list[str]]:
    """The table's columns by name, or by number if it has no header. Titles are skipped."""
    lines = [line.strip(" ") for line in text.splitlines() if line.strip(" \t,;\"'")]
    if not (last := next((line for line in lines[::-1] if not line.startswith("#")), None)):
        raise InputError("holds no angles")
    mark = next((mark for mark in ";\t," if mark in last), " ")

    def cells(line: str) -> list[str]:
        return next(csv.reader([line.lstrip("# ")], delimiter=mark, skipinitialspace=True))

    def has_number(line: str) -> bool:
        return not line.startswith("#") and any(np.isfinite(number(cell)) for cell in cells(line))

    width = len(cells(last))
    full = [n for n, line in enumerate(lines) if len(cells(line)) == width]
    first = next((n for n in full if has_number(lines[n])), 0)
    # A row between the header and the first number is the units, or else a spoiled angle.
    header = next((n for n in full[::-1] if n < first and _ANGLE.search(lines[n])), first - 1)
    names = [name.strip() for name in cells(lines[header])] if header in full else []
    if names and header + 2 == first and (width > 1 or re.search("deg|rad|°", lines[header + 1])):
        header += 1
        names = [f"{name} {unit}" for name, unit in zip(names, cells(lines[header]), strict=False)]
    rows = [cells(line) for line in lines[header + 1 :] if not line.startswith("#")]
    for row in rows:
        if len(row) != width:
            raise InputError(f"the rows {mark.join(row)!r} and {last!r} differ in their columns")
    if len(set(names)) != width:
        if len(rows) == 1:
            return {"0": rows[0]}
        names = [str(n) for n in range(width)]
    columns = zip(names, zip(*rows, strict=True), strict=True)
    return {name: list(values) for name, values in columns if any(map(str.strip, values))}


def _from_columns(columns: Mapping[str, Any], wanted: str | int | None) -> NDArray[np.float64]:
    names = list(columns)
    if wanted is None:
        chosen = names if len(names) == 1 else list(filter(_ANGLE.search, names))
    elif isinstance(wanted, int):
        chosen = names[wanted : wanted + 1]
    else:
        chosen = [name for name in names if name.lower() == wanted.strip().lower()]
    if len(chosen) != 1:
        advice = "set `column` under [rotation] to that of the angles"
        commas = ", or write decimals with a point" * (names == ["0", "1"])
        raise InputError(f"has the columns {', '.join(names[:12])}; {advice}{commas}")
    values = columns[chosen[0]]
    in_name = "rad" if re.search(r"(\b|_)rad(ians?)?\b", chosen[0], re.IGNORECASE) else None
    return _degrees(values, getattr(values, "unit", None) or in_name)


def _degrees(values: Any, unit: Any = None) -> NDArray[np.float64]:
    cells = np.ma.asarray(values)
    if sum(length > 1 for length in cells.shape) > 1:
        raise InputError(f"holds an array of shape {cells.shape}, not a list of angles")
    angles = np.array([number(cell) for cell in cells.ravel().tolist()])
    for row in np.flatnonzero(~np.isfinite(angles))[:1]:
        raise InputError(f"angle {row + 1} is {str(cells.ravel()[row])!r}, not a number")
    radians = str(unit).lower().startswith("rad")
    if unit and not (radians or str(unit).lower().startswith("deg")):
        return angles * units.Unit(unit).to("deg")
    return np.degrees(angles) if radians else angles
