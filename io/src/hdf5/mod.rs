//! Scans in HDF5 files.

mod dataset;
mod dxchange;

pub(crate) use dxchange::open_scan;
pub use dxchange::write_dxchange;
