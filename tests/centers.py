"""Measures how often `cubelens center` is sure but wrong, and how often a good scan is unsure.

It needs NumPy. Each scan is random ellipsoids, seen by a noisy detector with uneven pixels:

    python3 tests/centers.py target/release/cubelens --scans 600
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

GOOD = ["half turn", "full turn", "porous", "half acquisition"]
FAULTY = ["slits", "local", "no angles", "tilted", "faint"]


@dataclass
class Scan:
    counts: Array
    flats: Array
    degrees: Array
    center: float
    tilt: float
    #: The distance of a cone beam's source from the axis, in voxels.
    source: float | None


def ellipsoids(rng: np.random.Generator, radius: float, count: int, height: float) -> Array:
    """Rows of value, three half axes, three coordinates and an angle. The first holds the others."""
    axes = rng.uniform(0.65, 0.9, 2) * radius
    body = [1, *axes, 1e4, *rng.uniform(-0.08, 0.08, 2) * radius, 0, rng.uniform(0, np.pi)]
    reach = 0.55 * radius * np.sqrt(rng.random(count))
    bearing = rng.uniform(0, 2 * np.pi, count)
    sizes = rng.uniform(0.3, 1.2, (3, count)) * radius / (3 + count**0.5)
    places = [
        reach * np.cos(bearing),
        reach * np.sin(bearing),
        rng.uniform(-0.5, 0.5, count) * height,
    ]
    inner = [rng.choice([-0.8, -0.4, 0.5, 1], count), *sizes, *places, rng.uniform(0, np.pi, count)]
    return np.vstack([body, np.transpose(inner)])


def project(parts: Array, degrees: Array, across: Array, along: Array) -> Array:
    """Line integrals at each pixel's distance across and along the axis."""
    theta = np.radians(degrees)[:, None, None]
    total = np.zeros((len(degrees), *across.shape), np.float32)
    for value, a, b, c, x, y, z, angle in parts:
        width = (a * np.cos(theta - angle)) ** 2 + (b * np.sin(theta - angle)) ** 2
        offset = across.astype("f4") - (x * np.cos(theta) + y * np.sin(theta)).astype("f4")
        inside = (1 - ((along - z) / c) ** 2).astype("f4") - offset**2 / width.astype("f4")
        total += (2 * value * a * b / np.sqrt(width)).astype("f4") * np.sqrt(inside.clip(0))
    return total.astype(np.float64)


def project_cone(parts: Array, degrees: Array, across: Array, along: Array, source: float) -> Array:
    """Likewise along rays from a point, onto a detector at the axis."""
    theta = np.radians(degrees)[:, None, None]
    total = np.zeros((len(degrees), *across.shape))
    for value, a, b, c, x, y, z, angle in parts:
        cos, sin = np.cos(theta - angle), np.sin(theta - angle)
        middle = x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)
        # In these coordinates the ellipsoid is the unit ball.
        start = (source * sin - middle[0]) / a, (-source * cos - middle[1]) / b, -z / c
        step = (across * cos - source * sin) / a, (across * sin + source * cos) / b, along / c
        length = sum(part**2 for part in step)
        nearest = sum(first * second for first, second in zip(start, step, strict=True)) ** 2
        inside = 1 - sum(part**2 for part in start) + nearest / length
        total += 2 * value * np.sqrt(np.maximum(inside, 0) / length)
    rays: Array = total * np.sqrt(source**2 + across**2 + along**2)
    return rays


def record(kind: str, seed: int, is_cone: bool) -> Scan:
    rng = np.random.default_rng(seed)
    width = int(rng.choice([128, 160, 255, 400, 640]))
    rows = 48 if kind == "tilted" else int(rng.choice([1, 2, 6, 12]))
    source = width * rng.uniform(2.5 if kind == "local" else 1.2, 6) if is_cone else None
    span = 360.0 if kind in ("full turn", "half acquisition", "no angles") else 180.0
    if source:
        # A cone beam's half turn is a short scan.
        fan = np.degrees(2 * np.arctan(0.56 * width / source))
        span = 180 + fan + rng.uniform(2, 20) if kind == "half turn" else 360
    count = int(min(width, 300) * rng.uniform(0.8, 1.5))
    degrees = np.linspace(0, span, count, endpoint=rng.random() < 0.3)
    degrees += 0 if kind == "no angles" else rng.uniform(-180, 180)
    center = width * (
        rng.uniform(0.1, 0.25) if kind == "half acquisition" else rng.uniform(0.44, 0.56)
    )
    radius = width * {"local": rng.uniform(0.8, 2), "half acquisition": 0.7}.get(
        kind, rng.uniform(0.25, 0.44)
    )
    tilt = rng.choice([-1, 1]) * rng.uniform(2, 4) if kind == "tilted" else 0.0

    y, x = np.mgrid[:rows, :width] - np.reshape([(rows - 1) / 2, center], (2, 1, 1))
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    parts = ellipsoids(
        rng, radius, 40 if kind in ("porous", "local") else int(rng.integers(1, 9)), rows
    )
    scene = parts, degrees, x * cos - y * sin, x * sin + y * cos
    integrals = project_cone(*scene, source) if source else project(*scene)
    integrals *= (
        rng.uniform(0.01, 0.1) if kind == "faint" else rng.uniform(0.4, 2.5)
    ) / integrals.max()

    beam = 10 ** rng.uniform(3.3, 4.5) * rng.uniform(0.98, 1.02, (rows, width))
    lit = beam * np.exp(rng.normal(0, 0.003, width))
    if kind == "slits":
        edges = rng.uniform(0.01, 0.1, 2) * width
        corners = [edges[0], edges[0] + 3, width - edges[1] - 3, width - edges[1]]
        slit = np.interp(np.arange(width), corners, [0.01, 1, 1, 0.01])
        lit = lit * slit
        beam = beam * (slit if rng.random() < 0.3 else 1)
    if kind in ("local", "faint"):
        lit = lit * np.exp(np.linspace(-1, 1, width) * rng.uniform(-0.04, 0.04))
    counts = rng.poisson(lit * np.exp(-integrals)).astype(np.float64)
    flats = rng.poisson(beam, (6, rows, width)).astype(np.float64)
    return Scan(counts, flats, degrees, center, tilt, source)


def search(binary: str, folder: Path, kind: str, scan: Scan) -> tuple[float, bool, float | None]:
    """The centre, whether it is sure, and the tilt."""
    for name, values in {"scan": scan.counts, "flats": scan.flats}.items():
        np.save(folder / f"{name}.npy", values.astype("u2"))
    np.save(folder / "angles.npy", scan.degrees)
    command = [binary, "center", "scan.npy", "--flat", "flats.npy", "--dark", "0", "--json"]
    command += ["--backend", "cpu"] + ([] if kind == "no angles" else ["--angles", "angles.npy"])
    if scan.source:
        command += ["--source-to-axis", str(scan.source), "--source-to-detector"]
        command += [str(2 * scan.source), "--pixel-size", "2000"]
    report = json.loads(subprocess.run(command, cwd=folder, capture_output=True, check=True).stdout)
    return report["center"], report["sure"], report.get("tilt")


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the search for the centre.")
    parser.add_argument("cubelens", type=Path, help="the binary to measure")
    parser.add_argument("--scans", type=int, default=600)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cone", action="store_true", help="in a cone beam")
    arguments = parser.parse_args()
    kinds = GOOD + FAULTY
    tally: dict[str, Counter[str]] = {kind: Counter() for kind in kinds}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(arguments.first, arguments.first + arguments.scans):
            kind = kinds[seed % len(kinds)]
            scan = record(kind, seed, arguments.cone)
            center, is_sure, tilt = search(
                str(arguments.cubelens.resolve()), Path(folder), kind, scan
            )
            is_wrong = abs(center - scan.center) > 1
            tally[kind].update(scans=1, unsure=int(not is_sure), wrong=int(is_sure and is_wrong))
            if (is_sure and is_wrong) or (not is_sure and kind in GOOD):
                print(
                    f"seed {seed}, {kind}: {center} for {scan.center:.2f}, sure {is_sure}, tilt {tilt}"
                )
    print(f"{'':18}scans  unsure  sure but over a pixel off")
    for kind, counts in tally.items():
        print(f"{kind:18}{counts['scans']:5}{counts['unsure']:8}{counts['wrong']:6}")


if __name__ == "__main__":
    main()
