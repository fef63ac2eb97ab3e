"""The library's errors and warnings as Python's."""

import sys
import warnings
from collections.abc import Iterable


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


def unknown_keyword(name: str, nearest: str | None) -> Error:
    hint = f"; the nearest is {nearest!r}" if nearest else ""
    return error_of("bad-option", f"there is no keyword {name!r}{hint}", BadTypeError)


def warn_of(found: Iterable[tuple[str, str]], subject: str | None = None) -> None:
    """Each is reported at the line that called the package, after the name of its `subject`."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    module = frame.f_globals.get("__name__", "<string>")
    for kind, message in found:
        is_named = subject is None or message.startswith(f"{subject}: ")
        warning = Warning(message if is_named else f"{subject}: {message}")
        warning.kind = kind
        # `warnings.warn` would show a line's warning only for the first input of a loop.
        warnings.warn_explicit(warning, Warning, frame.f_code.co_filename, frame.f_lineno, module)
