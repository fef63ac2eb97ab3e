import numpy as np
import pytest
from conftest import distance
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from scipy import ndimage, signal

import cubelens

rng = np.random.default_rng(1)
SCENE = ndimage.gaussian_filter(rng.random((140, 150)), 2)
SCENE = (255 * (SCENE - SCENE.min()) / np.ptp(SCENE)).astype("u1")


@given(
    dtype=npst.integer_dtypes() | npst.unsigned_integer_dtypes() | npst.floating_dtypes(),
    steps=st.tuples(*2 * [st.sampled_from([1, 2, -1, -3])]),
    is_turned=st.booleans(),
    border=st.sampled_from(["reflect", "mirror", "nearest", "wrap", "constant"]),
)
def test_any_real_array_is_blurred_as_by_scipy(device, dtype, steps, is_turned, border):
    x = (SCENE[:40, :50] // 2).astype(dtype)[:: steps[0], :: steps[1]]
    x = x.T if is_turned else x
    before = x.copy()
    expected = ndimage.gaussian_filter(x.astype("f8"), 1.5, mode=border)
    assert distance(cubelens.blur(x, 1.5, border=border, device=device), expected) < 1e-5
    assert np.array_equal(x, before)


def test_a_field_of_a_record_is_read_at_its_own_stride():
    records = np.zeros((9, 8), [("value", "f4"), ("flag", "u2")])
    records["value"] = SCENE[:9, :8]
    assert np.array_equal(cubelens.blur(records["value"], 0), SCENE[:9, :8])


@pytest.mark.parametrize("shape, sigmas", [((5, 20, 30), (0, 2, 2)), ((20, 30, 3), (2, 2, 0))])
def test_pages_and_colours_stay_apart(device, shape, sigmas):
    x = rng.random(shape, "f4")
    for given_array in x, cubelens.asarray(x, device=device):
        detail = np.asarray(cubelens.edges(given_array, sigma=2, device=device))
        assert distance(detail, x - ndimage.gaussian_filter(x, sigmas)) < 1e-5


def test_filters_convolve(device):
    taps, colours = rng.normal(size=(2, 5, 3)), rng.random((20, 30, 3))
    expected = np.array([signal.convolve2d(SCENE, each, "same", "wrap") for each in taps])
    assert distance(cubelens.filter(SCENE, taps, border="wrap", device=device), expected) < 1e-5
    filtered = cubelens.filter(colours, taps[0], device=device)
    assert distance(filtered, ndimage.convolve(colours, taps[0, ..., None])) < 1e-5
    assert cubelens.kernel("gaussian", sigma=2, device=device).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    "options",
    [
        {"bank": "gabor", "scales": [4, 6], "orientations": 2},
        {"bank": "dog", "scales": 1, "orientations": 3, "orientation_map": True},
        {"bank": "hmax", "c1": 1},
    ],
)
def test_a_kept_bank_equals_one_in_tiles(device, options):
    plane = SCENE[:50, :41].astype("f4")
    tiled = cubelens._native.filter_tiles(device, plane, None, cubelens._keywords.as_json(options))
    assert distance(cubelens.filter(plane, device=device, **options), tiled) < 1e-6


def test_a_spectrum_is_numpys(device):
    expected = np.fft.fftshift(np.log1p(np.abs(np.fft.fft2(SCENE[:30, :45])) ** 2))
    assert distance(cubelens.spectrum(SCENE[:30, :45], device=device), expected) < 1e-4


def test_a_shift_is_found_by_phase_and_by_features(device):
    first, second = SCENE[7:135, :128], SCENE[:128, 12:140]
    assert cubelens.register(first, second, device=device).shift == pytest.approx((7, -12), abs=0.1)
    found = cubelens.match(first, second, ratio=0.7, no_double=True, device=device)
    assert found.homography == pytest.approx(np.array([[1, 0, -12], [0, 1, 7], [0, 0, 1]]), abs=0.2)
    assert np.abs(np.diff(found.points[found.inliers], axis=1) - [-12, 7]).max() < 3
    features = [cubelens.sift(each, double=False, device=device) for each in (first, second)]
    assert np.array_equal(cubelens.match(*features, ratio=0.7, device=device).pairs, found.pairs)
    masked = cubelens.sift(first, mask=np.indices((128, 128))[1] > 63, double=False, device=device)
    assert masked.keypoints[:, 0].min() > 63


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_features_are_the_same_from_a_view_and_from_the_device(device, dtype):
    view = SCENE.astype(dtype)[::-1, 3:120].T
    found = cubelens.sift(view, device=device)
    expected = cubelens.sift(cubelens.asarray(view, device=device))
    assert len(found.keypoints) > 20 and np.array_equal(found.keypoints, expected.keypoints)
    assert np.array_equal(found.descriptors, expected.descriptors)


def test_a_volume_with_holes_is_blurred(device):
    x = rng.random((2, 7, 12, 13))
    x[1, 3, 4, 5] = np.nan
    sums = [
        ndimage.gaussian_filter(each, (0, 1, 2, 1))
        for each in (np.nan_to_num(x), 1.0 * np.isfinite(x))
    ]
    filled = cubelens.blur(x, (1, 2, 1), ignore_nan=True, device=device)
    assert distance(filled, sums[0] / sums[1]) < 1e-5


def test_a_stack_loses_its_drift(device):
    stack = np.array([SCENE[2 * page : 2 * page + 128, page : page + 128] for page in range(5)])
    drift = cubelens.register(stack, to="mean", device=device)
    assert drift.sure.all() and drift.shifts[4] == pytest.approx((8, 4), abs=0.1)
    aligned = cubelens.shift(stack, drift.shifts, device=device)
    assert distance(aligned[4, 10:, 6:], stack[0, 10:, 6:]) < 0.01
    warped = cubelens.warp(stack[4], [[1, 0, 4], [0, 1, 8], [0, 0, 1]], (128, 128), device=device)
    assert distance(warped[10:, 6:], stack[0, 10:, 6:]) < 1e-5


@pytest.mark.parametrize("channels", [2, 4])
def test_no_result_depends_on_a_hidden_colour(device, channels):
    picture = np.stack([SCENE[:40, :50]] * channels, -1)
    picture[:, :20, -1] = 0
    other = picture.copy()
    other[:, :20, :-1] = 7
    for call in (
        lambda it: cubelens.edges(it, 2, device=device),
        lambda it: cubelens.spectrum(it, device=device),
        lambda it: cubelens.filter(it, [0.5, 0.5], device=device),
        lambda it: cubelens.filter(it, [[1], [-1]], device=device),
        lambda it: cubelens.shift(it, (0.5, 1.5), device=device),
        lambda it: cubelens.warp(it, np.diag([1.1, 1.1, 1]), (30, 40), device=device),
    ):
        assert np.array_equal(call(picture), call(other)) and call(picture).any()


def test_a_nan_on_the_device_spoils_only_what_the_kernel_reaches(device):
    x = rng.random((60, 70), "f4")
    x[20, 30] = np.nan
    blurred = cubelens.blur(cubelens.asarray(x, device=device), 2, method="fft")
    np.testing.assert_allclose(np.asarray(blurred), ndimage.gaussian_filter(x, 2), atol=1e-5)
