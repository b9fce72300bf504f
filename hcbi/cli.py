"""The `hcbi` command. The library is imported only once the arguments are parsed."""

import argparse
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import hcbi
from hcbi.errors import InputError
from hcbi.ranks import leads, together, world

#: The flags that set one key of the settings file, by its table.
_FLAGS = {
    "": ("methods", "seed"),
    "preparation": ("frames", "bin"),
    "search": ("false_alarm", "inner", "outer"),
    "inference": ("preset", "scheme"),
}
_SIMULATION = {
    "frames": (int, "how many (600)"),
    "seed": (int, "of the turbulence, the noise and the layout (1)"),
    "side": (int, "of a frame, in pixels (200)"),
    "layout": (str, "of companions: none, demo, paper, ladder or rqa (none)"),
    "seeing": (float, "in arcseconds at 500 nm (0.85)"),
    "wind": (float, "factor on the layers' 9, 16 and 28 m/s (1)"),
    "boiling": (float, "share of the turbulence that decays in place (0.3)"),
    "bursts": (float, "of bad seeing, per second (0)"),
    "burst_seeing": (float, "factor on the seeing in a burst (2)"),
    "modes": (int, "that the adaptive optics correct (500)"),
    "static": (float, "aberration in those modes, in nm rms (65)"),
    "polish": (float, "finer static aberration, in nm rms (30)"),
    "jitter": (float, "amplitude of the vibration, in mas (12)"),
    "photons": (float, "electrons per frame from the star (1.4e5)"),
    "vanes": (float, "width in cm of two vanes that the instrument does not mention (0)"),
    "scintillation": (float, "relative variance of the intensity in the pupil (0)"),
    "exposure": (float, "in ms (the instrument's frame time)"),
    "rotation": (float, "of the field, in degrees per second (0)"),
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command. The exit code is 2 for bad input, 1 for a file error, 130 if interrupted."""
    try:
        options = _parser().parse_args(arguments)
        words = options.command(options)
    except InputError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"{error.filename or 'cannot read or write'}: {error.strerror or error}", 1)
    except KeyboardInterrupt:
        return _fail("interrupted; the same command resumes", 130)
    if leads(world()):
        encoding = sys.stdout.encoding or "utf-8"
        with suppress(BrokenPipeError):
            print(words.encode(encoding, "replace").decode(encoding), flush=True)
    return 0


def _run(options: argparse.Namespace) -> str:
    from hcbi.pipeline import run
    from hcbi.settings import Settings

    settings = _settings(options, Settings())
    result = run(options.files, options.instrument, output=options.output, settings=settings)
    return _summary(result, options.output)


def _demo(options: argparse.Namespace) -> str:
    from hcbi.pipeline import DEMO_SETTINGS, demo

    result = demo(options.output, _settings(options, DEMO_SETTINGS))
    picture = options.output / "pictures" / "candidates.png"
    return f"{_summary(result, options.output)}\nPicture of this simulated sequence: {picture}"


def _contrast(options: argparse.Namespace) -> str:
    from hcbi.pipeline import measure_contrast
    from hcbi.report.text import aligned, curve_rows
    from hcbi.settings import QUICK, Settings

    result = measure_contrast(
        options.files,
        options.instrument,
        output=options.output,
        settings=_settings(options, Settings(methods=QUICK)),
        rounds=options.rounds,
    )
    return f"{aligned(curve_rows(result.curves))}\n\nPicture: {options.output / 'contrast.png'}"


def _compare(options: argparse.Namespace) -> str:
    from hcbi.instrument import load_instrument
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
    )
    return _summary(result, options.output)


def _simulate(options: argparse.Namespace) -> str:
    from hcbi.instrument import load_instrument
    from hcbi.simulate import Simulation, simulate, write_observation

    simulation = Simulation(companions=tuple(options.companion), **_given(options, _SIMULATION))
    instrument, paths = load_instrument(options.instrument), {}
    frames = Path(str(options.output).removesuffix(".fits") + ".fits")
    with together(world()):
        if frames.exists() and not options.overwrite:
            raise InputError(f"{frames} exists already; --overwrite replaces it")
        if leads(world()):
            made = simulate(simulation, instrument, keep_phase=options.save_phase, progress=True)
            paths = write_observation(made, frames, overwrite=options.overwrite)
    return "\n".join(f"{part}: {path}" for part, path in paths.items())


def _settings(options: argparse.Namespace, defaults: Any) -> Any:
    """The defaults, under the settings file, under the flags."""
    from hcbi.settings import load_settings, updated

    tables = {table: _given(options, keys) for table, keys in _FLAGS.items()}
    settings = load_settings(options.config, defaults) if options.config else defaults
    return updated(settings, tables.pop("") | tables)


def _given(options: argparse.Namespace, keys: Any) -> dict[str, Any]:
    return {key: value for key in keys if (value := getattr(options, key, None)) is not None}


def _summary(result: Any, output: Path) -> str:
    from hcbi.report.text import summary

    return f"{summary(result.findings, result.notes)}\n\nReport: {output / 'report.html'}"


def _fail(message: str, code: int) -> int:
    """Print one line for the whole job, and end every rank."""
    comm, line = world(), "hcbi: " + " ".join(message.splitlines())
    if comm is not None:
        everyone, deadline = comm.Ibarrier(), time.monotonic() + 10
        while not everyone.Test():
            if time.monotonic() > deadline:
                # The other ranks did not fail, and would wait for this one for ever.
                print(line, file=sys.stderr, flush=True)
                comm.Abort(code)
            time.sleep(0.01)
    if leads(comm):
        print(line, file=sys.stderr, flush=True)
    return code


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see {self.prog} --help")


def _numbers(form: str) -> dict[str, Any]:
    """The options of a flag that takes numbers in the given form, such as X,Y."""

    def parse(text: str) -> tuple[float, ...]:
        try:
            return tuple(float(n) for n, _ in zip(text.split(","), form.split(","), strict=True))
        except ValueError:
            raise argparse.ArgumentTypeError(f"{text!r} is not of the form {form}") from None

    return {"type": parse, "metavar": form}


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="hcbi",
        description="Find faint companions in fast sequences of adaptive-optics frames.",
    )
    parser.add_argument("--version", action="version", version=f"hcbi {hcbi.__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Any, words: str, output: str = "DIR") -> Any:
        sub = commands.add_parser(function.__name__[1:], help=words, description=words)
        sub.set_defaults(command=function)
        where = (
            "the folder for the results" if output == "DIR" else "writes NAME.fits and its truth"
        )
        sub.add_argument("-o", "--output", type=Path, required=True, metavar=output, help=where)
        return sub.add_argument

    run = command(_run, "take frames to maps, candidates and a report")
    demo = command(_demo, "simulate 100 frames with five companions, and run on them")
    simulate = command(_simulate, "simulate a sequence of adaptive-optics frames", "NAME")
    contrast = command(_contrast, "measure contrast curves by injection and recovery")
    compare = command(_compare, "combine and search maps made earlier or by other software")

    instrument = {"metavar": "FILE", "help": "an instrument file, or the preset forerunner"}
    for add in (run, contrast):
        add("files", nargs="+", metavar="FRAMES", help="FITS cubes that follow one another")
        add("--instrument", required=True, **instrument)
        add("--frames", metavar="A:B", help="take frames A to B - 1, counted from 0 (all)")
        add("--bin", type=int, metavar="N", help="bin N x N pixels (1)")
    for add in (run, demo, contrast):
        default = "all but hcbi" if add is contrast else "all"
        methods = f"of mean, sfi, dark-speckle, rr, det, lam, hcbi ({default})"
        add("--methods", metavar="A,B", help=methods)
        add("--seed", type=int, metavar="N", help="of HCBI and of the injected probes (0)")
        add("--preset", choices=["default", "paper"], help="HCBI's model and schedule")
        add("--scheme", choices=["mgvi", "geovi", "map"], help="HCBI's way to the posterior")
    for add in (run, demo, contrast, compare):
        add("--config", metavar="FILE", help="a TOML settings file, which flags override")
        add("--false-alarm", type=float, metavar="P", help="accepted for the whole field (0.01)")
        add("--inner", type=float, metavar="MAS", help="the least separation searched")
        add("--outer", type=float, metavar="MAS", help="the greatest separation searched")
    contrast("--rounds", type=int, default=24, metavar="N", help="of injection per method (24)")

    compare("files", nargs="+", metavar="MAP", help="FITS images, higher at a companion")
    compare("--instrument", metavar="FILE", help="gives lambda/D, for maps that do not state it")
    compare("--resolution", type=float, metavar="MAS", help="lambda/D, in place of an instrument")
    compare("--pixel-scale", type=float, metavar="MAS", help="for maps with no WCS")
    compare("--star", help="its pixel, counted from 0, for maps with no CRPIX", **_numbers("X,Y"))

    simulate("--instrument", default="forerunner", **instrument)
    for name, (kind, words) in _SIMULATION.items():
        simulate(
            "--" + name.replace("_", "-"), type=kind, metavar=kind.__name__.upper(), help=words
        )
    one_more = "add one, in mas; write --companion=-150,40,1e-3 if DX is negative"
    simulate(
        "--companion", action="append", default=[], help=one_more, **_numbers("DX,DY,CONTRAST")
    )
    simulate("--save-phase", action="store_true", help="also write the true wavefronts")
    simulate("--overwrite", action="store_true", help="replace existing files")
    return parser
