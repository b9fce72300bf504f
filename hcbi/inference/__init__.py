"""From prepared frames to a posterior of the sky and the wavefront."""

from importlib import import_module
from typing import Any

from hcbi.inference.settings import Inference

_HOMES = {
    "Pilot": "pilot",
    "Reconstruction": "reconstruction",
    "check": "run",
    "draw_prior": "draws",
    "identify_priors": "run",
    "reconstruct": "run",
}
__all__ = ["Inference", *_HOMES]


def __getattr__(name: str) -> Any:
    # Reading the settings should not wait for NIFTy and numba to load.
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
