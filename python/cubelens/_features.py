"""SIFT features, and the matches between two pictures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import DeviceLike, device_for, operand
from ._errors import bad_input, bad_option
from ._keywords import as_json
from ._native import Device
from ._pictures import grey


@dataclass(frozen=True, eq=False)
class Features:
    """A picture's features from `sift`, the strongest first."""

    #: (n, 5): x, y and sigma in pixels, the angle in radians, and the response.
    keypoints: NDArray[np.float32]
    #: (n, 128)
    descriptors: NDArray[np.uint8]

    def __repr__(self) -> str:
        return f"<cubelens.Features: {len(self.keypoints)} keypoints with their descriptors>"


@dataclass(frozen=True, eq=False)
class Matches:
    """What `match` has found two pictures to have in common."""

    #: (n, 2): for each match, the number of its feature in either picture.
    pairs: NDArray[np.int64]
    #: (n, 2, 2): for each match, its x and y in either picture.
    points: NDArray[np.float32]
    #: (n,): whether it agrees with the homography.
    inliers: NDArray[np.bool_]
    #: (3, 3): it takes (x, y, 1) of the first picture to the second, if enough matches agree.
    homography: NDArray[np.float64] | None

    def __repr__(self) -> str:
        fit = "no homography" if self.homography is None else f"{self.inliers.sum()} inliers"
        return f"<cubelens.Matches: {len(self.pairs)} pairs, {fit}>"


def _extract(
    picture: Any, mask: Any, device: Device, options: dict[str, Any], is_for_match: bool
) -> Features:
    values = operand(picture, "the picture")
    # The grey of colours is a float, which no longer tells what white is.
    if values.dtype == np.uint8 and options.get("range") is None:
        options = options | {"range": 255}
    if mask is not None:
        mask = np.asarray(operand(mask, "the mask")) != 0
        if mask.ndim != 2:
            raise bad_option("mask", f"its shape {mask.shape} is not (height, width)")
    return Features(*_native.sift(device, grey(values), mask, as_json(options), is_for_match))


def sift(picture: Any, *, mask: Any = None, device: DeviceLike = None, **options: Any) -> Features:
    """A picture's scale-invariant features, with RootSIFT descriptors, on the host.

    `range` is the value of white, `max_features` keeps the strongest, and features lie only where a
    `mask` is not zero. `cubelens sift --help` lists all keywords.
    """
    return _extract(picture, mask, device_for(device, picture, mask), options, False)


def match(first: Any, second: Any, *, device: DeviceLike = None, **options: Any) -> Matches:
    """Matches two pictures, or two results of `sift`, and fits a homography.

    `ratio` is Lowe's test. For pictures it also takes the keywords of `sift`.
    """
    chosen = device_for(device, first, second)
    given = [hasattr(each, "descriptors") for each in (first, second)]
    a, b = (
        each if is_features else _extract(each, None, chosen, options, True)
        for each, is_features in zip((first, second), given, strict=True)
    )
    tables = [
        (np.asarray(each.keypoints, np.float32), np.asarray(each.descriptors)) for each in (a, b)
    ]
    for keypoints, descriptors in tables:
        if (keypoints.ndim, descriptors.ndim, descriptors.dtype) != (2, 2, np.uint8):
            raise bad_input("features are keypoints (n, 5) and descriptors (n, 128) of uint8")
    pairs, agreeing, matrix = _native.correspond(
        chosen, tables[0], tables[1], as_json(options), not all(given)
    )
    points = np.stack([table[0][pairs[:, side], :2] for side, table in enumerate(tables)], 1)
    inliers = np.isin(np.arange(len(pairs)), agreeing)
    return Matches(pairs, points, inliers, None if matrix is None else np.array(matrix))
