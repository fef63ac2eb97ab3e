import os
import sysconfig
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import HealthCheck, settings

import cubelens

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

COMMAND = Path(sysconfig.get_path("scripts")) / "cubelens"
CENTER = 33.25
DEGREES = np.arange(90) * 2.0


@pytest.fixture(params=["cpu", "wgpu", "cuda"], scope="session")
def device(request):
    try:
        return cubelens.Device(request.param)
    except cubelens.Error as error:
        if request.param in os.environ.get("CUBELENS_REQUIRE", "").split(","):
            raise
        pytest.skip(str(error))


def distance(actual, expected):
    assert actual.shape == expected.shape
    return np.linalg.norm(np.asarray(actual, "c16") - expected) / (np.linalg.norm(expected) or 1)


def discs(degrees=DEGREES, rows=5):
    """The exact line integrals of two discs, which add 0.01 and 0.02 times the row's number."""
    theta = np.radians(degrees)[:, None]
    total = 0
    for value, radius, x, y in (0.01, 24, 0, 0), (0.02, 7, 10, -5):
        miss = np.arange(64) - CENTER - x * np.cos(theta) - y * np.sin(theta)
        total = total + 2 * value * np.sqrt(np.maximum(radius**2 - miss**2, 0))
    return (total[:, None] * np.arange(1, rows + 1)[:, None]).astype("f4")


def counts(lines):
    return np.rint(100 + 30000 * np.exp(-lines)).astype("u2")


@pytest.fixture
def scan_file(tmp_path):
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file["exchange/data"] = counts(discs())
        file["exchange/data_white"] = np.full((2, 5, 64), 30100, "u2")
        file["exchange/data_dark"] = np.full((2, 5, 64), 100, "u2")
        file["exchange/theta"] = DEGREES
        file["measurement/instrument/detector/actual_pixel_size_x"] = 1.3e-6
    return tmp_path / "scan.h5"
