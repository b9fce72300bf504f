from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from scipy import ndimage

from hcbi.compare import Search
from hcbi.errors import InputError
from hcbi.frames import prepare
from hcbi.inference import Inference, check, reconstruct
from hcbi.inference.search import sources
from hcbi.instrument import PRESETS
from hcbi.observations.segment import hcbi_maps
from hcbi.report.reconstruction import figures
from hcbi.simulate import Simulation, simulate
from hcbi.skymap import SkyMap

pytestmark = pytest.mark.slow

QUICK = Inference(effort=0.3, attempts=1, sampling_steps=6)


def test_the_simulators_wavefront_is_found(observation, fit):
    assert observation.phase_correlation(fit.wavefront, fit.observed.grid.pitch) > 0.75
    assert fit.found and fit.tested


def test_companions_are_measured_and_nothing_else(observation, fit):
    # A peak just under the threshold may be fitted too, but is no detection.
    assert len(Search().peaks(hcbi_maps(fit, fit.detection)["hcbi"])) == 2
    away = np.isfinite(fit.detection.values)
    for row, true in zip(fit.sources[:2], observation.companions, strict=True):
        assert np.hypot(row["dx_mas"] - true.dx, row["dy_mas"] - true.dy) < 3
        assert abs(row["contrast"] - true.contrast) < 3 * row["contrast_err"] < 0.3 * true.contrast
        distance = abs(fit.object.offsets - complex(true.dx, true.dy))
        assert fit.object.values[distance < 12].sum() == pytest.approx(true.contrast, rel=0.2)
        assert fit.detection.values[distance < 6].max() > 10
        away &= distance > 30
    assert fit.detection.values[away].std() == pytest.approx(1, abs=0.15)


def test_an_empty_sky_has_no_high_peak(lone_star):
    fit = reconstruct(lone_star, Inference(scheme="map"), progress=False)
    assert fit.found and np.nanmax(fit.detection.values) < 4.5


def test_the_model_fits_to_the_noise(fit):
    assert 0.9 < fit.diagnostics["χ² per pixel of the mean model"] < 1.3


def test_files(fit, tmp_path):
    fit.write(tmp_path)
    sky, spread = (SkyMap.read(tmp_path / "object.fits", extension=e) for e in (None, "STD"))
    assert sky.star == (32, 32) and sky.values[32, 32] == pytest.approx(1, abs=1e-3)
    np.testing.assert_allclose(spread.values, fit.object_std.values, rtol=1e-6)
    phase, header = fits.getdata(tmp_path / "wavefront.fits", header=True)
    np.testing.assert_array_equal(phase, fit.wavefront)
    assert (header["BUNIT"], header["CUNIT1"], header["HCBIFMT"]) == ("rad", "m", 2)
    assert 8.22 <= header["CDELT1"] * phase.shape[-1] < 8.22 + 2 * header["CDELT1"]
    assert fits.getdata(tmp_path / "model.fits", "DATA").shape == (160, 64, 64)
    assert fits.getdata(tmp_path / "spectra.fits").mean() == pytest.approx(fit.moving_power.mean())
    assert Table.read(tmp_path / "series.ecsv")["jitter_x"].unit == "mas"
    assert all(figure.axes for figure in figures(fit).values())


def test_dropped_frames_are_gaps_whose_values_do_not_matter(tiny):
    valid = tiny.valid.copy()
    valid[5:8], valid[:, 3, 20] = False, False
    fits_ = [
        reconstruct(
            replace(tiny, valid=valid, electrons=np.where(valid, tiny.electrons, np.float32(fill))),
            QUICK,
            progress=False,
        )
        for fill in (0, 500)
    ]
    np.testing.assert_array_equal(*(fit.detection.values for fit in fits_))
    assert np.isnan(fits_[0].series["chi2"]).nonzero()[0].tolist() == [5, 6, 7]
    assert np.isfinite(fits_[0].wavefront).all()


def test_finely_sampled_frames_with_an_off_centre_star():
    camera = PRESETS["forerunner"]
    frames = simulate(Simulation(frames=24, side=90, companions=((-70, 45, 0.05),)), camera).frames
    fit = reconstruct(prepare(frames[:, 6:, :-13], camera), QUICK, progress=False)
    assert fit.observed.grid.instrument.sampling < 2.3
    assert fit.detection.values.shape == fit.object.values.shape == (84, 77)
    for sky in (fit.detection, fit.object):
        values = np.where(sky.radii > 2, ndimage.gaussian_filter(np.nan_to_num(sky.values), 1), 0)
        assert abs(sky.offsets.flat[values.argmax()] - (-70 + 45j)) < 3.73


def test_a_wavefront_that_is_not_there_is_not_found(sequence):
    """Frames whose two halves have unrelated static aberrations share no wavefront."""
    turned = np.roll(sequence.electrons[80:, ::-1].swapaxes(1, 2), 1, 2)
    spliced = replace(sequence, electrons=np.concatenate([sequence.electrons[:80], turned]))
    fit = reconstruct(spliced, replace(QUICK, attempts=2), progress=False)
    assert not fit.found
    assert fit.diagnostics["searches"] == 2


@pytest.mark.parametrize(
    "choice", [{"scheme": "map"}, {"scheme": "geovi"}, {"tuned": False}, {"iterations": 2}]
)
def test_schemes_agree(tiny, choice):
    usual, other = (reconstruct(tiny, s, progress=False) for s in (QUICK, replace(QUICK, **choice)))
    near = abs(usual.object.offsets - (60 + 30j)) < 12
    assert other.object.values[near].sum() == pytest.approx(
        usual.object.values[near].sum(), rel=0.1
    )
    assert np.corrcoef(usual.wavefront.ravel(), other.wavefront.ravel())[0, 1] > 0.9
    assert np.isnan(other.object_std.values).all() == (choice == {"scheme": "map"})


def test_paper_preset(tiny):
    fit = reconstruct(tiny, Inference(preset="paper", iterations=4), progress=False)
    assert not fit.tested
    chi2 = fit.diagnostics["χ² per pixel of the samples, by iteration"]
    assert chi2[-1] < min(chi2[0], 2.5)
    peak = fit.detection.offsets.flat[np.nanargmax(fit.detection.values)]
    assert abs(peak - (60 + 30j)) < 7.46
    assert not fit.static.any() and not fit.floor.any() and fit.observed.grid.colours == 1
    assert all(figure.axes for figure in figures(fit).values())


def test_the_papers_model_with_a_search_holds_its_sources_in_pixels(tiny):
    fit = reconstruct(tiny, replace(QUICK, preset="paper", search=True), progress=False)
    assert fit.observed.grid.colours == 1 and "sources" not in fit.latents
    near = abs(fit.object.offsets - (60 + 30j)) < 12
    assert fit.object.values[near].sum() == pytest.approx(0.05, rel=0.1)


def test_impossible_jobs_are_refused(tiny):
    huge = np.broadcast_to(np.float32(0), (10**7, 32, 32))
    valid = np.broadcast_to(True, huge.shape)
    with pytest.raises(InputError, match="GB of memory"):
        check(replace(tiny, electrons=huge, valid=valid), Inference())
    with pytest.raises(InputError, match="usable frames"):
        check(replace(tiny, valid=~tiny.valid & False), Inference())
    with pytest.raises(InputError, match="λ/D from the star"):
        check(tiny, Inference(inner_radius=6))
    with pytest.raises(InputError, match="scheme is 'hmc'"):
        Inference(scheme="hmc")


def test_a_bright_source_that_enters_late_is_still_measured_in_full(
    observation, sequence, monkeypatch
):
    # Nothing enters before the map is made, so the static aberration mimics both companions.
    monkeypatch.setattr(
        sources.Thresholds, "of", lambda guess: sources.Thresholds(np.inf, 14.0, 14.0)
    )
    fit = reconstruct(sequence.part(slice(100)), Inference(sampling_steps=2), progress=False)
    assert fit.sources["contrast"][0] == pytest.approx(observation.companions[0].contrast, rel=0.1)
