"""Which point sources the search's model holds, and the map that they leave."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hcbi.assumptions import TRIAL_MARGIN
from hcbi.inference.calibrator import Near
from hcbi.inference.search import sources
from hcbi.inference.search.claims import Claims
from hcbi.inference.search.evidence import Evidence, SnrMaps, at_sources, distances, snr_maps
from hcbi.inference.search.first_guess import Guess
from hcbi.inference.search.tally import Tally
from hcbi.inference.search.trials import Trials
from hcbi.model import Grid
from hcbi.model.object import render
from hcbi.model.operators import evaluate

#: A finished map is unsettled if it has a new peak of so many sigma, or a source lacks half that.
UNSETTLED = 6.0
#: So it is if a source has outgrown its mean in the map by this share, and by its error.
GROWING = 0.1
#: Below this response, a lower peak may be all that shows of a bright source.
MIMICKED = 0.15
#: The last Newton step changes a fitted contrast by at most this share.
LAST_STEP = 0.1


@dataclass(frozen=True)
class Census:
    """Adds and drops the `tally`'s sources, from `inner_radius` λ/D outwards."""

    tally: Tally
    claims: Claims
    near: Near
    guess: Guess
    grid: Grid
    inner_radius: float

    @property
    def least(self) -> sources.Thresholds:
        """The S/N at which sources enter."""
        return sources.Thresholds.of(self.guess)

    def fitted(self) -> NDArray:
        """The search's sources and the model's own, as rows of (dx, dy, contrast)."""
        own = self.claims.model.object.sources
        rows = [] if own is None else [evaluate(own, self.tally.latents)]
        return np.vstack([self.tally.sources, *rows])

    def _snr_maps(self, evidence: Evidence) -> SnrMaps:
        response, starlight = self.tally.response, self.tally.starlight
        return snr_maps(
            evidence, self.grid, response=response, starlight=starlight, stars=self.fitted()
        )

    def heights(self, evidence: Evidence, shown: NDArray) -> NDArray:
        """The S/N of the sources that were `shown` in the round that gave the `evidence`."""
        return sources.heights(shown, self._snr_maps(evidence))

    def _score_noise(self, evidence: Evidence, found: SnrMaps, rows: NDArray) -> NDArray:
        """The standard deviation of the score at each source."""
        return at_sources(found.error * self.tally.response * evidence.information, rows)

    def _followed(
        self, evidence: Evidence, found: SnrMaps, shown: NDArray
    ) -> tuple[Trials, NDArray]:
        """The trials after a round with these sources `shown`, and the S/N that each has earned."""
        noise = self._score_noise(evidence, found, shown)
        trials = self.tally.trials.followed(
            shown[:, 2], noise * sources.at_peaks(found.residual, shown)
        )
        return trials, trials.snr(noise, at_sources(found.error, shown))

    def _revised(self, rows: NDArray, found: SnrMaps, least: float) -> tuple[NDArray, NDArray]:
        """Which sources have not faded, and the peaks above `least` that are free to become one."""
        keep, new = sources.revise(rows, found, self.grid, self.inner_radius, least)
        free = ~self.near.holds(new) & self.claims.leave(new, self.tally.latents)
        # A source that needed no trial stays while it is bright, though a speckle could mimic it.
        plain = rows[:, 2] / at_sources(found.error * self.tally.response, rows)
        sure = np.isinf(self.tally.trials.integral) & (plain > self.least.sure)
        keep |= sure & sources.in_place(rows, self.grid, self.inner_radius)
        return keep | self.near.holds(rows), new[free]

    def revise(self, evidence: Evidence, shown: NDArray, *, cold: bool, last: bool) -> None:
        """Follow the trials through a round with these sources `shown`, and add its peaks.

        The `last` round before the map ends all trials.
        """
        tally, least, found = self.tally, self.least, self._snr_maps(evidence)
        tally.trials, earned = self._followed(evidence, found, shown)
        lowest = least.kept if last else least.trial if cold else least.sure
        keep, new = self._revised(tally.sources, found, lowest)
        if last:
            keep &= earned > least.kept
        heights = sources.at_peaks(found.residual, new)
        noise = self._score_noise(evidence, found, new)
        tally.revise(keep, new, np.where(heights > least.sure, np.inf, heights * noise))

    def mapped(self) -> tuple[Evidence, NDArray]:
        """The map's mean evidence, and the mean sources that it is the residual of."""
        tally = self.tally
        return Evidence(*tally.evidence_sum / tally.count), tally.source_sums / tally.count

    def reopen(self, excesses: list[NDArray]) -> bool:
        """Add the map's peaks if it holds much light that the sources lack. Return whether so.

        They may also lack light in one camera, as the S/N that is left of the `excesses` shows.
        """
        evidence, shown = self.mapped()
        found = self._snr_maps(evidence)
        free = shown[~self.near.holds(shown)]
        lacking = np.array([sources.at_peaks(x, free) for x in (found.residual, *excesses)])
        keep, new = self._revised(shown, found, sources.MEASURE_ABOVE)
        heights = sources.at_peaks(found.residual, new)
        wanted = (heights > UNSETTLED) | (at_sources(self.tally.response, new) < MIMICKED)
        new, heights = new[wanted], heights[wanted]
        grown = (self.tally.sources - shown)[:, 2] - GROWING * shown[:, 2]
        lacking = np.append(lacking, grown / at_sources(found.error, shown) * UNSETTLED / 2)
        if unsettled := bool(len(new) or (lacking > UNSETTLED / 2).any()):
            scores = heights * self._score_noise(evidence, found, new)
            self.tally.revise(keep, new, np.where(heights > UNSETTLED, np.inf, scores))
        return unsettled

    def doubt(self) -> NDArray:
        """The factor, (y, x), by which the map overstates the S/N of sources that were on trial."""
        (evidence, shown), grid = self.mapped(), self.grid
        found = self._snr_maps(evidence)
        left = sources.at_peaks(found.residual, shown)
        error = at_sources(found.error, shown)
        earned = self._followed(evidence, found, shown)[1]
        overstated = (shown[:, 2] / error + left) / earned.clip(1)
        factors = np.where(earned < self.least.sure, TRIAL_MARGIN * overstated.clip(1), 1)
        apart = distances(shown, grid.side) / grid.instrument.sampling
        return 1 + np.max((factors - 1) * np.exp(-(apart**4)), -1, initial=0)

    def measured(self, doubt: NDArray) -> NDArray:
        """The map's sources and fainter peaks, at the peak of its likelihood, given the `doubt`."""
        grid, (evidence, shown) = self.grid, self.mapped()
        found = self._snr_maps(evidence)
        keep, new = self._revised(shown, found, sources.MEASURE_ABOVE)
        # A source that needed no trial stays, however well a static speckle could mimic it.
        keep |= (sure := np.isinf(self.tally.trials.integral))
        rows, image = np.vstack([shown[keep], new]), render(shown, grid.side)
        marginal = evidence._replace(information=self.tally.response * evidence.information)
        best = sources.stepped(rows, image, marginal, self.guess.psf[None], grid, steps=2).copy()
        # The chain has brought its sources to rest, and a low response must not throw them off.
        rested = np.s_[: np.count_nonzero(keep), 2]
        best[rested] = best[rested].clip(*np.outer([1 - LAST_STEP, 1 + LAST_STEP], rows[rested]))
        held, noise = self.near.holds(rows), at_sources(found.error * doubt, best)
        listed = held | (best[:, 2] > sources.MEASURE_ABOVE * noise)
        listed[rested[0]] |= sure[keep]
        return np.where(held[:, None], rows, best)[listed]
