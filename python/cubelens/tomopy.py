"""A plug-in for TomoPy.

    tomopy.recon(projections, theta, center, algorithm=cubelens.tomopy.algorithm, ncore=1)

It is tested against TomoPy's calling convention, and not with TomoPy itself.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import warn_of
from ._scans import reconstruct

__all__ = ["algorithm"]


def _overlap(own: int, grid: int) -> tuple[slice, slice]:
    """The pixels that a slice's side and the grid's share about their middles, in either."""
    shared = min(own, grid)
    a, b = ((side - shared) // 2 for side in (own, grid))
    return slice(a, a + shared), slice(b, b + shared)


def algorithm(
    tomo: NDArray[Any],
    center: NDArray[Any],
    recon: NDArray[Any],
    theta: NDArray[Any],
    **kwargs: Any,
) -> NDArray[Any]:
    """Fills `recon` from the sinograms `tomo`, each about its column in `center`.

    `theta` is in radians. The entries of TomoPy's `options`, and any other keywords, are those of
    `reconstruct`. TomoPy's threads swallow exceptions, so a failure also warns, and leaves NaN.
    """
    options = {key: value for key, value in kwargs.items() if not key.startswith("num_grid")}
    options |= options.pop("options", None) or {}
    try:
        degrees = np.degrees(np.asarray(theta, np.float64))
        first = 0
        for column, alike in itertools.groupby(np.broadcast_to(center, len(tomo))):
            rows = slice(first, first := first + len(list(alike)))
            scan = tomo[rows].swapaxes(0, 1)
            slices = reconstruct(scan, degrees, float(column), quiet=True, **options)
            (y, down), (x, across) = map(_overlap, slices.shape[1:], recon.shape[1:])
            recon[rows] = 0
            recon[rows, down, across] = slices[:, y, x]
    except Exception as error:
        recon[...] = np.nan
        warn_of([("failed", f"these slices were not reconstructed: {error}")])
        raise
    return recon
