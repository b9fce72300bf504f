"""Which files hold the frames, and in what order."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

from hcbi.errors import InputError

FilePath = str | os.PathLike[str]
FilePaths = FilePath | Iterable[FilePath]

_FRAMES = re.compile(r"[^.].*\.((fits?|fts)(\.gz)?|fz|npy|h5|hdf5?|ser)", re.IGNORECASE)
_NUMBER = re.compile(r"(\d+)")


def frame_files(paths: FilePaths) -> list[Path]:
    """The files that `paths` name, in the order of their frames.

    A folder stands for its FITS, NumPy, HDF5 and SER files in natural order: frame2 before
    frame10. Numbered files that come in a shell's alphabetical order are put in natural order too.
    Any other order is kept.

    Raises
    ------
    InputError
        If there is no file, or if a folder holds a numbered series and other files of frames.
    """
    given = [paths] if isinstance(paths, str | os.PathLike) else paths
    names = tuple(os.fspath(path) for path in given)
    return list(_listed(names, stamps(names)))


def stamps(files: Sequence[FilePath]) -> tuple[tuple[int, ...], ...]:
    """Each file's inode, size and time. Of very many files, a few hundred stand for all."""
    try:
        found = [os.stat(file) for file in files[:: 1 + len(files) // 500]]
    except FileNotFoundError as error:
        raise InputError(f"{error.filename}: no such file") from None
    return tuple((one.st_ino, one.st_size, one.st_mtime_ns) for one in found)


def natural(name: str) -> list[str | int]:
    """A key that sorts frame2 before frame10."""
    return [int(part) if n % 2 else part for n, part in enumerate(_NUMBER.split(name.lower()))]


def series(name: str) -> str:
    """What the names of a numbered series have in common."""
    return _NUMBER.sub("", name.lower())


@lru_cache(4)
def _listed(names: tuple[str, ...], stamp: object) -> list[Path]:
    if not names:
        raise InputError("no files of frames were given")
    # In most locales a shell ignores punctuation when it sorts.
    alphabetical = (tuple(sorted(names, key=key)) for key in (str, lambda n: re.sub(r"\W", "", n)))
    if len(set(map(series, names))) == 1 and names in alphabetical:
        names = tuple(sorted(names, key=natural))
    paths = map(Path, names)
    return [file for path in paths for file in (_in_folder(path) if path.is_dir() else [path])]


def _in_folder(folder: Path) -> list[Path]:
    names = sorted(filter(_FRAMES.fullmatch, sorted(os.listdir(folder))), key=natural)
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
