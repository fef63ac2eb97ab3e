"""Measures what `cubelens recon` makes of random scans with no flags, sound and faulty ones.

It needs NumPy. Each scan has a clean twin with the same noise, which is reconstructed with
`--no-auto` and every fact given:

    python3 tests/corrections.py target/release/cubelens --scans 840

A volume that is too far from its twin's counts as "noise" if it differs only in that: its error
against the noiseless scan's volume exceeds the twin's by less than the limit, in quadrature.
"""

import argparse
import json
import subprocess
import tempfile
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from centers import Array, ellipsoids, project, project_cone

SAMPLES = ["plain", "squat", "tall", "concentric", "faint", "wide", "textured"]
FAULTS = [
    "no angles",
    "radians",
    "direction",
    "no flat",
    "swapped",
    "dose",
    "zingers",
    "stuck",
    "gain",
    "tilt",
    "off-centre",
]
#: What is never drawn together. A wide sample shows no air, and so nothing tells its beam.
CLASHES = [{"no angles", "radians"}, {"no flat", "swapped"}, {"wide", "no flat"}, {"wide", "dose"}]
#: By how much a sound scan and a faulty one may differ from their twins.
SOUND, FAULTY = 0.03, 0.1


@dataclass
class Scan:
    counts: Array
    flats: Array
    darks: Array
    degrees: Array
    center: float
    tilt: float
    #: The flags of its cone beam, if it has one.
    beam: list[str]


def sample(rng: np.random.Generator, kind: str, radius: float, rows: int) -> Array:
    """Ellipsoids, as `centers.ellipsoids` gives them."""
    count = {"textured": 150, "wide": 40}.get(kind, int(rng.integers(2, 9)))
    parts = ellipsoids(rng, radius, count, rows)
    if kind == "squat":
        parts[0, 3] = rng.uniform(0.3, 0.45) * rows
        parts[1:, 3] = np.minimum(parts[1:, 3], 0.15 * rows)
        parts[1:, 6] *= 0.4
    if kind == "tall":
        parts[:, 3] = 1e4
    if kind == "concentric":
        outer = radius * rng.uniform(0.6, 0.9)
        radii = [outer, outer - rng.uniform(1, 6), 0.5 * outer, rng.uniform(0.7, 3)]
        rings = [[v, r, r, 1e4, 0, 0, 0, 0] for v, r in zip([1, -1, 0.3, 3], radii, strict=True)]
        parts = np.vstack([rings, parts[1 : rng.integers(1, 4)]])
    return parts


def record(rng: np.random.Generator, kind: str, faults: set[str]) -> tuple[Scan, Scan]:
    """The clean twin, and the same without noise.

    Their geometry has the faults that no flag can take out of the counts.
    """
    width = int(rng.choice([96, 128, 160, 255]))
    rows = 48 if "tilt" in faults or kind == "squat" else int(rng.choice([1, 6, 12, 32]))
    is_cone = "direction" in faults or (not faults and rng.random() < 0.15)
    is_full = is_cone or "off-centre" in faults or rng.random() < 0.5
    count = int(width * rng.uniform(0.8, 1.5))
    degrees = np.linspace(0, 360 if is_full else 180, count, endpoint=rng.random() < 0.3)
    degrees *= -1 if "direction" in faults else 1
    place = rng.uniform(0.46, 0.54)
    radius = width * (rng.uniform(0.8, 2) if kind == "wide" else rng.uniform(0.25, 0.42))
    if "off-centre" in faults:
        place = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.2, 0.38)
        radius *= 1.7
    tilt = rng.choice([-1, 1]) * rng.uniform(1, 5) if "tilt" in faults else 0.0

    y, x = np.mgrid[:rows, :width] - np.reshape([(rows - 1) / 2, place * width], (2, 1, 1))
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    parts, source = sample(rng, kind, radius, rows), radius * rng.uniform(3, 10)
    integrals = np.zeros((count, rows, width))
    for across in x - 0.25, x + 0.25:
        scene = parts, degrees, across * cos - y * sin, across * sin + y * cos
        integrals += project_cone(*scene, source) if is_cone else project(*scene)
    peak = rng.uniform(0.03, 0.1) if kind == "faint" else rng.uniform(0.4, 2.5)
    integrals *= peak / integrals.max()

    # Counts that come without a flat have been evened out by their detector.
    is_raw = "no flat" not in faults
    beam = 10 ** rng.uniform(3.7, 4.6) * (1 + is_raw * rng.uniform(-0.02, 0.02, (rows, width)))
    offset = is_raw * rng.normal(400, 10, (rows, width))
    counts, flats, darks = (
        rng.poisson(beam * passed) + rng.normal(offset, 3, passed.shape)
        for passed in (np.exp(-integrals), np.ones((10, rows, width)), np.zeros((4, rows, width)))
    )
    cone = f"--source-to-axis {source} --source-to-detector {2 * source} --pixel-size 2000"
    flats, darks = (flats, darks) if is_raw else (beam[None], offset[None])
    geometry = degrees, place * width, tilt, cone.split() * is_cone
    exact = Scan(beam * np.exp(-integrals) + offset, (beam + offset)[None], offset[None], *geometry)
    return Scan(counts, flats, darks, *geometry), exact


def corrupt(rng: np.random.Generator, scan: Scan, faults: set[str]) -> Scan:
    """The same scan with its other faults."""
    counts, flats, darks = scan.counts - scan.darks.mean(0), scan.flats.copy(), scan.darks.copy()
    count, _, width = counts.shape
    columns = rng.choice(np.arange(2, width - 2), (2, rng.integers(1, 6)), replace=False)
    if "dose" in faults:
        doses = np.full(count, rng.uniform(0.4, 1.3)), np.linspace(1, rng.uniform(0.6, 0.9), count)
        counts *= [*doses, rng.uniform(0.88, 1, count)][rng.integers(3)][:, None, None]
    if "gain" in faults:
        sizes = rng.choice([-1, 1], len(columns[0])) * rng.uniform(0.04, 0.15, len(columns[0]))
        counts[..., columns[0]] *= 1 + sizes
    counts += scan.darks.mean(0)
    if "stuck" in faults:
        counts[..., columns[1]] = rng.uniform(0, 1.3, len(columns[1])) * flats.mean()
    if "zingers" in faults:
        share = 10 ** rng.uniform(-4, -3)
        for frames in counts, flats, darks:
            hit = rng.random(frames.shape) < share
            frames[hit] += rng.uniform(0.5, 2, hit.sum()) * scan.flats.mean()
    degrees = np.abs(scan.degrees) * (np.pi / 180 if "radians" in faults else 1)
    flats, darks = (darks, flats) if "swapped" in faults else (flats, darks)
    return Scan(counts, flats, darks, degrees, scan.center, scan.tilt, scan.beam)


def reconstruct(
    binary: Path, folder: Path, scan: Scan, lacks: set[str], flags: list[str]
) -> tuple[dict[str, Any], Array] | None:
    """The report and the volume, unless the scan is refused."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, values in {"scan": scan.counts, "flats": scan.flats, "darks": scan.darks}.items():
        np.save(folder / f"{name}.npy", values.round().clip(0, 65535).astype("u2"))
    np.save(folder / "angles.npy", scan.degrees)
    command = [str(binary), "recon", "scan.npy", *scan.beam, *flags, "--json", "-o", "volume.npy"]
    command += [] if "no flat" in lacks else ["--flat", "flats.npy", "--dark", "darks.npy"]
    command += [] if "no angles" in lacks else ["--angles", "angles.npy"]
    (folder / "command").write_text(" ".join(command))
    done = subprocess.run(
        [*command, "--backend", "cpu"], cwd=folder, capture_output=True, check=False
    )
    if done.returncode == 1:
        return None
    done.check_returncode()
    return json.loads(done.stdout), np.load(folder / "volume.npy").astype(np.float64)


def distance(volume: Array, twin: Array) -> float:
    """The relative L2 distance within the inscribed cylinder."""
    if volume.shape != twin.shape:
        return np.inf
    y, x = np.mgrid[: twin.shape[1], : twin.shape[2]] - (twin.shape[1] - 1) / 2
    inside = np.hypot(x, y) < twin.shape[1] / 2
    return float(np.linalg.norm((volume - twin)[:, inside]) / np.linalg.norm(twin[:, inside]))


def trial(binary: Path, root: Path, seed: int) -> tuple[str, set[str], str]:
    """A scan's kind of sample, its faults, and what became of it. Every third scan is sound."""
    rng = np.random.default_rng(seed)
    kind, count = SAMPLES[seed % len(SAMPLES)], int(rng.integers(1, 5)) if seed % 3 else 0
    while True:
        faults = set(rng.choice(FAULTS, count, replace=False).tolist())
        if not any(clash <= faults | {kind} for clash in CLASHES):
            break
    twin, ideal = record(rng, kind, faults)
    made = reconstruct(binary, root / str(seed), corrupt(rng, twin, faults), faults, [])
    if made is None:
        print(f"seed {seed}, {kind}, {sorted(faults)}: refused")
        return kind, faults, "refused"
    report, volume = made
    # An axis that is right to a pixel is the twin's too, or else the noise alone would differ.
    rows, turned = twin.counts.shape[1], (report["tilt"] or 0) if twin.tilt else 0
    is_near = abs(report["center"] - twin.center) < 1
    center = report["center"] if is_near or not faults else twin.center
    tilt = turned if abs(np.radians(turned - twin.tilt)) * rows / 2 < 0.5 else twin.tilt
    facts = ["--no-auto", f"--center={center}", f"--tilt={tilt}"]
    facts += ["--half-acquisition"] * ("off-centre" in faults)
    # A narrow cone does not tell its sense, just as a parallel beam does not. The volume is then mirrored.
    if "direction" in faults and "direction" not in str(report["corrections"]):
        volume = volume[:, ::-1]
    expected = reconstruct(binary, root / f"{seed}-twin", twin, set(), facts)
    assert expected is not None
    error = distance(volume, expected[1])
    if error < (FAULTY if faults else SOUND):
        return kind, faults, "right"
    if faults:
        truth = reconstruct(binary, root / f"{seed}-ideal", ideal, set(), facts)
        assert truth is not None
        if distance(volume, truth[1]) < np.hypot(distance(expected[1], truth[1]), FAULTY):
            return kind, faults, "noise"
    said = {key: [it["kind"] for it in report[key]] for key in ("corrections", "warnings")}
    axis = f"centre {report['center']} for {twin.center:.2f}, tilt {turned} for {twin.tilt:.2f}"
    print(f"seed {seed}, {kind}, {sorted(faults)}: {error:.0%} off, {axis}, {said}")
    return kind, faults, "warned" if said["warnings"] else "silent"


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the corrections that need no flag.")
    parser.add_argument("cubelens", type=Path, help="the binary to measure")
    parser.add_argument("--scans", type=int, default=840)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--keep", type=Path, help="a folder in which the scans stay")
    arguments = parser.parse_args()
    seeds = range(arguments.first, arguments.first + arguments.scans)
    tally: dict[str, Counter[str]] = defaultdict(Counter)
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor() as pool:
        work = partial(trial, arguments.cubelens.resolve(), arguments.keep or Path(folder))
        for kind, faults, outcome in pool.map(work, seeds):
            state = "faulty" if faults else "sound"
            for row in f"{state}, all", f"{state}, {kind}", *(f"with {it}" for it in faults):
                tally[row].update(["scans", outcome])
    headings = ["scans", "right", "noise", "refused", "warned", "silent"]
    print(f"{'':22}" + "".join(f"{it:>9}" for it in headings))
    for row, counts in sorted(tally.items()):
        print(f"{row:22}" + "".join(f"{counts[it]:9}" for it in headings))


if __name__ == "__main__":
    main()
