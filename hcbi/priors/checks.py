"""Tests of a user's operator."""

import nifty8 as ift
import numpy as np

from hcbi.errors import InputError

TRIES = 3
# Relative; wide enough for operators that compute in float32.
JACOBIAN_TOLERANCE, ADJOINT_TOLERANCE = 3e-3, 1e-4


def random_input(spaces: ift.MultiDomain) -> ift.MultiField:
    """Standard normal values from NIFTy's stream; but a detector's light is positive."""
    values = ift.from_random(spaces).to_dict()
    if "light" in values:
        values["light"] = 100 * (2 * values["light"]).exp()
    return ift.MultiField.from_dict(values)


def check_operator(operator: ift.Operator, *, seed: int = 0) -> None:
    """Test an operator at a few random inputs.

    Raises
    ------
    InputError
        If a value or a derivative is not finite, if the Jacobian differs from finite differences,
        or if its adjoint is not its adjoint. The message names the latent at fault.
    """
    if not isinstance(operator.domain, ift.MultiDomain):
        operator = operator.ducktape("input")
    with ift.random.Context(np.random.SeedSequence(seed)), np.errstate(all="ignore"):
        for _ in range(TRIES):
            x, probe = random_input(operator.domain), ift.from_random(operator.target)
            if not np.isfinite(operator(x).norm()):
                raise InputError("the operator's value is not finite")
            jacobian = operator(ift.Linearization.make_var(x)).jac
            # One latent at a time, or a strong one would hide the faults of a weak one.
            for key, space in operator.domain.items():
                step = ift.MultiField.from_dict({key: ift.from_random(space)}, operator.domain)
                _check_along(operator, jacobian, x, step, probe, f"with respect to {key!r}")


def _check_along(
    operator: ift.Operator,
    jacobian: ift.LinearOperator,
    x: ift.MultiField,
    step: ift.MultiField,
    probe: ift.Field,
    where: str,
) -> None:
    change, pulled = jacobian(step), jacobian.adjoint(probe)
    if not np.isfinite(change.norm() + pulled.norm()):
        raise InputError(f"the Jacobian {where}, or its adjoint, is not finite")
    # Long steps suit float32, and short ones a sharply curved function.
    for h in (1e-4, 1e-2, 1e-6):
        measured = (operator(x + h * step) - operator(x - h * step)) / (2 * h)
        if (measured - change).norm() <= JACOBIAN_TOLERANCE * change.norm() + 1e-30:
            break
    else:
        raise InputError(f"the Jacobian {where} differs from finite differences")
    # The probe is white, so either product is about as large as the change's norm.
    if abs(probe.s_vdot(change) - pulled.s_vdot(step)) > ADJOINT_TOLERANCE * change.norm() + 1e-30:
        raise InputError(f"the adjoint of the Jacobian {where} is wrong")
