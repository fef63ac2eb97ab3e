"""A scan's corrections, one at a time, on arrays (angles, rows, columns)."""

import math
from typing import Any

import numpy as np

from . import _native
from ._arrays import DeviceLike, Operand, Values, device_for, floats, in_parts, operand, reshaped
from ._errors import bad_input, bad_option, warn_of
from ._keywords import angles_in, as_json
from ._native import Array, Device


def _stack(values: Any, device: DeviceLike, *others: Any) -> tuple[Operand, Device]:
    chosen = device_for(device, values, *others)
    stack = operand(values, "the scan")
    if len(stack.shape) != 3:
        raise bad_input(f"the scan's shape is {stack.shape}, not (angles, rows, columns)")
    return stack, chosen


def _warned(result: tuple[Array, list[tuple[str, str]]]) -> Array:
    warn_of(result[1])
    return result[0]


def _field(values: Any, keyword: str, frame: tuple[int, ...], device: Device) -> Array:
    field = operand(values, keyword)
    if field.shape == ():
        field = np.full(frame, np.asarray(field))
    if field.shape[-2:] != frame or len(field.shape) > 3:
        raise bad_option(keyword, f"its shape is {field.shape}, but the projections are {frame}")
    return floats(reshaped(field, (math.prod(field.shape[:-2]), *frame)), device)


def normalize(counts: Values, flat: Any, dark: Any = 0, *, device: DeviceLike = None) -> Values:
    """The transmissions (counts − dark) / (flat − dark).

    `flat` and `dark` are each a number, a frame, or frames that are averaged. A pixel whose
    transmission is not finite or not positive is replaced from its neighbours in the row.
    """
    stack, chosen = _stack(counts, device, flat, dark)
    flats = _field(flat, "flat", stack.shape[1:], chosen)
    darks = _field(dark, "dark", stack.shape[1:], chosen)
    light: Values = in_parts(
        lambda it: _warned(_native.normalize(it, flats, darks)), stack, chosen, 0
    )
    return light


def minus_log(transmissions: Values, *, device: DeviceLike = None) -> Values:
    """The line integrals −ln(transmissions), with bad pixels replaced as by `normalize`."""
    stack, chosen = _stack(transmissions, device)
    integrals: Values = in_parts(lambda part: _warned(_native.minus_log(part)), stack, chosen, 0)
    return integrals


def remove_zingers(frames: Values, *, device: DeviceLike = None) -> Values:
    """Replaces bright specks in counts or transmissions by the median of their neighbours."""
    mended: Values = in_parts(_native.remove_zingers, *_stack(frames, device), 0)
    return mended


def remove_beam_hardening(
    integrals: Values, coefficient: float, *, device: DeviceLike = None
) -> Values:
    """Makes each line integral p into p + coefficient · p². `find_beam_hardening` finds that."""

    def linearize(part: Array) -> Array:
        return _native.remove_beam_hardening(part, coefficient)

    linear: Values = in_parts(linearize, *_stack(integrals, device), 0)
    return linear


def remove_rings(
    integrals: Values, *, angles: Any = None, device: DeviceLike = None, **options: Any
) -> Values:
    """Removes the stripes that become rings from line integrals.

    `ring_size` is in columns, and `ring_method` is "sort" or "wavelet". Give the `angles` in degrees
    if the projections are not in their order.
    """
    degrees = None if angles is None else angles_in(angles).tolist()
    keywords = as_json(options)

    def remove(part: Array) -> Array:
        return _warned(_native.remove_rings(part, degrees, keywords))

    cleaned: Values = in_parts(remove, *_stack(integrals, device), 1)
    return cleaned


def paganin(
    transmissions: Values,
    delta_beta: float,
    *,
    energy: float,
    distance: float,
    pixel_size: float,
    device: DeviceLike = None,
) -> Values:
    """Paganin's phase retrieval, from transmissions to transmissions.

    `energy` is in keV, `distance` in mm from the sample to the detector, and `pixel_size` in µm.
    """

    def retrieve(part: Array) -> Array:
        return _native.paganin(part, delta_beta, energy, distance, pixel_size)

    light: Values = in_parts(retrieve, *_stack(transmissions, device), 0)
    return light
