"""All frames of an observation, of which only a stretch is ever read."""

import hashlib
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.listing import frame_files
from hcbi.frames.preparation import count_frames, load_sequence
from hcbi.frames.sequence import Sequence
from hcbi.frames.settings import Preparation
from hcbi.instrument import Instrument, load_instrument
from hcbi.ranks import from_lead, together
from hcbi.storage import digest

FilePath = str | os.PathLike[str]
Frames = FilePath | Iterable[FilePath] | Sequence

#: Files are hashed whole until they hold so many bytes together, and from then on in samples.
HASHED_WHOLE = 2**30


class FrameFile(NamedTuple):
    """A file of frames. It need not be opened again while its first three fields stay the same."""

    path: str
    size: int
    changed: int
    digest: str
    frames: int


@dataclass(frozen=True, eq=False)
class Recording:
    """Frames in `files`, or a `prepared` sequence."""

    files: list[FrameFile]
    instrument: Instrument
    preparation: Preparation
    prepared: Sequence | None = None

    @classmethod
    def shared(
        cls,
        frames: Frames,
        instrument: Instrument | FilePath | None,
        preparation: Preparation,
        comm: Any,
        known: Iterable[list] = (),
    ) -> Self:
        """All ranks call, and the first counts and hashes the files that are not `known`."""
        if isinstance(frames, Sequence):
            return cls([], frames.instrument, replace(preparation, frames=":"), frames)
        if instrument is None:
            raise InputError("frames in files need an instrument")
        with together(comm):
            if not isinstance(instrument, Instrument):
                instrument = load_instrument(os.fspath(instrument))
        return cls(from_lead(comm, _index, frames, preparation, known), instrument, preparation)

    @cached_property
    def starts(self) -> NDArray[np.int_]:
        """The number of each file's first frame, and then the number of all frames."""
        counts = [len(self.prepared.times)] if self.prepared else [f.frames for f in self.files]
        return np.cumsum([0, *counts])

    @property
    def span(self) -> range:
        """The frames that are taken. With none at hand, those that the preparation names."""
        if not (self.files or self.prepared):
            return self.preparation.span(sys.maxsize)
        return self.preparation.span(int(self.starts[-1]))

    @cached_property
    def digests(self) -> list[str]:
        """What the frames are known by."""
        if (sequence := self.prepared) is None:
            return [file.digest for file in self.files]
        hashed = hashlib.sha256(repr((sequence.star, sequence.electrons.shape)).encode())
        for array in (sequence.electrons, sequence.valid):
            hashed.update(np.ascontiguousarray(array).data)
        return [hashed.hexdigest()]

    def load(self, start: int, stop: int) -> Sequence:
        """Frames `start` to `stop` - 1, prepared. Only the files that hold them are opened."""
        if self.prepared:
            return self.prepared.part(slice(start, stop))
        if not self.files:
            raise InputError("the frames were not given as files")
        first, last = np.searchsorted(self.starts, [start, stop - 1], "right") - 1
        before = int(self.starts[first])
        sequence = load_sequence(
            [file.path for file in self.files[first : last + 1]],
            self.instrument,
            replace(self.preparation, frames=f"{start - before}:{stop - before}"),
        )
        return replace(sequence, times=sequence.times + before * self.instrument.frame_time)


def _index(
    paths: FilePath | Iterable[FilePath], preparation: Preparation, known: Iterable[list]
) -> list[FrameFile]:
    earlier = {tuple(file[:3]): FrameFile(*file) for file in known}
    files, total = [], 0
    for path in frame_files(paths):
        try:
            status = path.stat()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        key = os.path.abspath(path), status.st_size, status.st_mtime_ns
        total += status.st_size
        if key not in earlier:
            count = count_frames([path], preparation)
            earlier[key] = FrameFile(*key, digest(path, whole=total <= HASHED_WHOLE), count)
        files.append(earlier[key])
    return files
