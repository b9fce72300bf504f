"""What `hcbi contrast` does. Under MPI every rank calls, and gets the same result."""

import functools
from collections.abc import Mapping
from contextlib import suppress

from numpy.typing import NDArray
from tqdm import tqdm

from hcbi._runtime.mpi import from_lead, leads, share, world
from hcbi.compare import Detection, completeness
from hcbi.compare.sensitivity import with_sources
from hcbi.errors import InferenceError, InputError
from hcbi.frames.recording import FilePath, Frames, Recording
from hcbi.instrument import Instrument
from hcbi.methods import Method
from hcbi.observations.job import Job
from hcbi.observations.join import join_segments
from hcbi.observations.plan import Plan, check_still
from hcbi.observations.segment import analyse, hcbi_maps, reconstruct
from hcbi.report import plots
from hcbi.settings import QUICK, Settings

CONTRAST_FILES = ("contrast.ecsv", "completeness.ecsv", "injections.ecsv", "contrast.png")


def measure_contrast(
    frames: Frames,
    instrument: Instrument | FilePath | None = None,
    *,
    output: FilePath,
    settings: Settings | None = None,
    own_methods: Mapping[str, Method] | None = None,
    rounds: int = 24,
) -> completeness.Completeness:
    """Contrast curves and completeness of each method and of `combined`, by injection.

    The arguments are those of `run`, but the default methods are the quick ones. Each of `rounds`
    injects companions near a method's expected limit, and runs it and the search again. The frames
    are analysed in one piece, however many they are.
    """
    settings, own, comm = settings or Settings(methods=QUICK), own_methods or {}, world()
    if rounds < 1:
        raise InputError(f"rounds must be at least 1, not {rounds}")
    if settings.rotation.given:
        raise InputError(
            "contrast does not derotate; take --frames in which the field stands still"
        )
    recording = Recording.shared(frames, instrument, settings.preparation, comm)
    command = {"command": "contrast", "rounds": rounds, "own_methods": list(own)}
    job = Job.on_frames(command, recording, output, CONTRAST_FILES, settings, comm)
    plan = Plan(recording, settings, own, []).in_one_piece(comm)
    from_lead(comm, check_still, recording, settings, plan.sample)
    with job.started():
        first = analyse(plan, 0, comm, learned={})
        if "hcbi" in settings.methods and "hcbi" not in first.maps:
            raise InputError("HCBI did not find the wavefront; leave it out of the methods")
        findings = join_segments(plan, [(plan.segments[0], first)]).result.findings
        sequence, survey, grid = first.sequence, first.survey, first.average
        assert sequence and survey and grid

        def observe(
            names: list[str], places: NDArray, contrasts: NDArray, seed: int
        ) -> dict[str, Detection]:
            quick = [name for name in names if name != "hcbi"]
            seen = survey.again(quick, places, contrasts, seed=seed)
            detections = {name: detection.on(grid) for name, detection in seen.items()}
            if "hcbi" in names:
                injected = with_sources(sequence, places, contrasts, seed=seed)
                with suppress(InferenceError):
                    detections |= hcbi_maps(reconstruct(injected, settings, comm), grid)
            return {name: one for name, one in detections.items() if name in names}

        trials = [
            functools.partial(series.run, seed)
            for series in (
                completeness.Trials(findings, g, observe) for g in completeness.plan(findings)
            )
            for seed in range(settings.seed + 1, settings.seed + 1 + rounds)
        ]
        # HCBI needs all ranks in each round. Otherwise the ranks take a round each.
        team = None if "hcbi" in settings.methods else comm
        step, tables = team.size if team else 1, []
        quiet = None if leads(comm) else True
        for start in tqdm(range(0, len(trials), step), "injecting", unit="round", disable=quiet):
            tables += share(trials[start : start + step], team)
        result = completeness.Completeness.of(tables)
        picture = plots.png(plots.completeness(result, findings))
        contents = (result.curves, result.grid, result.injections, picture)
        for name, content in zip(CONTRAST_FILES, contents, strict=True):
            job.on_lead(job.folder.write, name, content)
    return result
