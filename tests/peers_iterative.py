"""Times `recon --method tv` on `cpu` beside scikit-image's SART and svMBIR, on poor scans.

python3 tests/peers_iterative.py target/release/cubelens
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import svmbir
from methods import SCANS, Bench, Values, psnr
from skimage.transform import iradon_sart

#: Odd, so that all three put the axis on the same pixel.
SIDE = 511

#: A setting, its slice, and the seconds that it took.
Trials = Iterator[tuple[str, Values, float]]


def tv(bench: Bench) -> Trials:
    """Whole commands: the default with its search for the weight, and then fewer iterations."""
    line = f"{bench.recon} --backend cpu --method tv"
    start = time.perf_counter()
    picture, report = bench.run(line)
    yield "default", picture, time.perf_counter() - start
    for count in 10, 20, 50, 100:
        start = time.perf_counter()
        picture, _ = bench.run(f"{line} --weight {report['weight']} --iterations {count}")
        yield f"{count} iterations", picture, time.perf_counter() - start


def sart(lines: Values, degrees: Values) -> Trials:
    picture, start = None, time.perf_counter()
    for sweep in range(1, 9):
        picture = iradon_sart(lines.T, degrees, picture, clip=(0, np.inf))
        yield f"{sweep} sweeps", picture, time.perf_counter() - start


def mbir(lines: Values, degrees: Values, cache: str) -> Trials:
    """Only its first call for a scan computes the system matrix."""
    for number, sharpness in enumerate((0, 0, -1, 1, 2)):
        start = time.perf_counter()
        volume = svmbir.recon(
            lines[:, None],
            np.radians(degrees),
            weight_type="transmission",
            sharpness=sharpness,
            svmbir_lib_path=cache,
            verbose=0,
        )
        setting = f"sharpness {sharpness}" if number else "first call"
        yield setting, volume[0].T, time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare tv with its peers on the CPU.")
    parser.add_argument("cubelens", help="the binary to time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(arguments.cubelens, Path(folder), SIDE)
        truth = bench.truth()
        for name, (views, span, photons) in SCANS.items():
            scan = bench.expose(views, span, photons), np.arange(views) * span / views
            rivals = {"tv": tv(bench), "SART": sart(*scan), "svMBIR": mbir(*scan, folder)}
            for method, trials in rivals.items():
                for setting, picture, seconds in trials:
                    score = f"{psnr(picture, truth):.1f} dB in {seconds:.2f} s"
                    print(f"{name}, {method}, {setting}: {score}", flush=True)


if __name__ == "__main__":
    main()
