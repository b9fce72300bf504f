"""From the light in the pupil to the light on the pixels."""

from collections.abc import Iterable

import hcipy
import numpy as np
from numpy.typing import NDArray
from scipy import fft

from hcbi.frames import Companion
from hcbi.instrument import MAS, Instrument


class Imager:
    """Fraunhofer images over the filter's band, on frames of `side` pixels.

    The PSF is computed on twice the frame's field, so that a companion brings its own halo into
    the frame, and only as finely as the optics need. The pixels' grid is reached in Fourier space.
    The `dispersion` is the offset of the band's red end from its blue one, as dx + i dy in mas.

    Attributes
    ----------
    cells : int
        Pupil cells across the diameter: enough that the PSF does not repeat within that field.
    """

    def __init__(
        self,
        instrument: Instrument,
        side: int,
        companions: Iterable[Companion],
        least_cells: int,
        dispersion: complex = 0,
    ) -> None:
        self._side = side
        across = 2 * side / instrument.sampling
        band = instrument.bandwidth / instrument.wavelength
        self.cells = max(least_cells, int(np.ceil(across / (1 - band / 2))))
        self._samples = min(2 * side, 2 * int(np.ceil(across / (1 - band / 2))))

        # Enough colours that a speckle at the frame's edge is drawn as a streak, not as dots.
        streak = band * across / 2 + abs(dispersion) / instrument.resolution
        nodes, weights = np.polynomial.legendre.leggauss(int(2.5 + streak) if band else 1)
        wavelengths = instrument.wavelength + instrument.bandwidth * nodes / 2
        pupil = hcipy.make_pupil_grid(self.cells, instrument.diameter)
        spacing = 2 * side * instrument.pixel_scale * MAS / self._samples
        focal = hcipy.make_uniform_grid(
            [self._samples] * 2, spacing * self._samples, has_center=True
        )
        self._pupil = pupil
        tilt = MAS * (dispersion.real * pupil.x + dispersion.imag * pupil.y)
        self._colours = [
            (
                np.float32(2 * np.pi / wavelength),
                np.asarray(node / 2 * tilt, np.float32).reshape(self.cells, self.cells),
                hcipy.MatrixFourierTransform(pupil, focal.scaled(2 * np.pi / wavelength)),
                np.float32(weight / 2 * (spacing / wavelength / pupil.delta[0]) ** 2),
            )
            for node, wavelength, weight in zip(nodes, wavelengths, weights, strict=True)
        ]
        # The peak of a perfect PSF, for a pupil of one open cell.
        self._perfect = sum(weight for *_, weight in self._colours) * pupil.delta[0] ** 4

        half = self._samples // 2
        self._rows = np.arange(1 - half, half)
        fy, fx = self._rows[:, None] / (2 * side), np.arange(half) / (2 * side)
        self._pixel = np.sinc(fy / instrument.binning) * np.sinc(fx / instrument.binning)
        self._per_mas = fy / instrument.pixel_scale, fx / instrument.pixel_scale
        self._companions = tuple(companions)
        self.turn(0.0)

    def turn(self, angle: float) -> None:
        """Set the parallactic angle in degrees, by which the sky lies turned from +y towards +x."""
        (fy, fx), sky = self._per_mas, np.ones(self._pixel.shape, complex)
        for source in self._companions:
            place = complex(source.dx, source.dy) * np.exp(-1j * np.radians(angle))
            up, across = (np.exp(-2j * np.pi * f) for f in (fy * place.imag, fx * place.real))
            sky += source.contrast * up * across
        self._transfer = (sky * self._pixel).astype(np.complex64)

    def psf(self, amplitude: NDArray[np.float32], path: NDArray[np.float32]) -> NDArray[np.float32]:
        """The PSF of a (y, x) pupil. Over an endless field it would sum to Σ amplitude²."""
        psf = np.zeros(self._samples**2, np.float32)
        wave = np.empty(path.shape, np.complex64)
        for wavenumber, tilted, transform, weight in self._colours:
            phase = wavenumber * (path + tilted)
            wave.real, wave.imag = amplitude * np.cos(phase), amplitude * np.sin(phase)
            field = np.asarray(transform.forward(hcipy.Field(wave.ravel(), self._pupil)))
            psf += weight * (field.real**2 + field.imag**2)
        return psf.reshape(self._samples, self._samples)

    def strehl(self, psf: NDArray[np.float32], aperture: NDArray[np.float32]) -> float:
        """The height of a PSF's peak, wherever it is, over that of the perfect `aperture`."""
        y, x = np.clip(np.unravel_index(psf.argmax(), psf.shape), 1, len(psf) - 2)
        cuts = np.log(np.array([psf[y, x - 1 : x + 2], psf[y - 1 : y + 2, x]], float) + 1e-30)
        # The samples miss the peak. A Gaussian through the three nearest finds its height.
        rise = (cuts[:, 0] - cuts[:, 2]) ** 2 / (8 * np.maximum(cuts @ [-1, 2, -1], 1e-9))
        return float(psf[y, x] * np.exp(rise.sum()) / (self._perfect * aperture.sum() ** 2))

    def frame(self, psf: NDArray[np.float32]) -> NDArray[np.float32]:
        """The light of the star and its companions on each pixel, the star at ``side // 2``."""
        side, columns = self._side, self._transfer.shape[1]
        spectrum = np.zeros((2 * side, columns), np.complex64)
        spectrum[self._rows] = fft.rfft2(psf)[self._rows, :columns] * self._transfer
        window = slice(side - side // 2, 2 * side - side // 2)
        image = fft.irfft(fft.ifft(spectrum, axis=0)[window], 2 * side)[:, window]
        return np.maximum(image, 0)
