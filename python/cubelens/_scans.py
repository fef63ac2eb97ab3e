"""Tomographic scans, their centres and their volumes."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arrays import DeviceLike, device_for, operand, reshaped
from ._errors import bad_input, bad_option, warn_of
from ._geometry import Geometry
from ._keywords import angles_as_keyword, as_json, ends_of
from ._native import Array, Device
from ._sources import files_behind
from ._watch import Watch

PathLike: TypeAlias = str | os.PathLike[str]

_SOURCE = _native.source_keywords()
_DATASETS = ("data_path", "key_path", "angles_path")


class Scan:
    """A scan's projections with their flat, dark and angles. `open_scan` makes one.

    Frames are read only as they are asked for.
    """

    def __init__(self, native: _native.Scan, name: str | None, files: list[str]) -> None:
        self._native, self._name, self._files = native, name, files

    @property
    def shape(self) -> tuple[int, int, int]:
        """Angles, rows and columns."""
        return self._native.shape()

    @property
    def angles(self) -> NDArray[np.float64] | None:
        """In degrees. Without them, `reconstruct` fits even steps to the frames."""
        degrees = self._native.degrees()
        return None if degrees is None else np.array(degrees)

    @property
    def flat(self) -> NDArray[np.float32] | None:
        """The mean of the flats, as (rows, columns)."""
        return self._native.mean_field(True)

    @property
    def dark(self) -> NDArray[np.float32] | None:
        """The mean of the darks, as (rows, columns)."""
        return self._native.mean_field(False)

    @property
    def pixel_size(self) -> float | None:
        """In µm, if the file has it."""
        return self._native.setup()[0]

    @property
    def energy(self) -> float | None:
        """In keV, if the file has it."""
        return self._native.setup()[1]

    @property
    def distance(self) -> float | None:
        """From the sample to the detector in mm, if the file has it."""
        return self._native.setup()[2]

    def read(self, rows: slice | tuple[int, int] | None = None) -> NDArray[Any]:
        """The stored counts of these rows, or of all, as (angles, rows, columns)."""
        span = rows if isinstance(rows, slice) else slice(*(rows or [None]))
        first, end = (max(row, 0) for row in ends_of("rows", span, self.shape[1]))
        return self._native.read(Watch(Device("cpu")), (first, end))

    def __repr__(self) -> str:
        (count, rows, columns), angles = self.shape, self.angles
        kind, has_flat, has_dark = self._native.contents()
        facts = [
            f"{count} projections of {rows} × {columns} {kind}",
            "no angles" if angles is None else f"{angles[0]:g}° to {angles[-1]:g}°",
            f"{'a' if has_flat else 'no'} flat",
            f"{'a' if has_dark else 'no'} dark",
        ]
        measures = {"µm": self.pixel_size, "keV": self.energy, "mm": self.distance}
        facts += [f"{value:g} {unit}" for unit, value in measures.items() if value is not None]
        name = "" if self._name is None else f" {self._name!r}"
        return f"<cubelens.Scan{name}: {', '.join(facts)}>"


@dataclass(frozen=True)
class Center:
    """The rotation axis that `find_center` has found."""

    #: Its column in the middle row, where the first column's middle is 0.
    center: float
    #: False if it may be over a pixel off.
    sure: bool
    #: In degrees, positive where the column grows with the row, if the rows tell it.
    tilt: float | None
    #: The row of a cone beam's source, if the frames tell it.
    row: float | None = None


def name_of(scan: Any) -> str | None:
    """What its warnings call a scan. An array has no name."""
    if isinstance(scan, Scan):
        return scan._name
    return os.fsdecode(scan) if isinstance(scan, str | os.PathLike) else None


def array_files(scan: Any, options: dict[str, Any]) -> list[str]:
    """The files behind a call's arrays. The library knows those that it opens itself."""
    earlier = scan._files if isinstance(scan, Scan) else []
    return earlier + files_behind(scan, *options.values())


def _is_array(value: Any) -> bool:
    return len(getattr(value, "shape", ())) > 0


def _frames(field: Any, keyword: str, is_sinogram: bool) -> NDArray[Any]:
    """A flat or a dark as (frames, rows, columns), on the host, where it is examined."""
    values = np.asarray(operand(field, keyword))
    if values.ndim > 3:
        raise bad_option(keyword, f"its shape {values.shape} is not (frames, rows, columns)")
    if values.ndim == 2 and is_sinogram:
        return values[:, None]
    return values.reshape((1,) * (3 - values.ndim) + values.shape)


def _skipped(skip: Any) -> Any:
    if isinstance(skip, str):
        return skip
    parts = skip if isinstance(skip, Iterable) else [skip]
    return [
        slice(part, part + 1 or None) if isinstance(part, int | np.integer) else part
        for part in parts
    ]


def _unchanged(scan: Any, source: dict[str, Any]) -> _native.Scan:
    """A scan as it is stored or given."""
    if isinstance(scan, str | os.PathLike):
        named = {key: source.get(key) for key in _DATASETS}
        # Where others are given, the file's own angles are not read, and may be broken.
        has_views = source.keys() & {"angles", "cone_vectors", "parallel_vectors"}
        named["angles"] = [] if has_views else None
        return _native.Scan.open(scan, as_json(named))
    for keyword in _DATASETS:
        if keyword in source:
            raise bad_option(keyword, "only an HDF5 file has datasets to name")
    if isinstance(scan, Scan):
        return scan._native
    values = operand(scan, "the scan")
    if len(values.shape) == 4:
        steps, views, *frame = values.shape
        return _unchanged(reshaped(values, (steps * views, *frame)), {}).in_steps_of(views)
    if len(values.shape) not in (2, 3):
        shapes = "(angles, rows, columns), (angles, columns) or (steps, angles, rows, columns)"
        raise bad_input(f"the scan's shape is {values.shape}, not {shapes}")
    if isinstance(values, Array):
        return _native.Scan.of_device(values)
    return _native.Scan.of_host(values[:, None] if values.ndim == 2 else values, values.ndim == 2)


def take_source(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the keywords that say how a scan is opened."""
    return {key: value for key in _SOURCE if (value := options.pop(key, None)) is not None}


def resolve(scan: Any, options: dict[str, Any]) -> _native.Scan:
    """Opens a path, a `Scan` or an array, and takes the keywords of that out of `options`."""
    source = take_source(options)
    if "angles" in source and "angles_path" in source:
        raise bad_option("angles_path", "give either it or `angles`")
    native = _unchanged(scan, source)
    if not source:
        return native
    flat, dark = (
        _frames(source.pop(key), key, native.is_sinogram()) if _is_array(source.get(key)) else None
        for key in ("flat", "dark")
    )
    if "angles" in source:
        source["angles"] = angles_as_keyword(source["angles"])
    # As JSON, a list of angles would take longer than a few slices do.
    is_list = isinstance(source.get("angles"), np.ndarray) and np.isfinite(source["angles"]).all()
    degrees = source.pop("angles").tolist() if is_list else None
    if "skip" in source:
        source["skip"] = _skipped(source["skip"])
    count, _, width = native.shape()
    keywords = as_json(source, projections=count, skip=count, columns=width)
    return native.apply(keywords, flat, dark, degrees)


def open_scan(path: PathLike, *, device: DeviceLike = None, **options: Any) -> Scan:
    """Opens DXchange, NeXus, a scanner's file, a folder of frames, `.npy`, TIFF, FITS or MRC.

    `flat` and `dark` (a number, a path or an array) and `angles` (degrees, a pair as their range, or
    a path) replace the scan's own. `projections`, `skip` and `columns` choose among its frames, and
    `data_path` names an HDF5 dataset. No device is needed for this.
    """
    files = array_files(path, options)
    native = resolve(path, options)
    # This refuses any other keyword, and keeps those so far out of a later `save_config`.
    return Scan(native.apply(as_json(options)), name_of(path), files)


def find_center(
    scan: Any, *, device: DeviceLike = None, strict: bool = False, **options: Any
) -> Center:
    """Finds the rotation axis of a path, a `Scan` or an array, and warns if it is unsure.

    It takes the keywords of `open_scan`, `rows` to search only those, `half_acquisition`, `auto`,
    and those of a cone beam or laminography.
    """
    native = resolve(scan, options)
    watch = Watch(device_for(device, native.resident()), strict)
    found, warnings = native.find_center(watch, as_json(options, rows=native.shape()[1]))
    warn_of(warnings, name_of(scan))
    return Center(*found)


def find_shifts(
    scan: Any, *, device: DeviceLike = None, strict: bool = False, **options: Any
) -> NDArray[np.float64]:
    """The rows and the columns (views, 2) by which each frame must be moved to fit the others.

    It takes the keywords of `reconstruct`, which takes the result as `shifts`. Those of a steady
    scan are zeros.
    """
    native = resolve(scan, options)
    with closing(Watch(device_for(device, native.resident()), strict)) as watch:
        shifts, warnings = native.find_shifts(watch, recon_keywords(native, options))
    warn_of(warnings, name_of(scan))
    return np.array(shifts)


def find_beam_hardening(scan: Any, **options: Any) -> float:
    """The C with which p + C · p² makes a scan's materials most even, or 0 if they are even.

    It takes the keywords of `reconstruct`, which takes the result as `beam_hardening`.
    """
    return float(plan(scan, **options, beam_hardening="auto")["beam_hardening"])


@overload
def reconstruct(
    scan: Any,
    angles: Any = None,
    center: float | str | None = None,
    flat: Any = None,
    dark: Any = None,
    *,
    output: PathLike,
    device: DeviceLike = None,
    strict: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    config: PathLike | None = None,
    geometry: Geometry | None = None,
    **options: Any,
) -> dict[str, Any]: ...
@overload
def reconstruct(
    scan: Any,
    angles: Any = None,
    center: float | str | None = None,
    flat: Any = None,
    dark: Any = None,
    *,
    output: None = None,
    device: DeviceLike = None,
    strict: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    config: PathLike | None = None,
    geometry: Geometry | None = None,
    **options: Any,
) -> NDArray[Any] | Any: ...
def reconstruct(
    scan: Any,
    angles: Any = None,
    center: float | str | None = None,
    flat: Any = None,
    dark: Any = None,
    *,
    output: PathLike | None = None,
    device: DeviceLike = None,
    strict: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    config: PathLike | None = None,
    geometry: Geometry | None = None,
    **options: Any,
) -> Any:
    """Reconstructs a path, a `Scan`, or an array (angles, rows, columns) or (angles, columns).

    The scan is raw counts or line integrals. `angles` are degrees, and `center` is the axis's
    column; by default both are found. Values are attenuation per pixel, or cm⁻¹ with `pixel_size`
    in µm. Every other flag of `cubelens recon` is a keyword too, such as `rows`, `filter`, `bin`,
    `paganin` and `dtype`. A cone beam has `source_to_axis`, `source_to_detector` and `pixel_size`,
    and laminography `lamino_angle`.
    A `geometry` stands for all of those, and may have any trajectory.

    Each fault that the scan shows is corrected, and named on stderr. `remove_rings`,
    `remove_zingers`, `normalize_dose`, `half_acquisition`, `align` and `reverse` are decided by
    the data while they are `None`. `True` forces one and `False` forbids it, as `tilt=0` does.
    `auto=False` makes no correction unasked.

    It gives the volume (rows, N, N), or for a sinogram the slice. With `split`, or for an array
    (steps, angles, rows, columns), it gives the time series (steps, rows, N, N).

    With `output` it writes that file or folder instead, within a bounded memory, and gives the
    command's JSON report. `strict` makes an error of any warning, and `quiet` shows neither
    progress nor corrections. `config` is a TOML file of more keywords, such as `save_config`
    writes. No other thread may write to the scan's array during the call.
    """
    start = time.perf_counter()
    options |= {"angles": angles, "center": center, "flat": flat, "dark": dark}
    if geometry is not None:
        options = geometry._added_to(options)
    if config is not None:
        given: dict[str, Any] = {
            "output": output,
            "strict": strict,
            "overwrite": overwrite,
            "quiet": quiet,
        }
        options = with_config(config, options | {key: it or None for key, it in given.items()})
        output, strict, overwrite, quiet = (options.pop(key, None) or given[key] for key in given)
        named = options.pop("backend", "auto"), options.pop("device", 0)
        device = device or (None if named == ("auto", 0) else Device(*named))
    gives_report = output is not None or options.get("dry_run")
    writes = gives_report or options.get("save_config") or options.get("save_shifts")
    inputs = array_files(scan, options) if writes else []
    inputs += [] if config is None else [os.fspath(config)]
    native = resolve(scan, options)
    if geometry is not None and native.shape()[1:] != geometry.scan_shape[1:]:
        geometry._check("the scan", native.shape(), True)
    keywords = recon_keywords(native, options)
    chosen = device_for(device, native.resident())
    with closing(Watch(chosen, strict, overwrite, quiet, inputs)) as watch:
        if gives_report:
            report, warnings = native.report(watch, keywords, output or "")
        else:
            volume, warnings = native.volume(watch, keywords)
    warn_of(warnings, name_of(scan))
    if not gives_report:
        return volume
    return json.loads(report) | {
        "output": output and os.fspath(output),
        "seconds": time.perf_counter() - start,
        "backend": chosen.backend,
        "device": chosen.name,
        "warnings": [{"kind": kind, "message": message} for kind, message in warnings],
    }


def plan(scan: Any, **options: Any) -> dict[str, Any]:
    """Examines a scan, and gives the report that `reconstruct` would with the same keywords.

    It has the centre, the window and the weight, but no slice is made. With `save_config`, those are
    written to a file, and `config` then repeats them without a search.
    """
    options["dry_run"] = True
    report: dict[str, Any] = reconstruct(scan, **options)
    return report


def with_config(path: PathLike, options: dict[str, Any]) -> dict[str, Any]:
    """The keywords of a file of settings, and over them those that are given."""
    stored = json.loads(_native.read_config(path))
    merged = {key.strip("-").lower().replace("-", "_"): value for key, value in stored.items()}
    given = {key: value for key, value in options.items() if value is not None}
    if given.keys() & {"angles", "angles_path"}:
        merged |= {"angles": None, "angles_path": None}
    return merged | given


def recon_keywords(native: _native.Scan, options: dict[str, Any]) -> str:
    if isinstance(dtype := options.get("dtype"), type | np.dtype):
        options = options | {"dtype": np.dtype(dtype).name}
    volume = options.get("volume")
    height = volume[0] if isinstance(volume, tuple | list) and volume else native.shape()[1]
    if isinstance(row := options.get("rows"), int | np.integer) and -height <= row < 0:
        options = options | {"rows": row + height}
    return as_json(options, rows=height)
