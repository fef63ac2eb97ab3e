"""Measures the estimators of `cubelens recon` that calibrate a scan, on random noisy scans.

It needs NumPy:

    python3 tests/calibration.py target/release/cubelens --scans 360
"""

import argparse
import json
import struct
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from centers import Array, ellipsoids, project, project_cone

#: Each quantity's error. It is NaN where the scan was left as it is.
Errors = dict[str, float]


@dataclass
class Trial:
    binary: Path
    folder: Path
    rng: np.random.Generator

    def plan(self, *words: str) -> Any:
        line = [str(self.binary), "recon", *words, "--dry-run", "--json", "--backend", "cpu"]
        line += ["--save-shifts", "shifts.npy"]
        done = subprocess.run(line, cwd=self.folder, capture_output=True, check=True)
        return json.loads(done.stdout)

    def expose(self, integrals: Array, degrees: Array, source: float | None, *flags: str) -> Any:
        """The plan for noisy counts of these line integrals."""
        photons = round(10 ** self.rng.uniform(3.5, 4.7))
        np.save(
            self.folder / "scan.npy", self.rng.poisson(photons * np.exp(-integrals)).astype("u2")
        )
        np.save(self.folder / "angles.npy", degrees)
        cone = f"--source-to-axis {source} --source-to-detector {source} --pixel-size 1000"
        words = f"scan.npy --flat {photons} --angles angles.npy {cone if source else ''}"
        return self.plan(*words.split(), *flags)

    def trace(
        self,
        degrees: Array,
        source: float | None,
        shifts: Array,
        tilt: float,
        size: tuple[int, int],
    ) -> Array:
        """Frames that have to be moved by `shifts`, and then turned about their middle."""
        parts = ellipsoids(self.rng, 0.36 * size[1], int(self.rng.integers(8, 30)), 0.7 * size[0])
        grid = np.mgrid[: size[0], : size[1]] - (np.reshape(size, (2, 1, 1)) - 1) / 2
        cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
        frames = []
        for angle, shift in zip(degrees, shifts, strict=True):
            y, x = grid + shift[:, None, None]
            scene = parts, np.array([angle]), x * cos - y * sin, x * sin + y * cos
            frames.append(project_cone(*scene, source) if source else project(*scene))
        integrals: Array = np.concatenate(frames).clip(0)
        integrals *= self.rng.uniform(0.5, 2) / integrals.max()
        return integrals

    def misfit(self, shifts: Array, degrees: Array) -> float:
        """In pixels, apart from any move of the whole sample or of the axis."""
        found, theta = np.load(self.folder / "shifts.npy"), np.radians(degrees)
        free = np.c_[np.cos(theta), np.sin(theta), np.ones_like(theta)]
        left = np.linalg.lstsq(free, found - shifts, rcond=None)[1].sum() / len(theta)
        return float(np.sqrt(left)) if found.any() else np.nan


def alignment(trial: Trial, is_cone: bool, fault: str) -> Errors:
    rng = trial.rng
    width = int(rng.choice([64, 80] if is_cone else [80, 128, 160]))
    source = width * rng.uniform(1.5, 4) if is_cone else None
    span = 360 if is_cone or rng.random() < 0.3 else 180
    degrees = np.linspace(0, span, int(width * rng.uniform(1, 1.5)), endpoint=False)
    shifts = rng.normal(0, rng.uniform(0.6, 3), (len(degrees), 2)) * (fault != "none")
    if fault == "drift":
        shifts = np.cumsum(shifts, 0) * 3 / np.sqrt(len(degrees))
        shifts -= shifts.mean(0)
    trial.expose(trial.trace(degrees, source, shifts, 0, (48, width)), degrees, source)
    beam = "cone" if is_cone else "parallel"
    return {f"shifts, px: {beam}, {fault}": trial.misfit(shifts, degrees)}


def tilt_series(trial: Trial) -> Errors:
    """A needle, bright or dark, about any axis."""
    rng = trial.rng
    side, reach, tilt = int(rng.choice([96, 128])), rng.uniform(50, 75), rng.uniform(-90, 90)
    degrees = np.linspace(-reach, reach, int(rng.integers(41, 75)))
    shifts = rng.normal(0, rng.uniform(0.5, 3), (len(degrees), 2))
    integrals = trial.trace(degrees, None, shifts, tilt, (side, side))
    counts = rng.poisson(3000 * (np.exp(-integrals) if rng.random() < 0.5 else 0.05 + integrals))
    header = struct.pack(
        "<4i48x3i132x4s4B", side, side, len(degrees), 1, 1, 2, 3, b"MAP ", 68, 68, 0, 0
    )
    (trial.folder / "series.mrc").write_bytes(
        header.ljust(1024, b"\0") + counts.astype("<i2").tobytes()
    )
    np.savetxt(trial.folder / "series.rawtlt", degrees)
    found = trial.plan("series.mrc")["tilt"] or 0
    return {
        "tilt series: direction of the axis, degrees": abs((found - tilt + 90) % 180 - 90),
        "tilt series: shifts, px": trial.misfit(shifts, degrees),
    }


def cone(trial: Trial, kind: str) -> Errors:
    rng = trial.rng
    width, rows, tilt = int(rng.choice([96, 128])), 64, rng.uniform(-2, 2)
    source = width * rng.uniform(1, 2)
    span = 190 + np.degrees(2 * np.arctan(0.6 * width / source)) if kind == "short scan" else 360
    degrees = np.linspace(0, span, int(1.2 * width), endpoint=False)
    aside = (
        rng.choice([-1, 1]) * rng.uniform(0.2, 0.3)
        if kind == "shifted detector"
        else rng.uniform(-0.04, 0.04)
    )
    move = np.array([rng.choice([-1, 1]) * rng.uniform(3, 12), aside * width])
    integrals = trial.trace(degrees, source, np.tile(move, (len(degrees), 1)), tilt, (rows, width))
    report = trial.expose(integrals, degrees, source)
    slope, middle = np.tan(np.radians(tilt)), (rows - 1) / 2
    center = (width - 1) / 2 - move[1] + move[0] * slope
    row = middle - move[0] / np.cos(np.radians(tilt))
    return {
        f"cone, {kind}: centre, px": abs(report["center"] - center),
        f"cone, {kind}: roll, degrees": abs((report["tilt"] or 0) - tilt),
        f"cone, {kind}: source's row, px": abs(report["center_row"] - row)
        if report["center_row"] != middle
        else np.nan,
    }


def hardening(trial: Trial, is_hard: bool) -> Errors:
    rng = trial.rng
    width = int(rng.choice([128, 200]))
    degrees = np.linspace(0, 180, int(1.3 * width), endpoint=False)
    y, x = np.mgrid[:8, :width] - np.reshape([3.5, width / 2], (2, 1, 1))
    linear = project(ellipsoids(rng, 0.45 * width, int(rng.integers(1, 9)), 8), degrees, x, y)
    linear *= rng.uniform(1, 3) / linear.max()
    factor = rng.uniform(0.15, 0.8)
    integrals = (np.sqrt(1 + 4 * factor * linear) - 1) / (2 * factor) if is_hard else linear
    found = trial.expose(integrals, degrees, None, "--beam-hardening", "auto")["beam_hardening"]
    error = abs(found - factor * is_hard) if found else np.nan
    return {f"hardening, C: {'from 0.15 to 0.8' if is_hard else 'none'}": error}


KINDS: list[Callable[[Trial], Errors]] = [
    *(
        partial(alignment, is_cone=is_cone, fault=fault)
        for is_cone in (False, True)
        for fault in ("jitter", "drift", "none")
    ),
    tilt_series,
    *(partial(cone, kind=kind) for kind in ("full turn", "short scan", "shifted detector")),
    *(partial(hardening, is_hard=is_hard) for is_hard in (True, False)),
]


def measure(binary: Path, root: Path, seed: int) -> Errors:
    (folder := root / str(seed)).mkdir(parents=True, exist_ok=True)
    errors = KINDS[seed % len(KINDS)](Trial(binary, folder, np.random.default_rng(seed)))
    print(f"seed {seed}:", {name: round(float(error), 3) for name, error in errors.items()})
    return errors


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the estimators that calibrate a scan.")
    parser.add_argument("cubelens", type=Path, help="the binary to measure")
    parser.add_argument("--scans", type=int, default=360)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--keep", type=Path, help="a folder in which the scans stay")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.scans)
    table: dict[str, list[float]] = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        work = partial(measure, arguments.cubelens.resolve(), arguments.keep or Path(folder))
        for errors in pool.map(work, seeds):
            for name, error in errors.items():
                table[name].append(error)
    print(
        f"{'':48}"
        + "".join(f"{it:>11}" for it in ("scans", "left alone", "median", "90%", "worst"))
    )
    for name, values in table.items():
        made = [it for it in values if not np.isnan(it)]
        sizes = np.percentile(made or [np.nan], [50, 90, 100])
        print(
            f"{name:48}{len(values):11}{len(values) - len(made):11}"
            + "".join(f"{it:11.3f}" for it in sizes)
        )


if __name__ == "__main__":
    main()
