"""Where the views of a scan are, and the grid of its volume."""

import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import bad_input, bad_option
from ._keywords import angles_as_keyword, as_json


class Geometry:
    """A `detector` of (rows, columns), its views, and a `volume` of (slices, height, width).

    The keywords are the flags of `cubelens project`: `angles`, `views`, `center`, `center_row`,
    `source_to_axis`, `source_to_detector`, `pixel_size`, `lamino_angle`, `pitch` and `voxel_size`, or
    else `cone_vectors` or `parallel_vectors` with twelve numbers for each view. Lengths are in mm, and
    the sizes of pixels and voxels in µm.
    """

    def __init__(
        self,
        detector: tuple[int, int] | None = None,
        volume: tuple[int, int, int] | None = None,
        **options: Any,
    ) -> None:
        if options.get("angles") is not None:
            options["angles"] = angles_as_keyword(options["angles"])
        keywords = json.loads(as_json(options | {"detector": detector, "volume": volume}))
        described = json.loads(_native.describe_geometry(json.dumps(keywords)))
        #: Views, rows and columns.
        self.scan_shape: tuple[int, ...] = tuple(described["scan"])
        #: Slices, height and width.
        self.volume_shape: tuple[int, ...] = tuple(described["volume"])
        #: (views, 12) as ASTRA has them, in mm, or in voxels if nothing has a size.
        self.vectors: NDArray[np.float64] = np.array(described["vectors"])
        if described["angles"]:
            keywords |= {"angles": described["angles"], "center": described["center"]}
        self._keywords: dict[str, Any] = keywords

    def __repr__(self) -> str:
        return f"<cubelens.Geometry of a scan {self.scan_shape} and a volume {self.volume_shape}>"

    def _added_to(self, options: dict[str, Any]) -> dict[str, Any]:
        """The keywords of `reconstruct`, with its own."""
        own = {key: it for key, it in self._keywords.items() if key not in ("detector", "views")}
        _, rows, columns = self.scan_shape
        if self.volume_shape == (rows, columns, columns) and not own.keys() & {
            "pitch",
            "voxel_size",
        }:
            own.pop("volume", None)
        for key in own:
            if options.get(key) is not None:
                raise bad_option(key, "the `geometry` has it already")
        return options | own

    def _check(self, name: str, shape: tuple[int, ...], is_scan: bool) -> None:
        own = self.scan_shape if is_scan else self.volume_shape
        if shape != own:
            raise bad_input(f"{name}'s shape is {shape}, but the geometry's is {own}")
