"""Alignment and beam hardening from Python, and tilt series as a microscope writes them."""

import mrcfile
import numpy as np
import pytest
from conftest import CENTER, DEGREES, discs, distance

import cubelens

GRAINS = np.random.default_rng(1).uniform(-13, 13, (25, 3))
TILTS = np.arange(-60.0, 61, 3)


def grains(degrees, shifts, tilt=0.0, side=64):
    """Frames of Gaussian grains, which have to be moved by `shifts` and turned by `tilt`."""
    y, x = np.mgrid[:side, :side][:, None] - (side - 1) / 2 + shifts.T[..., None, None]
    cos, sin = np.cos(np.radians(tilt)), np.sin(np.radians(tilt))
    across, along, theta = x * cos - y * sin, x * sin + y * cos, np.radians(degrees)[:, None, None]
    misses = (
        (across - a * np.cos(theta) - b * np.sin(theta)) ** 2 + (along - c) ** 2
        for a, b, c in GRAINS
    )
    return sum(np.exp(-miss / 6) for miss in misses).astype("f4")


def misfit(found, expected, degrees):
    """In pixels, apart from any move of the whole sample or of the axis."""
    theta = np.radians(degrees)
    free = np.c_[np.cos(theta), np.sin(theta), np.ones_like(theta)]
    gaps = found - expected
    return np.sqrt(np.linalg.lstsq(free, gaps, rcond=None)[1].sum() / len(gaps))


def test_shifts_are_found_and_taken():
    shifts = np.random.default_rng(2).normal(0, 1.5, (len(DEGREES), 2))
    shaken, steady = grains(DEGREES, shifts), grains(DEGREES, 0 * shifts)
    assert misfit(cubelens.find_shifts(shaken, device="cpu"), shifts, DEGREES) < 0.1
    options = {"angles": DEGREES, "center": 31.5, "device": "cpu"}
    volume = cubelens.reconstruct(shaken, shifts=shifts, **options)
    assert distance(volume, cubelens.reconstruct(steady, **options)) < 0.02


@pytest.mark.parametrize(("tilt", "sign"), [(-85.0, 1), (12.0, -1)])
def test_a_tilt_series_needs_no_flags(tmp_path, tilt, sign):
    order = np.argsort(abs(TILTS), kind="stable")
    shifts = np.random.default_rng(3).normal(0, 2, (len(TILTS), 2))
    frames = 5000 + sign * 200 * grains(TILTS[order], shifts, tilt)
    mrcfile.write(tmp_path / "series.mrc", frames.round().astype("i2"))
    sections = (f"[ZValue = {k}]\nTiltAngle = {it}\n" for k, it in enumerate(TILTS[order]))
    title = f"PixelSpacing = 5.4\n\n[T =     Tilt axis angle = {1.5 - tilt}, binning = 1]\n"
    (tmp_path / "series.mrc.mdoc").write_text("\n".join([title, *sections]), newline="\r\n")

    assert cubelens.open_scan(tmp_path / "series.mrc").pixel_size == pytest.approx(5.4e-4)
    saved = tmp_path / "shifts.npy"
    report = cubelens.plan(tmp_path / "series.mrc", save_shifts=saved, device="cpu", strict=True)
    assert report["tilt"] == pytest.approx(tilt, abs=0.7)
    assert {it["kind"] for it in report["corrections"]} == {"flat", "tilt", "alignment"}
    assert misfit(np.load(saved), shifts, TILTS[order]) < 0.3


def test_beam_hardening_is_found_and_removed(device):
    linear = discs(rows=3)[:, 2:]
    hard = (np.sqrt(1 + 1.2 * linear) - 1) / 0.6
    assert distance(cubelens.remove_beam_hardening(hard, 0.3, device=device), linear) < 1e-5
    found = cubelens.find_beam_hardening(hard, center=CENTER, device=device)
    assert found == pytest.approx(0.3, abs=0.07)
