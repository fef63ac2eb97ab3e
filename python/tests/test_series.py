"""Time series as other programs write and read them, and volumes that are joined."""

import h5py
import mrcfile
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from conftest import CENTER, DEGREES, counts, discs, distance
from ome_zarr_models import open_ome_zarr
from scipy import ndimage

import cubelens
import cubelens.dask

STEPS = np.array([share * discs() for share in (0.5, 0.75, 1)])


@pytest.fixture
def series_file(tmp_path):
    """As areaDetector stamps its frames, two flats come first."""
    with h5py.File(tmp_path / "series.h5", "w") as file:
        file.create_dataset(
            "exchange/data", data=counts(STEPS), chunks=(1, 7, 5, 64), compression=1
        )
        file["exchange/data_white"] = np.full((2, 5, 64), 30100, "u2")
        file["exchange/data_dark"] = np.full((1, 5, 64), 100, "u2")
        file["exchange/theta"] = DEGREES
        file["defaults/NDArrayTimeStamp"] = 1e9 + np.arange(272) / 4
        file["defaults/HDF5FrameLocation"] = 2 * [b"/exchange/data_white"] + 270 * [
            b"/exchange/data"
        ]
    return tmp_path / "series.h5"


def test_four_axes_give_four_axes(series_file, tmp_path, device):
    expected = np.array([cubelens.reconstruct(it, center=CENTER, device=device) for it in STEPS])
    for scan in STEPS, cubelens.asarray(STEPS, device=device):
        assert (
            distance(np.asarray(cubelens.reconstruct(scan, center=CENTER, device=device)), expected)
            < 1e-5
        )
    tifffile.imwrite(tmp_path / "series.ome.tif", STEPS, metadata={"axes": "TZYX"})
    for path in series_file, tmp_path / "series.ome.tif":
        assert distance(cubelens.reconstruct(path, center=CENTER, device=device), expected) < 2e-3


def test_a_step_that_was_never_written_is_refused(tmp_path):
    with h5py.File(tmp_path / "cut.h5", "w") as file:
        file.create_dataset("exchange/data", STEPS.shape, "f4", chunks=(1, 1, 5, 64))[:2] = STEPS[
            :2
        ]
    with pytest.raises(cubelens.Error, match="step 2"):
        cubelens.reconstruct(tmp_path / "cut.h5", center=CENTER, angles=DEGREES, device="cpu")


def test_dask_gives_the_same_series(series_file):
    options = {"split": (90, 45), "device": "cpu", "dtype": "u16"}
    lazy = cubelens.dask.reconstruct(series_file, chunk_rows=2, **options)
    assert lazy.chunksize == (1, 2, 64, 64)
    assert np.array_equal(
        lazy.compute(scheduler="sync"), cubelens.reconstruct(series_file, **options)
    )


@pytest.mark.parametrize("version", [2, 3])
def test_other_programs_read_the_time_axis(series_file, tmp_path, version):
    options, times = {"pixel_size": 2, "device": "cpu"}, [11.125, 33.625, 56.125]
    expected = cubelens.reconstruct(series_file, **options)
    for name in "s.zarr", "s.ome.tif", "s.tif", "s.h5", "s.mrc", "s.npy":
        report = cubelens.reconstruct(
            series_file, output=tmp_path / name, zarr_format=version, **options
        )
        assert report["times"] == times
    group = zarr.open_group(tmp_path / "s.zarr", mode="r")
    attributes = open_ome_zarr(group).attributes
    image = (attributes if version == 2 else attributes.ome).multiscales[0]
    assert (image.axes[0].type, image.axes[0].unit) == ("time", "second")
    assert image.datasets[0].coordinateTransformations[0].scale == [22.5, 2, 2, 2]
    pixels = ome_types.from_tiff(tmp_path / "s.ome.tif", validate=True).images[0].pixels
    assert [plane.delta_t for plane in pixels.planes] == times and pixels.size_t == 3
    assert mrcfile.validate(tmp_path / "s.mrc")
    with h5py.File(tmp_path / "s.h5") as file:
        assert list(file["exchange/time"]) == times
        stored = [file["exchange/data"][:], group["0"][:], np.load(tmp_path / "s.npy")]
    stored += [tifffile.imread(tmp_path / name) for name in ("s.ome.tif", "s.tif")]
    assert all(np.array_equal(it, expected) for it in [*stored, mrcfile.read(tmp_path / "s.mrc")])


def test_volumes_are_registered_and_joined(tmp_path, device):
    rock = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=(70, 40, 44)), 1.2)
    upper, lower = rock[:45, :, :40], rock[25:, :, 3:43]
    assert cubelens.register(lower, upper, device=device).shift == pytest.approx(
        (25, 0, 3), abs=0.1
    )
    np.save(tmp_path / "upper.npy", upper)
    tifffile.imwrite(tmp_path / "lower.tif", lower.astype("f4"), compression="zlib")
    parts = [tmp_path / "upper.npy", tmp_path / "lower.tif"]
    report = cubelens.stitch(parts, tmp_path / "whole.zarr", device=device)
    assert report["shape"] == [70, 40, 40]
    whole = zarr.open_group(tmp_path / "whole.zarr", mode="r")["0"][:]
    assert distance(whole[..., 3:], rock[..., 3:40]) < 0.01
