"""Measure the diameter of a simulated star that is 1.5 λ/D wide."""

import numpy as np
from stand_in import CAMERA, arguments, observe

import hcbi
from hcbi.inference import reconstruct

POINTS = 300

parser = arguments(__doc__)
parser.add_argument("--diameter", type=float, default=1.5, help="in λ/D")
options = parser.parse_args()

# Equal points that fill a circle like a sunflower's seeds. The first is the simulator's star.
truth, n = options.diameter * CAMERA.resolution, np.arange(1, POINTS)
places = truth / 2 * np.sqrt((n + 0.5) / POINTS) * np.exp(1j * np.pi * (3 - 5**0.5) * n)
sequence = observe(places, 1.0, options, photons=1.4e5 / POINTS)

fit = reconstruct(sequence, hcbi.Inference(object="resolved_star", attempts=1))
(diameter,) = fit.parameters["mean"]
print(f"Simulated diameter {truth:.1f} mas, measured {diameter:.1f} ({diameter / truth - 1:+.1%})")
print(f"Wavefront found: {fit.found} (agreement {fit.agreement:.2f})")
