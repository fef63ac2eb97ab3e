"""Our files as other programs read them, and theirs as we do."""

import json

import h5py
import mrcfile
import numpy as np
import ome_types
import pytest
import tifffile
import zarr
from astropy.io import fits
from conftest import CENTER, counts, discs, distance
from ome_zarr_models import v04, v05

import cubelens

pytestmark = pytest.mark.filterwarnings("error::cubelens.Warning")


@pytest.fixture(params=["f32", "u16", "u8"])
def written(request, scan_file):
    """Gives the file of a name, and the volume that it is to hold."""
    scan_file = scan_file.rename(scan_file.with_name("<a & b> é.h5"))

    def write(name):
        options = {"dtype": request.param, "bin": 2, "device": "cpu"}
        cubelens.reconstruct(scan_file, output=scan_file.with_name(name), **options)
        return scan_file.with_name(name), cubelens.reconstruct(scan_file, **options)

    return write


def test_tiff(written):
    path, volume = written("v.tif")
    with tifffile.TiffFile(path) as file:
        assert file.asarray().dtype == volume.dtype and np.array_equal(file.asarray(), volume)
        assert file.pages[1].get_resolution("micrometer") == pytest.approx(2 * [1 / 2.6])
        assert json.loads(file.pages[0].description)["bin"] == 2
        assert file.imagej_metadata["spacing"] == pytest.approx(2.6)
        assert file.imagej_metadata["unit"] == "um" and file.series[0].axes == "ZYX"


def test_ome_tiff(written):
    path, volume = written("v.ome.tif")
    image = ome_types.from_tiff(path, validate=True).images[0]
    assert image.pixels.physical_size_z_quantity.m_as("um") == pytest.approx(2.6)
    assert json.loads(image.description)["input"] == "<a & b> é.h5"
    assert np.array_equal(tifffile.imread(path), volume)


def test_hdf5(written):
    path, volume = written("v.h5")
    with h5py.File(path) as file:
        assert np.array_equal(file["exchange/data"], volume)
        assert file["exchange/data"].attrs["element_size_um"] == pytest.approx(3 * [2.6])


def test_mrc(written):
    path, volume = written("v.mrc")
    assert mrcfile.validate(path)
    with mrcfile.open(path) as file:
        assert np.array_equal(file.data, volume) and file.voxel_size.z == pytest.approx(26000)


@pytest.mark.parametrize("version, models", [(2, v04), (3, v05)])
def test_ome_zarr(tmp_path, version, models):
    scan = np.pad(discs(rows=70)[::6], [(0, 0), (0, 0), (100, 107)])
    options = {"center": CENTER + 100, "pixel_size": 2, "dtype": "u16", "device": "cpu"}
    cubelens.reconstruct(scan, output=tmp_path / "v.zarr", zarr_format=version, **options)
    group = zarr.open_group(tmp_path / "v.zarr", mode="r")
    models.image.Image.from_zarr(group)
    volume = cubelens.reconstruct(scan, **options)
    assert sorted(group) == ["0", "1"] and np.array_equal(group["0"][:], volume)
    means = np.pad(volume, [(0, 0), (0, 1), (0, 1)], "edge").reshape(35, 2, 136, 2, 136, 2)
    assert np.abs(group["1"][:] - means.mean((1, 3, 5))).max() <= 0.5
    coarse = group.attrs.get("ome", group.attrs)["multiscales"][0]["datasets"][1]
    scale, translation = coarse["coordinateTransformations"]
    assert (scale["scale"], translation["translation"]) == ([4, 4, 4], [1, 1, 1])


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4", "u1", "i4", "u4", "f8"])
def test_fits_and_mrc_are_read(tmp_path, dtype):
    frames = (counts(discs()) // (256 if dtype == "u1" else 1)).astype(dtype)
    fits.writeto(tmp_path / "a.fits", frames)
    assert distance(cubelens.open_scan(tmp_path / "a.fits").read(), frames) == 0
    if dtype in ("u2", "i2", "f4"):
        mrcfile.write(tmp_path / "a.mrc", frames.astype(">" + dtype), voxel_size=3.4)
        scan = cubelens.open_scan(tmp_path / "a.mrc")
        assert np.array_equal(scan.read(), frames) and scan.pixel_size == pytest.approx(3.4e-4)
