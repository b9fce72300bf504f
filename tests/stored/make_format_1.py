"""Write format-1.tar.xz. Run it in an empty folder, with hcbi of commit 380da11 installed."""

import itertools
import shutil
import tarfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from astropy.io import fits

import hcbi
from hcbi.inference import checkpoint
from hcbi.instrument import PRESETS
from hcbi.simulate import Simulation, simulate

camera = replace(PRESETS["forerunner"], pixel_scale=7.46, read_noise=3.0)
air = Simulation(frames=48, side=22, seed=6, seeing=0.6, companions=((44, 26, 0.1),))
for number, cube in enumerate(simulate(air, camera).frames.reshape(3, 16, 22, 22)):
    fits.writeto(f"cube{number}.fits", cube)
Path("instrument.toml").write_text(camera.to_toml())

inference = hcbi.Inference(effort=0.5, attempts=1, sampling_steps=4)
segments = hcbi.Segments(length=24, pilot_every=1)
settings = hcbi.Settings(methods="sfi,hcbi", inference=inference, segments=segments)
checkpoint.PAUSE_SECONDS, save = 0, checkpoint.Checkpoint.save


def run(name, cubes, *, killed=lambda state, saves: False):
    count = itertools.count(1)

    def save_and_stop(self, state):
        save(self, state)
        if killed(state, next(count)):
            raise KeyboardInterrupt

    checkpoint.Checkpoint.save = save_and_stop
    files = [f"cube{number}.fits" for number in range(cubes)]
    with suppress(KeyboardInterrupt):
        hcbi.run(files, "instrument.toml", output=name, settings=settings)
    shutil.rmtree(f"{name}/pictures", ignore_errors=True)
    Path(name, "report.html").unlink(missing_ok=True)
    record = Path(name, "record/run.json")
    record.write_text(record.read_text().replace(f"{Path.cwd()}/", ""))


run("finished", 1)
run("searching", 1, killed=lambda state, _: state.get("tally", {}).get("count"))
run("searched", 1, killed=lambda state, _: "start" in state)
first_done = Path("half/segments/00000000-00000024.h5").exists
run("half", 3, killed=lambda state, _: first_done() and state["tally"]["round"] > 2)
with tarfile.open("format-1.tar.xz", "w:xz") as archive:
    for path in sorted(set(Path().iterdir()) - {Path("format-1.tar.xz")}):
        archive.add(
            path, filter=lambda info: info.replace(deep=False, uid=0, gid=0, uname="", gname="")
        )
