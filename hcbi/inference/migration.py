"""Make a checkpoint of use that an earlier format, or slightly other frames, have left."""

import numpy as np
from numpy.typing import NDArray

from hcbi._runtime.storage import State, as_state
from hcbi.inference.newton import nearest
from hcbi.inference.presets import PRESETS
from hcbi.inference.problem import Problem
from hcbi.inference.search.evidence import Evidence, snr_maps
from hcbi.inference.search.trials import Trials
from hcbi.model.object import pixel_contrasts, pixel_latents
from hcbi.model.operators import broadcast, holding

#: The floor and the star's flux of format 1 are taken to be known to so many electrons, and to
#: this share.
FLOOR_ERROR, FLUX_ERROR = 0.01, 1e-3
#: The scale of the inverse gamma in that format's preset for the paper.
PIXEL_SCALE = 1e-7


def from_format_1(state: State, problem: Problem, *, same: bool) -> State:
    """The state in today's form. Unless it is of the `same` frames, only its chain is converted.

    That format's search kept the floor and the flux outside the model's latents, and saw neither a
    user's telescope nor a user's detector.
    """
    model = problem.model
    if "chain" in state:
        state["chain"]["united"] = state["chain"].pop("joined")
        state["tally"]["growth"] = growth = np.zeros(len(state["tally"]["sources"]))
        state["tally"]["trials"] = as_state(Trials().revised(np.zeros(0, bool), np.inf + growth))
        state["tally"]["pace"] = abs(state["tally"]["pace"])
        if not state["tally"]["pilot"]:
            del state["tally"]["pilot"]
    if problem.inference.as_published and "mean" in state:
        contrasts = pixel_contrasts(state["mean"]["pixels"], PIXEL_SCALE)
        state["mean"]["pixels"] = pixel_latents(contrasts, PRESETS["paper"].pixels)
    if not (same and problem.inference.searches):
        return state
    if "start" not in state or model.telescope or model.detector:
        return as_beginning(state)
    start, latents = state["start"], dict(state.get("own", {}))
    start = start | {"response": _stated_response(start, problem)}
    flux = broadcast(model.alpha.target, 0) @ model.flux.log() + 2 * model.alpha
    flux = holding(flux, latents, model.hyperparameters)
    latents |= nearest(flux, np.log(start["flux"].clip(1.0)), (start["flux"] > 0) / FLUX_ERROR**2)
    latents |= nearest(model.floor, start["floor"], FLOOR_ERROR**-2)
    return (state if "posterior" in state else {}) | {"start": start | {"latents": latents}}


def _stated_response(start: State, problem: Problem) -> NDArray:
    """Format 1 measured no response. This is the law by which its errors were stated."""
    observed = problem.observed
    evidence, grid = Evidence(*start["evidence"]), observed.grid
    scatter = snr_maps(evidence, grid).error * evidence.root
    brightness = 1.0 if np.isnan(start["agreement"]) else np.clip(observed.brightness, 0.01, 10)
    return 0.28 * np.minimum(scatter**2 / 0.4, brightness**-0.1)


def as_beginning(state: State) -> State:
    """Only what a search can go on from, though its frames or its model were a little different.

    That is the wavefronts, their spectra and the sources. A finished search has none to give.
    """
    if "chain" not in state:
        return {}
    return {name: state[name] for name in state if name.startswith(("chain", "tally"))} | {
        "carried": True
    }
