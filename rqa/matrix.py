"""The full recurrence matrix, for looking at. The measures never build it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .embedding import as_series
from .quantification import radii, require_radius
from .settings import Settings


def recurrence_matrix(
    series: ArrayLike, dim: int = 1, delay: int = 10, threshold: float = 1.0, **options: Any
) -> NDArray[np.bool_]:
    """The recurrent points that `measures` counts in RR with the same settings.

    Parameters
    ----------
    series, dim, delay, threshold, **options
        As for `measures`. Pass ``theiler=0`` to keep the main diagonal.

    Returns
    -------
    ndarray of bool, shape (states, states)
        Symmetric, one byte a point. The row and column of a state with a gap are False.

    Raises
    ------
    MemoryError
        At once, if the matrix would take more than half the memory available.
    """
    from .memory import available_memory

    settings, x = Settings(dim, delay, threshold, **options), as_series(series)
    size, available = settings.states(len(x)), available_memory()
    if size**2 > available / 2:
        raise MemoryError(
            f"a {size} x {size} recurrence matrix takes {size**2 / 1e9:.1f} GB, more than half "
            f"the {available / 1e9:.1f} GB available; use a part of the series"
        )
    from .counting import fill_matrix

    radius, states = radii(x[np.newaxis], settings)
    require_radius(radius[0], states[0])
    matrix = fill_matrix(x, radius, settings)
    window = settings.windows(size)[1]
    for i, row in enumerate(matrix):
        row[max(i - window + 1, 0) : i + window] = False
    return matrix
