"""Pictures as other programs write them, and what a result keeps of those."""

import subprocess

import numpy as np
import pytest
import tifffile
from conftest import COMMAND, distance
from PIL import Image, ImageCms
from scipy import ndimage

rng = np.random.default_rng(3)


def blur(source, name, sigma=1.5):
    target = source.with_name(name)
    words = ["blur", source, "--sigma", str(sigma), "-o", target, "--backend", "cpu", "--strict"]
    subprocess.run([COMMAND, *words], check=True)
    return target


@pytest.mark.parametrize("channels, colours", [(2, "minisblack"), (5, "minisblack"), (4, "rgb")])
@pytest.mark.parametrize("layout", ["contig", "separate"])
def test_a_channel_that_is_not_called_alpha_is_data(tmp_path, channels, colours, layout):
    x = rng.random((20, 30, channels), "f4")
    extra = ["unspecified"] * (channels - (3 if colours == "rgb" else 1))
    stored = x if layout == "contig" else np.moveaxis(x, 2, 0)
    tags = {"photometric": colours, "planarconfig": layout, "extrasamples": extra}
    tifffile.imwrite(tmp_path / "a.tif", stored, **tags)
    with tifffile.TiffFile(blur(tmp_path / "a.tif", "b.tif")) as file:
        assert distance(file.asarray(), ndimage.gaussian_filter(x, (1.5, 1.5, 0))) < 1e-5
        assert not any(file.pages[0].extrasamples)


def test_a_hyperstack_keeps_its_axes_and_is_blurred_along_its_slices(tmp_path):
    x = rng.random((2, 6, 3, 12, 14), "f4")
    said = {"axes": "TZCYX", "unit": "um", "spacing": 0.4}
    tifffile.imwrite(tmp_path / "a.tif", x, imagej=True, resolution=(8, 4), metadata=said)
    with tifffile.TiffFile(blur(tmp_path / "a.tif", "b.tif", "1,2,0.5")) as file:
        assert distance(file.asarray(), ndimage.gaussian_filter(x, (0, 1, 0, 2, 0.5))) < 1e-5
        assert file.series[0].axes == "TZCYX" and file.imagej_metadata["spacing"] == 0.4
        assert file.pages[0].resolution == (8, 4)


def test_a_tiff_names_the_program_that_wrote_it(tmp_path):
    np.save(tmp_path / "a.npy", rng.random((6, 7)))
    with tifffile.TiffFile(blur(tmp_path / "a.npy", "b.tif")) as file:
        assert file.pages[0].software.startswith("cubelens 0.")


def test_a_thumbnail_is_left_out(tmp_path):
    x = rng.random((20, 30), "f4")
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(np.zeros((4, 6), "u1"), subfiletype=1)
        file.write(x)
    assert np.array_equal(np.load(blur(tmp_path / "a.tif", "b.npy", 0)), x)


@pytest.mark.parametrize(
    "name, mode, options",
    [
        ("a.bmp", "RGB", {}),
        ("a.webp", "RGB", {"lossless": True}),
        ("a.tif", "P", {}),
        ("a.tif", "RGB", {"compression": "zstd"}),
    ],
)
def test_ordinary_files_are_read(tmp_path, name, mode, options):
    picture = Image.fromarray(rng.integers(0, 256, (20, 30, 3), "u1")).convert(mode)
    picture.save(tmp_path / name, **options)
    assert np.array_equal(np.load(blur(tmp_path / name, "b.npy", 0)), picture.convert("RGB"))


@pytest.mark.parametrize("source", ["a.png", "a.jpg", "a.tif"])
@pytest.mark.parametrize("target", ["b.png", "b.jpg", "b.tif"])
def test_the_profile_and_the_pixel_size_are_kept(tmp_path, source, target):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    Image.new("RGB", (9, 8)).save(tmp_path / source, icc_profile=profile, dpi=(300, 150))
    with Image.open(blur(tmp_path / source, target)) as result:
        assert result.info["icc_profile"] == profile
        assert [float(each) for each in result.info["dpi"]] == pytest.approx([300, 150], 0.01)
