"""Run methods, and measure their sensitivity by injecting probes."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.mpi import share
from hcbi.assumptions import BRIGHT
from hcbi.compare.detection import Detection
from hcbi.errors import InputError
from hcbi.frames import Companion, Sequence, inject
from hcbi.instrument.coronagraph import LEAST_THROUGHPUT
from hcbi.methods import Method, dark_speckle, sky_map
from hcbi.methods.adi import adi
from hcbi.methods.background import radial_profile, smooth
from hcbi.methods.noise import clear_of_sources, followed, standardise
from hcbi.methods.probing import radial_response, scatter_places
from hcbi.methods.series import (
    across_holes,
    aligned_average,
    core_height,
    coverage,
    per_sequence,
    seen_share,
    sharp_series,
    time_scatter,
)
from hcbi.skymap import SkyMap
from hcbi.skymap.regrid import regrid, sample

#: A probe's contrast over the noise of the dark-speckle map, which puts it near the threshold.
#: Methods that saturate are thus judged where it matters.
PROBE = 18.0
#: The same over the noise of the ADI map, where the field turns within the frames.
TURNING_PROBE = 6.0
#: The innermost probe's separation in λ/D.
NEAREST = 1.8


class Injectable(Protocol):
    """What the search needs of the frames behind its maps. A `Survey` explains each part."""

    @property
    def methods(self) -> Mapping[str, Method]: ...

    @property
    def average(self) -> SkyMap: ...

    @property
    def coverage(self) -> SkyMap: ...

    @property
    def masked(self) -> bool: ...

    def rise(
        self, names: Iterable[str], places: NDArray, contrasts: NDArray, *, seed: int
    ) -> dict[str, SkyMap]: ...


@dataclass(frozen=True, eq=False)
class Survey:
    """Methods applied to a sequence.

    Attributes
    ----------
    sequence : Sequence
    methods : mapping of str to Method
    maps : dict of str to SkyMap
        As the methods returned them.
    responses : dict of str to ndarray
        The rise of each of `maps` per unit of contrast.
    detections : dict of str to Detection
    """

    sequence: Sequence
    methods: Mapping[str, Method]
    maps: dict[str, SkyMap]
    responses: dict[str, NDArray]
    detections: dict[str, Detection]
    _last_rise: dict[str, dict[str, SkyMap]] = field(default_factory=dict, repr=False)

    @classmethod
    def of(
        cls,
        sequence: Sequence,
        methods: Mapping[str, Method],
        *,
        seed: int,
        comm: Any = None,
        known: Mapping[str, SkyMap] | None = None,
    ) -> Self:
        """Apply each method twice, the second time to frames with probes in them.

        Once is enough if the responses of all are `known` from frames like these.
        """
        if set(methods) <= set(known := known or {}):
            maps = apply(methods, sequence)
            responses = {n: regrid(known[n], sky, order=1).values for n, sky in maps.items()}
            return cls(sequence, methods, maps, responses, _detections(maps, responses, sequence))
        guide, height = (dark_speckle, PROBE) if sequence.angles is None else (adi, TURNING_PROBE)
        _, speckle = standardise(grid := guide(sequence.cameras[0]))
        throughput, rng = sequence.instrument.throughput, np.random.default_rng([seed, 1])
        passed = throughput(abs(grid.offsets))
        places = scatter_places(grid, rng, nearest=NEAREST, within=passed > 3 * LEAST_THROUGHPUT)
        lights = np.minimum(height * sample(grid.like(speckle), places, order=1), 0.1)
        contrasts = lights / throughput(abs(places))
        maps, probed = share(
            [
                lambda: apply(methods, sequence),
                lambda: apply(methods, with_sources(sequence, places, contrasts, seed=seed)),
            ],
            comm,
        )
        responses = {}
        for name, sky in maps.items():
            gains = sample(sky.like(probed[name].values - sky.values), places) / lights
            responses[name] = passed.clip(LEAST_THROUGHPUT) * radial_response(sky, places, gains)
        return cls(sequence, methods, maps, responses, _detections(maps, responses, sequence))

    @property
    def average(self) -> SkyMap:
        """The star's image."""
        return aligned_average(self.sequence.cameras[0])

    @property
    def coverage(self) -> SkyMap:
        """The share of the frames in which each pixel of `average` is not masked."""
        return coverage(self.sequence.cameras[0])

    @property
    def masked(self) -> bool:
        """Whether a mask hides the star's core in `average`."""
        return self.sequence.instrument.mask is not None

    def within(self, places: NDArray, contrasts: NDArray) -> tuple[NDArray, NDArray]:
        """The places and contrasts of those sources that the frames show."""
        inside = np.isfinite(sample(self.average, places, order=0))
        return places[inside], contrasts[inside]

    def again(
        self, names: Iterable[str], places: NDArray, contrasts: NDArray, *, seed: int
    ) -> dict[str, Detection]:
        """The detections of `names` with sources injected, their noise measured anew."""
        if not (methods := {name: self.methods[name] for name in names}):
            return {}
        injected = with_sources(self.sequence, places, contrasts, seed=seed)
        return _detections(apply(methods, injected), self.responses, injected)

    def rise(
        self,
        names: Iterable[str],
        places: NDArray,
        contrasts: NDArray,
        *,
        seed: int,
        turn: float = 0.0,
    ) -> dict[str, SkyMap]:
        """How the maps of the methods in `names` change with sources injected, as contrasts.

        The sources `turn` about the star by so many degrees, as real ones do with the field.
        """
        if not (methods := {name: self.methods[name] for name in names}):
            return {}
        # The report that comes before HCBI's asks for the same probes as the last one.
        key = repr((list(methods), places.tolist(), contrasts.tolist(), seed, turn))
        if key not in self._last_rise:
            injected = with_sources(self.sequence, places, contrasts, seed=seed, turn=turn)
            self._last_rise.clear()
            self._last_rise[key] = {
                name: sky.like((sky.values - self.maps[name].values) / self.responses[name])
                for name, sky in apply(methods, injected).items()
            }
        return self._last_rise[key]


def camera_weights(sequence: Sequence) -> NDArray[np.float64]:
    """Each camera's weight in a quick map: the height of its star."""
    return np.array([np.median(core_height(camera)) for camera in sequence.cameras], float)


def apply(methods: Mapping[str, Method], sequence: Sequence) -> dict[str, SkyMap]:
    """Each method's map, on the grid of `sequence`."""
    if sequence.channels:
        each = [apply(methods, camera) for camera in sequence.cameras]
        weights = camera_weights(sequence)
        return {
            name: sky.like(np.average([maps[name].values for maps in each], 0, weights))
            for name, sky in each[0].items()
        }
    maps = {}
    for name, method in methods.items():
        result = method(sequence)
        if isinstance(result, SkyMap):
            result = regrid(result, aligned_average(sequence)).values
        if np.shape(result) != sequence.electrons.shape[1:]:
            raise InputError(
                f"the method {name} must return a SkyMap or an image of shape "
                f"{sequence.electrons.shape[1:]}, not one of shape {np.shape(result)}"
            )
        values = np.ma.filled(np.ma.masked_invalid(result).astype(float), np.nan)
        # A peak may lie on a masked pixel. Its noise allows for that, and so does its measurement.
        maps[name] = sky_map(sequence, across_holes(sequence, values), name)
    return maps


def with_sources(
    sequence: Sequence, places: NDArray, contrasts: NDArray, *, seed: int, turn: float = 0.0
) -> Sequence:
    """`sequence` with companions at `places`, dx + i dy in mas. `turn` is that of `Survey.rise`."""
    sources = [Companion(*row) for row in zip(places.real, places.imag, contrasts, strict=True)]
    if not turn:
        return inject(sequence, sources, seed=seed)
    turning = replace(sequence, angles=turn * np.linspace(-0.5, 0.5, len(sequence.electrons)))
    first, *others = (
        replace(one, angles=None) for one in inject(turning, sources, seed=seed).cameras
    )
    return replace(first, channels=tuple(others))


@per_sequence
def restlessness(sequence: Sequence) -> NDArray[np.float64]:
    """How much each pixel varies in time, over what is usual at its radius.

    Maps err most where speckles are strongest, and a steady companion hardly adds to this.
    """
    scatter = smooth(sky_map(sequence, time_scatter(sharp_series(sequence)), "scatter"), 0.25)
    usual = radial_profile(scatter)
    return np.nan_to_num(scatter.values / np.where(usual > 0, usual, np.nan), nan=1).clip(0.5)


def noise_shape(sky: SkyMap, sequence: Sequence) -> NDArray[np.float64]:
    """The power of `restlessness` that the map's positive values follow most closely."""
    snr = standardise(sky)[0]
    used = clear_of_sources(snr, above=BRIGHT) & (snr.values > 0)
    return followed(snr, used, restlessness(sequence) ** np.linspace(0, 1.5, 7)[:, None, None])


def _detections(
    maps: Mapping[str, SkyMap], responses: Mapping[str, NDArray], sequence: Sequence
) -> dict[str, Detection]:
    # Masked pixels leave fewer samples to average the noise over.
    sequence, detections = sequence.cameras[0], {}
    root = np.sqrt(seen_share(coverage(sequence)).values.clip(0.05))
    for name, sky in maps.items():
        hidden = sequence.instrument.throughput(abs(sky.offsets)) < LEAST_THROUGHPUT
        sky = sky.like(np.where(hidden, np.nan, sky.values))
        # A derotated map does not lie as the frames do.
        shape = noise_shape(sky, sequence) / root if sequence.angles is None else 1.0
        snr, noise = standardise(sky, shape)
        detections[name] = Detection(snr, snr.like(noise / responses[name]))
    return detections
