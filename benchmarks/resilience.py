"""One small segmented HCBI job on several ranks, killed, signalled and short of disk space.

Each trial must end with the files of an undisturbed run, byte for byte.
"""

import argparse
import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from conditions import FORERUNNER, cached_file

from hcbi import Simulation

RESULTS = ("maps/hcbi.fits", "maps/combined.fits", "candidates.ecsv", "object.fits")
SETTINGS = """methods = "dark-speckle,hcbi"
[inference]
effort = 0.3
attempts = 1
sampling_steps = 4
[segments]
length = 40
pilot_every = 3
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("trials", nargs="*", default=["ranks", "signals", "kills", "disk"])
parser.add_argument("--mpiexec", default=Path(sys.executable).with_name("mpiexec"))
parser.add_argument("--small-disk", type=Path, help="an empty file system of about 20 MB to fill")
parser.add_argument("--folder", type=Path, default=tempfile.mkdtemp(), help="keeps the reference")
options = parser.parse_args()
camera = replace(FORERUNNER, pixel_scale=7.46, read_noise=3.0)
star = Simulation(frames=160, side=32, modes=100, seed=6, seeing=0.5, companions=((60, 30, 0.05),))
frames, folder = cached_file(star, camera), options.folder
(folder / "settings.toml").write_text(SETTINGS)
flags = "--instrument", frames.with_suffix(".instrument.toml"), "--config", folder / "settings.toml"


def start(output: Path, ranks: int = 0, **more) -> subprocess.Popen:
    launcher = [options.mpiexec, "-n", str(ranks)] * bool(ranks)
    command = [*launcher, sys.executable, "-m", "hcbi", "run", frames, *flags, "-o", output]
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, **streams, **more)


def finish(output: Path, words: str, ranks: int = 0) -> None:
    errors = (job := start(output, ranks)).communicate()[1]
    if job.returncode:
        raise SystemExit(errors)
    same = all((output / n).read_bytes() == (reference / n).read_bytes() for n in RESULTS)
    print(f"{words}: {'the same result' if same else 'ANOTHER RESULT'}", flush=True)


def wait_for_a_write(job: subprocess.Popen, output: Path) -> None:
    """Until the job has started in its folder."""
    since, listing = time.time(), output / "record/settings.toml"
    while job.poll() is None and not (listing.exists() and listing.stat().st_mtime > since):
        time.sleep(0.02)


def ranks() -> None:
    for count in (1, 2, 3, 4):
        finish(Path(tempfile.mkdtemp(dir=folder)), f"{count} rank(s)", count)


def signals() -> None:
    output, codes = Path(tempfile.mkdtemp(dir=folder)), []
    for count, number in ((0, signal.SIGTERM), (2, signal.SIGUSR1), (3, signal.SIGUSR1)):
        wait_for_a_write(job := start(output, count), output)
        time.sleep(0.1 * duration)
        job.send_signal(number)
        job.communicate()
        codes.append(job.returncode)
    finish(output, f"Stopped on 1, 2 and 3 ranks with the exit codes {codes}")


def kills() -> None:
    """Where a job ends before its kill, the next starts in a new folder."""
    rng, killed, output = random.Random(1), 0, Path(tempfile.mkdtemp(dir=folder))
    while killed < 20:
        wait_for_a_write(job := start(output), output)
        time.sleep(rng.uniform(0, 0.25 * duration))
        job.kill()
        job.communicate()
        killed += job.returncode == -signal.SIGKILL
        if job.returncode != -signal.SIGKILL or killed == 20:
            finish(output, f"After {killed} kills")
            output = Path(tempfile.mkdtemp(dir=folder))


def disk() -> None:
    """Without --small-disk, a limit on the size of files stands in for it."""
    output, lines = Path(tempfile.mkdtemp(dir=options.small_disk or folder)), []
    for room in (30_000, 500_000, 1_500_000):
        if options.small_disk:
            (output / "ballast").unlink(missing_ok=True)
            space = os.statvfs(output)
            (output / "ballast").write_bytes(bytes(space.f_bavail * space.f_frsize - room))
        job = start(output)
        if not options.small_disk:
            resource.prlimit(job.pid, resource.RLIMIT_FSIZE, (room, room))
        lines.append(f"{job.communicate()[1].splitlines()[-1]} (exit code {job.returncode})")
    (output / "ballast").unlink(missing_ok=True)
    finish(output, "\n".join([*lines, "With space again"]))


reference, began = folder / "reference", time.monotonic()
if not (reference / "report.html").exists():
    finish(reference, "Undisturbed")
    (folder / "seconds").write_text(str(time.monotonic() - began))
duration = float((folder / "seconds").read_text())
for trial in options.trials:
    {"ranks": ranks, "signals": signals, "kills": kills, "disk": disk}[trial]()
