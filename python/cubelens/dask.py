"""Reconstructions as lazy Dask arrays, for a cluster of machines that share a file system."""

import json
import os
import re
import sys
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import dask.array
import numpy as np
from numpy.typing import NDArray

from . import _native, _scans
from ._arrays import DeviceLike
from ._errors import bad_option, warn_of
from ._native import Device
from ._watch import Watch

__all__ = ["reconstruct"]

#: By default a chunk has about so many voxels.
_CHUNK_VOXELS = 1 << 26


def _local_rank() -> int:
    """This worker's place among those of its machine, which take the GPUs in turn."""
    try:
        distributed = sys.modules["distributed"]
        worker = distributed.get_worker()
    except (KeyError, ValueError):
        return 0
    if "dask_cuda" in sys.modules and "CUDA_VISIBLE_DEVICES" in os.environ:
        # Dask-CUDA has put each worker's own GPU first.
        return 0
    # A worker's name tells nothing: by default it is its address, which ends in a random port.
    workers = distributed.utils.sync(worker.loop, worker.scheduler.identity)["workers"]
    host = workers.get(worker.address, {}).get("host")
    return sum(it["host"] == host and address < worker.address for address, it in workers.items())


@dataclass(eq=False, repr=False)
class _Chunks:
    """Makes any chunk of one plan's volume. Dask is not to look into its fields."""

    path: str
    source: dict[str, Any]
    plan: str
    count: int
    backend: str
    strict: bool

    def __call__(self, block_id: tuple[int, ...]) -> NDArray[Any]:
        native = _scans.resolve(self.path, dict(self.source))
        watch = Watch(_native.device_of_rank(self.backend, _local_rank()), self.strict, quiet=True)
        is_series = len(block_id) == 4
        step, part = block_id[:2] if is_series else (0, block_id[0])
        volume, found = native.planned(watch, self.plan, step, (part, self.count))
        warn_of(found, self.path)
        return volume.reshape(1, -1, *volume.shape[-2:]) if is_series else volume


def reconstruct(
    path: _scans.PathLike,
    *,
    chunk_rows: int | None = None,
    device: DeviceLike = None,
    strict: bool = False,
    **options: Any,
) -> Any:
    """`cubelens.reconstruct` of a file as a Dask array, in chunks of up to `chunk_rows` slices.

    This call examines the scan on the CPU, warns, and makes the plan. Each worker then reads only the
    rows of its chunks, and uses a GPU of its own machine, of the backend that `device` names.
    In a time series, a chunk is part of one step.
    """
    if (geometry := options.pop("geometry", None)) is not None:
        options = geometry._added_to(options)
    if (config := options.pop("config", None)) is not None:
        options = _scans.with_config(config, options)
    for keyword in "output", "shard", "resume":
        if options.get(keyword):
            raise bad_option(keyword, "a Dask array has none; store it with its own methods")
    if chunk_rows is not None and chunk_rows < 1:
        raise bad_option("chunk_rows", f"{chunk_rows} is not 1 or more")
    # A worker may have another folder as its own.
    source = _scans.take_source(options)
    paths = {"flat", "dark", "angles", "shifts", "cone_vectors", "parallel_vectors"}
    source |= {key: _absolute(source[key]) for key in source.keys() & paths}
    native = _scans.resolve(path, dict(source))
    with closing(Watch(Device("cpu"), strict)) as watch:
        (plan, text), found = native.plan(watch, _scans.recon_keywords(native, options))
    warn_of(found, _scans.name_of(path))
    report = json.loads(text)

    *slices, height, width = report["shape"]
    total = slices[-1] if slices else 1
    count = -(-total // (chunk_rows or max(2, _CHUNK_VOXELS // (height * width))))
    rows = tuple(total * (part + 1) // count - total * part // count for part in range(count))
    backend = device.backend if isinstance(device, Device) else device or "auto"
    dtype = {"u8": "u1", "u16": "u2", "f32": "f4"}[report["dtype"]]
    return dask.array.map_blocks(
        _Chunks(os.path.abspath(path), source, plan, count, backend, strict),
        chunks=((1,) * slices[0] if slices else (), rows, (height,), (width,))[2 - len(slices) :],
        meta=np.empty((0,) * len(report["shape"]), dtype),
        dtype=dtype,
    )


def _absolute(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_absolute, value))
    is_range = isinstance(value, str) and re.fullmatch(r"[-+\d.eE= ]+", value)
    return (
        os.path.abspath(value) if isinstance(value, str | os.PathLike) and not is_range else value
    )
