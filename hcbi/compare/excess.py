"""What each of several cameras sees beyond the others, and a source's contrast in each."""

from collections.abc import Mapping

import numpy as np
from astropy.table import Table

from hcbi.compare.detection import Detection
from hcbi.compare.sensitivity import Survey, apply, camera_weights
from hcbi.frames import Sequence
from hcbi.methods import mean
from hcbi.methods.noise import standardise
from hcbi.skymap.excess import Excess
from hcbi.skymap.regrid import sample

#: With a camera's number, counted from 1, this is the name of its map.
EXCESS = "excess-"


def plain_excesses(sequence: Sequence, seed: int) -> list[Excess]:
    """Differences of the cameras' mean frames, in which the speckles that they share cancel."""
    cameras, method = sequence.cameras, {"mean": mean}
    response = Survey.of(cameras[0], method, seed=seed).responses["mean"]
    maps = [apply(method, camera)["mean"] for camera in cameras]
    weights = camera_weights(sequence)
    values, excesses = np.array([sky.values for sky in maps]), []
    for n, sky in enumerate(maps):
        others = np.average(np.delete(values, n, 0), 0, np.delete(weights, n))
        snr, noise = standardise(sky.like(sky.values - others))
        excesses.append(Excess(snr, snr.like(noise / response), weights[n] / weights.sum()))
    return excesses


def add_contrasts(candidates: Table, maps: Mapping[str, Detection], shares: list[float]) -> None:
    """Give each candidate its contrast in each camera, from the `maps` of their excesses."""
    places = np.array(candidates["dx_mas"]) + 1j * np.array(candidates["dy_mas"])
    for number, share in enumerate(shares, 1):
        excess = maps[f"{EXCESS}{number}"]
        assert excess.contrast_error
        contrast = sample(excess.snr.like(excess.snr.values * excess.contrast_error.values), places)
        noise = sample(excess.contrast_error, places, order=1)
        candidates[f"contrast_{number}"] = candidates["contrast"] + (1 - share) * contrast
        candidates[f"contrast_{number}_err"] = np.hypot(
            candidates["contrast_err"], (1 - share) * noise
        )
        candidates[f"snr_excess_{number}"] = contrast / noise
