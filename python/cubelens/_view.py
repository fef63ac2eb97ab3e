"""Opens the viewer of `cubelens view` for a notebook."""

import os
from typing import Any

import numpy as np

from . import _native
from ._arrays import DeviceLike, device_for, operand
from ._errors import bad_input
from ._geometry import Geometry
from ._keywords import as_json
from ._scans import PathLike, Scan, array_files, name_of, recon_keywords, resolve, with_config
from ._watch import Watch


def view(
    subject: Any,
    *,
    as_volume: bool | None = None,
    height: int = 760,
    device: DeviceLike = None,
    overwrite: bool = False,
    config: PathLike | None = None,
    geometry: Geometry | None = None,
    **options: Any,
) -> Any:
    """Shows a scan or a volume in a notebook's cell, with the work done by the notebook's kernel.

    It takes a path, a `Scan` or an array. A scan takes the keywords of `reconstruct`, from which the
    form starts. An array of three axes is a volume unless such a keyword is given, and a file is one
    if cubelens has written it. `as_volume` overrules both. `height` is the cell's, in pixels.

    It needs the extra `notebook`, and gives a widget. An array is read where it lies, so leave it
    unchanged until the widget's `close`.
    """
    try:
        from ._widget import Viewer
    except ModuleNotFoundError as cause:
        raise ImportError("cubelens.view needs: pip install 'cubelens[notebook]'") from cause
    options = options if geometry is None else geometry._added_to(options)
    options = options if config is None else with_config(config, options)
    is_path = isinstance(subject, str | os.PathLike)
    if as_volume is None:
        is_stack = not is_path and not isinstance(subject, Scan) and np.ndim(subject) == 3
        as_volume = _native.is_volume(subject) if is_path else is_stack and not options
    inputs = array_files(subject, options) + ([] if config is None else [os.fspath(config)])
    watch = Watch(device_for(device, subject), overwrite=overwrite, inputs=inputs)
    if not as_volume:
        scan = resolve(subject, options)
        keywords = recon_keywords(scan, options)
        engine = _native.Viewer.of_scan(watch, scan, name_of(subject), keywords)
    elif is_path:
        engine = _native.Viewer.of_file(watch, subject, as_json(options))
    else:
        slices = np.asarray(operand(subject, "the volume"))
        if slices.ndim not in (2, 3):
            raise bad_input(f"the volume's shape is {slices.shape}, not (slices, height, width)")
        slices = slices if slices.ndim == 3 else slices[None]
        engine = _native.Viewer.of_slices(watch, slices, as_json(options))
    return Viewer(engine, height)
