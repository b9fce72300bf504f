"""The user's priors: found by name, built on a grid, and checked against it."""

import hashlib
import pkgutil
import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

import nifty8 as ift
import numpy as np
from numpy.typing import NDArray

from hcbi.errors import InputError
from hcbi.inference.prior_names import FROM_PYTHON, PARTS, Given, parse
from hcbi.inference.settings import Inference
from hcbi.model import Grid, Model, Object, Optics, Screen
from hcbi.model.atmosphere import from_modes
from hcbi.model.operators import domain, evaluate, filled, onto, require
from hcbi.model.optics import BEAMS
from hcbi.priors import SHIPPED
from hcbi.priors.checks import random_input

INPUTS = {"telescope": "phase", "detector": "light"}
# First words of the latents and parts of the presets, which a user's latent would be tied to.
TAKEN = {"star", "pixels", "sources", "sky", "floor", "static", "atmosphere", "auxiliary"}
TAKEN |= {*BEAMS, "jitter_x", "jitter_y", "alpha", *INPUTS.values()}


@dataclass(frozen=True)
class OwnPriors:
    """The parts of `Model` that the user has replaced. `operators` holds all of them by name."""

    object: Object | None = None
    atmosphere: Screen | None = None
    telescope: ift.Operator | None = None
    detector: ift.Operator | None = None
    parameters: dict[str, ift.Operator] = field(default_factory=dict)
    operators: dict[str, ift.Operator] = field(default_factory=dict)

    def identity(self) -> str:
        """A digest of what the priors compute, so blind to where and how they are written."""
        digest = hashlib.sha256(repr(self.object and self.object.companions).encode())
        for name, operator in self.operators.items():
            with ift.random.Context(np.random.SeedSequence(0)), np.errstate(all="ignore"):
                value = operator(random_input(operator.domain)).val
            if not np.isfinite(value).all() or np.iscomplexobj(value):
                raise InputError(f"the prior's {name} is not real and finite")
            digest.update(
                repr((name, list(operator.domain.keys()))).encode()
                + np.ascontiguousarray(value).tobytes()
            )
        return digest.hexdigest()

    def bends(self, light: NDArray) -> bool:
        """Whether the detector is not linear up to this `light`, (time, y, x) in electrons."""
        if self.detector is None:
            return False
        with ift.random.Context(np.random.SeedSequence(0)), np.errstate(all="ignore"):
            latents, light = random_input(self.detector.domain).val, light.clip(1.0).astype(float)
            low, middle, high = (
                evaluate(self.detector, latents | {"light": share * light}) for share in (1, 2, 3)
            )
        return not abs(low - 2 * middle + high).max() < 1e-5 * abs(middle).max()

    def tells_frames_apart(self) -> bool:
        """Whether telescope or detector carries one frame into others, or has a latent for each."""
        for part, key in INPUTS.items():
            if (operator := getattr(self, part)) is None:
                continue
            shapes = {name: space.shape for name, space in operator.domain.items()}
            first, frames = np.zeros(shapes[key]), shapes[key][0]
            first[0] = np.random.default_rng(0).standard_normal(shapes[key][1:])
            with ift.random.Context(np.random.SeedSequence(0)), np.errstate(all="ignore"):
                at = operator(ift.Linearization.make_var(random_input(operator.domain)))
            spread = abs(at.jac(filled(operator.domain, {key: first})).val).max((1, 2))
            own = (shape for name, shape in shapes.items() if name not in (key, *BEAMS))
            if spread[1:].max() > 1e-5 * spread[0] or any(shape[:1] == (frames,) for shape in own):
                return True
        return False


def load_priors(inference: Inference, grid: Grid) -> OwnPriors:
    """Find the parts that `inference` names, and build them on a grid."""
    table = domain(grid.colours, grid.pupil, grid.pupil)
    beams = (ift.FieldAdapter(table, key) for key in BEAMS)
    # A telescope's `make_psf` takes the model's beams, whatever becomes of them.
    optics = Optics(tuple(wavenumber for wavenumber, _ in grid.band), *beams)
    own, grids = OwnPriors(), {"telescope": replace(grid, optics=optics, tuned=inference.tuned)}
    for part in PARTS:
        if part != "model" and (name := getattr(inference, part)) is not None:
            with blamed(part, name):
                own = _add(own, part, _find(part, name), grids.get(part, grid))
    return own


def edited(model: Model, own: OwnPriors, inference: Inference) -> tuple[Model, OwnPriors]:
    """What the settings' `model` function makes of a model, and `own` with its new operators."""
    assert isinstance(inference.model, str)
    with blamed("model", inference.model):
        new = _find("model", inference.model)(model)
        if not isinstance(new, Model):
            raise InputError(f"it must return a Model, not {type(new).__name__}")
        new = _checked(new)
        before, after = _operators(model), _operators(new)
        changed = {f"model's {k}": part for k, part in after.items() if part is not before.get(k)}
        if new.likelihood is not model.likelihood:
            ones = np.ones((new.grid.frames, new.grid.side, new.grid.side), np.float32)
            frames = ift.FieldAdapter(domain(*ones.shape), "light")
            changed["model's likelihood"] = new.energy(frames, ones, ones)
    return new, replace(own, operators=own.operators | changed)


def _operators(model: Model) -> dict[str, ift.Operator]:
    """All of a model's, by name."""
    values = {field.name: getattr(model, field.name) for field in fields(model)}
    values |= {name: part.phase for name, part in values.items() if isinstance(part, Screen)}
    values |= {f"parameter {name}": part for name, part in model.parameters.items()}
    if model.optics:
        values |= dict(zip(BEAMS, (model.optics.amplitudes, model.optics.offsets), strict=True))
    return {name: part for name, part in values.items() if isinstance(part, ift.Operator)}


def _checked(model: Model) -> Model:
    """Put every part on the domain that the others expect. A bare phase becomes a `Screen`."""
    grid, changes = model.grid, dict[str, Any]()
    image, pupil, series = (grid.side,) * 2, (grid.pupil,) * 2, (grid.frames,)
    shapes: dict[str, tuple] = {"sky": image, "floor": image, "static": pupil, "shading": pupil}
    shapes |= dict.fromkeys(("jitter_x", "jitter_y", "alpha"), series)
    shapes |= dict.fromkeys(("atmosphere", "auxiliary"), series + pupil)
    shapes |= dict.fromkeys(("telescope", "detector"), series + image)
    for name, shape in shapes.items():
        if (part := getattr(model, name)) is None:
            continue
        is_screen = name in ("atmosphere", "auxiliary", "static", "shading")
        screen = part if isinstance(part, Screen) else Screen(part)
        if not isinstance(getattr(screen.phase, "domain", None), ift.MultiDomain):
            raise InputError(f"its {name} must be a NIFTy operator of named latents")
        operator = onto(domain(*shape), screen.phase, f"its {name}")
        changes[name] = replace(screen, phase=operator) if is_screen else operator
    if model.shading and not changes["shading"].key:
        optics = model.beams.weighted(changes["shading"].phase.exp())
        changes |= {"optics": optics, "shading": None}
    return replace(model, **changes)


@contextmanager
def blamed(part: str, name: str) -> Iterator[None]:
    """Turn whatever goes wrong in a user's code into one line that says where."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{part} {name}: {error}") from None
    except Exception as error:
        ours = tuple(str(Path(module).parents[1]) for module in (__file__, np.__file__))
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [one for one in frames if not one.filename.startswith(("<", *ours))]
        theirs = [one for one in theirs if not one.filename.endswith("contextlib.py")]
        where = (
            f" in line {theirs[-1].lineno} of {Path(theirs[-1].filename).name}" if theirs else ""
        )
        cause = " ".join(str(error).split())
        raise InputError(f"{part} {name}: {type(error).__name__}{where}: {cause}") from error


def _find(part: str, name: str) -> Any:
    if isinstance(name, Given):
        return name.prior
    if name.endswith(FROM_PYTHON):
        raise InputError("only its name was recorded; give it again, or as file.py:function")
    home, function, options = parse(name)
    if not home:
        if function not in (known := SHIPPED.get(part, {})):
            choices = "".join(f"{one}, " for one in known)
            raise InputError(f"no such prior is shipped; choose {choices}or file.py:function")
    elif home.endswith(".py"):
        if not Path(home).is_file():
            raise InputError("there is no such file")
        known = runpy.run_path(home)
    else:
        known = vars(pkgutil.resolve_name(home))
    if function not in known:
        raise InputError(f"{Path(home).name} defines no {function!r}")
    return partial(known[function], **options) if options else known[function]


def _add(own: OwnPriors, part: str, prior: Any, grid: Grid) -> OwnPriors:
    image, frames = domain(grid.side, grid.side), domain(grid.frames, grid.side, grid.side)
    pupil = domain(grid.frames, grid.pupil, grid.pupil)
    key, source = INPUTS.get(part), pupil if part == "telescope" else frames
    made = prior
    if not isinstance(prior, ift.Operator):
        made = prior(grid, ift.FieldAdapter(source, key)) if key else prior(grid)
    made, parameters = made if isinstance(made, tuple) else (made, {})
    operators, allowed = {}, {key, *BEAMS}

    def checked(operator: Any, name: str, target: ift.DomainTuple | None) -> ift.Operator:
        if not isinstance(operator, ift.Operator) or operator.val is not None:
            raise InputError(f"the {name} must be a NIFTy operator, not {type(operator).__name__}")
        if not isinstance(operator.domain, ift.MultiDomain):
            if key:
                require(source, operator.domain, "its input")
                operator = operator.ducktape(source)
            operator = operator.ducktape(key or f"own {name}")
        for latent in set(operator.domain.keys()) - allowed:
            if latent.partition(" ")[0] in TAKEN or "/" in latent or latent in ("", "."):
                raise InputError(f"the name {latent!r} is not free for a latent; choose another")
        operators[name] = operator if target is None else onto(target, operator, f"the {name}")
        return operators[name]

    if key:
        made = checked(made, part, frames)
        if key not in made.domain.keys():  # noqa: SIM118
            raise InputError(f"it does not depend on the {key}")
        require(source, made.domain[key], "its input")
    elif part == "atmosphere":
        made = made if isinstance(made, Screen) else Screen(made)
        if isinstance(getattr(made.phase, "domain", None), ift.MultiDomain):
            allowed = {k for k in made.phase.domain.keys() if k.startswith(part)}  # noqa: SIM118
        made = replace(made, phase=checked(made.phase, part, pupil))
        if made.key:
            require(from_modes(grid).domain, made.phase.domain[made.key], "its latent")
    else:
        made = made if isinstance(made, Object) else Object(extended=made)
        given = {n: x for n, x in vars(made).items() if n != "companions" and x is not None}
        if not given:
            raise InputError("it returns no operator")
        for name, operator in given.items():
            rows = (*getattr(getattr(operator, "target", None), "shape", ()), 1)[0]
            target = domain(rows, 3) if name == "sources" else image
            made = replace(made, **{name: checked(operator, f"object's {name} part", target)})
    latents = {latent for operator in operators.values() for latent in operator.domain.keys()}  # noqa: SIM118
    for name, operator in parameters.items():
        if name in own.parameters:
            raise InputError(f"another prior lists a parameter {name!r} too")
        if not set(checked(operator, f"parameter {name}", None).domain.keys()) <= latents - {key}:
            raise InputError(f"the parameter {name!r} has latents that the prior does not use")
    parts = {"parameters": own.parameters | parameters, "operators": own.operators | operators}
    return replace(own, **parts, **{part: made})
