"""What a user may choose about HCBI."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from hcbi._runtime.devices import DEVICES
from hcbi.errors import InputError
from hcbi.inference.prior_names import PARTS, Given, located

if TYPE_CHECKING:
    Prior = str | Callable | None
else:
    # A settings file gives a prior as text, and so it is kept.
    Prior = str | None

#: What `Reconstruction.write` puts in a folder.
FILES: tuple[str, ...] = (
    "object.fits",
    "wavefront.fits",
    "model.fits",
    "spectra.fits",
    "samples.fits",
    "series.ecsv",
    "parameters.ecsv",
    "optics.ecsv",
)


@dataclass(frozen=True, kw_only=True)
class Inference:
    """HCBI's settings. Those left at None follow from the preset.

    Attributes
    ----------
    preset : {"default", "paper"}
        "paper" is the paper's model, started from the prior with an auxiliary path length.
    scheme : {"mgvi", "geovi", "map"}
        How the posterior is approximated.
    iterations : int, optional
        Rounds of drawing samples and moving their mean.
    sample_pairs : int, optional
        Antithetic pairs of samples. Up to twice as many MPI ranks have work.
    sampling_steps : int, optional
        Conjugate-gradient steps for one sample.
    auxiliary : bool
        False leaves the auxiliary path length out of the paper's preset.
    effort : float
        Multiplies the steps of the hot start.
    attempts : int
        Searches for the wavefront, each longer than the last, before it counts as not found.
    cadence : float, optional
        The camera's frames for each instant at which the wavefront is modelled: 3 averages three,
        and 0.25 splits each exposure in four. By default the speckles' lifetime decides.
    search : bool, optional
        Whether a hot start looks for the wavefront. By default the paper's preset has none.
    device : {"cpu", "gpu", "jax"}
        Where the search takes its steps. "jax" is whatever device JAX prefers.
    field : float
        Largest half-width of the modelled square, in λ/D.
    inner_radius : float
        No companion is modelled nearer to the star than this, in λ/D.
    column_bias, pixel_response : bool
        Infer each frame's column offsets, or each pixel's response, together with the wavefront.
        The offsets are also inferred whenever preparation has found some.
    tuned : bool
        False runs the float64 reference operators in place of the fused ones.
    object, atmosphere, telescope, detector : str or callable, optional
        A prior in place of the preset's: a shipped one such as "disk", "file.py:function" or
        "package.module:function", each with any options as in "disk(outer=150)". From Python
        also the function itself, or a NIFTy operator. See `hcbi.priors`.
    model : str or callable, optional
        A function, named in the same way, that is given the preset's `Model` and returns another.
    """

    preset: str = "default"
    scheme: str = "mgvi"
    iterations: int | None = None
    sample_pairs: int | None = None
    sampling_steps: int | None = None
    auxiliary: bool = True
    effort: float = 1.0
    attempts: int = 3
    cadence: float | None = dataclasses.field(default=None, repr=False)
    search: bool | None = dataclasses.field(default=None, repr=False)
    device: str = dataclasses.field(default="cpu", repr=False)
    field: float = 32.0
    inner_radius: float = 1.0
    column_bias: bool = False
    pixel_response: bool = False
    tuned: bool = True
    object: Prior = None
    atmosphere: Prior = None
    telescope: Prior = None
    detector: Prior = None
    model: Prior = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        for part in PARTS:
            if (prior := getattr(self, part)) is not None:
                name = located(prior) if isinstance(prior, str) else Given.of(prior)
                object.__setattr__(self, part, name)
        choices = {"preset": ("default", "paper"), "scheme": ("mgvi", "geovi", "map")}
        for name, allowed in (choices | {"device": DEVICES}).items():
            if getattr(self, name) not in allowed:
                raise InputError(
                    f"{name} is {getattr(self, name)!r}, not one of {', '.join(allowed)}"
                )
        for name in ("iterations", "sample_pairs", "sampling_steps", "attempts"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int) and value >= 1):
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        for name, least in (("effort", 0.05), ("field", 4.0), ("inner_radius", 0.5)):
            if not least <= getattr(self, name) <= 1000:
                raise InputError(f"{name} must be from {least} to 1000, not {getattr(self, name)}")
        if (cadence := self.cadence) is not None:
            whole = max(cadence, 1 / cadence) if 0.05 <= cadence <= 100 else 0.5
            if abs(whole - round(whole)) > 0.02 * whole:
                raise InputError(f"cadence must be like 1, 2, 3 or 0.5, 0.33, 0.25, not {cadence}")
            object.__setattr__(self, "cadence", round(whole) ** (1.0 if cadence > 1 else -1.0))
        if self.search is False and not self.as_published:
            raise InputError('the default preset needs its search; preset = "paper" does without')
        if not self.searches and (self.column_bias or self.pixel_response):
            raise InputError("the paper's preset infers neither column_bias nor pixel_response")
        if not self.searches and self.device != "cpu":
            raise InputError("a GPU runs only the search, and the paper's preset has none")
        if self.inner_radius > self.field / 2:
            raise InputError("inner_radius leaves no room for companions within field")

    @property
    def has_priors(self) -> bool:
        """Whether any part of the preset's model is replaced."""
        return any(getattr(self, part) for part in PARTS)

    @property
    def as_published(self) -> bool:
        """Whether the model is the paper's: every frame, one colour, and pixels for all sources."""
        return self.preset == "paper"

    @property
    def searches(self) -> bool:
        """Whether a hot start looks for the true wavefront before the variational stage."""
        return not self.as_published or bool(self.search)

    @property
    def by_frame(self) -> bool:
        """Whether a part of the model is stated for the camera's own frames, one by one."""
        parts = (getattr(part, "prior", None) for part in (self.telescope, self.detector))
        built = any(hasattr(part, "domain") for part in parts)
        return built or bool(self.atmosphere or self.pixel_response or self.as_published)

    def without_priors(self) -> "Inference":
        """The settings that are left if the priors are known by what they compute."""
        unset: dict = dict.fromkeys(PARTS)
        return replace(self, **unset)
