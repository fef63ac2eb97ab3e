"""The `cubelens` command.

It stands outside the package so as to load the extension alone. NumPy would add a tenth of a second
to each start, and threads before the command has readied the process's allocator.
"""

import signal
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def main() -> int:
    package = find_spec("cubelens")
    spec = package and PathFinder.find_spec("cubelens._native", package.submodule_search_locations)
    if spec is None or spec.loader is None:
        sys.exit("error: the package cubelens lacks its extension module; install it again")
    native = module_from_spec(spec)
    spec.loader.exec_module(native)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    status: int = native.main(["cubelens", *sys.argv[1:]])
    return status
