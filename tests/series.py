"""Times a series from a file to one `.h5` and to folders, beside merely copying as many bytes.

It needs h5py. The folder needs room for 35 GB at the default size:

    python3 tests/series.py target/release/cubelens /dev/shm
"""

import argparse
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from throughput import copy_seconds, run_measured

VIEWS, ROWS, SIZE = 300, 256, 512


def write_series(cubelens: str, path: Path, steps: int) -> None:
    """The phantom, turning on through so many half turns."""
    turn = path.with_name("turn.h5")
    shape = f"--angles {VIEWS} --rows {ROWS} --size {SIZE}".split()
    subprocess.run([cubelens, "phantom", *shape, "-qo", turn], check=True)
    with h5py.File(turn) as source, h5py.File(path, "w") as file:
        for name in "data_white", "data_dark":
            source.copy(f"exchange/{name}", file.require_group("exchange"))
        file["exchange/theta"] = np.arange(steps * VIEWS) * 180 / VIEWS
        halves = source["exchange/data"][:], source["exchange/data"][:][..., ::-1].copy()
        frames = file.create_dataset("exchange/data", (steps * VIEWS, ROWS, SIZE), "u2")
        for step in range(steps):
            frames[step * VIEWS : (step + 1) * VIEWS] = halves[step % 2]


def copy_to_one_file(scan: Path, path: Path, slices: int) -> float:
    """On all cores, reads the scan and writes one file of the series' size."""
    read, written = 2 * VIEWS * SIZE * 16, bytes(4 * SIZE * SIZE * 16)
    start = time.perf_counter()
    with scan.open("rb") as source, path.open("wb") as target:

        def copy(index: int) -> None:
            os.pread(source.fileno(), read, index * read)
            os.pwrite(target.fileno(), written, index * len(written))

        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
            list(pool.map(copy, range(slices // 16)))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare a series with the speed of the storage.")
    parser.add_argument("cubelens", help="the binary to time")
    parser.add_argument("folder", help="where to put the scan and its volumes")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    slices = arguments.steps * ROWS
    with tempfile.TemporaryDirectory(dir=arguments.folder) as inputs:
        write_series(arguments.cubelens, scan := Path(inputs, "scan.h5"), arguments.steps)
        for output in "series.h5", "steps/":
            with tempfile.TemporaryDirectory(dir=inputs) as folder:
                if output == "steps/":
                    floor = copy_seconds(scan, Path(folder), VIEWS, slices, SIZE)
                else:
                    floor = copy_to_one_file(scan, Path(folder, output), slices)
            with tempfile.TemporaryDirectory(dir=inputs) as folder:
                words = ["recon", str(scan), "--split", str(VIEWS), "-qo", f"{folder}/{output}"]
                seconds, peak = run_measured([arguments.cubelens, *words])
            print(f"{output:10} {seconds:6.2f} s, the copy {floor:6.2f} s, {peak:5.2f} GB")


if __name__ == "__main__":
    main()
