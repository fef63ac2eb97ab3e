//! Scans in HDF5 files.

mod dataset;
mod dxchange;
mod links;
mod scan;
mod survey;

pub(crate) use dxchange::create_volume;
pub use dxchange::write_dxchange;
pub(crate) use scan::open_scan;
