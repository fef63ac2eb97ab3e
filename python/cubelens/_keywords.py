"""Keywords as the JSON that the library's options are read from."""

import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import bad_option


def ends_of(keyword: str, span: slice | range, length: int | None) -> list[Any]:
    """If the axis has a length, either end may be left out or negative."""
    if span.step not in (None, 1):
        raise bad_option(keyword, f"it takes no step, but has {span.step}")
    if length is None:
        return [span.start, span.stop]
    ends = [span.start or 0, length if span.stop is None else span.stop]
    return [end + length if end < 0 else end for end in ends]


def _plain(keyword: str, value: Any, length: int | None) -> Any:
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, float) and not math.isfinite(value):
        raise bad_option(keyword, f"{value} is not finite")
    if isinstance(value, str | int | float):
        return value
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, slice | range):
        value = ends_of(keyword, value, length)
    if isinstance(value, list | tuple):
        return [_plain(keyword, part, length) for part in value]
    if isinstance(value, dict):
        return {key: _plain(keyword, part, length) for key, part in value.items()}
    raise bad_option(keyword, f"it takes no {type(value).__name__}")


def as_json(options: Mapping[str, Any], **lengths: int) -> str:
    """`None` stands for an option's default. `lengths` are those of the axes that slices cut."""
    given = {key: value for key, value in options.items() if value is not None}
    return json.dumps({key: _plain(key, value, lengths.get(key)) for key, value in given.items()})


def angles_as_keyword(angles: Any) -> Any:
    if isinstance(angles, slice) or isinstance(angles, tuple) and len(angles) == 2:
        start, end = ends_of("angles", angles, None) if isinstance(angles, slice) else angles
        return {"start": start or 0, "end": end}
    return angles if isinstance(angles, str | os.PathLike) else angles_in(angles)


def angles_in(angles: Any) -> NDArray[np.float64]:
    """From a sequence, or any library's array."""
    try:
        degrees = np.asarray(angles.tolist() if hasattr(angles, "tolist") else angles, np.float64)
    except (TypeError, ValueError) as cause:
        raise bad_option("angles", f"they are no numbers: {cause}") from None
    if degrees.ndim != 1:
        raise bad_option("angles", f"their shape {degrees.shape} is not that of a list")
    return degrees
