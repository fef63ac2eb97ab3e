"""Times other libraries on the cases of `cubelens bench`, and prints the ratios.

On `cuda` the peers are cuFFT, CuPy and PyTorch; on `cpu`, SciPy, scikit-image, OpenCV and `itk-rtk`:

    python3 tests/peers.py target/release/cubelens cuda [PHOTO...]
"""

import argparse
import importlib
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import cv2

Run = Callable[[], object]
Peers = Iterator[tuple[str, Run]]


def median_milliseconds(run: Run, wait: Run) -> float:
    """As `cubelens bench` does: the median over synchronised batches of about 20 ms, once warm."""

    def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        wait()
        return (time.perf_counter() - start) / runs

    if (first := batch(1)) > 10:
        return 1e3 * first
    once = min(batch(1) for _ in range(5 if first < 0.2 else 1))
    runs, batches = max(1, min(200, int(0.02 / once))), 15 if once < 0.2 else 3
    return 1e3 * statistics.median(batch(runs) for _ in range(batches))


def sift(photo: str) -> Peers:
    picture, extractor = cv2.imread(photo, cv2.IMREAD_GRAYSCALE), cv2.SIFT_create()
    yield "OpenCV", lambda: extractor.detectAndCompute(picture, None)


def cases(peers: ModuleType) -> dict[str, Peers]:
    """Generators, so that a case holds its arrays only while it is timed."""
    sides = (2048, 1024) if hasattr(peers, "recon") else ()
    return {
        **{f"recon-{side}": peers.recon(side) for side in sides},
        **({"fdk-256": peers.cone(256)} if hasattr(peers, "cone") else {}),
        **{f"fft-{length}": peers.rows(length) for length in (256, 1000, 4096, 8192, 1021)},
        "fft-long": peers.rows(1 << 20),
        "fft-2048x2048": peers.pictures(2048, 2048),
        "fft-1080x1920": peers.pictures(1080, 1920),
        "complex-mul": peers.products(),
        "periodic-blur": peers.periodic_blur(),
        **{f"gaussian-{sigma}": peers.gaussian(sigma) for sigma in (2, 8)},
        **{f"bank-{size}": peers.bank(size) for size in (11, 31)},
        "neighbours": peers.neighbours(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare cubelens with its peers.")
    parser.add_argument("cubelens", help="the binary to time")
    parser.add_argument("backend", choices=["cuda", "cpu"])
    parser.add_argument("photos", nargs="*", help="8-bit pictures to time SIFT on")
    arguments = parser.parse_args()

    def bench(*words: str) -> Any:
        command = [arguments.cubelens, "bench", *words, "--backend", arguments.backend, "--json"]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    peers = importlib.import_module(f"peers_{arguments.backend}")
    chosen = cases(peers)
    report = bench(*chosen)
    ours = {case["name"]: case.get("milliseconds") for case in report["cases"]}
    for photo in arguments.photos:
        (case,) = bench("sift", "--picture", photo)["cases"]
        chosen[f"sift {photo}"], ours[f"sift {photo}"] = sift(photo), case.get("milliseconds")

    print(f"{report['device']}, {peers.VERSIONS}\n")
    print("| Case | cubelens | Peers | Best peer / ours |\n|---|---|---|---|")
    for name, runs in chosen.items():
        if ours[name] is None:
            print(f"| `{name}` | too large for the device | | |")
            continue
        times = {peer: median_milliseconds(run, peers.wait) for peer, run in runs}
        listed = ", ".join(f"{peer} {value:.3f}" for peer, value in times.items())
        ratio = min(times.values()) / ours[name]
        print(f"| `{name}` | {ours[name]:.3f} | {listed} | {ratio:.2f} |", flush=True)


if __name__ == "__main__":
    main()
