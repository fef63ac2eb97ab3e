"""The library's errors and warnings as Python's."""

import difflib
import sys
import warnings
from collections.abc import Iterable
from types import FrameType


class Error(Exception):
    """Any failure of cubelens. `kind` tells which, as in "bad-option" or "malformed".

    A bad option or array is also a `ValueError`, an unknown keyword a `TypeError`, a missing file a
    `FileNotFoundError`, another fault of a file an `OSError`, and lack of room a `MemoryError`.
    """

    __module__ = "cubelens"
    kind: str = "device"

    def __reduce__(self) -> tuple[object, ...]:
        # Dask's tblib remakes an exception that has none of its own, and fails on a MemoryError.
        return type(self), self.args, self.__dict__


class Warning(UserWarning):
    """A reason to doubt a result. `kind` tells which, as in "center-unsure" or "no-flat"."""

    __module__ = "cubelens"
    kind: str = ""


class BadValueError(Error, ValueError):
    pass


class BadTypeError(Error, TypeError):
    pass


class NotFoundError(Error, FileNotFoundError):
    pass


class FileError(Error, OSError):
    pass


class NoRoomError(Error, MemoryError):
    pass


_CLASSES: dict[str, type[Error]] = {
    "bad-option": BadValueError,
    "bad-input": BadValueError,
    "not-found": NotFoundError,
    "malformed": FileError,
    "protected": FileError,
    "system": FileError,
    "out-of-memory": NoRoomError,
}


def error_of(kind: str, message: str, cls: type[Error] | None = None) -> Error:
    error = (cls or _CLASSES.get(kind, Error))(message)
    error.kind = kind
    return error


def bad_input(message: str) -> Error:
    return error_of("bad-input", message)


def bad_option(keyword: str, problem: str) -> Error:
    return error_of("bad-option", f"{keyword}: {problem}")


def unknown_keyword(name: str, known: list[str]) -> Error:
    nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)
    hint = f"; the nearest is {nearest[0]!r}" if nearest else ""
    return error_of("bad-option", f"there is no keyword {name!r}{hint}", BadTypeError)


def warn_of(found: Iterable[tuple[str, str]]) -> None:
    """Each is reported at the line that called the package."""
    for kind, message in found:
        frame: FrameType | None = sys._getframe()
        level = 1
        while frame and frame.f_globals.get("__package__") == __package__:
            frame, level = frame.f_back, level + 1
        warning = Warning(message)
        warning.kind = kind
        warnings.warn(warning, stacklevel=level)
