"""Times cases of `cubelens bench` through the installed package, beside the peers of `peers.py`.

python3 tests/from_python.py cuda [PHOTO]
"""

import argparse
import importlib
import json
import subprocess
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import cv2
import numpy as np
import peers

import cubelens
import cubelens.fft


@dataclass
class Case:
    name: str
    values: Any
    call: Callable[[Any], Any]
    #: The time is that of one of so many slices.
    slices: int = 1


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).random(shape, np.float32)


def cases(device: str, photo: str | None) -> Iterator[Case]:
    rows, degrees = 32 if device == "cuda" else 1, np.arange(2048) * 180 / 2048
    reconstruct = partial(cubelens.reconstruct, quiet=True, device=device)
    slices = partial(reconstruct, center=1023.5, angles=degrees)
    yield Case("recon-2048", noise(2048, rows, 2048), slices, rows)
    side = 1024 if device == "cuda" else 256
    cone = {"source_to_axis": 2 * side, "source_to_detector": 4 * side, "pixel_size": 2000}
    turn = np.arange(side) * 360 / side
    volume = partial(reconstruct, center=(side - 1) / 2, angles=turn, **cone)
    yield Case(f"fdk-{side}", noise(side, side, side), volume)
    pair = cubelens.Projector(2048, degrees, device=device)
    yield Case(
        "project-2048",
        noise(rows, 2048, 2048),
        lambda volume: pair.adjoint(pair.forward(volume)),
        rows,
    )
    points = noise(16, 2048, 4096).view(np.complex64)
    yield Case("fft-4096", points.reshape(-1, 4096), partial(cubelens.fft.fft, device=device))
    yield Case("fft-2048x2048", points, partial(cubelens.fft.fft2, device=device))
    for sigma in 2, 8:
        blur = partial(cubelens.blur, sigma=sigma, device=device)
        yield Case(f"gaussian-{sigma}", noise(4096, 4096), blur)
    bank = partial(cubelens.filter, kernel=noise(32, 31, 31), device=device)
    yield Case("bank-31", noise(2048, 2048), bank)
    if photo:
        picture = cv2.imread(photo, cv2.IMREAD_GRAYSCALE)
        yield Case("sift", picture, partial(cubelens.sift, device=device))


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the Python package.")
    parser.add_argument("backend", choices=["cuda", "cpu"])
    parser.add_argument("photo", nargs="?", help="an 8-bit picture to time SIFT on")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", cubelens.Warning)
    others = importlib.import_module(f"peers_{arguments.backend}")
    rivals = peers.cases(others) | {"sift": peers.sift(arguments.photo)}
    # A download would wait only for the launches that write its own array.
    wait = cubelens._native.finish

    print(f"{cubelens.Device(arguments.backend).name}, {others.VERSIONS}\n")
    print("| Case | `bench` | On the device | NumPy to NumPy | Peers |\n|---|---|---|---|---|")
    for case in cases(arguments.backend, arguments.photo):
        command = ["cubelens", "bench", case.name, "--backend", arguments.backend, "--json"]
        command += ["--picture", arguments.photo] if case.name == "sift" else []
        report = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        times = [report["cases"][0]["milliseconds"]] + [
            peers.median_milliseconds(partial(case.call, values), wait) / case.slices
            for values in (cubelens.asarray(case.values, device=arguments.backend), case.values)
        ]
        listed = ", ".join(
            f"{peer} {peers.median_milliseconds(run, others.wait):.3f}"
            for peer, run in rivals.get(case.name, ())
        )
        ours = " | ".join(f"{time:.3f}" for time in times)
        print(f"| `{case.name}` | {ours} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
