"""Which files hold the frames, and in what order."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from hcbi.errors import InputError

FilePath = str | os.PathLike[str]
FilePaths = FilePath | Iterable[FilePath]

_FRAMES = re.compile(r"[^.].*\.((fits?|fts)(\.(gz|fz))?|fz|npy|h5|hdf5?|ser)", re.IGNORECASE)


def frame_files(paths: FilePaths) -> list[Path]:
    """The files that `paths` name, in the order of their frames.

    A folder stands for its FITS, NumPy, HDF5 and SER files in natural order: frame2 before frame10.
    """
    files = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if path.is_dir():
            names = sorted(filter(_FRAMES.fullmatch, os.listdir(path)), key=_natural)
            if not names:
                raise InputError(f"{path}: this folder holds no FITS, NumPy, HDF5 or SER file")
            files += [path / name for name in names]
        else:
            files.append(path)
    if not files:
        raise InputError("no files of frames were given")
    return files


def _natural(name: str) -> list:
    parts = re.split(r"(\d+)", name.lower())
    return [int(part) if n % 2 else part for n, part in enumerate(parts)]
