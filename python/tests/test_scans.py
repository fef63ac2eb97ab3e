import pickle

import numpy as np
import pytest
from conftest import CENTER, DEGREES, counts, discs, distance

import cubelens
import cubelens.tomopy

pytestmark = pytest.mark.filterwarnings("error::cubelens.Warning")


def test_a_file_gives_its_discs(scan_file, device):
    scan = cubelens.open_scan(scan_file, skip=[3, slice(7, 9), -1], columns=slice(2, None))
    assert scan.shape == (86, 5, 62) and scan.pixel_size == 1.3 and np.all(scan.dark == 100)
    assert np.array_equal(scan.angles, np.delete(DEGREES, [3, 7, 8, 89]))
    assert np.array_equal(scan.read(slice(-2, None))[0], counts(discs())[0, 3:, 2:])
    assert cubelens.find_center(scan).center == pytest.approx(CENTER, abs=0.2)
    volume = cubelens.reconstruct(scan, rows=slice(1, None), filter="hann", device=device)
    assert volume[:, 14:20, 26:32].mean((1, 2)) == pytest.approx([0.02, 0.03, 0.04, 0.05], rel=0.02)
    assert volume[0, 35, 40] == pytest.approx(0.06, rel=0.03)


@pytest.mark.parametrize(
    "options",
    [
        {"center": CENTER, "filter": "hann"},
        {"flat": 30100, "dark": np.full((5, 64), 100), "rows": (1, 4), "remove_rings": True},
        {"flat": 30100, "center": CENTER, "columns": (3, 62), "skip": 5, "bin": 2, "circle": True},
        {"center": CENTER, "dtype": np.uint8, "angles": (0, 180), "memory": "2M"},
        {"center": CENTER, "dtype": np.uint8, "columns": (3, 62), "rows": (1, 5)},
        {"center": CENTER, "dtype": np.uint16, "columns": (3, 62), "rows": (0, 3)},
    ],
)
def test_an_array_on_the_device_gives_the_same_bits(device, options):
    scan = counts(discs()).astype("f4") if "flat" in options else discs()
    volume = cubelens.reconstruct(cubelens.asarray(scan, device=device), **options)
    assert isinstance(volume, cubelens.Array) and volume.device == device
    assert np.array_equal(volume.numpy(), cubelens.reconstruct(scan, device=device, **options))


@pytest.mark.parametrize("center", [CENTER, None])
@pytest.mark.parametrize("flat", [30100, None])
def test_a_full_turn_without_its_angles_is_recognised(center, flat, capsys):
    lines = discs(np.arange(400) * 0.9, rows=20) / 10
    scan, dark = (counts(lines), 100) if flat else (lines, None)
    options = {"center": center, "flat": flat, "dark": dark, "device": "cpu"}
    volume = cubelens.reconstruct(scan, **options)
    assert "corrected angles" in capsys.readouterr().err
    assert np.array_equal(volume, cubelens.reconstruct(scan, angles=(0, 360), **options))
    with pytest.warns(cubelens.Warning) as caught:
        cubelens.reconstruct(scan, auto=False, **options)
    assert "angles-assumed" in [each.message.kind for each in caught]


def test_false_forbids_a_correction_and_saved_settings_repeat_a_plan(tmp_path):
    scan = np.where(np.arange(64) == 20, 9000, counts(discs())).astype("u2")
    options = {"flat": 30100, "dark": 100, "device": "cpu", "quiet": True}
    found = cubelens.plan(scan, save_config=tmp_path / "found.toml", **options)
    assert [each["kind"] for each in found["corrections"]] == ["rings"]
    assert cubelens.plan(scan, center=CENTER, remove_rings=False, **options)["corrections"] == []
    repeated = cubelens.reconstruct(scan, config=tmp_path / "found.toml", device="cpu")
    assert np.array_equal(repeated, cubelens.reconstruct(scan, **options))


def test_a_later_scan_holds_nothing_of_an_earlier_one(device):
    first = cubelens.reconstruct(discs(), center=CENTER, device=device)
    assert np.array_equal(
        cubelens.reconstruct(2 * discs(), center=CENTER, device=device), 2 * first
    )


def test_a_sinogram_gives_a_slice(device):
    sinogram = discs()[:, 0]
    expected = cubelens.reconstruct(sinogram[:, None], center="auto", device=device)[0]
    for given in sinogram, sinogram.tolist(), cubelens.asarray(sinogram, device=device):
        assert np.array_equal(cubelens.reconstruct(given, "0..180", device=device), expected)


def test_the_steps_are_their_definitions(device):
    rng = np.random.default_rng(1)
    frames, flats = counts(discs()), rng.uniform(30000, 31000, (3, 5, 64))
    light = cubelens.normalize(frames, flats, 100, device=device)
    assert distance(light, (frames - 100.0) / (flats.mean(0) - 100)) < 1e-6
    assert distance(cubelens.minus_log(light, device=device), -np.log(light.astype("f8"))) < 1e-5

    speckled = frames.copy()
    speckled[7, 2, 3] = 60000
    assert cubelens.remove_zingers(speckled, device=device)[7, 2, 3] == frames[7, 2, 3]
    smooth = np.broadcast_to(discs()[..., 32:33], (90, 5, 64))
    striped = smooth + 0.2 * (np.arange(64) == 20)
    assert distance(cubelens.remove_rings(striped, ring_size=5, device=device), smooth) < 1e-6

    wave = np.broadcast_to(0.1 * np.cos(np.arange(400) * np.pi / 20), (1, 4, 400))
    retrieved = cubelens.paganin(1 + wave, 100, energy=20, distance=20, pixel_size=1, device=device)
    gain = 1 / (1 + np.pi * 1.23984e-9 / 20 * 0.02 * 100 / 40e-6**2)
    assert distance(retrieved[..., 120:280] - 1, gain * wave[..., 120:280]) < 1e-3


def test_an_array_larger_than_a_part_is_cut(monkeypatch):
    light = np.exp(-discs())
    pair = cubelens.Projector(64, DEGREES)
    calls = [
        lambda: cubelens.minus_log(light),
        lambda: cubelens.remove_rings(light),
        lambda: pair.adjoint(light),
        lambda: pair.forward(pair.adjoint(light)),
    ]
    wholes = [call() for call in calls]
    monkeypatch.setattr("cubelens._native.part_bytes", lambda _: 50_000)
    for call, whole in zip(calls, wholes, strict=True):
        assert np.array_equal(call(), whole)


def test_the_plug_in_follows_tomopys_calling_rules():
    tomo, theta = discs(rows=3).swapaxes(0, 1), np.radians(DEGREES).astype("f4")
    centers, volume = np.array([CENTER, CENTER, 30], "f4"), np.ones((3, 60, 68), "f4")
    grid = {"num_gridx": 60, "num_gridy": 68}
    cubelens.tomopy.algorithm(tomo, centers, volume, theta, options={"filter": "hann"}, **grid)
    for part, sinogram, center in zip(volume, tomo, centers, strict=True):
        expected = cubelens.reconstruct(sinogram, center=center, filter="hann")
        assert distance(part, np.pad(expected[2:-2], [(0, 0), (2, 2)])) < 1e-4
    with pytest.raises(ValueError), pytest.warns(cubelens.Warning, match="off the detector"):
        cubelens.tomopy.algorithm(tomo, centers + 99, volume, theta, options={}, **grid)
    assert np.isnan(volume).all()


def test_two_worker_processes_make_the_whole(scan_file, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    import cubelens.dask

    options = {"dtype": "u16", "rows": slice(1, None), "angles": DEGREES, "device": "cpu"}
    expected = cubelens.reconstruct(scan_file, **options)
    local = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, local_directory=tmp_path, **local)
    with cluster, Client(cluster):
        monkeypatch.chdir(tmp_path)
        lazy = cubelens.dask.reconstruct(scan_file.name, chunk_rows=1, **options)
        assert lazy.chunks == ((1, 1, 1, 1), (64,), (64,)) and lazy.dtype == "u2"
        assert np.array_equal(lazy.compute(), expected)


def test_a_projector_has_its_adjoint_and_tv_its_weight(device):
    projector = cubelens.Projector(64, DEGREES, CENTER, device=device)
    rng = np.random.default_rng(2)
    x, y = rng.random((3, 64, 64)), rng.random((90, 3, 64))
    assert np.vdot(projector.forward(x), y) == pytest.approx(np.vdot(x, projector.adjoint(y)), 1e-5)
    assert projector.forward(x[0]).shape == (90, 64)

    sparse = discs(rows=1)[::6]
    options = {"method": "tv", "iterations": 20, "device": device}
    slices = cubelens.reconstruct(sparse, DEGREES[::6], CENTER, **options)
    direct = cubelens.reconstruct(sparse, DEGREES[::6], CENTER, device=device)
    unseen = [distance(projector.forward(each), discs(rows=1)) for each in (slices, direct)]
    assert unseen[0] < unseen[1]


def test_a_cone_beam_gives_a_ball_its_attenuation(device):
    """The ball has 2 per cm and a radius of 0.5 mm; the source is 10 mm from it and 20 from the detector."""
    up, across = (np.indices((32, 32)) - 15.5) * 0.1
    miss = 10 * np.sin(np.arctan(np.hypot(up, across) / 20))
    scan = np.tile(0.2 * 2 * np.sqrt(np.maximum(0.25 - miss**2, 0)), (60, 1, 1))
    cone = {"source_to_axis": 10, "source_to_detector": 20, "pixel_size": 100}
    volume = cubelens.reconstruct(scan, "0..360", center=15.5, device=device, **cone)
    assert volume[13:19, 13:19, 13:19].mean() == pytest.approx(2, 0.02)


def test_a_geometry_gives_a_ball_its_chords_and_takes_them_back(device):
    """The ball has 2 per cm and a radius of 0.4 mm, and the helix rises by 0.6 mm in a turn."""
    cone = {"source_to_axis": 10, "source_to_detector": 20, "pixel_size": 100}
    helix = cubelens.Geometry((24, 28), (24, 24, 24), angles=(0, 720), views=48, pitch=0.6, **cone)
    source, middle, across, down = helix.vectors.reshape(-1, 4, 1, 1, 3).swapaxes(0, 1)
    assert source[[0, -1], 0, 0, 2] == pytest.approx([-0.5875, 0.5875])
    rows, columns = np.indices((24, 28))[..., None]
    rays = middle + (rows - 11.5) * down + (columns - 13.5) * across - source
    miss = np.linalg.norm(np.cross(source, rays), axis=-1) / np.linalg.norm(rays, axis=-1)
    chords = 0.2 * 2 * np.sqrt(np.maximum(0.16 - miss**2, 0))
    radii = 0.05 * np.linalg.norm(np.indices((24, 24, 24)) - 11.5, axis=0)
    ball = 2 * np.clip((0.4 - radii) / 0.05 + 0.5, 0, 1)

    free = cubelens.Geometry((24, 28), (24, 24, 24), cone_vectors=helix.vectors)
    for geometry in helix, free:
        projector = pickle.loads(pickle.dumps(cubelens.Projector(geometry, device=device)))
        scan = projector.forward(ball)
        assert distance(scan, chords) < 0.06
        assert np.vdot(scan, chords) == pytest.approx(
            np.vdot(ball, projector.adjoint(chords)), 1e-4
        )
    volume = cubelens.reconstruct(chords, geometry=free, device="cpu")
    assert volume[9:15, 9:15, 9:15].mean() == pytest.approx(2, 0.03)
    with pytest.raises(ValueError, match="geometry"):
        projector.forward(ball[1:])
