"""Arrays that are read where they lie."""

import numpy as np
import pytest

import cubelens
import cubelens.fft


@pytest.mark.parametrize(
    "call",
    [
        lambda values, device: cubelens.asarray(values, device=device),
        lambda values, device: cubelens.blur(values, sigma=0, device=device),
        lambda values, device: cubelens.fft.fft(values[:, :1].astype("c8"), device=device),
    ],
)
def test_a_result_outlasts_a_change_of_its_input(call, device):
    values = np.random.default_rng(1).random((20, 30), np.float32)
    before, result = values.copy(), call(values, device)
    assert np.array_equal(values, before)
    values[:] = 0
    result = np.asarray(result)
    assert np.allclose(result, before[:, : result.shape[1]]) and result.flags.writeable


def test_a_cone_beam_on_the_device_has_the_bits_of_one_on_the_host(device):
    scan = np.random.default_rng(2).random((70, 36, 40), np.float32)
    options = {"source_to_axis": 90, "source_to_detector": 180, "pixel_size": 2000, "circle": 0.9}
    options |= {"angles": np.arange(70) * 360 / 70, "center": 19.2, "device": device}
    volume = cubelens.reconstruct(cubelens.asarray(scan, device=device), **options)
    assert np.array_equal(volume.numpy(), cubelens.reconstruct(scan, **options))
