"""Which files hold the frames, and in what order."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from pathlib import Path

from hcbi.errors import InputError

FilePath = str | os.PathLike[str]
FilePaths = FilePath | Iterable[FilePath]

#: The names of files of frames.
FRAME_FILE = re.compile(r"[^.].*\.((fits?|fts)(\.gz)?|fz|npy|h5|hdf5?|ser)", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+)")


class Listed(tuple[Path, ...]):
    """Files that have been checked and put in order, so that `frame_files` leaves them alone."""


def frame_files(paths: FilePaths) -> list[Path]:
    """The files that `paths` name, in the order of their frames.

    A folder stands for its FITS, NumPy, HDF5 and SER files in natural order: frame2 before
    frame10. Numbered files that come in a shell's alphabetical order are put in natural order too.
    Any other order is kept.

    Raises
    ------
    InputError
        If there is no file, if one is given twice by any path or link, or if a folder holds a
        numbered series and other files of frames.
    """
    if isinstance(paths, Listed):
        return list(paths)
    names = as_names(paths)
    return list(_listed(names, fingerprints(names)))


def as_names(paths: FilePaths) -> tuple[str, ...]:
    """One path or several, as text."""
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    return tuple(os.fspath(path) for path in given)


def as_given(names: Iterable[str]) -> list[Path]:
    """The files in the order in which they were named. Those of a folder are in natural order."""
    paths = map(Path, names)
    return [file for path in paths for file in (_in_folder(path) if path.is_dir() else [path])]


def shell_orders(names: Sequence[str]) -> Iterator[tuple[str, ...]]:
    """The orders that a shell may put names in. In most locales it ignores punctuation."""
    return (tuple(sorted(names, key=key)) for key in (str, partial(re.compile(r"\W").sub, "")))


def fingerprints(files: Sequence[FilePath]) -> tuple[tuple[int, ...], ...]:
    """Each file's inode, size and time. Of very many files, a few hundred stand for all."""
    found = map(_status, files[:: 1 + len(files) // 500])
    return tuple((one.st_ino, one.st_size, one.st_mtime_ns) for one in found)


def natural(name: str) -> list[str | int]:
    """A key that sorts frame2 before frame10."""
    return [int(part) if n % 2 else part for n, part in enumerate(_NUMBER.split(name.lower()))]


def series(name: str) -> str:
    """What the names of a numbered series have in common."""
    return _NUMBER.sub("", name.lower())


@lru_cache(4)
def _listed(names: tuple[str, ...], fingerprint: object) -> list[Path]:
    if not names:
        raise InputError("no files of frames were given")
    if len(set(map(series, names))) == 1 and names in shell_orders(names):
        names = tuple(sorted(names, key=natural))
    files = as_given(names)
    seen: dict[tuple[int, ...], Path] = {}
    for file in files:
        status = _status(file)
        # Some network file systems number all files alike, so size and time must agree too.
        key = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        if key in seen:
            also = "" if seen[key] == file else f", also as {seen[key]}"
            raise InputError(f"{file}: the same file is given twice{also}; name each file once")
        seen[key] = file
    return files


def _status(file: FilePath) -> os.stat_result:
    try:
        return os.stat(file)
    except FileNotFoundError:
        raise InputError(f"{file}: no such file") from None
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None


def _in_folder(folder: Path) -> list[Path]:
    names = sorted(filter(FRAME_FILE.fullmatch, sorted(os.listdir(folder))), key=natural)
    if not names:
        raise InputError(f"{folder}: this folder holds no FITS, NumPy, HDF5 or SER file")
    # A dark or another star among the frames must not pass for one of them.
    examples = list({series(name): name for name in reversed(names)}.values())
    if 1 < len(examples) < len(names):
        raise InputError(
            f"{folder}: {examples[-1]} and {examples[-2]} are not of one numbered series; "
            "name the files of frames instead of their folder"
        )
    return [folder / name for name in names]
