"""From prepared frames to a posterior of the sky and the wavefront."""

from hcbi._runtime.lazy import importer
from hcbi.inference.settings import Inference

_HOMES = {
    "Pilot": "search.pilot",
    "Reconstruction": "reconstruction",
    "Samples": "samples",
    "check": "stages",
    "draw_prior": "draws",
    "identify_priors": "problem",
    "make_model": "problem",
    "reconstruct": "stages",
}
__all__ = ["Inference", *_HOMES]
# Reading the settings should not wait for NIFTy and numba to load.
__getattr__ = importer(__name__, _HOMES)
