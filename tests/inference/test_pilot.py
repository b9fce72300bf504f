"""What one reconstruction hands to another."""

from dataclasses import replace

import hcipy
import numpy as np
import pytest

from hcbi.errors import InputError
from hcbi.frames import crop
from hcbi.inference import make_model, reconstruct
from hcbi.inference.calibrator import fit_near
from hcbi.model import Grid

pytestmark = pytest.mark.slow


def test_a_guided_search_finds_the_wavefront_on_the_pilots_twin(sequence, fit):
    guided = reconstruct(sequence.part(slice(120)), pilot=fit.pilot, seed=1, progress=False)
    assert guided.found and guided.diagnostics["searches"] == 1
    even = [(x.static + x.static[::-1, ::-1]).ravel() for x in (fit, guided)]
    assert np.corrcoef(even)[0, 1] > 0.8


def test_a_calibrator_with_another_field_is_refused(sequence, fit):
    with pytest.raises(InputError, match="calibrator's frames"):
        reconstruct(crop(sequence, 40), pilot=fit.pilot.as_calibrator(), progress=False)


def long_exposure(camera, static, rng, companion=0.0):
    """From HCIPy: 60 random wavefronts on top of a static one, with a companion at 1.4 λ/D."""
    pupil, focal = hcipy.make_pupil_grid(48), hcipy.make_pupil_grid(25, 25 / camera.sampling)
    aperture = hcipy.evaluate_supersampled(
        hcipy.make_obstructed_circular_aperture(1, camera.obstruction), pupil, 4
    )
    modes, lens = (
        hcipy.make_zernike_basis(60, 1, pupil, 2),
        hcipy.FraunhoferPropagator(pupil, focal),
    )
    image = np.zeros(focal.size)
    for moving in 0.06 * rng.standard_normal((30, 60)):
        for sign in (1, -1):
            field = aperture * np.exp(1j * modes.linear_combination(static + sign * moving))
            for share, tilt in ((1, 0), (companion, 2 * np.pi * (1.26 * pupil.x - 0.61 * pupil.y))):
                image += share * lens(hcipy.Wavefront(field * np.exp(1j * tilt))).power
    return rng.poisson(1e8 * image / image.sum()).reshape(25, 25)[:24, :24] / 100


@pytest.mark.parametrize("contrast", [0, 0.04])
def test_a_companion_on_the_first_ring_is_told_from_a_drifting_aberration(tiny, contrast):
    camera, rng = replace(tiny.instrument, bandwidth=0.0), np.random.default_rng(3)
    static, drift = rng.standard_normal((2, 60)) * (np.arange(60) > 1) / np.sqrt(np.arange(3, 63))
    calibrator = long_exposure(camera, 0.25 * static, rng)
    target = long_exposure(camera, 0.25 * static + 0.1 * drift, rng, contrast)
    near = fit_near(
        replace(make_model(tiny), grid=Grid(camera, 100, 24), optics=None), target, calibrator, 1.0
    )
    assert len(near.sources) == (contrast > 0)
    for dx, dy, found in near.sources:
        assert abs(complex(dx, dy) / camera.sampling - (1.26 - 0.61j)) < 0.15
        assert found == pytest.approx(contrast, rel=0.25)


def test_a_calibrators_companion_is_not_mirrored_into_the_target(tiny):
    camera, rng = replace(tiny.instrument, bandwidth=0.0), np.random.default_rng(4)
    static, drift = rng.standard_normal((2, 60)) * (np.arange(60) > 1) / np.sqrt(np.arange(3, 63))
    calibrator = long_exposure(camera, 0.25 * static, rng, 0.04)
    target = long_exposure(camera, 0.25 * static + 0.05 * drift, rng)
    model = replace(make_model(tiny), grid=Grid(camera, 100, 24), optics=None)
    assert not len(fit_near(model, target, calibrator, 1.0).sources)
