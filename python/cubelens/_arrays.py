"""Takes arrays from NumPy and from other libraries' GPUs, and hands results back in kind."""

import atexit
import math
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._errors import BadTypeError, bad_input, error_of
from ._native import Array, Device

DeviceLike: TypeAlias = Device | str | None
#: A NumPy array gives one, and an `Array` gives one. Another library's array may give either.
Values = TypeVar("Values", NDArray[Any], Array, Any)
#: An array that has been checked, on the host or on a device.
Operand: TypeAlias = NDArray[Any] | Array

_HELD = tuple(map(np.dtype, ("float32", "uint16", "uint8")))
#: DLPack's numbers for CUDA's own and its managed memory.
_CUDA = (2, 13)

# A process must not exit while a kernel is being compiled.
atexit.register(_native.finish)


def _gpu_of(values: Any) -> Device | None:
    if isinstance(values, Array):
        return values.device
    if isinstance(values, np.ndarray) or not hasattr(values, "__dlpack_device__"):
        return None
    kind, index = values.__dlpack_device__()
    return Device("cuda", index) if kind in _CUDA else None


def device_for(device: DeviceLike, *arrays: Any) -> Device:
    """The one that the arrays are on, which must be the one that is asked for, if any is."""
    chosen = device if isinstance(device, Device) else None
    name = "auto" if device is None or isinstance(device, Device) else device
    if not isinstance(name, str):
        raise error_of("bad-option", "device: it is no Device or backend's name", BadTypeError)
    for home in filter(None, map(_gpu_of, arrays)):
        if home != (chosen or home) or name.lower() not in ("auto", home.backend):
            raise bad_input(f"an array is on {home}, but the work is to be on {chosen or name}")
        chosen = home
    return chosen or Device(name)


def _on_its_gpu(values: Any) -> Any:
    """PyTorch and CuPy export an array in the order of the current GPU's stream."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        return torch.cuda.device(values.device)
    device = getattr(values, "device", None)
    return device if isinstance(device, AbstractContextManager) else nullcontext()


def _contiguous(values: Any) -> Any:
    """Has an array's own library give it an order and a type that kernels take."""
    torch = sys.modules.get("torch")
    if torch and isinstance(values, torch.Tensor):
        values = values.detach().resolve_conj().resolve_neg()
        if str(values.dtype) not in ("torch.uint8", "torch.uint16"):
            values = values.to(torch.complex64 if values.is_complex() else torch.float32)
        return values.contiguous()
    if not isinstance(getattr(values, "dtype", None), np.dtype):
        return values
    dtype = values.dtype if values.dtype in _HELD else "c8" if values.dtype.kind == "c" else "f4"
    if hasattr(values, "flags"):
        return values.astype(dtype, order="C", copy=False)
    return values if values.dtype == dtype else values.astype(dtype)


def operand(values: Any, name: str, may_be_complex: bool = False) -> Operand:
    """An array of a type that devices hold. One on the host is copied only if it has another."""
    if not isinstance(values, Array) and (device := _gpu_of(values)):
        with _on_its_gpu(values):
            capsule = _contiguous(values).__dlpack__(stream=_native.cuda_stream(device))
        values = _native.from_dlpack(device, capsule)
    elif not isinstance(values, Array):
        if np.ma.is_masked(values):
            raise bad_input(f"{name} has masked values; fill them first")
        try:
            values = np.asarray(values)
        except (ValueError, RuntimeError) as cause:
            raise bad_input(f"{name} is no array: {cause}") from cause
    if values.dtype.kind not in ("buifc" if may_be_complex else "buif"):
        message = f"{name} is of {values.dtype}, not of real numbers"
        raise error_of("bad-input", message, BadTypeError)
    if 0 in values.shape:
        raise bad_input(f"{name} is empty: its shape is {values.shape}")
    if isinstance(values, Array):
        return values
    native = values.dtype.newbyteorder("=")
    dtype = native if native in _HELD else "c8" if native.kind == "c" else "f4"
    # The stride along an axis of one element may be anything, and a field's need not be whole.
    is_whole = all(stride % values.itemsize == 0 for stride in values.strides)
    result: Operand = values.astype(dtype, copy=not (values.flags.aligned and is_whole))
    return result


def upload(values: Operand, device: Device) -> Array:
    """For the time of one call, since the CPU reads a NumPy array where it lies."""
    if isinstance(values, Array):
        return values
    return _native.lend(device, np.asarray(values, order="C"))


def floats(values: Operand, device: Device) -> Array:
    return _native.floats(upload(values, device))


def reshaped(values: Operand, shape: tuple[int, ...]) -> Any:
    return _native.reshape(values, shape) if isinstance(values, Array) else values.reshape(shape)


def in_parts(
    work: Callable[[Array], Array],
    values: Operand,
    device: Device,
    axis: int,
    result_shape: tuple[int, ...] | None = None,
    result_axis: int | None = None,
) -> Any:
    """Has `work` do the floats of an array, which it may cut along `axis`, and keeps their side.

    The result has the same shape and axis, unless others are given. Then pairs stay together.
    """
    if isinstance(values, Array):
        return work(_native.floats(values))
    shape = result_shape or values.shape
    length = values.shape[axis]
    step = max(1, _native.part_bytes(device) * length // (4 * max(values.size, math.prod(shape))))
    step += step % 2 if result_shape else 0
    if step >= length:
        return _native.into_numpy(work(floats(values, device)))
    try:
        result = np.empty(shape, np.float32)
    except MemoryError as cause:
        raise error_of("out-of-memory", str(cause)) from None
    for first in range(0, length, step):
        source, target = (
            (slice(None),) * before + (slice(first, first + step),)
            for before in (axis, axis if result_axis is None else result_axis)
        )
        _native.download_into(work(floats(values[source], device)), result[target])
    return result


def asarray(values: Any, *, device: DeviceLike = None) -> Array:
    """Puts an array on a device, where the results of functions that take it then stay.

    uint8 and uint16 keep their type. Other real numbers become float32, and complex ones complex64.
    Another library's array is copied, so that it may change afterwards.
    """
    chosen = device_for(device, values)
    checked = operand(values, "the array", may_be_complex=True)
    is_borrowed = checked is not values if isinstance(checked, Array) else chosen.backend == "cpu"
    array = upload(checked, chosen)
    return _native.copy(array) if is_borrowed else array
