"""A plug-in for TomoPy.

    tomopy.recon(projections, theta, center, algorithm=cubelens.tomopy.algorithm, ncore=1)

It is tested against TomoPy's calling convention, and not with TomoPy itself.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import bad_option, warn_of
from ._scans import reconstruct

__all__ = ["algorithm"]

#: TomoPy's filters that cubelens has, with their names here.
_FILTERS = {"ramlak": "ramp"} | {it: it for it in ("shepp", "cosine", "hann", "hamming", "parzen")}
#: The filters whose cutoff is the first number of `filter_par`, and the only cutoff here.
_WITH_CUTOFF, _NYQUIST = ("hann", "hamming", "parzen"), 0.5


def _keywords(given: dict[str, Any]) -> dict[str, Any]:
    """The keywords for `reconstruct`. TomoPy passes on its caller's, and adds `options` and the grid's size."""
    options = {key: value for key, value in given.items() if not key.startswith("num_grid")}
    options |= options.pop("options", None) or {}
    if (name := options.pop("filter_name", None)) is not None:
        if name not in _FILTERS:
            raise bad_option("filter_name", f"{name!r} is none of {', '.join(_FILTERS)}")
        if options.setdefault("filter", _FILTERS[name]) != _FILTERS[name]:
            raise bad_option("filter_name", "give either it or `filter`")
    parameters = options.pop("filter_par", None)
    cutoff = [] if parameters is None else np.ravel(parameters)[:1].tolist()
    if options.get("filter") in _WITH_CUTOFF and cutoff not in ([], [_NYQUIST]):
        raise bad_option("filter_par", f"the cutoff can only be {_NYQUIST}, not {cutoff[0]}")
    if "num_iter" in options:
        options.setdefault("iterations", options.pop("num_iter"))
    return options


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
    `reconstruct`, or TomoPy's `filter_name`, `filter_par` and `num_iter`. TomoPy's threads swallow
    exceptions, so a failure also warns, and leaves NaN.
    """
    try:
        options = _keywords(kwargs)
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
