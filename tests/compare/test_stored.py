from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits

from hcbi import InputError, compare_maps
from hcbi.compare import regrid
from hcbi.skymap.regrid import common_grid


def test_regridding_keeps_a_smooth_function_and_a_small_hole(noise_map):
    def wave(offsets):
        return np.cos(offsets.real / 20) * np.sin(offsets.imag / 30)

    coarse, fine = noise_map(0, shape=(41, 50), star=(22.5, 19)), noise_map(0, scale=3.0)
    coarse = coarse.like(wave(coarse.offsets))
    np.testing.assert_allclose(regrid(coarse, fine).values, wave(fine.offsets), atol=1e-3)
    coarse.values[20, 25] = np.nan
    assert 4 <= np.isnan(regrid(coarse, fine).values).sum() <= 9


def test_maps_on_other_grids_give_one_candidate(noise_map, tmp_path):
    source = [(90 - 120j, 14)]
    holed = noise_map(1, source, shape=(63, 70), star=(30.5, 35), method="../a b")
    holed.values[40:48, :20] = np.nan
    holed.write(tmp_path / "a.fits")
    # As other software writes it: no WCS, another unit, and zeros where it is masked.
    bare = noise_map(2, source, shape=(100, 100), scale=4.0)
    fits.writeto(tmp_path / "b.fits", np.where(bare.radii > 3, 1e-9 * (bare.values + 5), 0))
    paths = [tmp_path / "a.fits", tmp_path / "b.fits"]
    findings = compare_maps(paths, output=tmp_path / "out", pixel_scale=4, star=(50, 50)).findings
    (row,) = findings.candidates
    assert (row["dx_mas"], row["dy_mas"]) == pytest.approx((90, -120), abs=2)
    assert row["snr"] > max(row["snr_a-b"], row["snr_b"]) and np.isnan(row["contrast"])
    assert fits.getheader(tmp_path / "out/maps/a-b.fits")["CDELT1"] == 4
    assert fits.getdata(tmp_path / "out/small-sample/combined.fits").shape == (100, 100)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pixel_scale": 0.0075}, "check the unit"),
        ({"resolution": 40.0}, "not maps of one observation"),
        ({"star": (900, 3)}, "star lies outside"),
        ({"north": 1, "east": 1j}, "turned or mirrored"),
        ({"values": np.full((64, 64), np.nan)}, "in common"),
    ],
)
def test_maps_that_cannot_be_matched_are_refused(noise_map, change, cause):
    sky = replace(noise_map(1), north=1j, east=-1)
    with pytest.raises(InputError, match=cause):
        common_grid([sky, replace(sky, **change)])


def test_a_constant_map_and_an_unknown_resolution_are_refused(noise_map, tmp_path):
    replace(noise_map(1), values=np.ones((64, 64)), resolution=None).write(tmp_path / "a.fits")
    for resolution, cause in ((None, "--resolution"), (15.8, "constant")):
        with pytest.raises(InputError, match=cause):
            compare_maps([tmp_path / "a.fits"], output=tmp_path / "out", resolution=resolution)
    assert not (tmp_path / "out").exists()
