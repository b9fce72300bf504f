"""False pairs of sources, made by a speckle that has slipped in too many frames to show by itself.

A static speckle can also mimic a true pair. But then its amplitude has to move less than those
around it do, whereas a slipped one moves more.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from hcbi.inference.search.census import Census
from hcbi.inference.search.cooling import after_change
from hcbi.inference.search.evidence import Evidence
from hcbi.inference.search.fit import Fit
from hcbi.inference.search.langevin import Chain
from hcbi.inference.search.twins import padded

#: Two sources are a pair if one is within so many λ/D of the other's mirror image, their contrasts
#: are within this factor, and their mean S/N is at least so high.
OPPOSITE, ALIKE, LEAST_SNR = 0.8, 3.0, 5.0
#: A speckle is compared with those so many λ/D away. It is suspect from this ratio of variances.
AROUND, RESTLESS = 2.0, 2.0
#: It had slipped if less than this share of the pair's S/N comes back once it is righted.
COMES_BACK = 0.4


@dataclass(frozen=True)
class Speckle:
    """That of a `frequency` of the phase, kx + i ky in cycles per diameter, and its opposite."""

    chain: Chain
    frequency: complex

    @classmethod
    def at(cls, chain: Chain, pair: NDArray) -> Self:
        """The one under two opposite sources, rows of (dx, dy, contrast)."""
        return cls(chain, (pair[0] - pair[1]) @ (1, 1j, 0) / 2 / chain.grid.instrument.sampling)

    def waves(self) -> tuple[NDArray, NDArray]:
        """What measures its amplitude in a screen, and the ripple that has an amplitude of one."""
        grid = self.chain.grid
        margin, k = grid.screen - grid.pupil, self.frequency / grid.cells
        cells = (np.arange(grid.screen) + margin // 2) % grid.screen - margin // 2
        wave = np.exp(2j * np.pi * (k.real * cells + k.imag * cells[:, None]))
        aperture = np.pad(grid.aperture, (0, margin))
        probe = aperture * wave.conj() / aperture.sum()
        # The screens are periodic, so the ripple has to fade in their margin.
        ripple = wave * ndimage.gaussian_filter(aperture, margin / 4, mode="wrap")
        return probe, ripple / np.sum(probe * ripple)

    def amplitudes(self) -> NDArray[np.complex128]:
        """In each frame. The square is near the speckle's contrast."""
        probe = self.waves()[0]
        mine = [np.tensordot(phase, probe) for phase in self.chain.phases().values()]
        return np.concatenate(self.chain.team.gather(mine))

    def unrest(self) -> float:
        """The logarithm of its amplitude's variance over that of the speckles around it."""
        around = self.frequency + AROUND * np.exp(2j * np.pi * np.arange(8) / 8)
        usual = np.median([Speckle(self.chain, one).amplitudes().var() for one in around])
        return float(np.log(self.amplitudes().var() / usual))

    def right(self, contrast: float, side: float) -> None:
        """Bring it to one side of zero in all frames, and brighten it by this `contrast`.

        A `side` of 1 is that of most frames, and -1 the other.
        """
        chain, amplitudes, (probe, ripple) = self.chain, self.amplitudes(), self.waves()
        direction = side * np.exp(1j * np.angle(amplitudes.mean()))
        along = (amplitudes / direction).real
        steps = direction * (np.sqrt(along**2 + contrast) - along)
        mean = (amplitudes + steps).mean() - np.sum(probe * chain.static.field)
        chain.static.field += 2 * (mean * ripple).real
        for chunk in chain.chunks:
            own = padded(steps[chain.grid.spans[chunk.index]] - mean, chain.grid)
            chunk.moving.field += 2 * np.multiply.outer(own, ripple).real


def opposite(rows: NDArray, snr: NDArray, sampling: float) -> NDArray[np.intp]:
    """The indices, (pair, 2), of those sources of (dx, dy, contrast) that a slip could make."""
    places, logarithms = rows @ (1, 1j, 0), np.log(rows[:, 2].clip(1e-30))
    paired = abs(places + places[:, None]) < OPPOSITE * sampling
    paired &= abs(logarithms - logarithms[:, None]) < np.log(ALIKE)
    return np.argwhere(np.triu(paired & (snr + snr[:, None] > 2 * LEAST_SNR), 1))


def drop_false(chain: Chain, fit: Fit, census: Census, data: list[NDArray]) -> None:
    """Drop every pair of sources that a righted speckle explains better, and keep that speckle."""
    tally = census.tally
    snr = census.heights(Evidence(*tally.last_evidence), rows := tally.sources)
    kept, before = np.ones(len(rows), bool), (tally.size, tally.chi2)
    for pair in opposite(rows, snr, chain.grid.instrument.sampling):
        speckle = Speckle.at(chain, rows[pair])
        if census.near.holds(rows[pair]).any() or (unrest := speckle.unrest()) < np.log(RESTLESS):
            continue
        for side in (1, -1):
            state, tally.sources = chain.snapshot(), rows.copy()
            tally.sources[[*pair, *np.flatnonzero(~kept)], 2] = 1e-30
            speckle.right(rows[pair, 2].mean(), side)
            fit.run(chain, after_change("chill"), data)
            evidence = Evidence.joint([target.evidence() for target in chain.targets])
            left = abs(census.heights(evidence, tally.sources)[pair]).sum()
            if left < COMES_BACK * snr[pair].sum() and abs(speckle.unrest()) < unrest:
                kept[pair] = False
                break
            chain.restore(state)
            tally.size, tally.chi2 = before
    tally.sources = rows
    tally.revise(kept, np.zeros((0, 3)))
