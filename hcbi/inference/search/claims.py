"""Point-like light that either a found source or another part of the model could explain."""

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.inference.search.evidence import Evidence
from hcbi.model import Grid, Model
from hcbi.model.operators import Latents, evaluate, filled, keys

#: A source found within so many λ/D of a place that the model claims is not new.
APART = 1.2
#: A peak that stands clear of everything at so many λ/D is point-like.
KNOT_RADIUS = 2.0
#: A ghost is a peak to which one standard deviation of the optics' latents adds this contrast.
FAINTEST_GHOST = 1e-3


class Claims:
    """A model's own sources and its ghosts go first. Its extended light gives way."""

    def __init__(self, model: Model) -> None:
        self.model, self.ghosts = model, _ghosts(model)

    def leave(self, sources: NDArray, latents: Latents) -> NDArray[np.bool_]:
        """Which sources, rows of (dx, dy, contrast), the model leaves to the search."""
        own, places = self.model.object, self.ghosts
        for rows in filter(None, (own.sources, self.model.sources)):
            places = np.vstack([places, evaluate(rows, latents)[:, :2]])
        distance = np.linalg.norm(sources[:, None, :2] - places, axis=-1)
        return own.companions & (distance > APART * self.model.grid.instrument.sampling).all(1)

    def without_knots(
        self, evidence: Evidence, latents: Latents, response: NDArray | float
    ) -> Evidence:
        """The evidence as if the extended light lacked its isolated peaks.

        A field that can take any shape swallows a companion, which would then be in no map.
        """
        if self.model.object.extended is None:
            return evidence
        grid, sigma = self.model.grid, self.model.grid.core_sigma
        image = evaluate(self.model.object.extended, latents)
        knots = _knots(2 * np.pi * sigma**2 * ndimage.gaussian_filter(image, sigma), grid)
        return evidence._replace(score=evidence.score + response * evidence.information * knots)


def _knots(image: NDArray, grid: Grid) -> NDArray:
    """By how much each pixel exceeds twice the highest one on a ring around it."""
    radius = KNOT_RADIUS * grid.instrument.sampling
    x = np.arange(-round(radius), round(radius) + 1)
    around = ndimage.maximum_filter(image, footprint=abs(np.hypot(x[:, None], x) - radius) < 0.6)
    return (image - 2 * around.clip(0)).clip(0)


def _ghosts(model: Model) -> NDArray:
    """Rows of (dx, dy) in pixels where telescope, detector or beams can add a stellar image."""
    optics = keys(model.beams.amplitudes, model.beams.offsets)
    free = model.outer_keys | (optics - model.beams.refining)
    if not free:
        return np.zeros((0, 2))
    frames, grid = model.frames(), model.grid
    # Behind a flat wavefront a ghost is as plain as it can be.
    flat = frames(ift.Linearization.make_var(filled(frames.domain, {})))
    step = filled(frames.domain, {key: np.ones(frames.domain[key].shape) for key in free})
    change = abs(flat.jac(step).val.mean(0)) / flat.val.val.mean(0).max()
    peaks = (change == ndimage.maximum_filter(change, 3)) & (_knots(change, grid) > FAINTEST_GHOST)
    return np.argwhere(peaks & (grid.radius > KNOT_RADIUS))[:, ::-1] - grid.side // 2
