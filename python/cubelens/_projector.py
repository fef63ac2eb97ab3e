"""Projection and its exact transpose, for solvers and networks of one's own."""

import operator
from typing import Any

import numpy as np

from . import _native
from ._arrays import DeviceLike, Values, device_for, floats, in_parts, operand, reshaped
from ._errors import bad_input, bad_option
from ._geometry import Geometry
from ._keywords import angles_in, as_json


class Projector:
    """Projection along the rays of a `Geometry`, with values in cm⁻¹ if that has a size.

    In place of a geometry it takes the `width` of slices in a parallel beam, with their `angles` in
    degrees. `center` is then the column of the axis, by default the middle, and there may be any number
    of slices. The conventions are `reconstruct`'s.
    """

    def __init__(
        self,
        width: int | Geometry,
        angles: Any = None,
        center: float | None = None,
        *,
        device: DeviceLike = None,
    ) -> None:
        self.device = device_for(device)
        self._arguments = width, angles, center
        if isinstance(width, Geometry):
            if angles is not None or center is not None:
                raise bad_option("center" if angles is None else "angles", "the geometry has it")
            self.geometry: Geometry | None = width
            self._native = _native.Projector.of_geometry(self.device, as_json(width._keywords))
            return
        if operator.index(width) < 1:
            raise bad_option("width", f"{width} is not 1 or more")
        self.geometry, self.width = None, width
        self.angles = np.array(angles_in(angles))
        self.center = (width - 1) / 2 if center is None else center
        self._native = _native.Projector(self.device, width, self.angles.tolist(), self.center)

    def __getstate__(self) -> tuple[Any, ...]:
        return *self._arguments, self.device

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        Projector.__init__(self, *state[:3], device=state[3])

    def forward(self, volume: Values) -> Values:
        """The line integrals (views, rows, columns) of a volume, or those of one parallel slice."""
        scan: Values = self._run(volume, False)
        return scan

    def adjoint(self, scan: Values) -> Values:
        """The exact transpose of `forward`: back-projection, with no filter and no weights."""
        volume: Values = self._run(scan, True)
        return volume

    def _run(self, given: Any, is_adjoint: bool) -> Any:
        device_for(self.device, given)
        name = "the scan" if is_adjoint else "the volume"
        values = operand(given, name)
        if self.geometry is not None:
            self.geometry._check(name, values.shape, is_adjoint)
            whole = self._native.run(floats(values, self.device), is_adjoint)
            return whole if isinstance(values, _native.Array) else _native.into_numpy(whole)
        # The rows are the first axis of a volume, and the second of a scan.
        axis = int(is_adjoint)
        single = (len(self.angles) if is_adjoint else self.width, self.width)
        if values.shape == single:
            result = self._run(reshaped(values, (*single[:axis], 1, *single[axis:])), is_adjoint)
            return reshaped(result, (result.shape[axis], self.width))
        if len(values.shape) != 3 or values.shape[:axis] + values.shape[axis + 1 :] != single:
            raise bad_input(f"{name}'s shape is {values.shape}, not {single} or that with rows")
        rows = values.shape[axis]
        shape = (
            (rows, self.width, self.width) if is_adjoint else (len(self.angles), rows, self.width)
        )
        return in_parts(
            lambda part: self._native.run(part, is_adjoint),
            values,
            self.device,
            axis,
            shape,
            1 - axis,
        )
