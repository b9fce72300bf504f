"""The aligned average (HCBI paper, Fig. 6b)."""

from hcbi.frames import Sequence
from hcbi.methods.background import remove_background, smooth
from hcbi.methods.series import aligned_average, bridged, holed
from hcbi.skymap import SkyMap


def mean(sequence: Sequence) -> SkyMap:
    """The aligned average less its radial profile and local median, in units of the star's peak."""
    average = aligned_average(sequence)
    flat = smooth(remove_background(average.like(bridged(sequence, average.values))), 0.2)
    return holed(sequence, flat.like(flat.values, "mean"))
