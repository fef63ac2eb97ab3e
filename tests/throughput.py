"""Times `cubelens recon` from a file to files, beside merely reading and writing those bytes.

The folder needs room for eight bytes a voxel, which is 69 GB at the default size:

    python3 tests/throughput.py target/release/cubelens /dev/shm
"""

import argparse
import os
import subprocess
import tempfile
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

#: Each job's output and flags.
JOBS = {
    "folder": "slices/",
    "no auto": "slices/ --no-auto",
    "rings": "slices/ --remove-rings",
    "Paganin": "slices/ --paganin 200 --energy 20 --distance 100 --pixel-size 1",
    "h5": "volume.h5",
    "tif": "volume.tif",
    "zarr": "volume.zarr --dtype u16",
    "wgpu": "slices/ --backend wgpu",
    "slice": "slice.tif --rows 0..1",
    "gzip": "slice.tif --rows 0..1",
}


def copy_seconds(scan: Path, folder: Path, angles: int, rows: int, size: int) -> float:
    """On all cores, reads the scan in order and writes a file of each slice's size."""
    own, descriptor = threading.local(), os.open(scan, os.O_RDONLY)

    def copy(index: int) -> None:
        if not hasattr(own, "buffer"):
            own.buffer = memoryview(bytearray(max(2 * angles, 4 * size) * size))
        os.preadv(descriptor, [own.buffer[: 2 * angles * size]], index * 2 * angles * size)
        (folder / str(index)).write_bytes(own.buffer[: 4 * size * size])

    start = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(copy, range(rows)))
    os.close(descriptor)
    return time.perf_counter() - start


def compress(scan: Path, copy: Path) -> None:
    """Copies a scan, with each projection as one chunk of gzip.

    It adds a detector's noise, without which a phantom decodes many times faster than a real scan.
    """
    import h5py
    import numpy as np

    with h5py.File(scan) as source, h5py.File(copy, "w") as target:
        for name in "data_white", "data_dark", "theta":
            source.copy(f"exchange/{name}", target.require_group("exchange"))
        frames = source["exchange/data"]
        packed = target["exchange"].create_dataset_like(
            "data", frames, chunks=(1, *frames.shape[1:]), compression="gzip"
        )

        def pack(index: int) -> bytes:
            counts = frames[index].astype(np.float32)
            noise = np.random.default_rng(index).standard_normal(counts.shape, np.float32)
            noisy = (counts + noise * np.sqrt(counts)).clip(0, 65535)
            return zlib.compress(noisy.astype(frames.dtype).tobytes(), 1)

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            for index, chunk in enumerate(pool.map(pack, range(len(frames)))):
                packed.id.write_direct_chunk((index, 0, 0), chunk)


def run_measured(command: list[str]) -> tuple[float, float]:
    """The seconds from its start to its exit, and its peak resident memory in GB."""
    start = time.perf_counter()
    _, status, usage = os.wait4(os.posix_spawnp(command[0], command, os.environ), 0)
    if status != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare recon with the speed of the storage.")
    parser.add_argument("cubelens", help="the binary to time")
    parser.add_argument("folder", help="where to put the scan and its slices")
    parser.add_argument(
        "--shape", type=int, nargs=3, default=[2048] * 3, help="angles, rows and columns"
    )
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rounds", type=int, default=3, help="the first also compiles kernels")
    arguments = parser.parse_args()
    scratch = partial(tempfile.TemporaryDirectory, dir=arguments.folder)
    with scratch() as inputs:
        scan = Path(inputs, "scan.h5")
        shape = "--angles {} --rows {} --size {}".format(*arguments.shape).split()
        subprocess.run([arguments.cubelens, "phantom", *shape, "-qo", scan], check=True)
        packed = Path(inputs, "packed.h5")
        if "gzip" in arguments.jobs:
            compress(scan, packed)
        for _ in range(arguments.rounds):
            with scratch() as outputs:
                floor = copy_seconds(scan, Path(outputs), *arguments.shape)
            print(f"copy     {floor:6.2f} s", flush=True)
            for job in arguments.jobs:
                output, *flags = JOBS[job].split()
                with scratch() as outputs:
                    source = str(packed if job == "gzip" else scan)
                    command = [arguments.cubelens, "recon", source, "-qo", f"{outputs}/{output}"]
                    seconds, peak = run_measured(command + flags)
                ratio = seconds / floor
                print(f"{job:8} {seconds:6.2f} s {ratio:5.2f} × {peak:5.2f} GB", flush=True)


if __name__ == "__main__":
    main()
