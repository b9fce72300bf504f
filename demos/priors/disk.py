"""Image a simulated inclined ring, and measure a companion beside it."""

import numpy as np
from matplotlib.figure import Figure
from scipy import ndimage
from stand_in import CAMERA, arguments, observe

import hcbi
from hcbi.inference import reconstruct

COMPANION, CONTRAST = -110 + 140j, 3e-3

parser = arguments(__doc__)
parser.add_argument("--contrast", type=float, default=0.1, help="of the whole ring")
parser.add_argument("-o", "--output", default="disk.png")
options = parser.parse_args()

# Grains 130 ± 12 mas from the star, seen at 60°, and three times brighter on the near side.
angle = np.linspace(0, 2 * np.pi, 1500, endpoint=False)
radius = np.random.default_rng(0).normal(130, 12, angle.size)
grains = radius * (np.cos(angle) + 0.5j * np.sin(angle)) * np.exp(1j * np.radians(30))
light = options.contrast * (1 + 0.5 * np.sin(angle)) / angle.size
sequence = observe(np.append(grains, COMPANION), np.append(light, CONTRAST), options)

fit = reconstruct(sequence, hcbi.Inference(object="disk"))

sky = fit.object
edges = (np.arange(len(sky.values) + 1) - 0.5 - sky.star[0]) * sky.pixel_scale
truth = np.histogram2d(grains.imag, grains.real, (edges, edges), weights=light)[0]
# Both as a telescope with a perfect core would see them, and without the star.
truth, seen = (
    ndimage.gaussian_filter(image * (sky.radii > 1), 0.43 * CAMERA.sampling)
    for image in (truth, sky.values)
)
away, ring = abs(sky.offsets - COMPANION) > 25, truth > 0.1 * truth.max()
print(f"Correlation with the simulated ring {np.corrcoef(seen[away], truth[away])[0, 1]:.2f}")
print(f"Flux on the ring {seen[ring].sum() / truth[ring].sum():.2f} of the truth")
print(f"Flux of the whole disk {fit.parameters['mean'][0] / options.contrast:.2f} of the truth")
for dx, dy, contrast in fit.sources.iterrows("dx_mas", "dy_mas", "contrast"):
    miss = abs(complex(dx, dy) - COMPANION)
    print(f"Source {miss:.1f} mas from the companion, with {contrast / CONTRAST:.2f} of its flux")

figure = Figure((10, 4.2), layout="constrained")
style = {"origin": "lower", "extent": [*edges[[0, -1]]] * 2, "vmax": 1.3 * truth.max()}
panels = {"Simulated ring": truth, "HCBI's object, without the star": seen}
for axes, (title, image) in zip(figure.subplots(1, 2), panels.items(), strict=True):
    shown = axes.imshow(image, "inferno", **style)
    axes.set(title=title, xlabel="dx (mas)", ylabel="dy (mas)")
figure.colorbar(shown, label="contrast per pixel")
figure.savefig(options.output)
