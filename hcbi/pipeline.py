"""What the commands do: `run`, `run_part`, `join`, `demo` and `compare_maps`.

Under MPI every rank calls them with the same arguments and gets the same result.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hcbi._runtime.locks import locked
from hcbi._runtime.mpi import from_lead, leads, together, world
from hcbi._runtime.storage import digest
from hcbi.compare import Search, assess, snr_map
from hcbi.compare.stored import read_detections
from hcbi.errors import InputError
from hcbi.frames import Preparation, Sequence, prepare
from hcbi.frames.recording import FilePath, Frames, Recording
from hcbi.instrument import PRESETS, Instrument
from hcbi.methods import Method
from hcbi.observations import calibrator as calibration
from hcbi.observations.folder import Folder
from hcbi.observations.job import FINDINGS_FILES, Job
from hcbi.observations.join import join_segments
from hcbi.observations.opening import files_of_run, learn_optics, open_run, reopen_run, started
from hcbi.observations.plan import Plan
from hcbi.observations.publishing import join_and_publish, previewer, publish
from hcbi.observations.result import Result
from hcbi.observations.segment import analyse_in_turn
from hcbi.observations.store import Store
from hcbi.settings import Settings
from hcbi.simulate import Simulation, simulate, write_observation

DEMO_FILES = ("simulated.fits", "simulated.truth.json", "simulated.instrument.toml")
DEMO = Simulation(frames=100, layout="demo")
DEMO_SETTINGS = Settings(preparation=Preparation(bin=2))


def run(
    frames: Frames,
    instrument: Instrument | FilePath | None = None,
    *,
    output: FilePath,
    settings: Settings | None = None,
    own_methods: Mapping[str, Method] | None = None,
    calibrator: Frames | None = None,
    title: str | None = None,
) -> Result:
    """Take frames to maps, candidates and a report.

    Frames beyond ``settings.segments.length``, or with pauses or parallactic angles, are analysed
    in segments and joined.

    Parameters
    ----------
    frames : path, iterable of paths, array, or Sequence
        Files or folders of frames, raw frames (time, y, x) in ADU, or frames that are prepared.
    instrument : Instrument or path, optional
        Or the name of a preset. A Sequence brings its own.
    output : path
        The folder for the results. The same call resumes or reruns in it, and one with more frames
        at the end adds them. Any other is refused.
    settings : Settings, optional
    own_methods : mapping of str to Method, optional
        Further methods by name. Each takes a Sequence and returns an image.
    calibrator : like `frames`, optional
        Frames of another star, from which HCBI learns the static aberration first.
    title : str, optional
        Names the data in the report. By default the names of the files.

    Raises
    ------
    InputError
        For bad input, or a folder that is not this job's. Nothing is written then.
    """
    comm, settings = world(), settings or Settings()
    # Open the files, check the job on some of the frames, and cut them into segments.
    job, plan, star = open_run(frames, instrument, output, settings, own_methods, calibrator, comm)
    job.title = title
    with started(job, plan):
        # Another star's frames may teach HCBI the optics.
        learned = learn_optics(job, plan, star)
        # Each segment's frames are prepared, and every method makes a map of them.
        outcomes = Store(job.path, plan).analysed(learned, comm, previewer(job, plan))
        # The maps are added up, combined and searched, and the report is written.
        return join_and_publish(job, plan, outcomes)


def run_part(
    frames: Frames,
    instrument: Instrument | FilePath | None = None,
    *,
    output: FilePath,
    part: int,
    parts: int,
    settings: Settings | None = None,
    own_methods: Mapping[str, Method] | None = None,
    calibrator: Frames | None = None,
) -> None:
    """Do the segments of `part`, counted from 0, out of so many `parts`, and join nothing.

    The other arguments are those of `run`, which then finishes the job. Parts may run at once.
    """
    settings, comm = settings or Settings(), world()
    if not 0 <= part < parts:
        raise InputError(f"there is no part {part} of {parts}; they are counted from 0")
    from_lead(comm, Folder(output, {}, files_of_run(settings)).check_names)
    with ExitStack() as running:
        # In turn, so that only the first part has to open the files.
        with ExitStack() as turn:
            from_lead(comm, turn.enter_context, locked(Path(output, "record/.planning")))
            inputs = frames, instrument, output, settings, own_methods, calibrator
            job, plan, star = open_run(*inputs, comm)
            running.enter_context(started(job, plan, shared=True))
        Store(job.path, plan).work(learn_optics(job, plan, star), slice(part, None, parts), comm)


def join(output: FilePath) -> Result:
    """Join the segments that have finished in the folder of a `run`, which may still be going."""
    with threadpool_limits(1):
        job, plan = reopen_run(output, world())
        return join_and_publish(job, plan, Store(job.path, plan).outcomes())


def detect(
    sequence: Sequence,
    settings: Settings | None = None,
    *,
    own_methods: Mapping[str, Method] | None = None,
    calibrator: Sequence | None = None,
) -> Result:
    """What `run` finds in a prepared sequence, with no files written."""
    settings, own, comm = settings or Settings(), own_methods or {}, world()
    recording = Recording.shared(sequence, None, settings.preparation, comm)
    plan = Plan.shared(recording, settings, own, comm)
    star = calibrator and calibration.load(calibrator, None, settings, comm)[0]
    with threadpool_limits(1):
        learned = calibration.learn(star, settings, None, comm)
        return join_segments(plan, analyse_in_turn(plan, comm, learned=learned)).result


def demo(output: FilePath, settings: Settings = DEMO_SETTINGS) -> Result:
    """Simulate 100 frames with five companions and `run` on them. The frames are saved too."""
    comm, instrument = world(), PRESETS["forerunner"]
    with together(comm):
        Folder(output, {}, files_of_run(settings) + DEMO_FILES).check_names()
    observation = simulate(DEMO, instrument, progress=leads(comm))
    sequence = prepare(observation.frames, instrument, settings.preparation)
    title = f"Simulated sequence with {len(observation.companions)} companions"
    result = run(sequence, output=output, settings=settings, title=title)
    with together(comm):
        if leads(comm):
            write_observation(observation, Path(output, "simulated"), overwrite=True)
    return result


def compare_maps(
    paths: Iterable[FilePath],
    *,
    output: FilePath,
    search: Search | None = None,
    resolution: float | None = None,
    pixel_scale: float | None = None,
    star: tuple[float, float] | None = None,
    core_width: float | None = None,
) -> Result:
    """Combine and search maps that were made earlier or by other software.

    Parameters
    ----------
    paths : iterable of paths
        FITS images in one orientation, higher where a companion is more likely.
    output : path
    search : Search, optional
    resolution, pixel_scale : float, optional
        λ/D and the pixel scale in mas, for the maps that do not state them.
    star : (float, float), optional
        The star's pixel (x, y), counted from 0, whatever the headers say. Beside maps from
        elsewhere, hcbi's own keep their star.
    core_width : float, optional
        The FWHM of the PSF in λ/D, if no map states it. By default that of a clear pupil.
    """
    paths, search, comm = list(paths), search or Search(), world()
    geometry = {"resolution": resolution, "pixel_scale": pixel_scale, "star": star}
    for name, value in (("resolution", resolution), ("pixel scale", pixel_scale)):
        if value is not None and not 0 < value < np.inf:
            raise InputError(f"the {name} must be a positive number of mas, not {value}")
    with together(comm):
        detections, skipped = read_detections(paths, **geometry, core_width=core_width)
        settings = geometry | asdict(search)
        described = {"command": "compare", "data": {"maps": list(map(digest, paths))}} | settings
        folder = Folder(output, described, (*FINDINGS_FILES, "small-sample"))
        folder.check()
    note = f"Left out, as made from other maps or by a failed search: {', '.join(skipped)}."
    result = Result(assess(detections, search), (note,) if skipped else ())
    listing = "".join(f"{key} = {value}\n" for key, value in settings.items() if value is not None)
    job = Job(folder, paths, {"settings.txt": listing}, comm)
    with job.started():
        publish(job, result)
        for name, detection in result.findings.detections.items():
            job.on_lead(snr_map(detection.snr).write, job.path / "small-sample" / f"{name}.fits")
    return result
