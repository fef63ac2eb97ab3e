"""Times two things that a user waits for: the alignment of a scan, and a new slice in the viewer.

It needs h5py. The folder needs room for 8 GB:

    python3 tests/waiting.py target/release/cubelens /dev/shm
"""

import argparse
import json
import statistics
import subprocess
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
from throughput import run_measured

VIEWS, SIDE, GRAINS = 720, 1024, 200


def time_alignment(cubelens: str, folder: Path) -> None:
    """Each view of some Gaussian grains jumps by two pixels in either direction."""
    rng = np.random.default_rng(1)
    x, y, z = rng.uniform(-0.3, 0.3, (3, GRAINS, 1)) * SIDE
    sizes, jumps = rng.uniform(3, 20, (GRAINS, 1)), rng.normal(0, 2, (VIEWS, 2))
    degrees, pixels = np.arange(VIEWS) * 180 / VIEWS, np.arange(SIDE) - (SIDE - 1) / 2
    frames = np.empty((VIEWS, SIDE, SIDE), "u2")

    def expose(view: int) -> None:
        angle = np.radians(degrees[view])
        places = z + jumps[view, 0], x * np.cos(angle) + y * np.sin(angle) + jumps[view, 1]
        down, across = (np.exp(-0.5 * ((pixels - it) / sizes).clip(-8, 8) ** 2) for it in places)
        counts = 20000 * np.exp(-0.4 * (down.T @ across).astype("f4"))
        noise = np.random.default_rng(view).standard_normal(counts.shape, np.float32)
        frames[view] = counts + noise * np.sqrt(counts)

    with ThreadPoolExecutor() as pool:
        list(pool.map(expose, range(VIEWS)))
    with h5py.File(scan := folder / "shaky.h5", "w") as file:
        file["exchange/data"], file["exchange/theta"] = frames, degrees
    for flag in ["--align", "--no-align"] * 2:
        with tempfile.TemporaryDirectory(dir=folder) as slices:
            words = ["recon", str(scan), "--flat", "20000", flag, "-qo", f"{slices}/"]
            seconds, _ = run_measured([cubelens, *words, "--save-shifts", f"{folder}/{flag}.npy"])
        print(f"{flag:10} {seconds:6.2f} s", flush=True)
    print(
        f"the rows' shifts are off by {np.std(np.load(folder / '--align.npy')[:, 0] + jumps[:, 0]):.3f}"
    )


def time_viewer(cubelens: str, folder: Path) -> None:
    """The calls that the page makes after the centre has moved, until it has the slice's values."""
    shape = ["--size", "2048", "--angles", "2048", "--rows", "64"]
    subprocess.run([cubelens, "phantom", *shape, "-qo", scan := folder / "head.h5"], check=True)
    with subprocess.Popen(
        [cubelens, "view", scan, "-q", "--no-open"], stdout=subprocess.PIPE
    ) as viewer:
        assert viewer.stdout
        url, times = viewer.stdout.readline().decode().strip() + "call", []
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            for step in range(21):
                start, parameters = time.perf_counter(), [{"center": 1018 + 0.35 * step}]
                for name in "examine", "slice":
                    request = json.dumps({"id": "", "name": name, "parameters": parameters})
                    answer = opener.open(url, request.encode()).read()
                times.append(time.perf_counter() - start)
                assert len(answer) > 4 * 2048**2, answer
        finally:
            viewer.terminate()
    print(f"a new slice {1e3 * statistics.median(times[1:]):.0f} ms; the first {times[0]:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the alignment and the viewer.")
    parser.add_argument("cubelens", help="the binary to time")
    parser.add_argument("folder", help="where to put the scans and their slices")
    parser.add_argument("--only", choices=["viewer", "alignment"])
    arguments = parser.parse_args()
    for name, measure in {"viewer": time_viewer, "alignment": time_alignment}.items():
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory(dir=arguments.folder) as folder:
                measure(arguments.cubelens, Path(folder))


if __name__ == "__main__":
    main()
