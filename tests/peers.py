"""Times cuFFT, CuPy, PyTorch and OpenCV on the cases of `cubelens bench`, and prints the ratios.

Run it on a machine with an NVIDIA GPU and those libraries:

    python3 tests/peers.py target/release/cubelens [PHOTO...]
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from typing import Any

import cupy
import cupyx.scipy.ndimage
import cv2
import torch

POINTS = 1 << 26

Run = Callable[[], object]
Peers = Iterator[tuple[str, Run]]


def median_milliseconds(run: Run) -> float:
    """As `cubelens bench` does: the median over synchronised batches of about 20 ms, once warm."""

    def batch(runs: int) -> float:
        start = time.perf_counter()
        for _ in range(runs):
            run()
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / runs

    once = min(batch(1) for _ in range(5))
    runs = max(1, min(200, int(0.02 / once)))
    return 1e3 * statistics.median(batch(runs) for _ in range(15))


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


def sift(photo: str) -> Peers:
    picture, extractor = cv2.imread(photo, cv2.IMREAD_GRAYSCALE), cv2.SIFT_create()
    yield f"OpenCV {cv2.__version__}", lambda: extractor.detectAndCompute(picture, None)


def cases() -> dict[str, Peers]:
    """Generators, so that a case holds its arrays only while it is timed."""
    return {
        **{f"fft-{length}": rows(length) for length in (256, 1000, 4096, 8192, 1021)},
        "fft-long": rows(1 << 20),
        "fft-2048x2048": pictures(2048, 2048),
        "fft-1080x1920": pictures(1080, 1920),
        "complex-mul": products(),
        "periodic-blur": periodic_blur(),
        **{f"gaussian-{sigma}": gaussian(sigma) for sigma in (2, 8)},
        **{f"bank-{size}": bank(size) for size in (11, 31)},
        "neighbours": neighbours(),
    }


def bench(cubelens: str, *arguments: str) -> Any:
    command = [cubelens, "bench", *arguments, "--backend", "cuda", "--json"]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare cubelens with its peers on CUDA.")
    parser.add_argument("cubelens", help="the binary to time")
    parser.add_argument("photos", nargs="*", help="8-bit pictures to time SIFT on")
    arguments, chosen = parser.parse_args(), cases()
    report = bench(arguments.cubelens, *chosen)
    ours = {case["name"]: case.get("milliseconds") for case in report["cases"]}
    for photo in arguments.photos:
        (case,) = bench(arguments.cubelens, "sift", "--picture", photo)["cases"]
        chosen[f"sift {photo}"], ours[f"sift {photo}"] = sift(photo), case.get("milliseconds")

    torch.backends.cudnn.benchmark = True
    print(f"{report['device']}, CuPy {cupy.__version__}, PyTorch {torch.__version__}\n")
    print("| Case | cubelens | Peers | Best peer / ours |\n|---|---|---|---|")
    for name, peers in chosen.items():
        if ours[name] is None:
            print(f"| `{name}` | too large for the device | | |")
            continue
        times = {peer: median_milliseconds(run) for peer, run in peers}
        listed = ", ".join(f"{peer} {value:.3f}" for peer, value in times.items())
        ratio = min(times.values()) / ours[name]
        print(f"| `{name}` | {ours[name]:.3f} | {listed} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
