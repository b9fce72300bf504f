"""The analysis of one segment, boiled down to what the join needs: a small `State`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hcbi import inference
from hcbi._runtime.memory import release_memory
from hcbi._runtime.mpi import leads, together, world
from hcbi._runtime.storage import State
from hcbi.compare import Detection
from hcbi.compare.candidates import FITTED
from hcbi.compare.detection import FAILED
from hcbi.errors import InferenceError, InputError
from hcbi.methods import Method
from hcbi.methods.series import aligned_average, core_height, coverage, kept_frames
from hcbi.observations import analysis
from hcbi.observations.plan import Plan
from hcbi.settings import QUICK
from hcbi.skymap import SkyMap

if TYPE_CHECKING:
    from hcbi.inference.reconstruction import Reconstruction


def analyse(
    plan: Plan,
    index: int,
    own: Mapping[str, Method],
    comm: Any,
    *,
    pilot: State,
    checkpoint: Path | None = None,
    posterior: Path | None = None,
) -> State:
    """Run every method on a segment. All ranks of `comm` call, and get the same state.

    `pilot` is what another segment or a calibrator has learned, if anything: the fields of HCBI's
    `Pilot` under "hcbi", and the quick methods' "responses". A pilot segment hands its own on under
    "pilot". HCBI's files go into the folder `posterior`, if there is one. Frames that cannot be
    used give a state with only a "failure".
    """
    segment = plan.segments[index]
    settings = replace(plan.settings, seed=plan.seed(segment))
    try:
        with together(comm):
            sequence = plan.recording.load(segment.start, segment.stop)
        analysis.check(sequence, settings, own, comm)
    except InputError as error:
        return {"failure": str(error)}
    known = {name: unpacked(sky, name) for name, sky in pilot.get("responses", {}).items()}
    survey = analysis.survey(sequence, settings, own, comm, known=known)
    maps = survey.detections
    learned = {
        "responses": {n: packed(survey.maps[n].like(r)) for n, r in survey.responses.items()}
    }
    del survey  # with its cubes, before HCBI needs the memory
    if "hcbi" in settings.methods:
        release_memory()
    grid, kept = aligned_average(sequence), kept_frames(sequence)
    state: State = {
        "average": packed(grid),
        "coverage": packed(coverage(sequence)),
        "notes": " ".join(sequence.notes),
        "kept": int(kept.sum()),
        "core": float(core_height(sequence)[kept].mean(dtype=float)),
        "motion": float(np.sqrt(np.sum(sequence.shifts[kept] ** 2, 1).mean())),
    }
    try:
        fit = analysis.reconstruct(
            sequence, settings, checkpoint, comm, pilot=as_pilot(pilot), progress=leads(world())
        )
    except InferenceError:
        fit = None
    if fit:
        state |= _from_fit(fit, shown=index == 0)
        # Long exposures, which have no agreement, must each be set against any calibrator itself.
        if fit.pilot and not ("hcbi" in pilot and np.isnan(fit.agreement)):
            learned["hcbi"] = vars(fit.pilot)
        maps |= analysis.hcbi_detection(fit, grid) or {FAILED: analysis.hcbi_map(fit)}
        with together(comm):
            if posterior and leads(comm):
                fit.write(posterior)
    if not set(maps) - {FAILED}:
        maps |= analysis.survey(sequence, replace(settings, methods=QUICK), {}, comm).detections
    state["maps"] = {
        name: packed(one.snr, one.contrast_error) | {"tail": one.tail} for name, one in maps.items()
    }
    return state | ({"pilot": learned} if plan.pilot_of(index) == index else {})


def as_pilot(learned: State) -> Any:
    """HCBI's `Pilot` in what a segment or a calibrator has learned, or None."""
    return inference.Pilot(**learned["hcbi"]) if "hcbi" in learned else None


def packed(sky: SkyMap, error: SkyMap | None = None) -> State:
    """A map, and its error on the same grid, as arrays and numbers."""
    state = {"values": sky.values.astype(np.float32), "star": np.array(sky.star)}
    state |= {"error": error.values.astype(np.float32)} if error else {}
    return state | {"pixel_scale": sky.pixel_scale, "resolution": sky.resolution}


def unpacked(state: State, name: str, part: str = "values") -> SkyMap:
    """The map, or with `part` "error" its error, that was `packed`."""
    values, (x, y) = state[part].astype(float), state["star"].tolist()
    return SkyMap(values, state["pixel_scale"], (x, y), name, state["resolution"])


def detection(state: State, name: str) -> Detection:
    """A method's answer in the state of a segment."""
    stored = state["maps"][name]
    return Detection(unpacked(stored, name), unpacked(stored, name, "error"), stored["tail"])


def _from_fit(fit: "Reconstruction", *, shown: bool) -> State:
    state: State = {"agreement": fit.agreement}
    if fit.found:
        state["object"] = packed(fit.object, fit.object_std)
        state["sources"] = np.column_stack([np.array(fit.sources[name]) for name in FITTED])
    if shown:
        state["diagnostics"] = json.dumps(fit.diagnostics, default=lambda array: array.tolist())
        state["pictures"] = {
            n: np.frombuffer(png, np.uint8) for n, png in analysis.pictures(fit).items()
        }
    return state
