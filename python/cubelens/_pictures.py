"""Blurs, spectra and filters.

As for the command, the last of three or more axes is the channels if it has at most four. Those
before the height and the width are pages. The last of two or four channels is alpha.
"""

import math
import os
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import DeviceLike, Operand, Values, device_for, floats, in_parts, operand, reshaped
from ._errors import NoRoomError, bad_input, bad_option
from ._keywords import as_json
from ._native import Array, Device

Sigma: TypeAlias = float | Sequence[float] | None


def as_pages(picture: Operand) -> Operand:
    """As (pages, height, width, channels)."""
    leading, page, _ = _native.picture_axes(picture.shape)
    pages: Operand = reshaped(picture, (math.prod(leading), *page))
    return pages


def _page_axes(picture: Operand) -> tuple[int, ...]:
    """The axes that a grey result keeps."""
    leading = tuple(_native.picture_axes(picture.shape)[0])
    return () if leading == (1,) else leading


def grey_planes(pages: Operand) -> Operand:
    """The grey of `as_pages`, as (pages, height, width)."""
    if pages.shape[3] == 1:
        planes: Operand = reshaped(pages, pages.shape[:3])
        return planes
    if isinstance(pages, Array):
        raise bad_input(f"a picture on a device must be grey, but has {pages.shape[3]} channels")
    return _native.grey(pages.astype("f4", copy=False))


def grey(picture: Operand) -> Operand:
    """The one plane of a picture."""
    planes = grey_planes(as_pages(picture))
    if planes.shape[0] != 1:
        raise bad_input(f"the picture has {planes.shape[0]} pages, not one")
    plane: Operand = reshaped(planes, planes.shape[1:])
    return plane


class _HolesError(Exception):
    """Some values may not be finite, which only the blur of whole pictures sees to."""


def _smooth(picture: Any, device: DeviceLike, options: dict[str, Any], keeps_edges: bool) -> Any:
    chosen, keywords = device_for(device, picture), as_json(options)
    values = operand(picture, "the picture")
    # The rest of this function would take longer than a light blur's kernel.
    if isinstance(values, Array) and len(values.shape) == 2:
        return _native.blur(_native.floats(values), keywords, keeps_edges)
    pages = as_pages(values)

    def work(planes: Array) -> Array:
        if not isinstance(pages, Array) and not math.isfinite(_native.norm(planes)):
            raise _HolesError
        return _native.blur(planes, keywords, keeps_edges)

    if np.shape(options["sigma"]) == (3,) and len(leading := _page_axes(values)) > 1:
        if isinstance(pages, Array):
            raise bad_option("sigma", "only a picture on the host is blurred so")
        volumes = np.split(pages, math.prod(leading[:-1]))
        blurred = [_smooth(volume, chosen, options, keeps_edges) for volume in volumes]
        return np.stack(blurred).reshape(values.shape)
    is_plain = np.shape(options["sigma"]) != (3,) and not options.get("ignore_nan")
    if pages.shape[3] == 1 and (isinstance(pages, Array) or is_plain):
        try:
            return reshaped(in_parts(work, grey_planes(pages), chosen, 0), values.shape)
        except (NoRoomError, _HolesError):
            if isinstance(pages, Array):
                raise
    if not isinstance(pages, Array):
        tiled = _native.blur_tiles(chosen, pages.astype("f4", copy=False), keywords, keeps_edges)
        return tiled.reshape(values.shape)
    _, _, has_alpha = _native.picture_axes(pages.shape)
    if has_alpha and options.get("alpha", True) and not options.get("no_alpha"):
        raise bad_input("a picture with alpha is blurred only from the host")
    planes = work(_native.permute(pages, [0, 3, 1, 2]))
    return reshaped(_native.permute(planes, [0, 2, 3, 1]), values.shape)


def blur(
    picture: Values, sigma: Sigma = None, *, device: DeviceLike = None, **options: Any
) -> Values:
    """The Gaussian of `scipy.ndimage.gaussian_filter` on each page and channel, as float32.

    `sigma` is in pixels, and may be (y, x) or for a volume (z, y, x). `border` is "reflect", "mirror",
    "nearest", "wrap" or "constant". `ignore_nan` takes the mean of the finite samples. Of three axes
    the last is the channels if it has at most four, and of two or four the last is alpha unless
    `no_alpha`.
    """
    blurred: Values = _smooth(picture, device, options | {"sigma": sigma}, False)
    return blurred


def edges(
    picture: Values, sigma: Sigma = None, *, device: DeviceLike = None, **options: Any
) -> Values:
    """A picture minus its `blur` of `sigma` pixels, which takes the same keywords."""
    detail: Values = _smooth(picture, device, options | {"sigma": sigma}, True)
    return detail


def spectrum(picture: Values, *, device: DeviceLike = None) -> Values:
    """ln(1 + |F|²) of each page's grey, with frequency zero in the middle."""
    chosen = device_for(device, picture)
    values = operand(picture, "the picture")
    planes = grey_planes(as_pages(values))
    power = in_parts(_native.spectrum, planes, chosen, 0)
    result: Values = reshaped(power, _page_axes(values) + planes.shape[1:])
    return result


def kernel(kind: str, *, device: DeviceLike = None, **options: Any) -> NDArray[np.float32]:
    """The taps of a "gaussian", "dog", "gabor", "hmax" or "bandpass" filter.

    `sigma`, `period` and `radius` are in pixels, and `theta` and `phase` in degrees. Several thetas
    give a bank. `cubelens kernel --help` lists all keywords.
    """
    return _native.kernel(device_for(device), kind, as_json(options))


def _taps(kernel: Any) -> NDArray[np.float32]:
    if isinstance(kernel, str | os.PathLike):
        raise bad_option("kernel", "give its taps as an array")
    taps = np.asarray(operand(kernel, "the kernel"), np.float32)
    if not 1 <= taps.ndim <= 3:
        raise bad_option("kernel", f"its shape {taps.shape} is not (h, w) or (F, h, w)")
    return taps


def _each_plane(respond: Callable[[Operand], Operand], planes: Operand) -> Operand:
    """The responses to each of (pages, height, width), along a first axis."""
    if planes.shape[0] == 1:
        responses = respond(reshaped(planes, planes.shape[1:]))
        result: Operand = reshaped(responses, (1, *responses.shape))
        return result
    if isinstance(planes, Array):
        raise bad_input(
            f"a picture on a device is filtered a plane at a time, not as {planes.shape}"
        )
    return np.stack([np.asarray(respond(plane)) for plane in planes])


def _responder(taps: Any, keywords: str, device: Device) -> Callable[[Operand], Operand]:
    def respond(plane: Operand) -> Operand:
        if isinstance(plane, Array):
            return _native.filter(_native.floats(plane), taps, keywords)
        try:
            return _native.into_numpy(_native.filter(floats(plane, device), taps, keywords))
        except NoRoomError:
            return _native.filter_tiles(device, plane.astype("f4", copy=False), taps, keywords)

    return respond


def filter(
    picture: Values, kernel: Any = None, *, device: DeviceLike = None, **options: Any
) -> Values:
    """Convolves a picture with the taps `kernel`, or with `bank` "gabor", "dog" or "hmax".

    One filter (h, w) leaves the picture its shape. A bank, ready or as (F, h, w), takes each page's
    grey and gives (F, height, width). `scales` are in pixels; `cubelens filter --help` has the rest.
    """
    chosen = device_for(device, picture, kernel)
    values = operand(picture, "the picture")
    pages = as_pages(values)
    taps = None if kernel is None else _taps(kernel)
    bank = None if taps is None else taps.reshape((1,) * (3 - taps.ndim) + taps.shape)
    respond = _responder(bank, as_json(options), chosen)
    if taps is None or taps.ndim == 3:
        responses = _each_plane(respond, grey_planes(pages))
        result = reshaped(responses, _page_axes(values) + responses.shape[1:])
    elif isinstance(pages, Array) or pages.shape[3] == 1:
        result = reshaped(_each_plane(respond, grey_planes(pages)), values.shape)
    else:
        colours, one = pages.astype("f4", copy=False), taps.reshape(1, -1, taps.shape[-1])
        result = _native.filter_channels(chosen, colours, one, as_json(options))
        result = reshaped(result, values.shape)
    filtered: Values = result
    return filtered
