"""What cuFFT, CuPy and PyTorch do for each case of `cubelens bench`."""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import cupyx.scipy.ndimage
import torch

POINTS = 1 << 26
VERSIONS = f"CuPy {cupy.__version__}, PyTorch {torch.__version__}"

Peers = Iterator[tuple[str, Callable[[], object]]]

torch.backends.cudnn.benchmark = True


def wait() -> None:
    torch.cuda.synchronize()


def noise(*shape: int, is_complex: bool = False) -> tuple[Any, Any]:
    """The same random values as a CuPy array and as a tensor."""
    tensor = torch.randn(shape, device="cuda", dtype=torch.complex64 if is_complex else None)
    return cupy.asarray(tensor), tensor


def rows(length: int) -> Peers:
    array, tensor = noise(POINTS // length, length, is_complex=True)
    cufft, output = cupy.cuda.cufft, cupy.empty_like(array)
    plan = cufft.Plan1d(length, cufft.CUFFT_C2C, len(array))
    yield "cuFFT", lambda: plan.fft(array, output, cufft.CUFFT_FORWARD)
    yield "PyTorch", lambda: torch.fft.fft(tensor)


def pictures(height: int, width: int) -> Peers:
    array, tensor = noise(16, height, width, is_complex=True)
    yield "CuPy", lambda: cupy.fft.fft2(array)
    yield "PyTorch", lambda: torch.fft.fft2(tensor)


def products() -> Peers:
    (a, x), (b, y), (c, z) = (noise(POINTS, is_complex=True) for _ in range(3))
    yield "CuPy", lambda: cupy.multiply(a, b, out=c)
    yield "PyTorch", lambda: torch.mul(x, y, out=z)


def periodic_blur() -> Peers:
    (array, tensor), (gain, gains) = noise(3, 4096, 4096), noise(4096, 2049)
    yield "CuPy", lambda: cupy.fft.irfft2(cupy.fft.rfft2(array) * gain)
    yield "PyTorch", lambda: torch.fft.irfft2(torch.fft.rfft2(tensor) * gains)


def gaussian(sigma: float) -> Peers:
    array, _ = noise(4096, 4096)
    yield "CuPy", lambda: cupyx.scipy.ndimage.gaussian_filter(array, sigma)


def bank(size: int) -> Peers:
    """The peers pad with zeros, and CuPy is given the filters' spectra."""
    (array, tensor), (taps, weights) = noise(2048, 2048), noise(32, 1, size, size)
    padded = (2160, 2160)
    gains = cupy.fft.rfft2(taps[:, 0], padded)
    convolve = torch.nn.functional.conv2d
    yield "cuDNN", lambda: convolve(tensor[None, None], weights, padding=size // 2)
    yield "CuPy FFT", lambda: cupy.fft.irfft2(cupy.fft.rfft2(array, padded) * gains, padded)


def neighbours() -> Peers:
    (_, queries), (_, candidates) = noise(8192, 128), noise(8192, 128)
    yield "PyTorch", lambda: torch.cdist(queries, candidates).topk(2, largest=False)
