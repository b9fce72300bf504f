"""What both papers' scripts share: the command line, the frames and the output folder."""

import argparse
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from astropy.table import Table
from matplotlib.figure import Figure
from numpy.typing import NDArray

import hcbi
from hcbi.frames import count_frames, crop, resample
from hcbi.simulate import simulate, write_observation

FORERUNNER = hcbi.load_instrument("forerunner")


@dataclass(frozen=True)
class Study:
    """Frames of a lone star, of which the first `count` are used, and a folder for the results."""

    path: Path
    instrument: hcbi.Instrument
    preparation: hcbi.Preparation
    count: int
    label: str
    output: Path
    quick: bool

    @property
    def zoom(self) -> float:
        """Separations grow with λ/D, and are the papers' at a zoom of one."""
        return self.instrument.resolution / FORERUNNER.resolution

    def load(self, start: int, stop: int) -> hcbi.Sequence:
        """Frames `start` to `stop` - 1, on the camera's own pixels."""
        preparation = replace(self.preparation, frames=f"{start}:{stop}", bin=1)
        return hcbi.load_sequence(self.path, self.instrument, preparation)

    def save(self, name: str, figure: Figure) -> None:
        """Write a figure that says where its frames came from."""
        figure.supxlabel(self.label, fontsize="medium", color="darkred", parse_math=False)
        figure.savefig(self.output / f"{name}.png", dpi=80 if self.quick else 200)

    def tabulate(self, name: str, columns: Table | list[dict] | dict) -> None:
        """Write and print a table."""
        table = Table(columns, meta={"format": 1, "frames": self.label})
        for column in table.itercols():
            column.format = ".3g" if column.dtype.kind == "f" else None
        table.write(self.output / f"{name}.ecsv", overwrite=True)
        print(f"\n{name}: {self.label}", *table.pformat(max_lines=-1, max_width=-1), sep="\n")


def run(work: Callable[[Study], None], full: hcbi.Simulation, quick: hcbi.Simulation) -> None:
    """Do `work` on the frames that the command line names, or on one of the two stand-ins."""
    parser = argparse.ArgumentParser(description=work.__doc__)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    parser.add_argument("--quick", action="store_true", help="few frames, to try the script")
    parser.add_argument("--sequence", type=Path, metavar="FILE", help="frames of a lone star")
    parser.add_argument("--instrument", default="forerunner", help="a file, or a preset's name")
    parser.add_argument("--config", metavar="FILE", help="settings whose [preparation] is used")
    arguments = parser.parse_args()
    try:
        work(_study(arguments, quick if arguments.quick else full))
    except hcbi.InputError as error:
        parser.exit(2, f"{parser.prog}: {error}\n")


def _study(arguments: argparse.Namespace, stand_in: hcbi.Simulation) -> Study:
    output, path = arguments.output, arguments.sequence
    instrument = hcbi.load_instrument(arguments.instrument)
    settings = hcbi.load_settings(arguments.config) if arguments.config else hcbi.Settings()
    count = min(count_frames(path, settings.preparation), stand_in.frames) if path else None
    if count is not None and count < (fewest := min(100, stand_in.frames)):
        raise hcbi.InputError(f"{path} has {count} frames, and the figures need {fewest}")
    origin = str(path.resolve()) if path else None
    job = [origin, stand_in.frames, instrument.describe(), repr(settings.preparation)]
    _claim(output, json.dumps({"format": 1, "job": job}))
    label = f"Frames: {path.name}" if path else "SIMULATED stand-in, not the Gliese 777 frames"
    if not path:
        path = output / "stand-in.fits"
        # The instrument file is written last, so the frames beside it are whole.
        if not (path.exists() and path.with_suffix(".instrument.toml").exists()):
            write_observation(simulate(stand_in, instrument, progress=True), path, overwrite=True)
    label += "; planets injected" + "; quick run" * arguments.quick
    count = count or stand_in.frames
    return Study(path, instrument, settings.preparation, count, label, output, arguments.quick)


def _claim(output: Path, job: str) -> None:
    record = output / "study.json"
    try:
        output.mkdir(parents=True, exist_ok=True)
        others = set(output.iterdir()) - {record}
        if others and not (record.exists() and record.read_text() == job):
            raise hcbi.InputError(f"{output} holds the files of another job; use another folder")
        record.write_text(job)
    except OSError as error:
        raise hcbi.InputError(f"cannot write to {output}: {error.strerror}") from None


def with_planets(
    star: hcbi.Sequence, places: NDArray, contrasts: NDArray, seed: int = 0
) -> hcbi.Sequence:
    """The frames with planets at `places`, dx + i dy in mas, injected as both papers do it."""
    planets = [hcbi.Companion(z.real, z.imag, c) for z, c in zip(places, contrasts, strict=True)]
    return hcbi.inject(star, planets, seed=seed)


def binned(sequence: hcbi.Sequence, reach: float) -> hcbi.Sequence:
    """At most `reach` λ/D around the star, sampled as the Forerunner's frames binned by 2."""
    sampling = sequence.instrument.sampling
    side = 2 * min(round(reach * sampling), max(sequence.electrons.shape[1:]) // 2)
    coarse = 2 * int(np.rint(side / 4 * FORERUNNER.sampling / sampling))
    return resample(crop(sequence, side), min(coarse, side))
