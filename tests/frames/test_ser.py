import struct
from dataclasses import replace

import numpy as np
import pytest

from hcbi.errors import InputError
from hcbi.frames import prepare
from hcbi.frames.files.reading import FrameFiles
from hcbi.frames.loading import load_sequence

#: Noon of 5 May 2019, in 100 ns since the year 1.
NOON = 636_926_544_000_000_000


def write(path, frames, dtype, *, bits=16, count=None, trailer=b""):
    sizes = *frames.shape[:0:-1], bits, len(frames) if count is None else count
    header = struct.pack("<14s7i136x", b"LUCAM-RECORDER", 0, 0, 0, *sizes)
    path.write_bytes(header + frames.astype(dtype).tobytes() + trailer)
    return path


def read(path):
    with FrameFiles(path) as files:
        return files[tuple(slice(0, length) for length in files.shape)]


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("scale", [1, 4])
def test_the_byte_order_is_judged_on_frames_with_light(tmp_path, raw, dtype, scale):
    frames = raw * scale
    frames[:23], frames[23:27], frames[-5:] = 0, 65535, 512
    np.testing.assert_array_equal(read(write(tmp_path / "a.ser", frames, dtype)), frames)


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
@pytest.mark.parametrize("bits", [8, 16])
def test_8_bits_in_either_byte_of_16(tmp_path, raw, dtype, bits):
    frames = (raw // 24).astype("u1")
    path = write(tmp_path / "a.ser", frames, dtype, bits=bits)
    np.testing.assert_array_equal(read(path), frames, strict=True)


@pytest.mark.parametrize("dtype", ["<u2", ">u2"])
def test_padded_frames_saturate_at_255(tmp_path, raw, instrument, dtype):
    frames, camera = (raw // 8).clip(0, 255), replace(instrument, bias=12, gain=4.8, read_noise=2)
    with pytest.raises(InputError, match=r"saturated \(at 255 ADU\)"):
        load_sequence(write(tmp_path / "a.ser", frames, dtype), camera)


@pytest.mark.parametrize("scale", [1, 256])
def test_the_camera_may_count_padded_frames_in_8_or_16_bits(tmp_path, raw, instrument, scale):
    frames = np.rint(raw / 20 + np.random.default_rng(3).normal(0, 1, raw.shape)).clip(0, 255)
    camera = replace(instrument, bias=5, gain=12, read_noise=12.5)
    stated = replace(camera, bias=5 * scale, gain=12 / scale)
    loaded = load_sequence(write(tmp_path / "a.ser", frames * 256, "<u2"), stated)
    np.testing.assert_array_equal(loaded.electrons, prepare(frames.astype("u1"), camera).electrons)


def test_a_rare_bright_pixel_of_a_faint_video_keeps_its_high_byte(tmp_path):
    frames = np.random.default_rng(0).integers(90, 110, (300, 8, 8))
    frames[17, 3, 4] = 700
    np.testing.assert_array_equal(read(write(tmp_path / "a.ser", frames, "<u2")), frames)


@pytest.mark.parametrize("dtype", ["u1", "<u2"])
@pytest.mark.parametrize("end", [b"", b"half", (NOON + 10**4 * np.arange(90)).tobytes()], ids=len)
def test_a_frame_count_that_was_never_written(tmp_path, dtype, end):
    frames = np.random.default_rng(0).poisson(60 if dtype == "u1" else 900, (90, 9, 12))
    bits = 8 * np.dtype(dtype).itemsize
    path = write(tmp_path / "a.ser", frames, dtype, bits=bits, count=0, trailer=end)
    np.testing.assert_array_equal(read(path), frames)


def test_a_video_that_was_cut_off_says_so(tmp_path, raw, instrument):
    loaded = load_sequence(write(tmp_path / "a.ser", raw, "<u2", count=500), instrument)
    np.testing.assert_array_equal(loaded.electrons, prepare(raw, instrument).electrons)
    assert loaded.notes == ("a.ser was cut off after 40 of its 500 frames.",)


def test_the_trailer_gives_the_times(tmp_path, raw, instrument):
    ticks = 10**4 * np.r_[0:17, 19:30, 5000:5012]
    path = write(tmp_path / "a.ser", raw, "<u2", trailer=(NOON + ticks).tobytes())
    np.testing.assert_allclose(load_sequence(path, instrument).times, ticks / 1e7, atol=1e-6)
    assert FrameFiles(path).stamps(range(1))[0][1].start == 1557057600
    write(path, raw, "<u2", trailer=bytes(8 * 40))
    np.testing.assert_allclose(load_sequence(path, instrument).times, np.arange(40) / 1e3)
