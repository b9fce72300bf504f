"""Priors to choose in `hcbi.Inference`, and the pieces to build one's own from."""

from hcbi.model import Grid, Object, make_psf, make_screen
from hcbi.model.operators import broadcast, constant, log_normal, normal
from hcbi.model.parametric import Parametric, offsets
from hcbi.priors.checks import check_operator
from hcbi.priors.objects import SHIPPED, disk, points, resolved_star

__all__ = [
    "SHIPPED",
    "Grid",
    "Object",
    "Parametric",
    "broadcast",
    "check_operator",
    "constant",
    "disk",
    "log_normal",
    "make_psf",
    "make_screen",
    "normal",
    "offsets",
    "points",
    "resolved_star",
]
