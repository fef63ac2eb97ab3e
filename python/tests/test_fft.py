import numpy as np
import pytest
from conftest import distance
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import fft

import cubelens


@st.composite
def transforms(draw):
    shape = draw(st.lists(st.integers(2, 6), min_size=1, max_size=5))
    axes = draw(st.permutations(range(len(shape))))[: draw(st.integers(1, len(shape)))]
    lengths = draw(st.none() | st.tuples(*(st.integers(1, 8) for _ in axes)))
    norm = draw(st.sampled_from([None, "backward", "ortho", "forward"]))
    name = draw(st.sampled_from(["fftn", "ifftn", "rfftn", "irfftn"]))
    return name, shape, {"s": lengths, "axes": axes, "norm": norm}


def check(transform, is_real, device):
    name, shape, options = transform
    x = np.random.default_rng(1).normal(size=(*shape, 2)).astype("f4").view("c8")[..., 0]
    x = x.real if is_real or name == "rfftn" else x
    expected = getattr(fft, name)(x, **options)
    ours = getattr(cubelens.fft, name)(x, **options, device=device)
    assert ours.dtype == expected.dtype and distance(ours, expected) < 2e-6


@settings(max_examples=200)
@given(transforms(), st.booleans())
def test_any_axes_lengths_and_norm_are_scipys(transform, is_real):
    check(transform, is_real, "cpu")


@settings(max_examples=5)
@given(transform=transforms(), is_real=st.booleans())
def test_on_each_device(device, transform, is_real):
    check(transform, is_real, device)


def test_an_array_stays_on_its_device(device):
    x = np.random.default_rng(2).random((6, 10), "f4")
    back = cubelens.fft.irfft(cubelens.fft.rfft(cubelens.asarray(x, device=device), axis=0), axis=0)
    assert isinstance(back, cubelens.Array) and distance(back.numpy(), x) < 1e-6


def test_scipy_keeps_what_is_declined():
    x = np.random.default_rng(3).random((12, 10))
    single = x.astype("f4")
    with fft.set_backend(cubelens.fft, only=True):
        assert np.array_equal(
            fft.fft2(single, None, (1, 0)), cubelens.fft.fft2(single, axes=(1, 0))
        )
        for call in lambda: fft.fft(x), lambda: fft.fft([1, 2]), lambda: fft.dct(single):
            pytest.raises(NotImplementedError, call)
