"""The state of a reconstruction in one HDF5 file: arrays and numbers, never a pickle."""

import hashlib
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hcbi._runtime.mpi import from_lead
from hcbi._runtime.stopping import asked, stop_if_asked
from hcbi._runtime.storage import State, read_state, write_state
from hcbi.errors import InputError
from hcbi.inference.observed import Observed
from hcbi.inference.team import Team

PAUSE_SECONDS = 10.0  # between saves of the hot start, whose rounds are shorter than that


def fingerprint(observed: Observed, *settings: Any) -> str:
    """Differs whenever the data, the instrument or the `settings` do."""
    digest = hashlib.sha256(repr((observed.grid.instrument.describe(), settings)).encode())
    for array in (observed.data, observed.weight):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


class Checkpoint:
    """Every rank calls the methods; only the first touches the file. With no path, none does."""

    def __init__(self, path: str | os.PathLike[str] | None, identity: str, team: Team) -> None:
        self.path, self.identity, self.team = Path(path) if path else None, identity, team
        self._saved = time.monotonic()

    def load(self) -> State:
        """The last state, or an empty one."""
        return from_lead(self.team.comm, self._read)

    def _read(self) -> State:
        if not (self.path and self.path.exists()):
            return {}
        state = read_state(self.path)
        if bytes(state.pop("identity", b"")) != self.identity.encode():
            raise InputError(f"{self.path} was made from other data or settings")
        return state

    def save(self, state: State) -> None:
        """Replace the file, or else leave it as it was. Then stop, if a signal has asked to."""
        if self.path:
            identity = np.frombuffer(self.identity.encode(), np.int8)
            from_lead(self.team.comm, write_state, self.path, state | {"identity": identity})
            stop_if_asked(self.team.comm)
        self._saved = time.monotonic()

    def save_if_due(self, state: Callable[[], State]) -> None:
        """Save, unless the last save was only a moment ago and no signal has come."""
        due = time.monotonic() - self._saved > PAUSE_SECONDS
        if self.path and (self.team.from_leader(due) or asked(self.team.comm)):
            self.save(state())
