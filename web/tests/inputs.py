"""Writes the files that the page's tests drop, and `index.json` with their names, into a folder."""

import json
import os
import shutil
import sys
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import tifffile
from PIL import ExifTags, Image
from scipy import ndimage

folder = Path(sys.argv[1])
for name in "scans/parts", "series/frames", "series/flats", "oak", "7", "pictures":
    (folder / name).mkdir(parents=True)
rng = np.random.default_rng(1)

DEGREES = 30 + 2.0 * np.arange(90)
FLAT, DARK = np.full((2, 8, 64), 30100, "u2"), np.full((2, 8, 64), 100, "u2")
theta = np.radians(DEGREES)[:, None, None]
lines = 0
for value, radius, x, y in (0.01, 24, 0, 0), (0.02, 7, 10, -5), (0.03, 3, -9, 8):
    miss = np.arange(64) - 33.25 - x * np.cos(theta) - y * np.sin(theta)
    lines = lines + 2 * value * np.sqrt(np.maximum(radius**2 - miss**2, 0))
lines = lines * np.linspace(1, 2, 8)[:, None]
COUNTS = np.rint(100 + 30000 * np.exp(-lines)).astype("u2")


def exchange(name, options=None, **changes):
    datasets = {"data": COUNTS, "data_white": FLAT, "data_dark": DARK, "theta": DEGREES} | changes
    with h5py.File(folder / "scans" / f"{name}.h5", "w") as file:
        for key, values in datasets.items():
            if isinstance(values, h5py.VirtualLayout):
                file.create_virtual_dataset(f"exchange/{key}", values)
            elif values is not None:
                file.create_dataset(f"exchange/{key}", data=values, **(options or {}))


def nexus(name, frames):
    with h5py.File(folder / "scans" / name, "w") as file:
        file["entry/instrument/detector/data"] = frames
        file["entry/instrument/detector/image_key"] = [2, 2, 1, 1] + [0] * 90
        file["entry/instrument/detector/x_pixel_size"] = 1.3
        file["entry/instrument/detector/x_pixel_size"].attrs["units"] = "um"
        file["entry/sample/rotation_angle"] = np.r_[0, 0, 0, 0, DEGREES]


exchange("plain")
exchange("sound-no-theta", theta=None)
exchange("sound-integrals", data=lines, data_white=None, data_dark=None)
exchange("sound-pre-post", data_white=None, data_white_pre=FLAT, data_white_post=FLAT)
exchange("sound-big-endian", data=COUNTS.astype(">i4"))
for name, options in {
    "gzip": {"compression": "gzip", "shuffle": True},
    "lzf": {"compression": "lzf"},
    "lz4": hdf5plugin.LZ4(),
    "zstd": hdf5plugin.Zstd(),
    "bitshuffle": hdf5plugin.Bitshuffle(),
    "blosc": hdf5plugin.Blosc(),
    "blosc-zstd": hdf5plugin.Blosc(cname="zstd"),
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(cname="zstd"),
}.items():
    exchange(f"sound-{name}", options)
exchange("faulty-radians", theta=np.radians(DEGREES))
exchange("odd-pixels", data=np.where(rng.random(COUNTS.shape) < 0.03, 0, COUNTS).astype("u2"))
exchange("odd-no-dark", data_dark=None)
exchange("faulty-no-flat", data_white=None, data_dark=None)
exchange("faulty-stuck", data=np.where(np.arange(64) == 20, 9000, COUNTS).astype("u2"))

nexus("sound-nexus.nxs", np.concatenate([DARK, FLAT, COUNTS]))
with h5py.File(folder / "scans/parts/frames.h5", "w") as file:
    file["frames"] = np.concatenate([DARK, FLAT, COUNTS])
nexus("linked.nxs", h5py.ExternalLink("parts/frames.h5", "/frames"))
layout = h5py.VirtualLayout(COUNTS.shape, "u2")
layout[:] = h5py.VirtualSource("plain.h5", "exchange/data", COUNTS.shape)
exchange("virtual", data=layout)
exchange("unwritten", data=None)
with h5py.File(folder / "scans/unwritten.h5", "a") as file:
    frames = file.create_dataset("exchange/data", COUNTS.shape, "u2", chunks=(2, 3, 40))
    frames[:40], frames[44:] = COUNTS[:40], COUNTS[44:]
    frames[42:44, :, :40] = COUNTS[42:44, :, :40]

for number, frame in enumerate(COUNTS):
    tifffile.imwrite(folder / f"series/frames/p_{number}.tif", frame)
    tifffile.imwrite(folder / f"oak/white_oak_{number}.tif", frame)
for number, frame in enumerate(FLAT):
    tifffile.imwrite(folder / f"series/flats/{number}.tif", frame)
tifffile.imwrite(folder / "series/dark.tif", DARK[0])
for name, frame in {"oak/flat_1": FLAT[0], "oak/dark_1": DARK[0], "7/1": FLAT[0] - 9}.items():
    tifffile.imwrite(folder / f"{name}.tif", frame)
np.savetxt(folder / "oak/seconds.txt", 7.0 * np.arange(90))
np.savetxt(folder / "series/angles.txt", DEGREES)
(folder / "series/notes.md").write_text("A tooth")


def texture(*shape):
    values = ndimage.gaussian_filter(rng.random(shape), (1.5, 1.5, 0))
    return (40 + 150 * (values - values.min()) / np.ptp(values)).astype("u1")


scene = texture(110, 130, 4)
for name, view in {"a": scene[:96, :120], "b": scene[7:103, 4:124]}.items():
    Image.fromarray(view[..., :3]).save(folder / f"pictures/-colour {name}.png", dpi=(300, 300))
    Image.fromarray(view).save(folder / f"pictures/transparent {name}.png")
logo = np.zeros((40, 50, 4), "u1")
logo[10:30, 15:35, 3] = 255
Image.fromarray(logo).save(folder / "pictures/logo.png")
Image.fromarray(texture(96, 120, 3)).save(folder / "pictures/stranger.jpg")
stripes = 128 + 100 * np.cos(np.add(*np.indices((200, 240))) * 2 * np.pi / (48 * 2**0.5))
Image.fromarray(stripes.astype("u1")).save(folder / "pictures/wide stripes.png")
exif = Image.Exif()
exif[ExifTags.Base.Orientation] = 6
Image.fromarray(scene[..., 0]).save(folder / "pictures/turned.jpg", exif=exif)

if data := os.environ.get("CUBELENS_DATA"):
    shutil.copytree(Path(data) / "scans", folder / "real", copy_function=shutil.copyfile)
    for path in [folder / "real", *(folder / "real").rglob("*")]:
        path.chmod(0o755)
else:
    print("left out: real scans on the page, since CUBELENS_DATA is not set")
names = [path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()]
(folder / "index.json").write_text(json.dumps(sorted(names)))
