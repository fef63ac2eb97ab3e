"""The shifts between pictures, and pictures that are moved or warped."""

import json
import os
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._arrays import DeviceLike, Operand, Values, device_for, floats, in_parts, operand, reshaped
from ._errors import bad_input, bad_option, warn_of
from ._keywords import as_json
from ._native import Array, Device
from ._pictures import as_pages, grey, grey_planes
from ._scans import PathLike
from ._watch import Watch


@dataclass(frozen=True)
class Registration:
    """How `register` moves its first picture onto its second."""

    #: Down and to the right, in pixels. Between volumes, the shift toward later slices comes first.
    shift: tuple[float, ...]
    #: 1 for equal pictures, and near 0 for unrelated ones.
    peak: float
    #: False if the shift may be over a pixel off.
    sure: bool


@dataclass(frozen=True, eq=False)
class Drift:
    """How `register` moves each page of a stack onto the first."""

    #: (pages, 2): down and to the right, in pixels. `shift` takes them.
    shifts: NDArray[np.float64]
    #: (pages,)
    peaks: NDArray[np.float64]
    #: (pages,)
    sure: NDArray[np.bool_]

    def __repr__(self) -> str:
        most = np.hypot(*self.shifts.T).max()
        pages = f"{len(self.sure)} pages, of which {self.sure.sum()} are sure"
        return f"<cubelens.Drift: {pages}, moved by up to {most:.2f} pixels>"


def _drift(stack: Operand, device: Device, options: dict[str, Any]) -> Drift:
    pages = as_pages(stack)
    count, height, width, _ = pages.shape
    if count == 1:
        raise bad_input("it is one picture, not a stack; give a second one to move it onto")
    drift = _native.Drift(device, (height, width), as_json(options))
    if isinstance(pages, Array):
        planes = floats(grey_planes(pages), device)
        found = [drift.next_page(planes, page) for page in range(count)]
    else:
        found = [drift.next_page(floats(grey_planes(page[None]), device), 0) for page in pages]
    shifts, peaks, sure, warnings = zip(*found, strict=True)
    if unsure := [page for page in range(count) if not sure[page]]:
        kind, reason = warnings[unsure[0]][0]
        warn_of([(kind, f"the shift of {len(unsure)} pages from {unsure[0]} is unsure: {reason}")])
    return Drift(np.array(shifts), np.array(peaks), np.array(sure))


@overload
def register(first: Any, *, to: str = "first", device: DeviceLike = None) -> Drift: ...
@overload
def register(first: Any, second: Any, *, device: DeviceLike = None) -> Registration: ...
def register(
    first: Any, second: Any = None, *, to: str | None = None, device: DeviceLike = None
) -> Registration | Drift:
    """The shift in pixels that moves one picture onto another of its size, by phase correlation.

    Of one stack it finds the drift, by comparing each page with the "first", the "previous" or the
    "mean" of those before it, as `to` says. `shift` then moves the pictures. Two volumes are
    registered in three dimensions, and need only overlap in some of their slices.
    """
    chosen = device_for(device, first, second)
    if second is None:
        return _drift(operand(first, "the stack"), chosen, {"to": to})
    if to is not None:
        raise bad_option("to", "it is for one stack, not for two pictures")
    a, b = (operand(picture, "a picture") for picture in (first, second))
    if all(len(it.shape) == 3 and as_pages(it).shape[0] > 1 for it in (a, b)):
        with closing(Watch(chosen)) as watch:
            moved, warnings = _native.register_volumes(watch, np.asarray(a), np.asarray(b))
        warn_of(warnings)
        return Registration(tuple(moved[0]), *moved[1:])
    a, b = grey(a), grey(b)
    if a.shape != b.shape:
        raise bad_input(f"the first picture is {a.shape}, but the second is {b.shape}")
    found, peak, sure, warnings = _native.register(floats(a, chosen), floats(b, chosen))
    warn_of(warnings)
    return Registration(found, peak, sure)


def stitch(
    parts: Iterable[PathLike],
    output: PathLike,
    *,
    device: DeviceLike = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Joins the files of volumes that overlap along the axis, and gives the command's JSON report.

    Its `offsets` has each part's corner (z, y, x) in the first part's frame.
    """
    if isinstance(parts, str | os.PathLike):
        raise bad_input("the parts must be a list of two or more paths")
    with closing(Watch(device_for(device), False, overwrite, quiet)) as watch:
        report, warnings = _native.stitch(watch, list(parts), output)
    warn_of(warnings)
    return dict(json.loads(report), output=os.fspath(output))


def _is_coloured(pages: Operand) -> bool:
    """Whether it has several channels, and is on the host. The library then sees to any alpha."""
    return not isinstance(pages, Array) and pages.shape[3] > 1


def _on_grey(work: Callable[[Array], Array], pages: Operand, device: Device) -> Any:
    """Applies `work`, which takes (pages, height, width), to the result of `as_pages`."""
    planes = in_parts(work, grey_planes(pages), device, 0)
    return reshaped(planes, (*planes.shape, 1))


def shift(picture: Values, by: ArrayLike, *, device: DeviceLike = None) -> Values:
    """Moves a picture by (dy, dx) pixels, or each page of a stack by its own. The rest is zero."""
    chosen = device_for(device, picture)
    values = operand(picture, "the picture")
    pages, steps = as_pages(values), np.asarray(by, np.float64)

    def move(some: Operand, step: NDArray[np.float64]) -> Any:
        if _is_coloured(some):
            return _native.shift_channels(chosen, np.asarray(some, "f4"), (step[0], step[1]))
        return _on_grey(lambda planes: _native.shift(planes, (step[0], step[1])), some, chosen)

    if steps.shape == (2,):
        moved = move(pages, steps)
    elif steps.shape != (pages.shape[0], 2):
        raise bad_option("by", f"its shape {steps.shape} is not (2,) or {(pages.shape[0], 2)}")
    elif isinstance(pages, Array):
        raise bad_input("a stack on a device is moved a page at a time")
    else:
        moved = np.empty(pages.shape, np.float32)
        for page, step in enumerate(steps):
            moved[page] = move(pages[page, None], step)[0]
    result: Values = reshaped(moved, values.shape)
    return result


def warp(
    picture: Values, homography: ArrayLike, shape: tuple[int, int], *, device: DeviceLike = None
) -> Values:
    """A picture in a frame of (height, width), through `match`'s homography. The rest is zero."""
    chosen = device_for(device, picture)
    values = operand(picture, "the picture")
    pages, matrix = as_pages(values), np.asarray(homography, np.float64)
    if matrix.shape != (3, 3):
        raise bad_option("homography", f"its shape {matrix.shape} is not (3, 3)")
    if pages.shape[0] != 1:
        raise bad_input(f"the picture has {pages.shape[0]} pages, not one")
    height, width = shape[:2]

    def work(planes: Array) -> Array:
        plane = _native.warp(reshaped(planes, planes.shape[1:]), matrix.tolist(), (height, width))
        return _native.reshape(plane, (1, height, width))

    channels: tuple[int, ...] = pages.shape[3:] if pages.shape[3] > 1 else ()
    if _is_coloured(pages):
        warped = _native.warp_channels(
            chosen, np.asarray(pages, "f4"), matrix.tolist(), (height, width)
        )
    else:
        warped = _on_grey(work, pages, chosen)
    result: Values = reshaped(warped, (height, width, *channels))
    return result
