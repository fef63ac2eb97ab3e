"""Finds the files that arrays are read from, so that no output replaces one."""

import os
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

#: Linux lists a process's mappings and open files here, by their present names.
_PROCESS = "/proc/self"


def files_behind(*values: Any) -> list[str]:
    """The files and stores of those values that are arrays on the disk, or views or lists of such."""
    arrays = [array for value in values for array in _parts(value)]
    named = [name for array in arrays for name in _named(array)]
    return [os.path.abspath(os.fsdecode(name)) for name in named] + _mapped(arrays)


def _is_of(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _parts(value: Any) -> Iterator[Any]:
    """An array, and those that it is made from."""
    if isinstance(value, list | tuple):
        inner = [part for part in value if getattr(part, "shape", ())]
    elif _is_of(value, "dask.array", "Array"):
        nodes = (getattr(node, "value", node) for node in value.__dask_graph__().values())
        inner = [node for node in nodes if hasattr(node, "shape")]
    elif isinstance(value, np.ndarray) or type(value).__name__ == "DummyArray":
        # NumPy's stride tricks put a `DummyArray` between a view and its base.
        inner = [getattr(value, "base", None)]
    else:
        inner = [value.obj] if isinstance(value, memoryview) else []
    yield value
    for part in inner:
        yield from _parts(part)


def _named(array: Any) -> list[Any]:
    """The files that an array's own library tells of."""
    if isinstance(array, np.memmap):
        return [array.filename] if array.filename else []
    if _is_of(array, "h5py", "Dataset"):
        return _of_hdf5(array)
    if _is_of(array, "zarr", "Array"):
        root = getattr(array.store, "root", None) or getattr(array.store, "path", None)
        return [root if os.path.isfile(root) else os.path.join(root, array.path)] if root else []
    if _is_of(array, "xarray", "DataArray"):
        return [array.encoding["source"]] if "source" in array.encoding else []
    return []


def _of_hdf5(dataset: Any) -> list[str]:
    file = dataset.file
    own = file.filename
    if file.driver == "sec2" and os.path.isdir(_PROCESS):
        # The name is as it was given, perhaps in another working folder.
        own = os.path.realpath(f"{_PROCESS}/fd/{file.id.get_vfd_handle()}")
    sources = dataset.virtual_sources() if dataset.is_virtual else []
    others = {source.file_name for source in sources} - {"."}
    others |= {name for name, _, _ in dataset.external or []}
    # HDF5 looks for them beside the file, and in the working folder.
    return [own, *others, *(os.path.join(os.path.dirname(own), name) for name in others)]


def _mapped(arrays: list[Any]) -> list[str]:
    """The files that the arrays' memory is mapped from, by whichever library. Only Linux tells."""
    addresses = [array.ctypes.data for array in arrays if isinstance(array, np.ndarray)]
    addresses += [array.data_ptr() for array in arrays if _is_of(array, "torch", "Tensor")]
    if not addresses or not os.path.isdir(_PROCESS):
        return []
    files = []
    with open(f"{_PROCESS}/maps", "rb") as mappings:
        for line in mappings:
            span, *_, name = line.rstrip(b"\n").split(maxsplit=5)
            start, end = (int(address, 16) for address in span.split(b"-"))
            if name.startswith(b"/") and any(start <= address < end for address in addresses):
                files.append(os.fsdecode(name))
    return files
