"""The ``rqa`` command."""

import argparse
import contextlib
import dataclasses
import os
import re
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from . import files, parallel
from .cubes import TILE_SAMPLES, maps
from .deadline import after_signals
from .delays import choose_delay
from .quantification import measures
from .settings import NORMS, THEILER_SCOPES, Settings
from .text import read_text

_USER_ERRORS = (ValueError, OSError, MemoryError)
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")
_INTERRUPTED = "rqa: interrupted", 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"rqa: {message} (see rqa --help)\n")


def delay(text: str) -> int | str:
    return text if text == "auto" else int(text)


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="rqa",
        description="Recurrence quantification of a series (text, CSV, .npy) or of every pixel "
        "of a cube (FITS, .npy). Under mpiexec the ranks share a cube.",
    )
    parser.add_argument("file", type=Path, metavar="FILE")

    add = parser.add_argument_group("analysis").add_argument
    add("-m", "--dim", type=int, help="embedding dimension (1)")
    add("-t", "--delay", type=delay, help="in samples (10), or auto: by mutual information")
    add("-e", "--threshold", type=float, help="radius in standard deviations (1)")
    add("--rate", type=float, help="choose the radius that gives this recurrence rate")
    add("--norm", choices=NORMS, help="distance between states (euclidean)")
    add("--min-line", type=int, help="shortest diagonal line (3)")
    add("--min-vertical", type=int, help="shortest vertical line (as --min-line)")
    add("--theiler", type=int, help="leave out points with |i - j| below this (1)")
    add("--theiler-scope", choices=THEILER_SCOPES, help="measures the window applies to (all)")
    add("--no-normalise", dest="normalise", action="store_false", help="radius in data units")
    add("--inclusive", action="store_true", help="states also recur at exactly the radius")
    add("--histograms", action="store_true", help="also L, L_max, ENTR, TT and V_max")
    parser.set_defaults(**{field.name: field.default for field in dataclasses.fields(Settings)})

    add = parser.add_argument_group("input").add_argument
    add("--column", help="column of a table: its name, or its number from 1")
    add("--decimal-comma", action="store_true", help="commas in a table are decimal marks")
    add("--encoding", default="utf-8-sig", help="encoding of a table (UTF-8)")
    add("--hdu", help="FITS extension, by name or number (the first with the most axes)")
    add("--axis", type=int, help="time axis in NumPy's order (0, the last axis in FITS)")

    add = parser.add_argument_group("output and resources").add_argument
    add("-o", "--output", type=Path, help="JSON for a series; FITS for maps (FILE-rqa.fits)")
    add("--plot", type=Path, help="figure to write: .png, .pdf or .svg")
    add("--overwrite", action="store_true", help="replace existing outputs")
    add("-q", "--quiet", action="store_true", help="no progress bar")
    add("--threads", type=int, help="threads per rank (its share of the cores)")
    add("--tile-samples", type=int, default=TILE_SAMPLES, help="samples read at once (2^25)")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    args = _parser().parse_args(argv)
    try:
        comm = parallel.world()
    except parallel.LaunchError as error:
        print(f"rqa: {error}", file=sys.stderr)
        return 2
    with after_signals({signal.SIGINT: _INTERRUPTED}):
        try:
            return _run(args, comm)
        except KeyboardInterrupt:
            return _fail(*_INTERRUPTED, comm)


def _run(args: argparse.Namespace, comm: Any) -> int:
    leads = comm is None or comm.rank == 0
    with contextlib.ExitStack() as stack:
        problem = None
        try:
            data = _read(args, stack)
            settings = _settings(args, data)
            _check_outputs(args, is_series=len(data.shape) == 1)
        except _USER_ERRORS as error:
            problem = _describe(error, args.file)
        if comm is not None:  # so that all ranks stop, and one says why
            problem = next(filter(None, comm.allgather(problem)), None)
        if problem:
            if leads:
                print(problem, file=sys.stderr)
            return 1

        try:
            if len(data.shape) > 1:
                _map_cube(args, data, settings, comm)
            elif leads:
                _measure_series(args, data, settings)
        except _USER_ERRORS as error:
            return _fail(_describe(error, args.file), 1, comm)
    return 0


def _fail(line: str, code: int, comm: Any) -> int:
    """Print the line, and end the other ranks, which would wait for this one."""
    print(line, file=sys.stderr, flush=True)
    if comm is not None:
        parallel.abort(comm, code)
    return code


def _describe(error: Exception, path: Path) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"rqa: {error.filename}: {error.strerror}"
    return f"rqa: {path}: {' '.join(str(error).split()) or type(error).__name__}"


def _read(args: argparse.Namespace, stack: contextlib.ExitStack) -> Any:
    name = args.file.name.lower()
    if name.endswith((".npz", ".xls", ".xlsx", ".ods", ".h5", ".hdf5", ".mat")):
        raise ValueError("save this as text, CSV, .npy or FITS, which are the formats rqa reads")
    if not name.endswith((".npy", *files.FITS_SUFFIXES)):
        try:
            return read_text(args.file, args.column, args.decimal_comma, args.encoding)
        except LookupError as error:  # the codec registry's
            raise ValueError(error) from None
    if args.column is not None:
        raise ValueError("--column is for text and CSV files")

    hdu = int(args.hdu) if args.hdu and args.hdu.isdecimal() else args.hdu
    data = stack.enter_context(files.open_array(args.file, hdu))
    if len(data.shape) < 2 or (len(data.shape) == 2 and 1 in data.shape):
        return np.ravel(data[...])
    if len(data.shape) == 2 and args.axis is None:
        raise ValueError(
            f"shape {data.shape} is no series or cube; if one axis is time, pass --axis"
        )
    args.axis = np.lib.array_utils.normalize_axis_index(args.axis or 0, len(data.shape))
    if data.shape[args.axis] == 1:
        raise ValueError(f"axis {args.axis} of shape {data.shape} cannot be time: pass --axis")
    return data


def _settings(args: argparse.Namespace, data: Any) -> Settings:
    is_series = len(data.shape) == 1
    chosen = {field.name: getattr(args, field.name) for field in dataclasses.fields(Settings)}
    if args.delay == "auto":
        if not is_series:
            raise ValueError("--delay auto needs a single series")
        chosen["delay"] = choose_delay(data)
    settings = Settings(**chosen)
    settings.states(data.shape[0 if is_series else args.axis])
    if args.plot and len(data.shape) > 3:
        raise ValueError("--plot draws maps of one or two axes")
    return settings


def _check_outputs(args: argparse.Namespace, is_series: bool) -> None:
    """Refuse now what would fail, or destroy something, after the work is done."""
    if args.output is None and not is_series:
        args.output = Path(re.sub(r"(?i)(\.fits)?\.\w+$", "-rqa.fits", args.file.name))
    kinds = (".json",) if is_series else (".fits",)
    for path, suffixes in ((args.output, kinds), (args.plot, _PLOT_SUFFIXES)):
        if path is None:
            continue
        if path.suffix.lower() not in suffixes:
            raise ValueError(f"the name {path} must end in {' or '.join(suffixes)}")
        if path.exists() and (path.is_dir() or path.samefile(args.file)):
            raise ValueError(f"{path} is the input or a folder, and will not be replaced")
        if path.exists() and not args.overwrite:
            raise ValueError(f"{path} exists: choose another name, or pass --overwrite")
        if not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise ValueError(f"the folder {path.parent} does not exist or cannot be written to")


def _measure_series(args: argparse.Namespace, series: np.ndarray, settings: Settings) -> None:
    options = dataclasses.asdict(settings)
    if args.plot:  # first, since a matrix too large is refused
        from .plots import plot_series

        with files.replacing(args.plot) as path:
            plot_series(series, **options).savefig(path, dpi=150)
    result = measures(series, progress=not args.quiet, **options)
    chosen = {"delay": settings.delay} if args.delay == "auto" else {}
    for name, value in (result.as_dict() | chosen).items():
        print(f"{name:8}{value}")
    if args.output:
        with files.replacing(args.output) as path:
            files.write_measures(path, result, settings)


def _map_cube(args: argparse.Namespace, cube: Any, settings: Settings, comm: Any) -> None:
    result = maps(
        cube,
        axis=args.axis,
        threads=args.threads,
        comm=comm,
        progress=not args.quiet,
        tile_samples=args.tile_samples,
        **dataclasses.asdict(settings),
    )
    if comm is not None and comm.rank > 0:
        return
    with files.replacing(args.output) as path:
        files.write_maps(path, result, settings)
    print(
        f"{args.output}: {result.rr.size} pixels of {cube.shape[args.axis]} samples, "
        f"{np.isnan(result.rr).sum()} constant or empty (NaN)"
    )
    if args.plot:
        from .plots import plot_maps

        with files.replacing(args.plot) as path:
            plot_maps(result).savefig(path, dpi=150)
