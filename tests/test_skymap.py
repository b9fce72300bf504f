import numpy as np
import pytest
from astropy.io import fits
from astropy.wcs import WCS

from hcbi import InputError, SkyMap

LINEAR = {"CRPIX1": 3, "CRPIX2": 2, "CDELT1": 2.0, "CDELT2": 2.0, "CUNIT1": "mas", "CUNIT2": "mas"}
DEGREES = 4 / 3.6e6


def written(folder, header, data=None):
    data = np.ones((4, 6), ">i2") if data is None else data
    fits.writeto(folder / "map.fits", data, fits.Header(header))
    return folder / "map.fits"


def test_a_map_comes_back_and_astropy_agrees_on_its_offsets(tmp_path):
    values = np.arange(20.0).reshape(4, 5)
    values[1, 2] = np.nan
    sky = SkyMap(values, 3.5, (1.25, 2.0), "méthode", 15.8)
    sky.write(tmp_path / "a.fits")
    back = SkyMap.read(tmp_path / "a.fits")
    np.testing.assert_array_equal(back.values, values)
    assert (back.pixel_scale, back.star, back.resolution) == (3.5, (1.25, 2.0), 15.8)
    dx, dy = WCS(fits.getheader(tmp_path / "a.fits")).pixel_to_world_values(4, 1)
    assert complex(dx, dy) == pytest.approx(sky.offsets[1, 4]) == complex(2.75, -1) * 3.5


@pytest.mark.parametrize(
    "scale",
    [{"CDELT1": -DEGREES, "CDELT2": DEGREES}, {"CD1_1": -DEGREES, "CD2_2": DEGREES}],
)
def test_a_celestial_wcs_gives_the_scale_and_the_compass(tmp_path, scale):
    header = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRPIX1": 3, "CRPIX2": 2} | scale
    sky = SkyMap.read(written(tmp_path, header))
    assert sky.pixel_scale == pytest.approx(4)
    assert (sky.star, sky.north, sky.east, sky.method) == ((2, 1), 1j, -1, "map")


def test_a_bare_image_takes_the_geometry_it_is_given(tmp_path):
    sky = SkyMap.read(written(tmp_path, {}), pixel_scale=2.0, star=(1, 2), resolution=9.0)
    assert (sky.sampling, sky.star) == (4.5, (1, 2))


@pytest.mark.parametrize(
    ("header", "data", "cause"),
    [
        ({}, None, "no CRPIX"),
        ({"CRPIX1": 1, "CRPIX2": 1}, None, "no WCS"),
        (LINEAR | {"CDELT2": 3.0}, None, "not square"),
        (LINEAR | {"CDELT2": -2.0}, None, "mirrored"),
        (LINEAR | {"HCBIFMT": 99}, None, "newer version"),
        (LINEAR, np.ones((3, 4, 5)), "not a 2-D image"),
    ],
)
def test_a_map_without_a_usable_geometry_is_refused(tmp_path, header, data, cause):
    with pytest.raises(InputError, match=cause):
        SkyMap.read(written(tmp_path, header, data))


def test_a_missing_or_truncated_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        SkyMap.read(tmp_path / "none.fits")
    path = written(tmp_path, LINEAR, np.ones((99, 99)))
    path.write_bytes(path.read_bytes()[:9000])
    with pytest.raises(InputError, match="cannot read"):
        SkyMap.read(path)
