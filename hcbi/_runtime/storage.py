"""Files that a kill or a full disk never leaves half written, and digests to know them by."""

import errno
import hashlib
import io
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, TypeVar, get_args, get_type_hints

from hcbi.errors import InputError

T = TypeVar("T")

#: Arrays, numbers and text by name, and further states.
State = dict[str, Any]

#: Stored in every file. It rises when a file's layout changes.
FORMAT_VERSION = 2


@contextmanager
def atomic(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` if the block succeeds.

    The temporary file lies beside `path` and keeps its suffix, from which libraries choose a
    format. It does not exist yet, and it is removed on failure. Missing folders are made.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Jobs on several nodes may write one file at once, and their process ids can coincide.
    temporary = path.with_name(f".partial-{secrets.token_hex(8)}-{path.name}")
    try:
        yield temporary
        _flush(temporary)
        temporary.replace(path)
        _flush(path.parent)
    except OSError as error:
        raise OSError(error.errno, error.strerror or f"cannot write: {error}", str(path)) from error
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path, names: Iterable[str]) -> None:
    """Delete what killed jobs left of `atomic` writes to these files and subfolders of `folder`."""
    for name in names:
        for path in (*folder.glob(f".partial-*{name}"), *folder.glob(f"{name}/**/.partial-*")):
            path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some network file systems cannot flush a folder, and say so with EINVAL.
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)


def write_state(path: str | os.PathLike[str], state: State) -> None:
    """Save as HDF5, atomically. Nothing is pickled."""
    import h5py

    # In memory first, since HDF5 does not recover from a full disk.
    with h5py.File(content := io.BytesIO(), "w") as file:
        file.attrs["format"] = FORMAT_VERSION
        _to_group(file, state)
    with atomic(path) as temporary:
        temporary.write_bytes(content.getbuffer())


def read_state(path: str | os.PathLike[str]) -> State:
    """What `write_state` saved. Numbers come back as Python's, and None not at all."""
    import h5py

    def read(item: Any) -> Any:
        if isinstance(item, h5py.Group):
            return {name: read(part) for name, part in item.items()}
        if h5py.check_string_dtype(item.dtype):
            return item.asstr()[()]
        # A NumPy float64 would promote float32 arithmetic.
        return item[()] if item.shape else item[()].item()

    try:
        with h5py.File(path, "r", locking=False) as file:
            if file.attrs["format"] > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer version of hcbi")
            return read(file)
    except (OSError, KeyError) as error:
        raise InputError(f"{path} is damaged; delete it to start again ({error})") from None


def format_of(path: str | os.PathLike[str]) -> int:
    """The format of a file that `read_state` can read."""
    import h5py

    with h5py.File(path, "r", locking=False) as file:
        return int(file.attrs["format"])


def _to_group(group: Any, state: State) -> None:
    for name, value in state.items():
        if isinstance(value, dict):
            _to_group(group.create_group(name), value)
        elif isinstance(value, str):
            group[name] = value.encode(errors="backslashreplace").decode()
        elif value is not None:
            group[name] = value


def as_state(record: Any) -> State:
    """The fields of a dataclass, and of those within it, as `write_state` takes them."""
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: as_state(x) if is_dataclass(x) else x for name, x in values.items()}


def from_state(kind: type[T], state: State) -> T:
    """Undo `as_state`. Fields that the state lacks take their defaults."""
    values = {}
    for name, hint in get_type_hints(kind).items():
        if name in state:
            inner = next(filter(is_dataclass, (hint, *get_args(hint))), None)
            nested = isinstance(inner, type) and isinstance(state[name], dict)
            values[name] = from_state(inner, state[name]) if nested else state[name]  # type: ignore[arg-type]
    return kind(**values)


def digest(path: str | os.PathLike[str], *, whole: bool = True) -> str:
    """A file's SHA-256, by which it is known again after a move.

    Unless `whole`, it is that of the file's size and of 64 samples from end to end.
    """
    try:
        with open(path, "rb") as file:
            if whole or (size := os.fstat(file.fileno()).st_size) <= 64 * 4096:
                return hashlib.file_digest(file, "sha256").hexdigest()
            places = (n * (size - 4096) // 63 for n in range(64))
            samples = b"".join(os.pread(file.fileno(), 4096, place) for place in places)
            return hashlib.sha256(str(size).encode() + samples).hexdigest()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
