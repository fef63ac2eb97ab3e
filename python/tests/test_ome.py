"""OME-TIFF as tifffile writes it: in any order of its axes, and split over files."""

import itertools
import json
import subprocess
import uuid

import numpy as np
import pytest
import tifffile
from conftest import CENTER, COMMAND, discs, distance
from scipy import ndimage

rng = np.random.default_rng(4)
ORDERS = ["".join(axes) for axes in itertools.permutations("TZC")]


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(line: str) -> subprocess.CompletedProcess[str]:
    words = [COMMAND, *line.split(), "--backend", "cpu", "--json"]
    return subprocess.run(words, capture_output=True, text=True, check=False)


def write(values: np.ndarray, axes: str, **more: object) -> None:
    colours = "rgb" if "S" in axes else "minisblack"
    tifffile.imwrite("a.ome.tif", values, photometric=colours, metadata={"axes": axes, **more})


@pytest.mark.parametrize("axes", [order + "YX" for order in ORDERS] + ["ZTYXS"])
def test_only_slices_are_blurred_together_and_the_axes_are_kept(axes):
    x = rng.random([{"T": 2, "Z": 6, "C": 3, "Y": 9, "X": 8, "S": 3}[it] for it in axes], "f4")
    names = ["<µ>", "b", "c"] if "C" in axes else ["<µ>"]
    write(x, axes, PhysicalSizeZ=0.4, Channel={"Name": ["a", *names[1:]]})
    tifffile.tiffcomment(
        "a.ome.tif", tifffile.tiffcomment("a.ome.tif").replace('"a"', '"&lt;µ&gt;"').encode()
    )
    expected = ndimage.gaussian_filter(x, [it in "ZYX" for it in axes])
    for name in "b.ome.tif", "b.npy":
        assert run(f"blur a.ome.tif --sigma 1,1,1 -o {name}").returncode == 0
    assert distance(np.load("b.npy"), expected) < 1e-5
    with tifffile.TiffFile("b.ome.tif") as file:
        assert file.series[0].axes == axes and distance(file.asarray(), expected) < 1e-5
        pixels = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]["Pixels"]
    assert pixels["PhysicalSizeZ"] == 0.4
    assert [it["Name"] for it in np.atleast_1d(pixels["Channel"])] == names


@pytest.mark.parametrize("order", ORDERS)
def test_the_pages_of_one_time_move_together(order):
    scenes = ndimage.gaussian_filter(rng.random((2, 2, 70, 70), "f4"), (0, 0, 1, 1))
    x = np.array([scenes[..., time : time + 64, 2 * time : 2 * time + 64] for time in range(3)])
    write(np.einsum(f"TZCyx->{order}yx", x), order + "YX")
    assert json.loads(run("register a.ome.tif -o b.ome.tif").stdout)["sure"]
    aligned = np.einsum(f"{order}yx->TZCyx", tifffile.imread("b.ome.tif"))
    assert distance(aligned[2, ..., 4:, 6:], x[0, ..., 4:, 6:]) < 0.01


def test_separate_images_stay_apart():
    x = rng.random((2, 5, 9, 8), "f4")
    with tifffile.TiffWriter("a.ome.tif") as file:
        for position in x:
            file.write(position, metadata={"axes": "ZYX"})
    run("blur a.ome.tif --sigma 1,0,0 -o b.ome.tif")
    both = np.array([tifffile.imread("b.ome.tif", series=number) for number in (0, 1)])
    assert distance(both, ndimage.gaussian_filter(x, (0, 1, 0, 0))) < 1e-5
    assert "2 separate images" in run("register a.ome.tif").stderr


def test_a_series_in_several_files_is_whole_or_refused(tmp_path):
    frames, names = discs(), ["part_2.ome.tif", "part_1.ome.tif"]
    ids = [uuid.UUID(int=number).urn for number in (1, 2)]
    parts = "".join(
        f'<TiffData FirstT="{45 * half}" IFD="0" PlaneCount="45">'
        f'<UUID FileName="{names[half]}">{ids[half]}</UUID></TiffData>'
        for half in (0, 1)
    )
    (tmp_path / "scan").mkdir()
    for half, name in enumerate(names):
        xml = (
            f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="{ids[half]}">'
            '<Image ID="Image:0"><Pixels ID="Pixels:0" DimensionOrder="XYCZT" Type="float" '
            f'SizeX="64" SizeY="5" SizeZ="1" SizeC="1" SizeT="90">{parts}</Pixels></Image></OME>'
        )
        # Micro-Manager adds ImageJ's description as a second one.
        second = [(270, "s", 0, "ImageJ=1.51\n", True)]
        own = frames[45 * half : 45 * half + 45]
        tifffile.imwrite(
            f"scan/{name}", own, description=xml, metadata=None, ome=False, extratags=second
        )
    assert np.array_equal(tifffile.imread(f"scan/{names[0]}"), frames)
    for command in "blur --sigma 1", "recon":
        assert names[1] in run(f"{command} scan/{names[0]} -o out.npy").stderr
    np.save("whole.npy", frames)
    for name in "scan", "whole.npy":
        run(f"recon {name} --center {CENTER} -o from_{name[0]}.npy")
    assert np.array_equal(np.load("from_s.npy"), np.load("from_w.npy"))


def test_channels_are_no_projections():
    write(np.stack([discs()] * 2, 1), "TCYX")
    assert "2 channels" in run("recon a.ome.tif -o out.npy").stderr
