"""What the files say of the field's rotation, where no angles are given."""

from dataclasses import replace

import h5py
import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table

from hcbi import InputError, Preparation, Rotation
from hcbi.frames.recording import Recording
from hcbi.instrument import PRESETS
from hcbi.observations.rotation.turning import stated_turn

CUBE = np.zeros((4, 8, 8), "u2")
ESO = "HIERARCH ESO TEL PARANG"


def turn(folder, *headers, frames=":", data=CUBE):
    for n, cards in enumerate(headers):
        fits.writeto(folder / f"{n}.fits", data, fits.Header(cards), overwrite=True)
    camera = PRESETS["forerunner"]
    return stated_turn(Recording.shared(folder, camera, Preparation(frames=frames), None))


@pytest.mark.parametrize("key", ["PARANG", "PARANTEL", "LBT_PARA", "D_IMRPAD", "PAR_ANG", "PA"])
@pytest.mark.parametrize("data", [CUBE, CUBE[0]])
def test_a_keyword_that_changes_from_file_to_file(tmp_path, key, data):
    found = turn(tmp_path, *({key: a} for a in (176, -9999, "179.5", -177)), {}, data=data)
    assert found == (pytest.approx(7), key, f'keywords = "{key}"')


def test_start_and_end_within_one_cube_count_for_the_frames_taken(tmp_path):
    cards = {f"{ESO} START": 30.0, f"{ESO} END": 21.0}
    keywords = 'keywords = "ESO TEL PARANG START,ESO TEL PARANG END"'
    assert turn(tmp_path, cards)[::2] == (9, keywords)
    assert turn(tmp_path, cards, frames="1:3").degrees == 3


def test_a_column_of_angles(tmp_path):
    table = fits.BinTableHDU(Table({"HWP_ANGLE": [0, 45, 0, 45], "PARANG": [1, 2, 3, 7]}))
    fits.HDUList([fits.PrimaryHDU(CUBE), table]).writeto(tmp_path / "a.fits")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["frames"], file["log/PARANG"] = CUBE, [1, 2, 3, 7]
    for name in ("a.fits", "a.h5"):
        recording = Recording.shared(tmp_path / name, PRESETS["forerunner"], Preparation(), None)
        assert stated_turn(recording)[::2] == (6, 'column = "PARANG"')


@pytest.mark.parametrize(
    "held",
    [
        {"ROTMODE": "position angle"},
        {"HIERARCH ESO INS4 DROT2 MODE": "SKY"},
        {"HIERARCH ESO ADA POSANG": 20.0},
        {"D_IMRPAD": 20.0},
        {"PIERSIDE": "West"},
    ],
)
def test_a_field_that_the_headers_show_as_held(tmp_path, held):
    assert turn(tmp_path, held | {"PARANG": 3}, held | {"PARANG": 30}) is None


@pytest.mark.parametrize(
    "cards",
    [
        {"RA": 280.46 - 109.89, "DEC": 12.0, "TELESCOP": "LBT-SX"},
        {"RA": 280.46 - 109.89, "DEC": 12.0, "OBSGEO-B": 32.7, "OBSGEO-L": -109.89},
        {"OBJCTRA": "11 22 17", "OBJCTDEC": "+12 00 00", "SITELAT": "32:42", "SITELONG": 109.89},
    ],
)
def test_time_and_pointing(tmp_path, cards):
    """The star crosses the meridian at noon of 1 January 2000."""
    found = turn(
        tmp_path, *(cards | {"DATE-OBS": f"2000-01-01T{t}:00"} for t in ("11:58", "12:02"))
    )
    # There the angle grows by cos(latitude) / sin(zenith distance) for each degree of hour angle.
    expected = 1.0027 * np.cos(np.radians(32.7)) / np.sin(np.radians(32.7 - 12))
    assert found.degrees == pytest.approx(expected, rel=0.005)
    assert 'site = "32.7000 -109.8900", start = "2000-01-01T11:58:00"' in found.settings


def test_one_reading_leaves_a_long_cube_to_time_and_pointing(tmp_path):
    cards = {"PARANG": 0, "RA": 170.57, "DEC": 12, "TELESCOP": "LBT", "MJD-OBS": 51544.5}
    fits.writeto(tmp_path / "a.fits", CUBE, fits.Header(cards))
    slow = replace(PRESETS["forerunner"], frame_time=80.0)
    found = stated_turn(Recording.shared(tmp_path, slow, Preparation(), None))
    assert found.degrees == pytest.approx(2.39, abs=0.02)


def test_headers_that_tell_nothing(tmp_path):
    cards = {"PARANG": "unknown", "RA": "none", "DEC": 3, "TELESCOP": "Keck II", "MJD": 51544.5}
    assert turn(tmp_path, cards | {"PARALLAX": 1}, cards | {"PARALLAX": 50}) is None


def test_a_still_field_has_no_angles():
    assert not Rotation(still=True).given
    with pytest.raises(InputError, match="still"):
        Rotation(still=True, keywords="PARANG")
