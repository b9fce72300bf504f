"""The output folder: what made it, who may write to it, and the record of a job."""

import json
import os
import platform
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from astropy.table import Table

import hcbi
from hcbi._runtime.locks import locked
from hcbi._runtime.storage import FORMAT_VERSION, atomic, remove_partial_files
from hcbi.errors import InputError
from hcbi.inference.prior_names import PARTS

RECORD = "record/run.json"
#: A job holds the first lock while it runs, and the second while it writes what jobs share.
LOCK, WRITING = "record/.lock", "record/.writing"


class Folder:
    """A folder that belongs to one job, which may resume or rerun in it.

    Parameters
    ----------
    path : path
    job : mapping
        All that decides the results, as JSON types: command, data, instrument, settings.
    names : iterable of str
        The files and subfolders that the job writes.
    growing : iterable of str
        Dotted keys of `job` whose number may exceed, or whose list may go on from, the earlier one.
    priors : mapping of str to str, optional
        The names of the user's priors, by which a folder of format 1 knows them.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        job: Mapping[str, Any],
        names: Iterable[str],
        *,
        growing: Iterable[str] = (),
        priors: Mapping[str, str] | None = None,
    ) -> None:
        self.path, self.names, self.growing = Path(path), ["record", *names], set(growing)
        self.job, self.priors = json.loads(_json(job)), priors
        self.record: dict[str, Any] = {}

    def check_names(self) -> None:
        """Raise InputError if the job would overwrite files that no job of hcbi made here."""
        nearest = next(path for path in (self.path, *self.path.resolve().parents) if path.exists())
        if not nearest.is_dir():
            raise InputError(f"cannot make the folder {self.path}: {nearest} is a file")
        for name in () if (self.path / RECORD).exists() else self.names:
            path = self.path / name
            if any(path.glob("[!.]*")) if path.is_dir() else os.path.lexists(path):
                raise InputError(f"{path} exists and would be overwritten; use another folder")

    def check(self) -> None:
        """Raise InputError unless the job may write here. Nothing is touched."""
        self.check_names()
        self.record = read_record(self.path)
        if not self.record:
            return
        now, earlier = _flat(self.job), _flat(self.record["job"])
        if self.record["format"] == 1 and self._names_these_priors():
            # That format's digests are not today's, and a telescope switched `tuned` off.
            earlier |= {key: now.get(key) for key in ("data.priors", "inference.tuned")}
        for key in now | earlier:
            new, old = now.get(key), earlier.get(key)
            if new != old and not (key in self.growing and _goes_on(new, old)):
                change = f"{key} = {_json(old)}, not {_json(new)}"
                cause = (
                    f"from other {key.rpartition('.')[2]}" if "data." in key else f"with {change}"
                )
                raise InputError(f"{self.path} was made {cause}; use another folder")

    def _names_these_priors(self) -> bool:
        """Whether the recorded settings name the same priors as the job's, and any at all."""
        path = self.path / "record/settings.toml"
        if not (self.priors and path.exists()):
            return False
        recorded = tomllib.loads(path.read_text("utf-8"))["inference"]
        return {part: recorded[part] for part in PARTS if part in recorded} == self.priors

    @contextmanager
    def claimed(
        self, texts: Mapping[str, str] | None = None, *, shared: bool = False, **facts: Any
    ) -> Iterator[None]:
        """Hold the folder against other jobs, and record the job, `facts` and files of `texts`.

        Jobs that are `shared` admit one another.
        """
        with locked(self.path / LOCK, busy=f"another job is writing to {self.path}", shared=shared):
            with self.writing():
                self.check()
                if not shared:
                    remove_partial_files(self.path, self.names)
                if self.record.get("job") != self.job:
                    self.record.pop("finished", None)
                self.note(format=FORMAT_VERSION, job=self.job, versions=versions(), **facts)
                for name, content in (texts or {}).items():
                    self.write(name, content)
            yield

    def writing(self) -> AbstractContextManager:
        """Wait until no other job writes the files that all share, and keep them from it."""
        return locked(self.path / WRITING)

    def note(self, **facts: Any) -> None:
        """Add to the record."""
        if self.record | facts != self.record:
            self.record |= facts
            self.write(RECORD, self.record)

    def write(self, name: str, content: str | bytes | Table | dict) -> None:
        """Write text, bytes, a table as ECSV or a dict as JSON, atomically."""
        if isinstance(content, dict):
            content = _json({"format": FORMAT_VERSION} | content, indent=1) + "\n"
        with atomic(self.path / name) as temporary:
            if isinstance(content, Table):
                content.meta["format"] = FORMAT_VERSION
                content.write(temporary, format="ascii.ecsv")
            elif isinstance(content, str):
                temporary.write_text(content, encoding="utf-8", errors="backslashreplace")
            else:
                temporary.write_bytes(content)


def read_record(folder: str | os.PathLike[str]) -> dict[str, Any]:
    """The record of the job in `folder`; empty if there is none."""
    path = Path(folder, RECORD)
    if not path.exists():
        return {}
    try:
        record = json.loads(path.read_bytes())
        version, _ = record["format"], _flat(record["job"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise InputError(f"{path} is damaged; use another folder") from None
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(f"{folder} holds files of format {version}, from a newer version of hcbi")
    return record


def versions() -> dict[str, str]:
    """The versions of hcbi, Python and the libraries."""
    own = {"hcbi": hcbi.__version__, "python": platform.python_version()}
    required = (line for line in metadata.requires("hcbi") or () if "extra ==" not in line)
    names = (re.split(r"[^\w.-]", line)[0] for line in required)
    return own | {name: metadata.version(name) for name in names}


def _json(value: Any, indent: int | None = None) -> str:
    """Strict JSON, in which infinities and NaN are null."""
    loose = json.dumps(value, default=lambda array: array.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=indent)


def _goes_on(new: Any, old: Any) -> bool:
    if isinstance(old, list):
        return new[: len(old)] == old
    return old is not None and new > old


def _flat(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            _flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return flat
