"""Measure the places of three simulated companions, from guesses that are 6 mas off."""

import numpy as np
from stand_in import arguments, observe

import hcbi
from hcbi.inference import reconstruct

PLACES = np.array([112.3 - 71.8j, -60.9 + 130.4j, -151.6 - 88.1j])  # dx + i dy in mas
CONTRASTS = np.array([1e-2, 3e-3, 1e-3])

sequence = observe(PLACES, CONTRASTS, arguments(__doc__).parse_args())
guesses = [(z.real, z.imag) for z in (PLACES + 6 * np.exp(2j * np.arange(3))).tolist()]
fit = reconstruct(sequence, hcbi.Inference(object=f"points(at={guesses})"))

found = np.array(fit.sources["dx_mas"] + 1j * fit.sources["dy_mas"])
for place, contrast in zip(PLACES, CONTRASTS, strict=True):
    row, miss = fit.sources[abs(found - place).argmin()], abs(found - place).min()
    print(
        f"Simulated at ({place.real:6.1f}, {place.imag:6.1f}) mas, {contrast:.0e}: "
        f"{miss:.2f} mas off (stated {row['dx_mas_err']:.2f} on each axis), "
        f"{row['contrast'] / contrast:.2f} of the flux"
    )
