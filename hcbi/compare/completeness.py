"""Contrast curves and completeness, by injecting companions and searching for them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from astropy.table import Table, vstack
from numpy.typing import NDArray
from scipy import optimize, special

from hcbi.compare.combination import combine
from hcbi.compare.findings import Findings, limit_map
from hcbi.compare.fitted import MATCH
from hcbi.compare.peaks import find_peaks
from hcbi.compare.significance import Significance
from hcbi.errors import InputError
from hcbi.methods.background import radial_profile
from hcbi.methods.probing import scatter_places
from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import sample

#: Contrasts are drawn within this factor of the expected limit, and never above the brightest.
SPREAD, BRIGHTEST = 2.5, 0.3
#: Injected companions are this many λ/D apart, so that they hardly raise one another's noise.
APART = 7.0
#: The innermost is at least so many λ/D from the star.
NEAREST = 1.3
#: The limits of companions that are injected together differ by at most this factor.
ZONE = 12
#: The ratio of a ring's outer radius to its inner one, and of a contrast bin's limits.
RING, BIN = 1.45, 10**0.125


class Trial(NamedTuple):
    """Companions for injection at `places`, dx + i dy in mas, and the `methods` to be run."""

    methods: list[str]
    places: NDArray
    contrasts: NDArray
    seed: int


@dataclass(frozen=True, eq=False)
class Completeness:
    """The outcome of injection and recovery; docs/detections.md explains the columns.

    Attributes
    ----------
    injections : astropy.table.Table
        One row for each companion and method.
    grid : astropy.table.Table
        The share recovered, in bins of separation and contrast.
    curves : astropy.table.Table
        The contrasts recovered half of the time and nine times in ten, with their errors, against
        separation.
    """

    injections: Table
    grid: Table
    curves: Table

    @classmethod
    def of(cls, trials: Iterable[Table]) -> Self:
        """Summarise the tables of `Trials.judge`."""
        injections = vstack(list(trials))
        if not len(injections):
            raise InputError("the searched field has no room to inject a companion")
        cells, curves = [], []
        for method in dict.fromkeys(injections["method"]):
            rows = injections[injections["method"] == method]
            separation, contrast, expected, found = (
                np.array(rows[name])
                for name in ("separation_mas", "contrast", "expected_limit", "recovered")
            )
            _, ring = np.unique(np.log(separation) // np.log(RING), return_inverse=True)
            step = np.log(contrast) // np.log(BIN)
            middles, width, covariance = _fit_recovery(np.log(contrast / expected), ring, found)
            for index, middle in enumerate(middles):
                here = ring == index
                radius, limit = (np.exp(np.log(v[here]).mean()) for v in (separation, expected))
                # Without both outcomes in a ring, the fit there would be a guess.
                half = limit * np.exp(middle) if 0 < found[here].sum() < here.sum() else np.nan
                excess = width * special.ndtri(0.9)
                slopes = (
                    np.eye(len(covariance))[1 + index]
                    + [[0], [excess]] * np.eye(len(covariance))[0]
                )
                values = half * np.exp([0, excess])
                errors = values * np.sqrt(np.sum(slopes @ covariance * slopes, 1))
                curves.append((method, radius, *values, here.sum(), found[here].sum(), *errors))
                for level in np.unique(step[here]):
                    cell = found[here & (step == level)]
                    cells.append((method, radius, BIN ** (level + 0.5), len(cell), cell.mean()))
        first, levels = ("method", "separation_mas"), ("contrast_50", "contrast_90")
        errs = (f"{level}_err" for level in levels)
        return cls(
            injections,
            Table(rows=cells, names=(*first, "contrast", "injected", "completeness")),
            Table(rows=curves, names=(*first, *levels, "injected", "recovered", *errs)),
        )


def plan(findings: Findings) -> list[list[str]]:
    """Groups of methods that share their injections. The first of each sets the contrasts."""
    limits = {
        name: np.ma.masked_invalid(limit_map(detection, findings.search).values)
        for name, detection in findings.detections.items()
    }
    limits = {name: limit for name, limit in limits.items() if limit.count()}
    groups: list[list[str]] = []
    for name, limit in limits.items():
        for group in groups:
            if abs(np.ma.median(np.ma.log(limit / limits[group[0]]))) < np.log(1.4):
                group.append(name)
                break
        else:
            groups.append([name])
    if not groups:
        raise InputError("none of the methods responds to an injected companion")
    return groups


@dataclass(frozen=True, eq=False)
class Trials:
    """Rounds of injection for a `group` of methods, judged by the noise models of `findings`.

    Those are the models that a lone companion would meet, since sources stay out of them.
    """

    findings: Findings
    group: list[str]

    @cached_property
    def limits(self) -> dict[str, SkyMap]:
        """Where each method is expected to reach its threshold."""
        findings = self.findings
        return {name: limit_map(findings.detections[name], findings.search) for name in self.group}

    @cached_property
    def models(self) -> dict[str, Significance]:
        detections, search = self.findings.detections, self.findings.search
        return {n: Significance(detections[n], search.field(detections[n].snr)) for n in self.group}

    @cached_property
    def shares(self) -> dict[str, NDArray]:
        """Each method's share in the combined map."""
        return combine({n: self.findings.detections[n] for n in self.findings.weights}).shares

    def judge(self, trial: Trial, rises: Mapping[str, SkyMap]) -> Table:
        """Note which companions each method recovers, if they raise its map by these contrasts."""
        search, lead = self.findings.search, self.limits[self.group[0]]
        places, contrasts, detections = trial.places, trial.contrasts, {}
        changes = {name: np.nan_to_num(rise.values) for name, rise in rises.items()}
        if "combined" in self.group:
            changes["combined"] = sum(np.nan_to_num(self.shares[n]) * x for n, x in changes.items())
        for name in set(self.group) & set(changes):
            plain = self.findings.detections[name]
            assert plain.contrast_error
            raised = plain.snr.values + changes[name] / plain.contrast_error.values
            detections[name] = replace(plain, snr=plain.snr.like(raised), patches=())
        tables = []
        for name in self.group:
            peaks = []
            if (seen := detections.get(name)) is not None:
                field, risk = search.field(seen.snr), search.false_alarm
                peaks = find_peaks(seen, self.models[name], field, false_alarm=risk)
            misses = abs(places[:, None] - np.array([peak.offset for peak in peaks], complex))
            columns = {
                "method": np.full(len(places), name),
                "dx_mas": places.real,
                "dy_mas": places.imag,
                "separation_mas": abs(places),
                "contrast": contrasts,
                "expected_limit": sample(self.limits[name], places, order=1),
                "recovered": (misses < MATCH * lead.sampling * lead.pixel_scale).any(1),
            }
            tables.append(Table(columns)[np.isfinite(columns["expected_limit"])])
        return vstack(tables)

    def draw(self, seed: int) -> Trial:
        """One set of companions. Seeds take turns among zones of like limits.

        A bright companion near the star would otherwise drown the faint ones further out.
        """
        rng, lead = np.random.default_rng([seed, 3]), self.limits[self.group[0]]
        profile = radial_profile(lead).clip(np.nanmin(lead.values), BRIGHTEST)
        zones = np.where(np.isfinite(lead.values), np.log(profile / profile.min()), np.nan)
        count = int(np.nanmax(zones) / np.log(ZONE)) + 1
        zone = np.floor(zones / (np.nanmax(zones) + 1e-9) * count) == seed % count
        table = self.findings.candidates
        known = table["dx_mas"].value + 1j * table["dy_mas"].value
        places = scatter_places(
            lead,
            rng,
            nearest=NEAREST * RING ** rng.uniform(0, 2),
            apart=APART,
            avoid=known,
            within=zone,
        )
        factors = SPREAD ** rng.uniform(-1, 1, len(places))
        contrasts = np.minimum(sample(lead.like(profile), places, order=1) * factors, BRIGHTEST)
        methods = list(self.findings.weights) if "combined" in self.group else self.group
        return Trial(methods, places, contrasts, seed)


def _fit_recovery(excess: NDArray, ring: NDArray, found: NDArray) -> tuple[NDArray, float, NDArray]:
    """Fit Φ((excess - middle) / width), with a middle for each ring and one width.

    The third result is the covariance of the width's logarithm and the middles.
    """

    def cost(parameters: NDArray) -> float:
        middles, log_width = parameters[1:], parameters[0]
        margin = (excess - middles[ring]) / np.exp(log_width)
        # Weak priors keep the fit finite when hits and misses do not overlap.
        prior = middles @ middles + (log_width - np.log(0.25)) ** 2
        return prior / 2 - special.log_ndtr(np.where(found, margin, -margin)).sum()

    best = optimize.minimize(cost, np.append(np.log(0.25), np.zeros(ring.max() + 1))).x
    width = float(np.exp(best[0]))
    margin = ((excess - best[1:][ring]) / width).clip(-6, 6)
    slopes = np.column_stack([margin, np.eye(len(best) - 1)[ring] / width])
    weights = np.exp(-(margin**2)) / (2 * np.pi * special.ndtr(margin) * special.ndtr(-margin))
    return best[1:], width, np.linalg.inv((slopes.T * weights) @ slopes + np.eye(len(best)))
