"""From files to a `Sequence` that has the times of its frames."""

from dataclasses import replace

from hcbi.frames.files.axes import check_time_axis
from hcbi.frames.files.clock import read_clock
from hcbi.frames.files.listing import FilePaths, Listed
from hcbi.frames.files.reading import FrameFiles, recorded_files
from hcbi.frames.preparation import DEFAULTS, prepare
from hcbi.frames.sequence import Sequence
from hcbi.frames.settings import Preparation
from hcbi.instrument import Instrument


def load_sequence(
    paths: FilePaths,
    instrument: Instrument,
    preparation: Preparation = DEFAULTS,
    *,
    among: tuple[int, int] | None = None,
) -> Sequence:
    """Read files and `prepare` their frames, a block at a time.

    Only the frames that `preparation` asks for are read, or the 64 around them if they are fewer,
    and a few that show which axis is time. The index of the files is kept from call to call.

    Parameters
    ----------
    paths : path or iterable of paths
        FITS, NumPy, HDF5 or SER files, or folders of them. Each holds one frame (y, x) or several
        (time, y, x). See `frame_files` for their order.
    instrument : Instrument
    preparation : Preparation
    among : (int, int), optional
        As for `prepare`.

    Returns
    -------
    Sequence
        Its times, in seconds, follow the time stamps that the files carry.

    Raises
    ------
    InputError
        For a missing, unreadable or ambiguous file, and for what `prepare` refuses.
    """
    with _open(paths, preparation) as files:
        if files.padded and instrument.bias > 255:
            instrument = _in_8_bits(instrument)
        sequence = prepare(files, instrument, replace(preparation, time_axis=0), among=among)
        span = preparation.span(files.shape[0])
        stamps = files.stamps(span)
    times = read_clock([one for _, one in stamps], instrument.frame_time).times
    notes = [
        f"{path.name} was cut off after {one.frames} of its {one.frames + one.lost} frames."
        for path, one in stamps
        if path and one.lost
    ]
    return replace(sequence, times=times[span.start : span.stop], notes=(*sequence.notes, *notes))


def count_frames(paths: FilePaths, preparation: Preparation = DEFAULTS) -> int:
    """How many whole frames the files hold. ``preparation.span`` of that gives those taken."""
    return _open(paths, preparation).shape[0]


def _open(paths: FilePaths, preparation: Preparation) -> FrameFiles:
    listed = recorded_files(paths, preparation.extension)
    if preparation.time_axis is None:
        with FrameFiles(Listed(listed[:1]), preparation.extension) as first:
            check_time_axis(first, str(listed[0]))
    return FrameFiles(listed, preparation.extension, preparation.time_axis)


def _in_8_bits(camera: Instrument) -> Instrument:
    """A camera whose figures count 8 bits as the high byte of 16, for the values 0 to 255."""
    saturation = camera.saturation and camera.saturation / 256
    return replace(camera, bias=camera.bias / 256, gain=camera.gain * 256, saturation=saturation)
