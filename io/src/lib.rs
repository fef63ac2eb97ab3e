//! Pictures, arrays and scans on disk, for [`cubelens`](https://docs.rs/cubelens).
//!
//! The extension of a path chooses its format, in any letter case. Samples keep their stored
//! values. Every error names its file, and an output appears whole or not at all.

#[cfg(not(target_family = "wasm"))]
mod array;
#[cfg(target_family = "wasm")]
mod blob;
#[cfg(not(target_family = "wasm"))]
pub mod colmap;
mod error;
mod features;
mod folder;
mod format;
mod hdf5;
mod input;
mod npy;
#[cfg(not(target_family = "wasm"))]
mod output;
mod picture;
mod samples;
mod scan;
mod view;
#[cfg(not(target_family = "wasm"))]
mod volume;

#[cfg(not(target_family = "wasm"))]
pub use array::Numbers;
pub use error::{Error, Result};
pub use features::FeatureFormat;
#[cfg(not(target_family = "wasm"))]
pub use folder::pictures_in;
#[cfg(not(target_family = "wasm"))]
pub use hdf5::write_dxchange;
pub use picture::Picture;
pub use samples::{SampleType, Samples, SamplesMut};
#[cfg(not(target_family = "wasm"))]
pub use scan::read_angles;
pub use scan::{Field, Scan, ScanOptions, SliceSink, Stack};
pub use view::scale_for_viewing;
#[cfg(not(target_family = "wasm"))]
pub use volume::{SliceFolder, VolumeFile};
