"""What SciPy, scikit-image, OpenCV and RTK do for each case of `cubelens bench`, on all cores."""

import os
from collections.abc import Callable, Iterator
from typing import Any

import cv2
import numpy
import scipy
import skimage

POINTS = 1 << 26
VERSIONS = (
    f"SciPy {scipy.__version__}, scikit-image {skimage.__version__}, OpenCV {cv2.__version__}"
)
CORES = len(os.sched_getaffinity(0))

Peers = Iterator[tuple[str, Callable[[], object]]]


def wait() -> None:
    """Every call has ended when it returns."""


def noise(*shape: int, is_complex: bool = False) -> Any:
    random = numpy.random.default_rng(0)
    if is_complex:
        return random.random((*shape, 2), numpy.float32).view(numpy.complex64)[..., 0]
    return random.random(shape, numpy.float32)


def recon(side: int) -> Peers:
    sinogram = noise(side, side)
    yield "scikit-image", lambda: skimage.transform.iradon(sinogram)


def cone(side: int) -> Peers:
    """The source is two sides from the axis, and the detector is on that."""
    import itk  # It is large, and only this case needs it.

    geometry = itk.RTK.ThreeDCircularProjectionGeometry.New()
    for view in range(side):
        geometry.AddProjection(2 * side, 2 * side, 360 * view / side)

    def reconstruct() -> object:
        volume, scan = (itk.image_from_array(noise(side, side, side)) for _ in range(2))
        for image in volume, scan:
            image.SetOrigin([(1 - side) / 2] * 3)
        fdk = itk.RTK.FDKConeBeamReconstructionFilter[type(scan)].New(Geometry=geometry)
        fdk.SetInput(0, volume)
        fdk.SetInput(1, scan)
        return fdk.Update()

    yield "RTK", reconstruct


def rows(length: int) -> Peers:
    array = noise(POINTS // length, length, is_complex=True)
    yield "SciPy", lambda: scipy.fft.fft(array, workers=CORES)


def pictures(height: int, width: int) -> Peers:
    array = noise(16, height, width, is_complex=True)
    yield "SciPy", lambda: scipy.fft.fft2(array, workers=CORES)


def products() -> Peers:
    a, b, c = (noise(POINTS, is_complex=True) for _ in range(3))
    yield "NumPy", lambda: numpy.multiply(a, b, out=c)


def periodic_blur() -> Peers:
    array, gain, fft = noise(3, 4096, 4096), noise(4096, 2049), scipy.fft
    yield "SciPy", lambda: fft.irfft2(fft.rfft2(array, workers=CORES) * gain, workers=CORES)


def gaussian(sigma: float) -> Peers:
    array, output, size = noise(4096, 4096), noise(4096, 4096), 2 * int(4 * sigma + 0.5) + 1
    yield "SciPy", lambda: scipy.ndimage.gaussian_filter(array, sigma, output=output)
    yield "OpenCV", lambda: cv2.GaussianBlur(array, (size, size), sigma, output)


def bank(size: int) -> Peers:
    """SciPy pads with zeros, and is given the filters' spectra."""
    array, taps, output = noise(2048, 2048), noise(32, size, size), noise(32, 2048, 2048)
    yield "OpenCV", lambda: [cv2.filter2D(array, -1, *it) for it in zip(taps, output, strict=True)]
    padded, fft = (2160, 2160), scipy.fft
    gains = fft.rfft2(taps, padded)
    yield "SciPy", lambda: fft.irfft2(fft.rfft2(array, padded) * gains, padded, workers=CORES)


def neighbours() -> Peers:
    queries, candidates = (numpy.floor(256 * it) for it in noise(2, 8192, 128))
    yield "OpenCV", lambda: cv2.BFMatcher().knnMatch(queries, candidates, k=2)
