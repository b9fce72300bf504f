"""Eq. 5 and its derivatives in float32, one frame at a time so that everything stays in cache.

The Fourier transform is a matrix product, which suits any wavelength and pixel scale. Pupil and
image are stored *folded*: four quadrants, each mirrored to run outwards from the centre. Sums
and differences of the quadrants are even or odd along each axis, so a real cosine or sine matrix
of half the size transforms them, at a quarter of the cost of the complex product.
"""

import numpy as np
from numpy import float32 as f4
from numpy.typing import NDArray

from hcbi.model.fused.product import multiply
from rqa.compiling import compiled

Array = NDArray[np.float32]
kernel = compiled(nogil=True, fastmath=True, error_model="numpy")


@kernel
def fold(image: Array, side: int, centre: int, half: int, out: Array) -> None:
    """Mirror the first `side` rows and columns about `centre`/2, into out[quadrant, half²]."""
    up, down = (centre + 1) // 2, (centre - 1) // 2
    skip = 1 - centre % 2  # a central row or column belongs to the upper quadrant alone
    out[:] = 0
    for y in range(side):
        q, j = (0, y - up) if y >= up else (2, down - y + skip)
        row, right, left = image[y], out[q, j * half :], out[q + 1, j * half + skip :]
        upper, lower = row[up:side], row[down::-1]
        for i in range(side - up):
            right[i] = upper[i]
        for i in range(down + 1):
            left[i] = lower[i]


@kernel
def unfold(folded: Array, side: int, centre: int, half: int, image: Array) -> None:
    """Undo `fold`."""
    up, down = (centre + 1) // 2, (centre - 1) // 2
    skip = 1 - centre % 2
    for y in range(side):
        q, j = (0, y - up) if y >= up else (2, down - y + skip)
        row, right, left = image[y], folded[q, j * half :], folded[q + 1, j * half + skip :]
        upper, lower = row[up:side], row[down::-1]
        for i in range(side - up):
            upper[i] = right[i]
        for i in range(down + 1):
            lower[i] = left[i]


@kernel
def _butterfly(x: Array) -> None:
    """Quadrants to parities and back, for x[quadrant, (real, imaginary), pixel]."""
    for part in range(2):
        a, b, c, d = x[0, part], x[1, part], x[2, part], x[3, part]
        for i in range(len(a)):
            p, q, r, s = a[i] + b[i], a[i] - b[i], c[i] + d[i], c[i] - d[i]
            a[i], b[i], c[i], d[i] = p + r, q + s, p - r, q - s


@kernel
def _transform(source: Array, left: Array, right: Array, work: Array, out: Array) -> None:
    """out = left[y parity] @ source @ right[x parity], for each parity and part."""
    n, m = right.shape[1:]
    for parity in range(4):
        rows = work[: 2 * n * m].reshape(2 * n, m)
        multiply(source[parity].reshape(2 * n, n), right[parity % 2], rows)
        for part in range(2):
            block = rows[part * n : (part + 1) * n]
            multiply(left[parity // 2], block, out[parity, part].reshape(m, m))


@kernel
def _turn(x: Array, sign: float) -> None:
    """Multiply by -i (or by i) once for each odd axis, as exp(-iθ) = cos θ - i sin θ asks."""
    for parity in (1, 2):
        re, im = x[parity, 0], x[parity, 1]
        for i in range(len(re)):
            re[i], im[i] = f4(sign) * im[i], -f4(sign) * re[i]
    both = x[3].reshape(-1)
    for i in range(len(both)):
        both[i] = -both[i]


@kernel
def _propagate(wave: Array, dft: Array, dft_t: Array, work: Array, field: Array) -> None:
    """Pupil to focal plane. Overwrites `wave`."""
    _butterfly(wave)
    _turn(wave, 1.0)
    _transform(wave, dft, dft_t, work, field)
    _butterfly(field)


@kernel
def _propagate_back(field: Array, dft: Array, dft_t: Array, work: Array, wave: Array) -> None:
    """The adjoint of `_propagate`. Overwrites `field`."""
    _butterfly(field)
    _transform(field, dft_t, dft, work, wave)
    _turn(wave, -1.0)
    _butterfly(wave)


@kernel
def _wave(phase: Array, aperture: Array, wavenumber: float, out: Array) -> None:
    """A exp(iφ). Series for the half angle vectorise, where calls to sin and cos do not."""
    turns, one = f4(wavenumber / (2 * np.pi)), f4(1)
    for q in range(4):
        x, a, re, im = phase[q], aperture[q], out[q, 0], out[q, 1]
        for i in range(len(x)):
            h = x[i] * turns
            h = (h - np.rint(h)) * f4(np.pi)
            z = h * h
            s = one - z * f4(1 / 72) * (one - z * f4(1 / 110))
            s = h * (one - z * f4(1 / 6) * (one - z * f4(1 / 20) * (one - z * f4(1 / 42) * s)))
            c = one - z * f4(1 / 56) * (one - z * f4(1 / 90) * (one - z * f4(1 / 132)))
            c = one - z * f4(1 / 2) * (one - z * f4(1 / 12) * (one - z * f4(1 / 30) * c))
            re[i], im[i] = a[i] * (c * c - s * s), a[i] * (s + s) * c


@kernel
def _add_product(a: Array, b: Array, factor: float, out: Array) -> None:
    """out += factor Re(a* b)."""
    for q in range(4):
        ar, ai, br, bi, total = a[q, 0], a[q, 1], b[q, 0], b[q, 1], out[q]
        for i in range(len(total)):
            total[i] += f4(factor) * (ar[i] * br[i] + ai[i] * bi[i])


@kernel
def _turned_product(a: Array, b: Array, out: Array) -> None:
    """out += 2 Re((a/i)* b)."""
    for q in range(4):
        ar, ai, br, bi, total = a[q, 0], a[q, 1], b[q, 0], b[q, 1], out[q]
        for i in range(len(total)):
            total[i] += f4(2) * (ai[i] * br[i] - ar[i] * bi[i])


@kernel
def _scale(x: Array, factor: Array, out: Array) -> None:
    for q in range(4):
        for part in range(2):
            a, b, product = x[q, part], factor[q], out[q, part]
            for i in range(len(a)):
                product[i] = a[i] * b[i]


@kernel
def _times_i(x: Array, out: Array) -> None:
    for q in range(4):
        re, im, new_re, new_im = x[q, 0], x[q, 1], out[q, 0], out[q, 1]
        for i in range(len(re)):
            new_re[i], new_im[i] = -im[i], re[i]


@kernel
def scratch(optics: tuple) -> tuple:
    """Work arrays: a folded pupil and image, real then complex; a half-done transform; and the
    sum of all `pullback`s to the logarithm of the aperture, folded."""
    m, n = optics[2].shape[2:]
    return (
        np.empty((4, n * n), f4),
        np.empty((4, m * m), f4),
        np.empty((4, 2, n * n), f4),
        np.empty((4, 2, m * m), f4),
        np.empty(2 * n * m, f4),
        np.zeros((4, n * n), f4),
    )


@kernel
def psf(phase: Array, optics: tuple, slopes: Array, fields: Array, work: tuple) -> Array:
    """The folded PSF of one frame. Leaves each colour's dψ/dφ = iψ and Fψ for the derivatives."""
    aperture, wavenumbers, dft, dft_t = optics
    pupil, image, wave, _, rows, _ = work
    half = dft.shape[3]
    fold(phase, 2 * half, 2 * half - 1, half, pupil)
    image[:] = 0
    for c in range(len(wavenumbers)):
        _wave(pupil, aperture, wavenumbers[c], wave)
        _times_i(wave, slopes[c])
        _propagate(wave, dft[c], dft_t[c], rows, fields[c])
        _add_product(fields[c], fields[c], 1.0, image)
    return image


@kernel
def tangent(step: Array, optics: tuple, slopes: Array, fields: Array, work: tuple) -> Array:
    """The change of the folded PSF for a small change of the phase."""
    _, wavenumbers, dft, dft_t = optics
    pupil, image, wave, field, rows, _ = work
    half = dft.shape[3]
    fold(step, 2 * half, 2 * half - 1, half, pupil)
    image[:] = 0
    for c in range(len(wavenumbers)):
        _scale(slopes[c], pupil, wave)
        _propagate(wave, dft[c], dft_t[c], rows, field)
        _add_product(fields[c], field, 2.0 * wavenumbers[c], image)
    return image


@kernel
def pullback(
    image: Array, optics: tuple, slopes: Array, fields: Array, work: tuple, out: Array
) -> None:
    """The adjoint of `tangent`, from a folded image into the first rows and columns of `out`."""
    _, wavenumbers, dft, dft_t = optics
    pupil, _, wave, field, rows, amplitude = work
    pupil[:] = 0
    for c in range(len(wavenumbers)):
        _scale(fields[c], image, field)
        _propagate_back(field, dft[c], dft_t[c], rows, wave)
        _add_product(slopes[c], wave, 2.0 * wavenumbers[c], pupil)
        _turned_product(slopes[c], wave, amplitude)
    half = dft.shape[3]
    unfold(pupil, 2 * half, 2 * half - 1, half, out)
