"""Headers as other software writes them. astropy's WCS is the reference for the sky."""

from dataclasses import replace

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS

from hcbi import InputError, SkyMap, cli

STAR, SHAPE, STEP = (33.0, 37.5), (71, 75), 6 / 3.6e6
AT_STAR = {"CRPIX1": 34.0, "CRPIX2": 38.5}
SKY = {"CTYPE1": "RA---TAN", "CTYPE2": "DEC--TAN", "CRVAL1": 211.5, "CRVAL2": 63.25}
UP = SKY | {"CD1_1": -STEP, "CD2_2": STEP}
ARCSEC = {"CUNIT1": "arcsec", "CUNIT2": "arcsec", "CDELT1": -0.006, "CDELT2": 0.006}
PYKLIP = {"CRPIX1": 33.0, "CRPIX2": 37.5, "PSFCENTX": 33.0, "PSFCENTY": 37.5}
TURN = np.exp(1j * np.radians(25))


def matrix(kind, east, north):
    rows = {1: east, 2: north}
    return {f"{kind}{n}_1": row.real for n, row in rows.items()} | {
        f"{kind}{n}_2": row.imag for n, row in rows.items()
    }


@pytest.fixture
def write(tmp_path):
    def write(header, values=None, name="map"):
        values = np.ones(SHAPE) if values is None else values
        fits.writeto(tmp_path / f"{name}.fits", values, fits.Header(header))
        return tmp_path / f"{name}.fits"

    return write


def masked(x, y, filling=np.nan):
    rows, columns = np.indices(SHAPE)
    return np.where(np.hypot(columns - x, rows - y) < 4.2, filling, 1.0)


@pytest.mark.parametrize(
    "header",
    [
        UP | AT_STAR,
        UP | PYKLIP,
        UP | {"CRPIX1": -400, "CRPIX2": 1, "PSFCENTX": 33, "PSFCENTY": 37.5},
        UP | {"CRPIX1": 40, "CRPIX2": 40, "STARCENX": 34, "STARCENY": 38.5},
        ARCSEC | AT_STAR,
        ARCSEC | {"CRPIX1": 1, "CRPIX2": 1, "CRVAL1": 0.198, "CRVAL2": -0.225},
    ],
)
def test_the_star_is_where_the_header_puts_it_unless_it_is_given(write, header):
    assert SkyMap.read(path := write(header)).star == pytest.approx(STAR)
    assert SkyMap.read(path, star=(30, 41.5)).star == (30, 41.5)


@pytest.mark.parametrize(
    ("x", "y", "values", "cause"),
    [
        (1, 1, None, "far from the middle"),
        (37, 35, None, "only if it counts from 0"),
        (33, 37.5, masked(*STAR), "mask lies at 33.0,37.5"),
        (44, 30, masked(*STAR, 0), "mask lies at 33.0,37.5"),
    ],
)
def test_a_reference_pixel_that_is_not_the_star_is_refused(write, x, y, values, cause):
    path = write(UP | {"CRPIX1": x, "CRPIX2": y}, values)
    with pytest.raises(InputError, match=f"{cause}.*--star"):
        SkyMap.read(path)
    assert SkyMap.read(path, star=STAR).star == STAR


def test_a_mask_vouches_for_a_star_near_the_edge_and_a_bad_column_is_no_mask(write):
    assert SkyMap.read(write(UP | {"CRPIX1": 10, "CRPIX2": 13}, masked(9, 12))).star == (9, 12)
    values = np.ones(SHAPE)
    values[10:30, 50] = values[:, :4] = np.nan
    assert SkyMap.read(write(UP | AT_STAR, values, "other")).star == STAR


@pytest.mark.parametrize(
    ("header", "north", "east"),
    [
        (ARCSEC, 1j, -1),
        (ARCSEC | {"CTYPE1": "XOFFSET", "CTYPE2": "YOFFSET"}, 1j, -1),
        (ARCSEC | {"CTYPE1": "RAOFFSET", "CTYPE2": "DECOFFSET"}, 1j, -1),
        (ARCSEC | {"CTYPE1": "RAOFFSET", "CTYPE2": "DECOFFSET", "CDELT1": 0.006}, 1j, 1),
        (ARCSEC | {"CDELT1": 0.006}, None, None),
        ({"CUNIT1": "mas", "CUNIT2": "mas", "PC1_1": -6, "PC2_2": 6}, 1j, -1),
        (SKY | {"PC1_1": -STEP, "PC2_2": STEP}, 1j, -1),
        (SKY | matrix("PC", -STEP * TURN, 1j * STEP * TURN), 1j * TURN, -TURN),
        (SKY | matrix("CD", STEP * TURN, 1j * STEP * TURN), 1j * TURN, TURN),
        (SKY | {"CDELT1": -STEP, "CDELT2": STEP, "CROTA2": 25}, 1j * TURN, -TURN),
        (UP | {"CTYPE1": "DEC--TAN", "CTYPE2": "RA---TAN", "CRVAL1": 20}, -1, 1j),
    ],
)
def test_the_scale_and_the_compass_are_read_and_kept(write, tmp_path, header, north, east):
    (sky := SkyMap.read(write(header | AT_STAR))).write(tmp_path / "again.fits")
    for one in (sky, SkyMap.read(tmp_path / "again.fits")):
        assert (one.pixel_scale, one.north, one.east, *one.star) == pytest.approx(
            (6, north, east, *STAR)
        )


def test_a_pc_matrix_that_only_turns_the_axes_has_no_scale(write):
    path = write(SKY | AT_STAR | matrix("PC", -TURN, 1j * TURN))
    with pytest.raises(InputError, match="--pixel-scale"):
        SkyMap.read(path)
    sky = SkyMap.read(path, pixel_scale=6, star=(33, 47.5))
    assert (sky.pixel_scale, sky.north) == pytest.approx((6, 1j * TURN))
    assert (sky.celestial["CRVAL2"] - 63.25) * 3.6e6 == pytest.approx(60 * TURN.real, rel=1e-4)


def compare(tmp_path, *words):
    command = ["compare", *words, "--resolution", 15.8, "-o", tmp_path / "out"]
    assert cli.main(list(map(str, command))) == 0
    (row,) = table = Table.read(tmp_path / "out/candidates.ecsv")
    return row, table.meta


@pytest.fixture
def source(noise_map, monkeypatch):
    """A map with a companion at (-120, 90) mas."""
    monkeypatch.setattr("hcbi.report.page.Report.pictures", lambda *_: {})
    return noise_map(4, [(-120 + 90j, 40)], shape=SHAPE, star=STAR, scale=6.0)


@pytest.mark.parametrize(
    ("header", "flags"),
    [
        (UP | PYKLIP, []),
        (UP | {"CRPIX1": 38, "CRPIX2": 36}, ["--star", "33,37.5"]),
        (ARCSEC | AT_STAR, []),
    ],
)
def test_a_companion_is_measured_from_the_true_star(write, source, tmp_path, header, flags):
    row, meta = compare(tmp_path, write(header, source.values), *flags)
    assert (row["separation_mas"], row["position_angle_deg"]) == pytest.approx((150, 53.1), abs=1)
    assert meta["orientation"] == "north up, east left"


def test_the_star_of_pyklip_has_the_coordinates_of_crval(write):
    header = SkyMap.read(write(UP | PYKLIP)).header()
    assert WCS(header).wcs_pix2world([STAR], 0)[0] == pytest.approx([211.5, 63.25], abs=1e-9)


def test_compare_keeps_the_sky_on_the_grid_of_a_finer_map(write, source, noise_map, tmp_path):
    frame = {"CRPIX1": 5, "CRPIX2": 60, "RADESYS": "FK5", "EQUINOX": 2010.0}
    header = SKY | frame | matrix("CD", -STEP * TURN, 1j * STEP * TURN)
    finer = noise_map(5, [(-120 + 90j, 40)], shape=(80, 80), scale=5.0)
    replace(finer, core_width=0.98).write(tmp_path / "own.fits")
    paths = write(header, source.values), tmp_path / "own.fits"
    row, meta = compare(tmp_path, *paths, "--star", "33,37.5")
    star, companion = WCS(fits.Header(header)).pixel_to_world([33, 13], [37.5, 52.5])
    assert row["position_angle_deg"] == pytest.approx(star.position_angle(companion).deg, abs=0.5)
    assert meta["orientation"].startswith("north at 115.00 and east at 205.00")
    for name in ("maps/combined", "maps/noise", "small-sample/map"):
        kept = fits.getheader(tmp_path / f"out/{name}.fits")
        assert WCS(kept).pixel_to_world(16, 58).separation(companion).mas < 0.01
        assert WCS(kept, key="A").pixel_to_world_values(16, 58) == pytest.approx((-120, 90))
        assert kept["COREWDTH"] == 0.98


def test_a_given_star_moves_that_of_hcbis_maps_if_there_are_no_others(source, tmp_path):
    source.write(tmp_path / "own.fits")
    row, _ = compare(tmp_path, tmp_path / "own.fits", "--star", "35,37.5")
    assert (row["dx_mas"], row["dy_mas"]) == pytest.approx((-132, 90), abs=1)
