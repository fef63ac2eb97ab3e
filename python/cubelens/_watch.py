"""Shows the progress of long work in a terminal or a notebook, and what it has corrected."""

import sys
import time
from dataclasses import dataclass, field

from ._native import Device

#: Shorter work shows nothing.
_DELAY = 0.5
_BAR = 30


@dataclass
class Watch:
    """How a call on a scan is to run. The extension reads its fields, and calls its methods."""

    device: Device
    strict: bool = False
    overwrite: bool = False
    quiet: bool = False
    #: Files that no output may replace.
    inputs: list[str] = field(default_factory=list)
    start: float = field(default_factory=time.monotonic)
    line: str = ""

    def show(self, unit: str, done: int, total: int) -> None:
        is_seen = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        if self.quiet or not is_seen or time.monotonic() - self.start < _DELAY:
            return
        filled = _BAR * done // max(total, 1)
        self._replace(f"[{'#' * filled:{_BAR}}] {done}/{total} {unit}")

    def tell(self, lines: list[str]) -> None:
        if not self.quiet and sys.stderr is not None:
            self._replace("")
            for line in lines:
                text = "".join(it if it.isprintable() else ascii(it)[1:-1] for it in line)
                print(f"cubelens: {text}", file=sys.stderr)

    def _replace(self, line: str) -> None:
        if line != self.line:
            print(f"\r{line:{len(self.line)}}\r", end="", file=sys.stderr, flush=True)
        self.line = line

    def close(self) -> None:
        self._replace("")
