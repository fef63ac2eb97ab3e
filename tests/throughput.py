"""Times `cubelens recon` from a file to files, beside merely reading and writing those bytes.

The folder needs room for six bytes a voxel, which is 52 GB at the default size:

    python3 tests/throughput.py target/release/cubelens /dev/shm
"""

import argparse
import os
import shutil
import subprocess
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

VARIANTS = {
    "plain": "",
    "rings": "--remove-rings",
    "Paganin": "--paganin 200 --energy 20 --distance 100 --pixel-size 1",
}


def copy_seconds(scan: Path, folder: Path, size: int) -> float:
    """On all cores, reads the scan in order and writes a file of each slice's size."""
    own, descriptor = threading.local(), os.open(scan, os.O_RDONLY)

    def copy(index: int) -> None:
        if not hasattr(own, "buffer"):
            own.buffer = memoryview(bytearray(4 * size * size))
        os.preadv(descriptor, [own.buffer[: 2 * size * size]], index * 2 * size * size)
        (folder / str(index)).write_bytes(own.buffer)

    folder.mkdir()
    start = time.perf_counter()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(copy, range(size)))
    os.close(descriptor)
    return time.perf_counter() - start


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
    parser.add_argument("--size", type=int, default=2048, help="angles, rows and columns")
    parser.add_argument("--rounds", type=int, default=3, help="the first also compiles kernels")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.folder) as name:
        scan, slices, size = Path(name, "scan.h5"), Path(name, "slices"), str(arguments.size)
        shape = ["--size", size, "--angles", size, "--rows", size]
        subprocess.run([arguments.cubelens, "phantom", *shape, "-qo", scan], check=True)
        for _ in range(arguments.rounds):
            floor = copy_seconds(scan, slices, arguments.size)
            print(f"copy     {floor:6.2f} s", flush=True)
            for variant, flags in VARIANTS.items():
                shutil.rmtree(slices)
                command = [arguments.cubelens, "recon", str(scan), "-qo", f"{slices}/"]
                seconds, peak = run_measured(command + flags.split())
                ratio = seconds / floor
                print(f"{variant:8} {seconds:6.2f} s {ratio:5.2f} × {peak:5.2f} GB", flush=True)
            shutil.rmtree(slices)


if __name__ == "__main__":
    main()
