"""The `hcbi` command. The library is imported only once the arguments are parsed."""

import argparse
import sys
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from hcbi._runtime import stopping
from hcbi._runtime.mpi import leads, together, world
from hcbi.cli.arguments import FLAGS, SIMULATION, make_parser
from hcbi.errors import InputError


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. Exit codes: 1 for a file error, 2 for bad input, 75 and 130 if stopped."""
    try:
        options = make_parser().parse_args(arguments)
    except InputError as error:
        return _fail(str(error), 2)
    with stopping.deadline():
        return _execute(options)


def _execute(options: argparse.Namespace) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _warn
            words = _COMMANDS[options.command](options)
    except InputError as error:
        return _fail(str(error), 2)
    except MemoryError as error:
        cause = f" ({error})" if str(error) else ""
        return _fail(f"out of memory{cause}; take fewer frames or pixels, or allow more memory", 2)
    except InterruptedError:
        return _fail(*stopping.STOPPED)
    except OSError as error:
        return _fail(f"{error.filename or 'cannot read or write'}: {error.strerror or error}", 1)
    except KeyboardInterrupt:
        return _fail(*stopping.INTERRUPTED)
    if leads(world()):
        encoding = sys.stdout.encoding or "utf-8"
        with suppress(BrokenPipeError):
            print(words.encode(encoding, "replace").decode(encoding), flush=True)
    return 0


@stopping.on_signals()
def _run(options: argparse.Namespace) -> str:
    from hcbi._runtime.memory import import_for_good

    import_for_good("hcbi.pipeline")
    from hcbi.observations.forecast import forecast
    from hcbi.pipeline import run, run_part
    from hcbi.settings import Settings

    inputs = options.files, options.instrument
    more = {"settings": _settings(options, Settings()), "calibrator": options.calibrator}
    if "hcbi" in more["settings"].methods:
        import_for_good("hcbi.inference.stages")
    if options.dry_run:
        return str(forecast(*inputs, **more))
    if options.output is None:
        raise InputError("give the folder for the results with -o DIR; see hcbi run --help")
    if options.part:
        part, parts = options.part
        run_part(*inputs, output=options.output, part=part, parts=parts, **more)
        return f"Part {part} of {parts} is done. The same command without --part joins all parts."
    return _summary(run(*inputs, output=options.output, **more), options.output)


def _join(options: argparse.Namespace) -> str:
    from hcbi.pipeline import join

    return _summary(join(options.output), options.output)


def _demo(options: argparse.Namespace) -> str:
    from hcbi.pipeline import DEMO_SETTINGS, demo

    result = demo(options.output, _settings(options, DEMO_SETTINGS))
    picture = options.output / "pictures" / "candidates.png"
    return f"{_summary(result, options.output)}\nPicture of this simulated sequence: {picture}"


@stopping.on_signals()
def _contrast(options: argparse.Namespace) -> str:
    from hcbi.observations.contrast import measure_contrast
    from hcbi.report.text import aligned, curve_rows
    from hcbi.settings import Settings

    result = measure_contrast(
        options.files,
        options.instrument,
        output=options.output,
        settings=_settings(options, Settings()),
        calibrator=options.calibrator,
        rounds=options.rounds,
    )
    return f"{aligned(curve_rows(result.curves))}\n\nPicture: {options.output / 'contrast.png'}"


def _prior(options: argparse.Namespace) -> str:
    from hcbi.frames.recording import Recording
    from hcbi.inference import draw_prior
    from hcbi.report.plots import png
    from hcbi.report.reconstruction import prior_figure
    from hcbi.settings import Settings

    settings = _settings(options, Settings())
    recording = Recording.shared(options.files, options.instrument, settings.preparation, world())
    with together(world()):
        if leads(world()):
            if options.output.exists():
                raise InputError(f"{options.output} exists already")
            span = recording.span[: settings.segments.length]
            sequence = recording.load(span.start, span.stop)
            draws = draw_prior(
                sequence, settings.inference, count=options.count, seed=settings.seed
            )
            options.output.write_bytes(png(prior_figure(draws)))
    return f"Picture: {options.output}"


def _compare(options: argparse.Namespace) -> str:
    from hcbi.instrument import load_instrument
    from hcbi.instrument.diffraction import core_width
    from hcbi.pipeline import compare_maps
    from hcbi.settings import Settings

    instrument = options.instrument and load_instrument(options.instrument)
    result = compare_maps(
        options.files,
        output=options.output,
        search=_settings(options, Settings()).search,
        resolution=instrument.resolution if instrument else options.resolution,
        pixel_scale=options.pixel_scale,
        star=options.star,
        core_width=core_width(instrument) if instrument else None,
    )
    return _summary(result, options.output)


def _simulate(options: argparse.Namespace) -> str:
    from hcbi.instrument import load_instrument
    from hcbi.simulate import Simulation, simulate, write_observation

    sources = {"companions": options.companion, "line_emitters": options.line_emitters}
    simulation = Simulation(**sources, **_given(options, SIMULATION))
    instrument, paths = load_instrument(options.instrument), {}
    frames = Path(str(options.output).removesuffix(".fits") + ".fits")
    with together(world()):
        if frames.exists() and not options.overwrite:
            raise InputError(f"{frames} exists already; --overwrite replaces it")
        if leads(world()):
            made = simulate(simulation, instrument, keep_phase=options.save_phase, progress=True)
            paths = write_observation(made, frames, overwrite=options.overwrite)
    return "\n".join(f"{part}: {path}" for part, path in paths.items())


_COMMANDS = {
    f.__name__[1:]: f for f in (_run, _join, _demo, _contrast, _compare, _prior, _simulate)
}


def _settings(options: argparse.Namespace, defaults: Any) -> Any:
    """The defaults, under the settings file, under the flags."""
    from hcbi.settings import load_settings, updated

    tables = {table: _given(options, keys) for table, keys in FLAGS.items()}
    settings = load_settings(options.config, defaults) if options.config else defaults
    return updated(settings, tables.pop("") | tables)


def _given(options: argparse.Namespace, keys: Any) -> dict[str, Any]:
    return {key: value for key in keys if (value := getattr(options, key, None)) is not None}


def _summary(result: Any, output: Path) -> str:
    from hcbi.report.text import summary

    return f"{summary(result.findings, result.notes)}\n\nReport: {output / 'report.html'}"


def _warn(message: Warning | str, *_: Any, **__: Any) -> None:
    if leads(world()):
        print(f"hcbi: warning: {message}", file=sys.stderr, flush=True)


def _fail(message: str, code: int) -> int:
    """Print one line for the whole job, and end every rank."""
    comm, line = None, "hcbi: " + " ".join(message.splitlines())
    with suppress(InputError):  # Tasks that MPI cannot join each speak for themselves.
        comm = world()
    if comm is not None:
        from rqa.parallel import abort

        everyone, deadline = comm.Ibarrier(), time.monotonic() + 10
        while not everyone.Test():
            if time.monotonic() > deadline:
                # The other ranks did not fail, and would wait for this one for ever.
                print(line, file=sys.stderr)
                abort(comm, code)
            time.sleep(0.01)
    if leads(comm):
        print(line, file=sys.stderr, flush=True)
    return code
