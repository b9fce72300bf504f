"""Which frame each angle of a list belongs to, when the files have been put in another order."""

import os
from collections.abc import Mapping, Sequence
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.frames.files.listing import shell_orders
from hcbi.frames.recording import Recording
from hcbi.observations.rotation.angle_files import read_angles, read_rows

#: The rows of a list, by the path of their file.
Shares = dict[str, NDArray[np.float64]]


def paired(name: str, column: str | int | None, recording: Recording) -> NDArray[np.float64]:
    """Degrees for each frame of ``recording.span``, from the list in the file `name`."""
    angles, (named, blank) = read_angles(name, column), read_rows(name)
    span, total = recording.span, int(recording.starts[-1])
    if len(angles) == total and not recording.files:
        return angles[span.start : span.stop]
    paths = [file.path for file in recording.files]
    whole = {file.path: file.frames for file in recording.files}
    stated = {
        path: one.frames + one.lost for path, one in zip(paths, recording.stamps, strict=False)
    }
    if paths:
        # A last file that was cut off within its first frame is only among those given.
        stated = dict.fromkeys(recording.given, stated[paths[-1]]) | stated
    # A file has a row for each whole frame, or one in all, or one for each frame that it states.
    choices = whole, dict.fromkeys(whole, 1), stated, dict.fromkeys(stated, 1)
    counts = next((one for one in choices if sum(one.values()) == len(angles)), None)

    if blank and not counts and len(angles) + len(blank) in (total, len(paths)):
        raise InputError(f"{name}: angle {blank[0] + 1} is empty")
    if len(angles) == len(span) < total:
        return angles
    shares = _by_name(angles, named, paths) or (counts and _by_order(angles, counts, recording))
    if not shares:
        files = f" in {len(paths)} files" * (len(paths) > 1)
        raise InputError(f"{name}: holds {len(angles)} angles, but there are {total} frames{files}")
    for path in paths:
        if len(shares[path]) not in (1, whole[path], stated[path]):
            rows = f"{len(shares[path])} angles for the {whole[path]} frames"
            raise InputError(f"{name}: holds {rows} of {os.path.basename(path)}")
    parts = [np.resize(shares[path], whole[path]) for path in paths]
    return np.concatenate(parts)[span.start : span.stop]


def _by_name(angles: NDArray, named: Sequence[str], paths: Sequence[str]) -> Shares | None:
    """The shares, if any of the files is `named` in a row, and their names tell them apart."""
    names = {os.path.basename(path): path for path in paths}
    if len(names) < len(paths) or names.keys().isdisjoint(named):
        return None
    shares = dict.fromkeys(paths, np.empty(0))
    rows = sorted(range(len(named)), key=named.__getitem__)
    for name, numbers in groupby(rows, named.__getitem__):
        if name in names:
            shares[names[name]] = angles[list(numbers)]
    return shares


def _by_order(angles: NDArray, counts: Mapping[str, int], recording: Recording) -> Shares:
    """The shares of a list that follows the files as they were given, with `counts` rows each.

    The parallactic angle turns back once at most. So if that pairing makes it zigzag in time, and
    the order of time or that of a shell does not, the list was written in that order.
    """
    given, in_time = recording.given, [file.path for file in recording.files]
    cut_off = set(given) - set(in_time)

    def dealt(order: Sequence[str]) -> Shares:
        order = [path for path in order if path in counts]
        ends = np.cumsum([counts[path] for path in order])
        return dict(zip(order, np.split(angles, ends[:-1]), strict=True))

    def reversals(shares: Shares) -> int:
        """None, one, or more, which all count as two."""
        steps = np.diff(np.unwrap([shares[path][0] for path in in_time], period=360))
        return min(int(np.count_nonzero(np.diff(np.sign(steps[steps != 0])))), 2)

    orders = dict.fromkeys(map(tuple, (given, [*in_time, *cut_off], *shell_orders(given))))
    return min(map(dealt, orders), key=reversals)
