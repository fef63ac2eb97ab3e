"""NXtomo files, as the ESRF's library writes them."""

import json
import subprocess
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pint
import pytest
from conftest import COMMAND, DEGREES, counts, discs, distance
from nxtomo import NXtomo

UNITS = pint.get_application_registry()
LINES = discs()


def entry(frames: Any) -> NXtomo:
    """A dark, a flat, the projections, and a frame that was taken for alignment."""
    made = NXtomo()
    dark, flat = (np.full_like(frames[:1], level) for level in (100, 30100))
    made.instrument.detector.data = np.concatenate([dark, flat, frames, frames[:1]])
    made.instrument.detector.image_key_control = [2, 1, *len(frames) * [0], -1]
    made.sample.rotation_angle = np.r_[0, 0, DEGREES, 90] * UNITS.degree
    return made


def run(folder: Path, *words: str) -> Any:
    line = [str(COMMAND), *words, "--backend", "cpu", "--json"]
    return json.loads(subprocess.run(line, cwd=folder, check=True, stdout=subprocess.PIPE).stdout)


def setup_of(folder: Path, *flags: str) -> list[float]:
    report = run(folder, "info", "scan.nx", *flags)
    assert report["shape"] == list(LINES.shape)
    return [report[key] for key in ("pixel_size", "distance", "energy")]


@pytest.mark.parametrize("version", [1.4, 2.0, 2.1])
@pytest.mark.parametrize("axes", [(1,), (2,), (1, 2)])
def test_flipped_frames_give_the_upright_volume(
    tmp_path: Path, version: float, axes: tuple[int, ...]
) -> None:
    made = entry(np.flip(counts(LINES), axes))
    made.instrument.detector.set_transformation_from_ud_flipped(1 in axes)
    made.instrument.detector.set_transformation_from_lr_flipped(2 in axes)
    made.save(str(tmp_path / "scan.nx"), "entry0000", nexus_path_version=version)
    np.save(tmp_path / "lines.npy", LINES)
    run(tmp_path, "recon", "scan.nx", "-o", "found.npy")
    run(tmp_path, "recon", "lines.npy", "-o", "upright.npy")
    assert distance(np.load(tmp_path / "found.npy"), np.load(tmp_path / "upright.npy")) < 0.01


def test_the_samples_pixel_and_distance_come_before_the_detectors(tmp_path: Path) -> None:
    made = entry(counts(LINES))
    made.instrument.beam.incident_energy = 20_000 * UNITS.eV
    made.instrument.detector.x_pixel_size = 6.5 * UNITS.micrometer
    made.instrument.detector.distance = 0.9 * UNITS.meter
    made.save(str(tmp_path / "scan.nx"), "entry0000")
    assert setup_of(tmp_path) == pytest.approx([6.5, 900, 20])

    made.sample.x_pixel_size = 650 * UNITS.nanometer
    made.sample.propagation_distance = 9 * UNITS.centimeter
    made.save(str(tmp_path / "scan.nx"), "entry0000", overwrite=True)
    assert setup_of(tmp_path) == pytest.approx([0.65, 90, 20])

    # Other writers link only what the definition demands, and name the detector as they like.
    with h5py.File(tmp_path / "scan.nx", "a") as file:
        group = file["entry0000"]
        group.move("instrument/detector", "instrument/pco")
        del group["data"], group["sample/x_pixel_size"]
        for leaf in "data", "image_key":
            group[f"data/{leaf}"] = group[f"instrument/pco/{leaf}"]
    assert setup_of(tmp_path, "--data-path", "/entry0000/data/data") == pytest.approx([6.5, 90, 20])


@pytest.mark.parametrize(
    ("view", "half", "expected"),
    [("Half", None, True), ("Full", None, False), ("Full", True, True), ("Half", False, False)],
)
def test_half_acquisition_comes_before_the_field_of_view(
    tmp_path: Path, view: str, half: bool | None, expected: bool
) -> None:
    made = entry(counts(discs(2 * DEGREES))[:, :, 24:])
    made.sample.rotation_angle = 2 * made.sample.rotation_angle
    made.instrument.detector.field_of_view = view
    made.instrument.detector.half_acquisition = half
    made.save(str(tmp_path / "scan.nx"), "entry0000")
    report = run(tmp_path, "recon", "scan.nx", "--center", "9.25", "--no-auto", "-o", "volume.npy")
    assert (report["shape"][2] > 40) == expected


def test_a_frame_past_the_limit_is_refused(tmp_path: Path) -> None:
    entry(counts(LINES)).save(str(tmp_path / "scan.nx"), "entry0000")
    with h5py.File(tmp_path / "scan.nx", "a") as file:
        detector = file["entry0000/instrument/detector"]
        del detector["data"]
        detector.create_dataset("data", (93, 60_000, 60_000), "u2", chunks=(1, 64, 64))
    line = [COMMAND, "info", tmp_path / "scan.nx"]
    done = subprocess.run(line, check=False, capture_output=True, text=True)
    assert done.returncode == 1 and "60000 × 60000 are past the limit" in done.stderr


@pytest.mark.parametrize(("version", "sideways"), [(1.4, "y"), (2.1, "x")])
def test_a_sample_that_is_moved_between_frames_is_moved_back(
    tmp_path: Path, version: float, sideways: str
) -> None:
    # The first column is on the left as the source sees it, which is where the translation points.
    moves = np.tile([-2, 0, 2], len(DEGREES) // 3)
    made = entry(
        counts(np.array([np.roll(it, -by, 1) for it, by in zip(LINES, moves, strict=True)]))
    )
    made.sample.x_pixel_size = 2 * UNITS.micrometer
    made.save(str(tmp_path / "scan.nx"), "entry0000", nexus_path_version=version)
    with h5py.File(tmp_path / "scan.nx", "a") as file:
        if version < 2:
            # The library of that time did not name its axes.
            file["entry0000"].attrs.pop("NeXus_Coordinate_System", None)
        file["entry0000/instrument/detector"].require_dataset("x_pixel_size", (), float, data=2.0)
        file["entry0000/instrument/detector/x_pixel_size"].attrs["units"] = "um"
        file[f"entry0000/sample/{sideways}_translation"] = 7 + 0.002 * np.r_[-3000, -3000, moves, 0]
        file[f"entry0000/sample/{sideways}_translation"].attrs["units"] = "mm"
    run(tmp_path, "recon", "scan.nx", "--no-align", "--save-shifts", "found.txt", "--dry-run")
    assert np.allclose(np.loadtxt(tmp_path / "found.txt"), np.c_[0 * moves, moves], atol=1e-6)
