import h5py
import numpy as np
import pytest
from astropy.io import fits

from hcbi.errors import InputError
from hcbi.frames import Preparation, prepare
from hcbi.frames.files import axes
from hcbi.frames.files.axes import check_time_axis
from hcbi.frames.loading import count_frames, load_sequence


def hdf5(path, cube):
    with h5py.File(path, "w") as file:
        file["frames"] = cube


WRITERS = {
    "a.fits": fits.writeto,
    "a.fits.gz": fits.writeto,
    "a.fz": lambda path, cube: fits.CompImageHDU(cube).writeto(path),
    "a.npy": np.save,
    "a.h5": hdf5,
}
SHAPES = {"cubic": np.s_[:, 12:52, 12:52], "oblong": np.s_[:, 20:, 3:], "short": np.s_[:3]}


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("shape", SHAPES)
def test_time_on_another_axis_is_recognised(raw, axis, shape):
    raw[:, 25, 9], raw[:, :, 50] = 60000, 30000
    raw[1::9] *= shape == "short"
    check_time_axis(raw[SHAPES[shape]], "it")
    with pytest.raises(InputError, match=f"it: time is on the .* set --time-axis {axis}"):
        check_time_axis(np.moveaxis(raw[SHAPES[shape]], 0, axis), "it")


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("name", WRITERS)
def test_the_setting_gives_the_frames_of_any_format(
    tmp_path, raw, instrument, monkeypatch, axis, name
):
    raw = raw[:, 9:, :60]
    paths = [tmp_path / f"{n}{name}" for n in range(2)]
    for path, part in zip(paths, np.split(raw, [23]), strict=True):
        WRITERS[name](path, np.moveaxis(part, 0, axis).copy())
    with pytest.raises(InputError, match=f"time_axis = {axis}"):
        count_frames(paths)
    monkeypatch.setattr(axes, "SLAB_PIXELS", 13 * raw[0].size)
    loaded = load_sequence(paths, instrument, Preparation(time_axis=axis))
    np.testing.assert_array_equal(loaded.electrons, prepare(raw, instrument).electrons)


@pytest.mark.parametrize(
    ("where", "value"),
    [
        (np.s_[:28], 100),
        (np.s_[:, :, 5:9], 65535),
        (np.s_[:4], np.nan),
        (np.s_[0, 3:9], 65535),
        (np.s_[:], 0),
    ],
)
def test_flawed_frames_are_not_taken_for_another_axis(raw, where, value):
    frames = raw.astype(float)
    frames[where] = value
    assert axes.time_first(frames, None) is frames


def test_a_cube_that_is_cut_off_across_time_has_no_whole_frame(tmp_path, raw):
    np.save(path := tmp_path / "a.npy", np.moveaxis(raw, 0, 2).copy())
    path.write_bytes(path.read_bytes()[:-900])
    with pytest.raises(InputError, match="truncated"):
        count_frames(path, Preparation(time_axis=2))


def test_an_array_is_checked_and_turned_as_a_file_is(raw, instrument):
    with pytest.raises(InputError, match="time_axis = 1"):
        prepare(raw.swapaxes(0, 1), instrument)
    turned = prepare(raw.swapaxes(0, 1), instrument, Preparation(time_axis=1))
    np.testing.assert_array_equal(turned.electrons, prepare(raw, instrument).electrons)
