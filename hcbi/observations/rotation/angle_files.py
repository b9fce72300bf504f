"""Angles from a list or a table, as people keep them."""

import csv
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from astropy import units
from astropy.io import fits
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.cubes import Column
from hcbi.frames.files.listing import FRAME_FILE

#: The column that is taken unasked, if only one has such a name.
_ANGLE = re.compile(r"par.*ang|angle|^pa\b|^pa_", re.IGNORECASE)
_FITS = re.compile(r"\.(fits?|fts)(\.gz|\.fz)?$", re.IGNORECASE)
#: What programs and people write for a value that is missing.
_MISSING = re.compile(r"[-+]?(nan|inf)|#?n/?a|null|none|missing|indef|-{1,2}|[?–—]|", re.IGNORECASE)
#: A row of units, or of dashes for none, or a rule under the header.
_UNIT = re.compile(r"deg|rad|°|---|===|^[\s,;]*-[-\s,;]*$", re.IGNORECASE)
_FILLER = " \t,;\"'"


class Rows(NamedTuple):
    """What tells which frames the rows of a list of angles belong to.

    Attributes
    ----------
    files : list of str
        The name of each row's file of frames, without its folder, if the table has such a column.
    blank : list of int
        Where rows of a text were skipped because they are empty, counted from 0.
    """

    files: list[str]
    blank: list[int]


def read_angles(path: str, column: str | int | None) -> NDArray[np.float64]:
    """The angles in a text, CSV, ECSV, FITS or NumPy file, in degrees."""
    with reading(path):
        columns, _ = _table(path)
        if path.lower().endswith(".npy"):
            return _degrees(np.load(path))
        if not columns and column is None:
            return _degrees(fits.getdata(path), fits.getheader(path).get("BUNIT"))
        others = [name for name in columns if not _holds_files(columns[name])]
        if columns and not others:
            raise InputError("holds the names of files, but no angles")
        name = others[0] if column is None and len(others) == 1 else _chosen([*columns], column)
        return _in_degrees(name, columns[name])


def read_rows(path: str) -> Rows:
    """The `Rows` of a file that `read_angles` reads."""
    with reading(path):
        columns, blank = _table(path)
    files = next(filter(_holds_files, columns.values()), ())
    return Rows(list(map(_file_name, files)), blank)


def column_angles(
    path: str, columns: Sequence[Column], wanted: str | int | None
) -> NDArray[np.float64]:
    """The angles in one of the `columns` of a file of frames, in degrees."""
    with reading(path):
        by_name = {column.name: column for column in columns}
        name = _chosen([*by_name], wanted)
        return _in_degrees(name, by_name[name].read())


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


def _table(path: str) -> tuple[Mapping[str, Any], list[int]]:
    """A file's columns by name, and its blank rows. A bare array has neither."""
    if path.lower().endswith(".npy"):
        return {}, []
    if _FITS.search(path):
        with fits.open(path, memmap=False) as hdus:
            tables = [Table.read(hdu) for hdu in hdus if _is_table(hdu)]
        return {name: table[name] for table in tables for name in table.colnames}, []
    text = Path(path).read_text(encoding="utf-8-sig")
    if text.startswith("# %ECSV"):
        return Table.read(text, format="ascii.ecsv").columns, []
    return _text_columns(text)


def _file_name(cell: Any) -> str:
    """A file's name without the folders, whichever slash parts them."""
    return re.split(r"[/\\]", str(cell).strip())[-1]


def _holds_files(cells: Any) -> bool:
    return all(FRAME_FILE.fullmatch(_file_name(cell)) for cell in cells)


def _text_columns(text: str) -> tuple[dict[str, list[str]], list[int]]:
    """The table's columns by name, or by number if it has no header, and its blank rows.

    Titles are skipped.
    """
    filled = {n: line.strip(" ") for n, line in enumerate(text.splitlines()) if line.strip(_FILLER)}
    places, lines = list(filled), list(filled.values())
    if not (last := next((line for line in lines[::-1] if not line.startswith("#")), None)):
        raise InputError("holds no angles")
    mark = next((mark for mark in ";\t," if mark in last), " ")

    def cells(line: str) -> list[str]:
        return next(csv.reader([line.lstrip("# ")], delimiter=mark, skipinitialspace=True))

    def is_data(line: str) -> bool:
        """Whether it has a number, a file's name, or only the mark of a missing angle."""
        row = [cell.strip() for cell in cells(line)]
        return not line.startswith("#") and (
            any(np.isfinite(number(cell)) for cell in row)
            or (width == 1 and _MISSING.fullmatch(row[0]) is not None)
            or (_holds_files(row[:1]) and _holds_files(cells(last)[:1]))
        )

    width = len(cells(last))
    full = [n for n, line in enumerate(lines) if len(cells(line)) == width]
    first = next((n for n in full if is_data(lines[n])), 0)
    # A row between the header and the first number is the units, or else a spoiled angle.
    header = next((n for n in full[::-1] if n < first and _ANGLE.search(lines[n])), first - 1)
    names = [name.strip() for name in cells(lines[header])] if header in full else []
    if names and header + 2 == first and _UNIT.search(lines[header + 1]):
        header += 1
        names = [f"{name} {unit}" for name, unit in zip(names, cells(lines[header]), strict=False)]
    rows = [cells(line) for line in lines[header + 1 :] if not line.startswith("#")]
    top = places[header] + 1 if header >= 0 else 0
    body = [n for n in range(top, places[-1]) if not filled.get(n, "").startswith("#")]
    blank = [row for row, n in enumerate(body) if n not in filled]
    for row in rows:
        if len(row) != width:
            raise InputError(f"the rows {mark.join(row)!r} and {last!r} differ in their columns")
    if len(set(names)) != width:
        if len(rows) == 1:
            return {"0": rows[0]}, []
        names = [str(n) for n in range(width)]
    columns = zip(names, zip(*rows, strict=True), strict=True)
    return {name: list(values) for name, values in columns if any(map(str.strip, values))}, blank


def _chosen(names: list[str], wanted: str | int | None) -> str:
    if not names:
        raise InputError("holds no table of angles")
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
    return chosen[0]


def _in_degrees(name: str, values: Any) -> NDArray[np.float64]:
    in_name = "rad" if re.search(r"(\b|_)rad(ians?)?\b", name, re.IGNORECASE) else None
    return _degrees(values, getattr(values, "unit", None) or in_name)


def _degrees(values: Any, unit: Any = None) -> NDArray[np.float64]:
    cells = np.ma.asarray(values)
    if sum(length > 1 for length in cells.shape) > 1:
        raise InputError(f"holds an array of shape {cells.shape}, not a list of angles")
    angles = np.array([number(cell) for cell in cells.ravel().tolist()])
    for row in np.flatnonzero(~np.isfinite(angles))[:1]:
        cell = str(cells.ravel()[row]).strip()
        raise InputError(f"angle {row + 1} is " + (f"{cell!r}, not a number" if cell else "empty"))
    radians = str(unit).lower().startswith("rad")
    if unit and not (radians or str(unit).lower().startswith("deg")):
        return angles * units.Unit(unit).to("deg")
    return np.degrees(angles) if radians else angles
