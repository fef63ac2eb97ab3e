import gc

import numpy as np
import pytest
from conftest import distance
from scipy import ndimage

import cubelens

X = np.random.default_rng(1).random((30, 20), "f4")


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4", "c8"])
def test_a_capsule_goes_both_ways_and_outlives_its_array(device, dtype):
    values = (200 * X).astype(dtype)
    array = cubelens._native.from_dlpack(device, values.__dlpack__())
    assert array.shape == values.shape and array.dtype == dtype
    array.__dlpack__()
    taken = np.from_dlpack(array, device="cpu")
    del array
    gc.collect()
    assert np.array_equal(taken, values)


def test_a_capsule_that_cannot_be_taken_is_refused():
    for values, cause in (X.T, "contiguous"), (X.astype("f8"), "float32"), (X[:0], "empty"):
        with pytest.raises(ValueError, match=cause):
            cubelens._native.from_dlpack(cubelens.Device("cpu"), values.__dlpack__())


def test_an_array_on_another_device_is_refused(device):
    other = "wgpu" if device.backend == "cpu" else "cpu"
    with pytest.raises(ValueError, match=f"is to be on {other}"):
        cubelens.blur(cubelens.asarray(X, device=device), 1, device=other)


@pytest.mark.parametrize("library", ["cupy", "torch"])
def test_a_cuda_array_of_any_strides_from_a_busy_stream(device, library):
    if device.backend != "cuda":
        pytest.skip("only CUDA arrays come by DLPack")
    xp = pytest.importorskip(library)
    where = {"device": "cuda"} if library == "torch" else {}
    stream = xp.cuda.stream(xp.cuda.Stream()) if where else xp.cuda.Stream(non_blocking=True)
    with stream:
        source, busy = xp.asarray(X.astype("f8"), **where), xp.zeros(1 << 26, **where)
        for gain in 1, 2, 3:
            late = gain * source + sum(busy.max() for _ in range(100))
            taken = xp.from_dlpack(cubelens.blur(late.T[::2], 2))
            cubelens.blur(source, 1)
            expected = gain * ndimage.gaussian_filter(X.T[::2], 2)
            assert distance(np.array(taken.tolist()), expected) < 1e-5


def test_a_cuda_array_is_read_where_it_lies_and_may_change_once_the_call_has_returned(device):
    if device.backend != "cuda":
        pytest.skip("only CUDA arrays come by DLPack")
    torch = pytest.importorskip("torch")
    values = torch.ones(4096, 4096, device="cuda")
    borrowed = cubelens._native.from_dlpack(device, values.__dlpack__())
    assert torch.from_dlpack(borrowed).data_ptr() == values.data_ptr()
    kept = cubelens.asarray(values)
    # The second does not begin at a multiple of 16 bytes.
    results = [cubelens.blur(part, 30) for part in (values, values.ravel()[1:10].reshape(3, 3))]
    values.zero_()
    torch.cuda.synchronize()
    assert all(np.allclose(result.numpy(), 1, atol=1e-4) for result in [kept, *results])
