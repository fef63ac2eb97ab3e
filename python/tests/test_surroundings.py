"""Other libraries' arrays and settings, loops, workers, and a machine without a desktop."""

import mmap
import os
import sys

import dask.array
import h5py
import numpy as np
import pytest
import zarr
from conftest import CENTER, DEGREES, counts, discs, distance
from test_conduct import python

import cubelens
import cubelens.dask
import cubelens.tomopy

KNOWN = {"center": CENTER, "device": "cpu", "overwrite": True}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells of all files")


def assert_kept(path, scan, output=None, **options):
    def contents():
        return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}

    before = contents()
    with pytest.raises(cubelens.Error, match="input") as caught:
        cubelens.reconstruct(scan, output=output or path, **KNOWN, **options)
    assert caught.value.kind == "protected" and contents() == before


@pytest.mark.parametrize("has_process_files", [True, False])
@pytest.mark.parametrize(
    "view",
    [
        lambda mapped: mapped,
        lambda mapped: np.asarray(mapped)[:, ::-2],
        lambda mapped: np.lib.stride_tricks.as_strided(mapped),
        lambda mapped: np.asarray(memoryview(mapped)),
        lambda mapped: cubelens.open_scan(mapped, columns=slice(1, None)),
        list,
    ],
)
def test_the_file_behind_a_mapped_scan_is_kept(view, has_process_files, tmp_path, monkeypatch):
    if not has_process_files:
        monkeypatch.setattr("cubelens._sources._PROCESS", str(tmp_path / "absent"))
    np.save(path := tmp_path / "scan.npy", discs().astype("f8"))
    assert_kept(path, view(np.load(path, mmap_mode="r")))


@pytest.mark.parametrize("keyword", ["flat", "dark", "angles"])
def test_so_is_that_of_a_flat_a_dark_or_the_angles(keyword, tmp_path):
    given = {"flat": np.full((5, 64), 30100), "dark": np.full((5, 64), 100), "angles": DEGREES}
    np.save(path := tmp_path / "part.npy", given[keyword])
    given[keyword] = np.load(path, mmap_mode="r")
    assert_kept(path, counts(discs()), **given)
    assert_kept(path, cubelens.open_scan(counts(discs()), **given))


@on_linux
def test_so_is_any_mapped_file_under_its_present_name(tmp_path):
    discs().tofile(tmp_path / "scan.raw")
    with open(tmp_path / "scan.raw", "rb") as file:
        scan = np.frombuffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), "f4")
    assert_kept((tmp_path / "scan.raw").rename(tmp_path / "my scan.npy"), scan.reshape(90, 5, 64))


@on_linux
def test_so_are_the_files_of_an_hdf5_dataset(scan_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("scan.h5") as file, h5py.File("virtual.h5", "w") as other:
        layout = h5py.VirtualLayout(file["exchange/data"].shape, "u2")
        layout[:] = h5py.VirtualSource(file["exchange/data"])
        other.create_virtual_dataset("frames", layout)
    with h5py.File("scan.h5") as file, h5py.File("virtual.h5") as other:
        frames, virtual = file["exchange/data"], other["frames"]
        monkeypatch.chdir(tmp_path.parent)
        for scan in frames, dask.array.from_array(frames)[:, 1:], virtual:
            assert_kept(scan_file, scan, flat=30100)


def test_so_is_the_store_of_a_zarr_array(tmp_path):
    group = zarr.open_group(path := tmp_path / "scan.zarr", mode="w")
    frames = group.create_array("frames", data=discs())
    for scan in frames, dask.array.from_zarr(frames):
        assert_kept(path, scan)


def test_a_mapped_file_that_is_no_input_is_replaced(tmp_path):
    np.save(path := tmp_path / "volume.npy", discs())
    earlier = np.load(path, mmap_mode="r")
    cubelens.reconstruct(np.array(earlier), output=path, **KNOWN)
    assert np.load(path).shape == (5, 64, 64)


def test_a_loop_warns_of_each_scan_and_names_its_file(tmp_path):
    for name in "ab":
        np.save(tmp_path / name, counts(discs()))
    source = f"""
import numpy, cubelens
for scan in "a.npy", cubelens.open_scan("b.npy"), numpy.load("a.npy"), numpy.load("b.npy"):
    cubelens.reconstruct(scan, center={CENTER}, auto=False, device="cpu")
"""
    lines = [it for it in python(source, cwd=tmp_path).stderr.splitlines() if "`flat`" in it]
    assert len(lines) == 4 and ": a.npy: " in lines[0] and ": b.npy: " in lines[1], lines
    ignoring = os.environ | {"PYTHONWARNINGS": "ignore:::__main__"}
    assert python(source, cwd=tmp_path, env=ignoring).stderr == ""


def test_listing_devices_without_a_desktop_prints_no_error():
    desktop = "XDG_RUNTIME_DIR", "WAYLAND_DISPLAY"
    headless = {name: value for name, value in os.environ.items() if name not in desktop}
    done = python("import cubelens; cubelens.devices()", env=headless)
    assert done.returncode == 0 and "error" not in done.stderr, done.stderr


def test_as_scipys_global_backend_it_leaves_double_precision_to_scipy():
    done = python(
        """
import numpy, scipy.fft, cubelens
x = numpy.random.default_rng(1).random((12, 10))
single = x.astype("f4")
expected = scipy.fft.fft2(x), scipy.fft.dct(single), cubelens.fft.fft2(single)
scipy.fft.set_global_backend(cubelens.fft)
actual = scipy.fft.fft2(x), scipy.fft.dct(single), scipy.fft.fft2(single)
assert all(map(numpy.array_equal, actual, expected))
"""
    )
    assert done.returncode == 0, done.stderr


def through_the_plug_in(**keywords):
    volume, theta = np.empty((1, 64, 64), "f4"), np.radians(DEGREES)
    tomo = discs(rows=1).swapaxes(0, 1)
    return cubelens.tomopy.algorithm(tomo, np.array([CENTER]), volume, theta, **keywords)


@pytest.mark.parametrize(
    "theirs, ours",
    [
        ({"filter_name": "ramlak", "filter_par": [0.2]}, {}),
        ({"filter_name": "parzen", "filter_par": np.array([0.5, 8], "f4")}, {"filter": "parzen"}),
        ({"options": {"filter_name": "shepp"}}, {"filter": "shepp"}),
        ({"num_iter": 3, "options": {"method": "sirt"}}, {"method": "sirt", "iterations": 3}),
    ],
)
def test_the_plug_in_takes_tomopys_keywords(theirs, ours):
    expected = cubelens.reconstruct(discs(rows=1), DEGREES, CENTER, **ours)
    assert distance(through_the_plug_in(**theirs), expected) < 1e-5


@pytest.mark.parametrize(
    "keywords", [{"filter_name": "butterworth"}, {"filter_name": "hann", "filter_par": [0.2]}]
)
def test_the_plug_in_refuses_a_filter_that_it_lacks(keywords):
    with pytest.raises(ValueError, match="^filter_"), pytest.warns(cubelens.Warning):
        through_the_plug_in(**keywords)


def test_workers_are_ranked_on_their_machine_whatever_their_names(tmp_path):
    from distributed import Client, Scheduler, SpecCluster, Worker

    local = {"host": "127.0.0.1", "dashboard_address": None}
    worker = {"cls": Worker, "options": local | {"nthreads": 1, "local_directory": str(tmp_path)}}
    workers = dict.fromkeys(["gpu-41", "gpu-43", "gpu-45"], worker)
    cluster = SpecCluster(workers, {"cls": Scheduler, "options": local})
    with cluster, Client(cluster) as client:
        client.wait_for_workers(3)
        rank = cubelens.dask._local_rank
        ranks = [client.submit(rank, workers=name, pure=False).result() for name in workers]
    assert sorted(ranks) == [0, 1, 2]
