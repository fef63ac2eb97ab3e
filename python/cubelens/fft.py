"""SciPy's Fourier transforms, of any lengths, in single precision.

The module is also a backend for SciPy, which then keeps double precision to itself:

    with scipy.fft.set_backend(cubelens.fft):
        scipy.fft.rfft2(picture)

No input is ever overwritten, and `workers` is ignored.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np

from . import _native
from ._arrays import DeviceLike, Values, device_for, operand, upload
from ._errors import BadTypeError, NoRoomError, bad_input, bad_option, error_of
from ._native import Array

__all__ = [
    "fft",
    "fft2",
    "fftn",
    "ifft",
    "ifft2",
    "ifftn",
    "irfft",
    "irfft2",
    "irfftn",
    "rfft",
    "rfft2",
    "rfftn",
]

_Axes: TypeAlias = int | Sequence[int] | None
#: The library transforms so many axes at once.
_MOST_AXES = 3


def _integers(keyword: str, numbers: Any) -> list[int]:
    try:
        return list(map(operator.index, numbers if np.ndim(numbers) else [numbers]))
    except TypeError:
        raise bad_option(keyword, f"{numbers} is not of whole numbers") from None


def _lengths(shape: tuple[int, ...], s: _Axes, axes: _Axes, kind: str) -> dict[int, int]:
    """The samples along each axis to transform, by SciPy's rules."""
    wanted = None if s is None else _integers("s", s)
    count = len(shape) if wanted is None else len(wanted)
    chosen = list(range(-count, 0)) if axes is None else _integers("axes", axes)
    if any(not -len(shape) <= axis < len(shape) for axis in chosen):
        raise bad_option("axes", f"{chosen} are not all axes of {shape}")
    chosen = [axis % len(shape) for axis in chosen]
    if not chosen or len(set(chosen)) < len(chosen) or wanted is not None and count != len(chosen):
        raise bad_option("axes", f"{chosen} must be distinct, and one for each length")
    lengths = {axis: shape[axis] for axis in chosen}
    if wanted is not None:
        lengths |= {axis: n for axis, n in zip(chosen, wanted, strict=True) if n != -1}
    elif kind == "irfft":
        lengths[chosen[-1]] = 2 * (shape[chosen[-1]] - 1)
    if min(lengths.values()) < 1:
        raise bad_input(f"a transform of {list(lengths.values())} points is empty")
    return lengths


def _along(array: Array, lengths: dict[int, int], kind: str, factor: float) -> Array:
    """Transforms a few axes, of which for a real transform the last is the real one."""
    order = [axis for axis in range(len(array.shape)) if axis not in lengths] + list(lengths)
    *others, last = lengths.values()
    moved = _native.permute(array, order)
    sized = _native.resize(moved, [*others, last // 2 + 1 if kind == "irfft" else last])
    length = last if "r" in kind else None
    result = _native.transform(sized, len(lengths), kind[0] == "i", length, factor)
    return _native.permute(result, [order.index(axis) for axis in range(len(order))])


def _transform(x: Any, s: _Axes, axes: _Axes, norm: str | None, on: DeviceLike, kind: str) -> Any:
    device = device_for(on, x)
    values = operand(x, "the array", may_be_complex=True)
    if kind == "rfft" and values.dtype.kind == "c":
        raise error_of("bad-input", "the array of a real transform is complex", BadTypeError)
    lengths = list(_lengths(values.shape, s, axes, kind).items())
    powers = {None: 0, "backward": 0, "ortho": 0.5, "forward": 1}
    if norm not in powers:
        raise bad_option("norm", f'{norm!r} is not "backward", "ortho" or "forward"')
    factor = math.prod(n for _, n in lengths) ** (powers[norm] if kind[0] == "i" else -powers[norm])

    # The group with the last axis goes first from real samples, and last back to them.
    groups = [
        dict(lengths[max(end - _MOST_AXES, 0) : end]) for end in range(len(lengths), 0, -_MOST_AXES)
    ]
    steps = [
        (groups[0], kind, factor),
        *((group, kind.replace("r", ""), 1) for group in groups[1:]),
    ]
    result = upload(values, device)
    for step in reversed(steps) if kind == "irfft" else steps:
        result = _along(result, *step)
    return result if isinstance(values, Array) else _native.into_numpy(result)


class _AlongOne(Protocol):
    def __call__(
        self,
        x: Values,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        device: DeviceLike = None,
    ) -> Values: ...


class _AlongSeveral(Protocol):
    def __call__(
        self,
        x: Values,
        s: _Axes = None,
        axes: _Axes = ...,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        device: DeviceLike = None,
    ) -> Values: ...


def _family(kind: str) -> tuple[_AlongOne, _AlongSeveral, _AlongSeveral]:
    """The transforms of one kind along one axis, two, and any number."""

    def along_one(
        x: Any,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        *,
        device: DeviceLike = None,
    ) -> Any:
        return _transform(x, None if n is None else [n], [axis], norm, device, kind)

    def along(usual_axes: _Axes) -> Any:
        def along_several(
            x: Any,
            s: _Axes = None,
            axes: _Axes = usual_axes,
            norm: str | None = None,
            overwrite_x: bool = False,
            workers: int | None = None,
            *,
            device: DeviceLike = None,
        ) -> Any:
            return _transform(x, s, axes, norm, device, kind)

        return along_several

    family = along_one, along((-2, -1)), along(None)
    for function, name in zip(family, (kind, f"{kind}2", f"{kind}n"), strict=True):
        function.__name__ = function.__qualname__ = name
        function.__doc__ = f"`scipy.fft.{name}` in single precision."
    return family


fft, fft2, fftn = _family("fft")
ifft, ifft2, ifftn = _family("ifft")
rfft, rfft2, rfftn = _family("rfft")
irfft, irfft2, irfftn = _family("irfft")

__ua_domain__ = "numpy.scipy.fft"


@functools.cache
def _register_scipy() -> None:
    sys.modules["scipy.fft"].register_backend("scipy")


def _decline() -> Any:
    """`set_global_backend` removes SciPy's own backend, which must then be put back behind ours."""
    scipy_fft = sys.modules["scipy.fft"]
    try:
        with scipy_fft.skip_backend(sys.modules[__name__]):
            scipy_fft.fft([0.0])
    except NotImplementedError:
        _register_scipy()
    return NotImplemented


def __ua_function__(
    method: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    """Leaves to SciPy what it would do in double precision, and all that cubelens cannot do."""
    keywords = dict(kwargs)
    x = args[0] if args else keywords.get("x")
    is_single = isinstance(x, np.ndarray) and x.dtype.char in "efF"
    if method.__name__ not in __all__ or keywords.pop("plan", None) is not None or not is_single:
        return _decline()
    try:
        return globals()[method.__name__](*args, **keywords)
    except (NoRoomError, ValueError):
        return _decline()
