"""High-contrast Bayesian imaging.

The names below are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "Companion": "frames",
    "Findings": "compare",
    "Inference": "inference.settings",
    "InputError": "errors",
    "Instrument": "instrument",
    "Preparation": "frames",
    "Recurrence": "methods",
    "Result": "analysis",
    "Rotation": "observations.settings",
    "Search": "compare",
    "Segments": "observations.settings",
    "Sequence": "frames",
    "Settings": "settings",
    "Simulation": "simulate",
    "SkyMap": "skymap",
    "compare_maps": "pipeline",
    "demo": "pipeline",
    "detect": "pipeline",
    "forecast": "observations.forecast",
    "inject": "frames",
    "join": "pipeline",
    "load_instrument": "instrument",
    "load_sequence": "frames",
    "load_settings": "settings",
    "measure_contrast": "contrast",
    "run": "pipeline",
    "run_part": "pipeline",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hcbi' has no attribute {name!r}")
    return getattr(import_module(f"hcbi.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*globals(), *_HOMES]
