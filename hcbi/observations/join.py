"""From the segments' states to the findings of the whole observation."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from astropy.table import Table
from numpy.typing import NDArray

from hcbi._runtime.storage import State
from hcbi.compare import Detection, assess
from hcbi.compare.detection import FAILED
from hcbi.compare.regrid import regrid, sample
from hcbi.errors import InputError
from hcbi.instrument.diffraction import core_width
from hcbi.methods import Method
from hcbi.observations import analysis
from hcbi.observations.analysis import Result
from hcbi.observations.plan import Plan, Segment
from hcbi.observations.rotation.derotation import Orientation, turntable
from hcbi.observations.segment import detection, unpacked
from hcbi.observations.stacks import Mean, Sources, Stack, with_points
from hcbi.settings import METHODS
from hcbi.skymap import SkyMap

#: Twins of the candidates are injected into at most so many pilot segments.
TWIN_SEGMENTS = 4
COLUMNS = {
    "start": int,
    "stop": int,
    "angle_deg": float,
    "kept": int,
    "core": float,
    "motion_mas": float,
    "agreement": float,
    "weight": float,
    "left_out": str,
}


@dataclass(frozen=True, eq=False)
class Joined:
    """A `result`, with what else there is to write.

    Attributes
    ----------
    shown : dict
        Fields of the `Report`.
    failed : dict of str to Detection
        HCBI's map, if it found the wavefront in no segment.
    object : (SkyMap, SkyMap) or None
        HCBI's object and its standard deviation.
    """

    result: Result
    shown: dict[str, Any]
    failed: dict[str, Detection]
    object: tuple[SkyMap, SkyMap] | None


class Join:
    """Takes the states of a plan's segments one by one, in order. Some may be missing."""

    def __init__(self, plan: Plan, own: Mapping[str, Method]) -> None:
        self.plan, self.own, self.settings = plan, own, plan.settings
        self.stacks: dict[str, Stack] = {}
        self.means: dict[str, Mean] = {}
        self.members: dict[str, list[int]] = {}
        self.sources, self.first = Sources(), State()
        self.rows: list[tuple] = []
        self.pilots: list[Segment] = []
        self.note = ""

    def add(self, segment: Segment, state: State) -> None:
        """Derotate a segment's maps and add them."""
        facts = (state.get(name, np.nan) for name in ("core", "motion", "agreement"))
        self.rows.append((*segment[:3], state.get("kept", 0), *facts, 0, state.get("failure", "")))
        if "failure" in state:
            return
        orientation = Orientation(segment.angle, self.settings.rotation.mirrored)
        self.pilots += [segment] * ("pilot" in state)
        self.note = self.note or state["notes"]
        for name in state["maps"]:
            one = detection(state, name)
            if name not in self.stacks:
                self.stacks[name], self.members[name] = Stack(self._grid(one.snr)), []
            self.stacks[name].add(one, orientation)
            self.members[name].append(len(self.rows) - 1)
        self._add_mean(unpacked(state["average"], "average"), orientation)
        if "coverage" in state:
            self._add_mean(unpacked(state["coverage"], "coverage"), orientation)
        if "object" in state:
            self._add_mean(unpacked(state["object"], "object"), orientation)
            self._add_mean(unpacked(state["object"], "std", "error"), orientation)
            error = unpacked(state["maps"]["hcbi"], "hcbi", "error")
            self.sources.add(state["sources"], error, orientation)
        if "pictures" in state:
            self.first = {name: state[name] for name in ("pictures", "diagnostics")}

    def _grid(self, sky: SkyMap) -> SkyMap:
        sky = replace(sky, core_width=core_width(self.plan.recording.instrument))
        return turntable(sky) if self.settings.rotation.given else sky

    def _add_mean(self, sky: SkyMap, orientation: Orientation) -> None:
        # Splines of a higher order would ring about the star.
        self.means.setdefault(sky.method, Mean(self._grid(sky), order=1)).add(sky, orientation)

    def conclude(self) -> Joined:
        """Search the joined maps."""
        table = Table(rows=self.rows, names=list(COLUMNS), dtype=list(COLUMNS.values()))
        if not self.stacks:
            raise InputError(f"no segment could be used: {table['left_out'][0]}")
        names = [name for name in METHODS if name in self.stacks]
        if "hcbi" in names:
            # Quick methods that only stood in for HCBI in a few segments are not results.
            names = [name for name in names if name in self.settings.methods]
        names += sorted(set(self.stacks) - {*METHODS, FAILED})
        grid = self.means["average"].result()
        # Segments from before masks were kept have none.
        coverage = self.means["coverage"].result() if "coverage" in self.means else None
        coverage = (
            regrid(coverage, grid, order=1) if coverage else grid.like(np.ones_like(grid.values))
        )
        joined = {name: self.stacks[name].result() for name in names}
        detections = {name: one.on(grid) for name, (one, _) in joined.items()}
        error = detections["hcbi"].contrast_error if "hcbi" in names else None
        findings = assess(
            detections,
            self.settings.search,
            survey=Twins(
                self.plan, self.pilots, analysis.quick(self.settings, self.own), grid, coverage
            ),
            fitted=error and self.sources.result(error),
            seed=self.settings.seed,
        )
        best = max(findings.weights, key=lambda name: findings.weights[name])
        weights = self.stacks[best].weights
        table["weight"][self.members[best]] = np.divide(weights, sum(weights))
        table.meta["noise_excess"] = {name: excess for name, (_, excess) in joined.items()}
        shown = {
            "average": grid,
            "derotated": self.settings.rotation.given,
            "diagnostics": json.loads(self.first.get("diagnostics", "{}")),
            "fit_pictures": {n: png.tobytes() for n, png in self.first.get("pictures", {}).items()},
        }
        failed = {}
        if FAILED in self.stacks and not error:
            failed["hcbi"] = self.stacks[FAILED].result()[0].on(grid)
        result = Result(findings, self._notes(table), segments=table)
        sky = self._object(findings.candidates, error) if error else None
        return Joined(result, shown, failed, sky)

    def _object(self, candidates: Table, error: SkyMap) -> tuple[SkyMap, SkyMap]:
        """The segments' mean object, with the star and the joined candidates as points.

        Each segment's prior erases a source that it alone cannot show. The joined search does not.
        """
        rows = candidates[np.isfinite(candidates["snr_hcbi"])]
        places = np.append(0, rows["dx_mas"].value + 1j * rows["dy_mas"].value)
        sky = regrid(self.means["object"].result(), error, order=1)
        std = regrid(self.means["std"].result(), error, order=1)
        std = std.like(std.values / np.sqrt(len(self.sources.rows)), "hcbi")
        return (
            with_points(sky.like(sky.values, "hcbi"), places, np.append(1, rows["contrast"])),
            with_points(std, places[1:], rows["contrast_err"]),
        )

    def _notes(self, table: Table) -> tuple[str, ...]:
        plan, notes = self.plan, [self.note] * bool(self.note)
        out = table[table["left_out"] != ""]
        used, found = len(table) - len(out), len(self.sources.rows)
        if len(table) < len(plan.segments):
            notes.append(f"Only {len(table)} of {len(plan.segments)} segments have finished.")
        if len(out):
            first = f"frames {out['start'][0]}:{out['stop'][0]}: {out['left_out'][0]}"
            notes.append(f"Segments left out: {len(out)} of {len(table)}. The first is {first}.")
        if lost := len(plan.recording.span) - sum(s.stop - s.start for s in plan.segments):
            notes.append(f"{lost} frames were left out, at pauses or jumps of the angle.")
        if "hcbi" in self.settings.methods and found < used:
            missed = f"in {used - found} of {used} segments, which its map leaves out"
            notes.append(
                f"HCBI did not find the wavefront {missed}." if found else analysis.NOT_FOUND
            )
        if found and not np.nan_to_num(table["agreement"]).any():
            notes.append(analysis.UNTESTED)
        return tuple(notes)


@dataclass(frozen=True, eq=False)
class Twins:
    """Stands in for the `Survey` of a whole observation, by injecting into a few `segments`."""

    plan: Plan
    segments: list[Segment]
    methods: Mapping[str, Method]
    average: SkyMap
    coverage: SkyMap

    def rise(
        self, names: Iterable[str], places: NDArray, contrasts: NDArray, *, seed: int
    ) -> dict[str, SkyMap]:
        """As `Survey.rise`, on the sky's grid. Empty if the frames are no longer to be had."""
        plan, methods = self.plan, {name: self.methods[name] for name in names}
        count = min(len(self.segments), TWIN_SEGMENTS) if methods else 0
        means: dict[str, Mean] = {}
        for n in range(count):
            segment = self.segments[int((n + 0.5) / count * len(self.segments))]
            orientation = Orientation(segment.angle, plan.settings.rotation.mirrored)
            try:
                sequence = plan.recording.load(segment.start, segment.stop)
            except InputError:
                continue
            settings = replace(plan.settings, methods=(), seed=plan.seed(segment))
            survey = analysis.survey(sequence, settings, methods, None)
            at = orientation.to_frames(places)
            inside = np.isfinite(sample(survey.average, at, order=0))
            rise = survey.rise(methods, at[inside], contrasts[inside], seed=seed, turn=segment.turn)
            for name, sky in rise.items():
                means.setdefault(name, Mean(self.average)).add(sky, orientation)
            del sequence, survey
        return {name: mean.result() for name, mean in means.items()}
