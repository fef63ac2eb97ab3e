"""Fast imaging kernels on CUDA, wgpu and the CPU: tomography, FFT, filters and SIFT.

    import cubelens
    volume = cubelens.reconstruct("scan.nxs", rows=slice(100, 108))

Keywords are the command's flags with underscores, in the same units; `cubelens recon --help` lists
them. NumPy in gives NumPy out. An array on a GPU gives an `Array`, which stays there.
"""

from . import fft as fft
from ._alignment import Drift, Registration, register, shift, stitch, warp
from ._arrays import asarray
from ._corrections import (
    minus_log,
    normalize,
    paganin,
    remove_beam_hardening,
    remove_rings,
    remove_zingers,
)
from ._errors import Error, Warning
from ._features import Features, Matches, match, sift
from ._geometry import Geometry
from ._native import VERSION as _VERSION
from ._native import Array, Device, clear_cache, devices
from ._pictures import blur, edges, filter, kernel, spectrum
from ._projector import Projector
from ._scans import (
    Center,
    Scan,
    find_beam_hardening,
    find_center,
    find_shifts,
    open_scan,
    plan,
    reconstruct,
)
from ._view import view

__version__ = _VERSION

__all__ = [
    "Array",
    "Center",
    "Device",
    "Drift",
    "Error",
    "Features",
    "Geometry",
    "Matches",
    "Projector",
    "Registration",
    "Scan",
    "Warning",
    "asarray",
    "blur",
    "clear_cache",
    "devices",
    "edges",
    "filter",
    "find_beam_hardening",
    "find_center",
    "find_shifts",
    "kernel",
    "match",
    "minus_log",
    "normalize",
    "open_scan",
    "paganin",
    "plan",
    "reconstruct",
    "register",
    "remove_beam_hardening",
    "remove_rings",
    "remove_zingers",
    "shift",
    "sift",
    "spectrum",
    "stitch",
    "view",
    "warp",
]
