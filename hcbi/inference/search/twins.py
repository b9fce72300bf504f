"""The sign ambiguity of Sec. 4.1: a phase φ(u) and its twin -φ(-u) give the same PSF.

Stretches of frames settle on either twin, and the walls between them fit badly and barely move.
Since the likelihood cannot tell, frames can be turned over at no cost; the even part of the
static aberration, which all must share, says which.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.assumptions import ABOVE_CHANCE, WHOLE
from hcbi.inference.search.langevin import Chain, Chunk
from hcbi.inference.search.oscillator import transform
from hcbi.model.atmosphere import hartley
from hcbi.model.grid import Grid

LEAST_EVIDENCE = 6.0  # (static even phase / moving phase)², summed over modes
#: A stray frame lacks this share of the even static phase, at this S/N.
STRAY, STRAY_SIGMAS = 0.35, 2.0
#: The symmetries of a square, (..., y, x), but for the half turn, which relates the twins.
TURNS: tuple[Callable[[NDArray], NDArray], ...] = (
    lambda x: x[..., ::-1],
    lambda x: x[..., ::-1, :],
    lambda x: x.mT,
    lambda x: x.mT[..., ::-1],
    lambda x: x.mT[..., ::-1, :],
    lambda x: x.mT[..., ::-1, ::-1],
)


def twin(screen: NDArray, grid: Grid) -> NDArray:
    """-φ(-u) of periodic screens, (..., y, x), about the pupil's centre."""
    return -np.roll(screen[..., ::-1, ::-1], (grid.pupil, grid.pupil), (-2, -1))


def lit(screen: NDArray, grid: Grid) -> NDArray:
    """Screens, (..., y, x), times the aperture."""
    return screen * np.pad(grid.aperture / grid.aperture.max(), (0, grid.screen - grid.pupil))


def _fine(screen: NDArray, grid: Grid) -> NDArray:
    """The phase without its few low orders, which would otherwise decide every correlation."""
    return lit(screen - ndimage.gaussian_filter(screen, grid.cells / 13, mode="wrap"), grid)


def _turn(chunk: Chunk, frames: NDArray[np.bool_], static: NDArray, grid: Grid) -> None:
    field, velocity = chunk.moving.field, transform(chunk.moving.velocity)
    field[frames] = twin(field[frames] + static, grid) - static
    velocity[frames] = twin(velocity[frames], grid)
    transform(velocity)


def _shown(chain: Chain, chunk: Chunk) -> tuple[NDArray, float]:
    """How much of the even static phase each frame has, (time,), and the evidence of one frame."""
    grid, static = chain.grid, chain.static_of(chunk).field
    even = lit(static - twin(static, grid), grid) / 2
    probe = lit(hartley(hartley(even.copy()) / (chain.moving_power.mean(0) + 1)), grid)
    evidence = max(float(np.vdot(even, probe)), 1e-9)
    moving = np.tensordot(chunk.moving.field[: chunk.length], probe.astype(np.float32))
    return ndimage.gaussian_filter1d(1 + moving / evidence, 1.5, mode="nearest"), evidence


def padded(frames: NDArray, grid: Grid) -> NDArray:
    """A series on a chunk's periodic time axis, whose margin goes with the nearer end."""
    pad = grid.period - len(frames)
    return np.roll(np.pad(frames, (pad // 2, pad - pad // 2), "edge"), -(pad // 2))


def align_frames(chain: Chain) -> int:
    """Turn over the frames whose even phase opposes the static one. Return how many."""

    def align(chunk: Chunk) -> int:
        shown, evidence = _shown(chain, chunk)
        wrong = (shown < 0) & (evidence >= LEAST_EVIDENCE)
        if wrong.any():
            _turn(chunk, padded(wrong, chain.grid), chain.static_of(chunk).field, chain.grid)
        return int(wrong.sum())

    return chain.team.sum(chain.team.map(align, chain.chunks))


def melt_strays(chain: Chain) -> int:
    """Draw the frames anew that lack much of the static phase. Return how many.

    Only a part of their pupil is on the other twin, which no turning over mends.
    """

    def melt(chunk: Chunk) -> int:
        shown, evidence = _shown(chain, chunk)
        lacking = max(np.quantile(shown, 0.75), 1) - shown
        strays = lacking > max(STRAY, STRAY_SIGMAS / evidence**0.5)
        if strays.any():
            wide = ndimage.binary_dilation(padded(strays, chain.grid), iterations=2)
            share = ndimage.gaussian_filter1d(wide.astype(np.float32), 1.5, mode="wrap")
            chunk.moving.redraw(chain.moving_power, share[:, None, None], chain.steps)
        return int(strays.sum())

    return chain.team.sum(chain.team.map(melt, chain.chunks))


def unite(chain: Chain) -> None:
    """Bring all chunks to one twin, and give them the mean of their static phases."""
    grid, team = chain.grid, chain.team
    means = [c.static.field + c.moving.field[: c.length].mean(0) for c in chain.chunks]
    even: NDArray = np.array(team.gather([_fine(m - twin(m, grid), grid).ravel() for m in means]))
    majority = np.linalg.eigh(even @ even.T)[1][:, -1]
    for chunk in chain.chunks:
        if majority[chunk.index] * majority[0] < 0:
            _turn(chunk, np.ones(grid.period, bool), np.zeros_like(chunk.static.field), grid)
            chunk.static.field = twin(chunk.static.field, grid)
    chain.static.field = team.sum(chunk.static.field for chunk in chain.chunks) / grid.chunks
    chain.united = True


def ends(chain: Chain) -> NDArray:
    """The fine moving phase of each chunk's first two and last two frames, (4, chunk, cell)."""
    grid, team = chain.grid, chain.team
    mean = team.sum(chunk.moving.field[: chunk.length].sum(0) for chunk in chain.chunks)

    def of(chunk: Chunk) -> list[NDArray]:
        screens = chunk.moving.field[: chunk.length][[0, 1, -2, -1]] - mean / grid.frames
        return [_fine(screen, grid).ravel() for screen in screens]

    return np.stack(team.gather(team.map(of, chain.chunks)), 1)


class Agreement(NamedTuple):
    """How well neighbouring chunks agree on the moving phase where they meet, from 0 to 1.

    They never see each other's frames or moving phase, so they agree only through the truth: the
    `value` is about the square of their correlation with it. It allows for the phase's own change
    from frame to frame. By `chance` it stays below this, as ends that do not meet show.
    """

    value: float
    chance: float

    @classmethod
    def of(cls, ends: NDArray, grid: Grid) -> "Agreement":
        """From `ends`, or a mean of them."""
        ends = ends.reshape(4, -1, grid.screen, grid.screen)[..., : grid.pupil, : grid.pupil]
        first, second, penultimate, last = ends / (
            np.linalg.norm(ends, axis=(2, 3), keepdims=True) + 1e-30
        )
        within = max(float(np.sum(first * second + penultimate * last)) / 2 / len(first), 0.1)
        meeting, others = np.eye(len(first), k=1, dtype=bool), ~np.eye(len(first), dtype=bool)

        def products(a: NDArray, b: NDArray) -> NDArray:
            return np.tensordot(a, b, ((1, 2), (1, 2))) / within

        def apart(turn: Callable[[NDArray], NDArray]) -> NDArray:
            same = (products(x, turn(x))[np.triu(others)] for x in (first, last))
            return np.concatenate([products(last, turn(first))[others & ~meeting], *same])

        # Two chunks have few such pairs. Turned or mirrored, they give more of the same scatter.
        turned = [apart(turn) for turn in TURNS]
        scatter = np.sqrt(np.mean(np.square(turned)) / meeting.sum())
        chance = max(apart(np.asarray).mean(), 0) + ABOVE_CHANCE * scatter
        return cls(float(products(last, first)[meeting].mean()), float(chance))

    @property
    def whole(self) -> bool:
        """Whether the wavefront is wholly found."""
        return self.value >= WHOLE

    @property
    def found(self) -> bool:
        """Whether it is found at least in part."""
        return self.whole or self.value > self.chance
