//! `cubelens._native`: the library's calls on arrays that the package's Python has put in order.

mod array;
mod call;
mod corrections;
mod device;
mod dlpack;
mod features;
mod fourier;
mod frames;
mod keywords;
mod pictures;
mod projector;
mod scan;
mod view;
mod volumes;
mod watch;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::array::{
        Array, copy, download_into, floats, into_numpy, lend, norm, permute, reshape,
    };
    #[pymodule_export]
    use crate::call::clear_cache;
    #[pymodule_export]
    use crate::corrections::{
        minus_log, normalize, paganin, remove_beam_hardening, remove_rings, remove_zingers,
    };
    #[pymodule_export]
    use crate::device::{Device, cuda_stream, device_of_rank, devices, finish, part_bytes};
    #[pymodule_export]
    use crate::dlpack::from_dlpack;
    #[pymodule_export]
    use crate::features::{correspond, sift};
    #[pymodule_export]
    use crate::fourier::{resize, transform};
    #[pymodule_export]
    use crate::pictures::{
        Drift, blur, blur_tiles, filter, filter_channels, filter_tiles, grey, kernel, picture_axes,
        register, shift, shift_channels, spectrum, warp, warp_channels,
    };
    #[pymodule_export]
    use crate::projector::{Projector, describe_geometry};
    #[pymodule_export]
    use crate::scan::{Scan, read_config, source_keywords};
    #[pymodule_export]
    use crate::view::{Viewer, is_volume, page_files};
    #[pymodule_export]
    use crate::volumes::{register_volumes, stitch};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and gives its exit status.
    #[pyfunction]
    fn main(py: Python, words: Vec<OsString>) -> u8 {
        py.detach(|| cubelens_cli::main(words))
    }

    /// NVIDIA's wheel of NVRTC is among the interpreter's packages.
    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        let entries = module.py().import("sys")?.getattr("path")?.try_iter()?;
        cubelens_backends::add_package_folders(
            entries.filter_map(|entry| entry.ok()?.extract::<PathBuf>().ok()),
        );
        Ok(())
    }
}
