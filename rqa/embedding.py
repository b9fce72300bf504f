"""From samples to states in phase space."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from .settings import Settings

Reals = NDArray[np.float64]


def as_samples(data: ArrayLike) -> Reals:
    """A native, contiguous float64 copy in which every gap (masked, NaN, infinite) is NaN."""
    values = np.asanyarray(data)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"samples must be real numbers, not of type {values.dtype}")
    samples = np.array(values, dtype=np.float64, order="C")
    samples[np.isinf(samples)] = np.nan
    if np.ma.is_masked(values):
        samples[np.ma.getmaskarray(values)] = np.nan
    return samples


def as_series(series: ArrayLike) -> Reals:
    """`as_samples` for exactly one series."""
    if np.ndim(series) != 1:
        raise ValueError(f"a series has one axis, not shape {np.shape(series)}; use maps for many")
    return as_samples(series)


def embed(series: ArrayLike, dim: int = 1, delay: int = 10) -> Reals:
    """Reconstruct the phase-space trajectory by delay embedding (Eq. 1).

    Parameters
    ----------
    series : array_like, shape (samples,)
        Evenly spaced samples. Gaps come back as NaN.
    dim, delay : int
        Embedding dimension m, and delay τ in samples.

    Returns
    -------
    ndarray, shape (samples - (dim - 1) * delay, dim)
        A read-only array whose row i is ``x[i], x[i + delay], ...``, in the units of `series`.
    """
    return _embed(as_series(series), Settings(dim, delay))


def complete_states(batch: Reals, settings: Settings) -> NDArray[np.bool_]:
    """Which states hold no gap, with shape (series, states)."""
    return np.all(_embed(~np.isnan(batch), settings), axis=-1)


def _embed(samples: NDArray, settings: Settings) -> NDArray:
    window = samples.shape[-1] - settings.states(samples.shape[-1]) + 1
    return sliding_window_view(samples, window, axis=-1)[..., :: settings.delay]


def entropy(counts: NDArray) -> Reals:
    """Shannon entropy in nats of histograms along the last axis; 0 for an empty one."""
    total = np.maximum(counts.sum(axis=-1, keepdims=True), 1)
    # Blurred counts can be so small that the total over them would overflow.
    return np.sum(counts / total * np.log(total / np.maximum(counts, 1e-100)), axis=-1)
