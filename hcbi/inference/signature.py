"""The camera's signature, inferred with the wavefront: column offsets and the pixels' response.

A frame is modelled as light × (1 + response) + offsets. The response has a Gaussian prior of
learned width. It stays on the camera, so it moves in the registered frames. The offsets are free: a
prior would leave a part of them in, and what all frames share of that makes stripes in the map.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hcbi.inference.observed import Observed
from hcbi.inference.search.target import Target
from hcbi.inference.settings import Inference
from hcbi.model.object import sinc_rows

#: The Newton step takes overlapping pixels one by one, so only this share of it is made.
PACE = 0.6


@dataclass(frozen=True, eq=False)
class Signature:
    """What the camera does to the frames, on the model's pixels.

    Attributes
    ----------
    columns : ndarray, (time, 1, x)
        Each frame's column offsets in electrons, beyond those that preparation removed.
    response : ndarray, (y, x)
        The pixels' relative response less one, beyond any flat field, with the star at its mean.
    """

    columns: NDArray
    response: NDArray

    @classmethod
    def none(cls, observed: Observed) -> Self:
        """A signature with no column offsets and a flat response."""
        frames, side, _ = observed.data.shape
        return cls(np.zeros((frames, 1, side), np.float32), np.zeros((side, side), np.float32))

    def removed_from(self, observed: Observed) -> Observed:
        """The frames that a clean camera would have taken."""
        if not (self.columns.any() or self.response.any()):
            return observed
        data = np.concatenate([self._clean(observed, span) for span in observed.grid.spans])
        return replace(observed, data=data)

    def _clean(self, observed: Observed, span: slice) -> NDArray[np.float32]:
        across, up = _moves(observed.shifts[span], observed.grid.side)
        response = up @ self.response @ across.mT
        return (observed.data[span] - self.columns[span]) / (1 + response)

    def learned(self, target: Target, inference: Inference) -> Self:
        """Take a Newton step on the score of the target's last round. It has a closed form."""
        team, observed = target.team, target.observed

        def of(span: slice, light: NDArray, score: NDArray, precision: NDArray) -> tuple:
            by_column = np.stack([score.sum(1, keepdims=True), precision.sum(1, keepdims=True)])
            across, up = _moves(observed.shifts[span], observed.grid.side)
            slope = up.mT @ (score * light) @ across
            curvature = up.mT**2 @ (precision * light**2) @ across**2
            return by_column, np.array([slope.sum(0), curvature.sum(0)])

        parts, columns, response = target.residuals(of), self.columns, self.response
        if inference.column_bias:
            score, information = np.concatenate(team.gather([p[0] for p in parts]), 1)
            columns = columns + score / information.clip(0.1 * information.mean())
        if inference.pixel_response:
            best = _shrunk(response, *team.sum(part[1] for part in parts))
            response = response + PACE * (best - response)
        return replace(self, columns=columns, response=response)


def _shrunk(values: NDArray, score: NDArray, information: NDArray) -> NDArray[np.float32]:
    """The posterior mean, for a prior as wide as the estimates scatter beyond their noise."""
    typical = np.median(information)
    information = information.clip(1e-3 * typical)
    estimate, weight = values + score / information, np.minimum(information, typical) ** 2
    width = max(np.average(estimate**2 - 1 / information, weights=weight), 0.0)
    return (estimate * width / (width + 1 / information)).astype(np.float32)


def _moves(shifts: NDArray, side: int) -> NDArray[np.float32]:
    """Matrices along x and y, (2, time, pixel, pixel), from the camera to the registered frames."""
    places = np.arange(side) - side // 2 + shifts.T[..., None]
    return sinc_rows(places.ravel(), side).reshape(*places.shape, side).astype(np.float32)
