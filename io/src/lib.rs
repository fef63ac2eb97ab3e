//! Pictures, arrays and scans on disk.
//!
//! This crate is a part of [`cubelens`](https://docs.rs/cubelens) and serves its front ends too:
//! it makes no promise of stability. Use `cubelens::io`, which does.

#[cfg(not(target_family = "wasm"))]
mod array;
#[cfg(target_family = "wasm")]
mod blob;
#[cfg(all(feature = "colmap", not(target_family = "wasm")))]
pub mod colmap;
mod error;
mod features;
mod folder;
pub mod format;
#[cfg(not(target_family = "wasm"))]
mod guard;
mod hdf5;
mod input;
mod npy;
#[cfg(not(target_family = "wasm"))]
mod output;
#[cfg(not(target_family = "wasm"))]
mod ownership;
mod picture;
mod raw;
mod runs;
mod samples;
mod scan;
mod stamps;
mod view;
mod volume;

#[cfg(not(target_family = "wasm"))]
pub use array::{Numbers, NumbersFile, write_table};
#[cfg(target_family = "wasm")]
pub use blob::mount;
pub use error::{Error, Result};
pub use features::FeatureFormat;
#[cfg(not(target_family = "wasm"))]
pub use folder::pictures_in;
#[cfg(not(target_family = "wasm"))]
pub use guard::Guard;
#[cfg(not(target_family = "wasm"))]
pub use hdf5::{PHANTOM_DARK, PHANTOM_FLAT, write_dxchange};
#[cfg(not(target_family = "wasm"))]
pub use output::{abandon_outputs, create_folder, write_text};
#[cfg(target_family = "wasm")]
pub use picture::picture_of_file;
pub use picture::{PageAxis, Picture, PictureFile, drawing, sheets};
#[cfg(not(target_family = "wasm"))]
pub use picture::{PageWriter, panels};
pub use runs::name_runs;
#[cfg(not(target_family = "wasm"))]
pub use samples::values_in;
pub use samples::{SampleType, Samples, SamplesMut, samples_in};
pub use scan::{
    Cone, Field, Missing, Poses, Role, Scan, ScanOptions, SliceSink, Stack, fix_shapes,
    read_angles, read_table, sink_fn, span_of,
};
#[cfg(target_family = "wasm")]
pub use scan::{Gathered, gather};
pub use scan::{concatenate, keep_latest, keep_rows, select_frames, upside_down};
pub use stamps::Stamps;
use view::scale_for_viewing;
pub use volume::VolumeInfo;
#[cfg(not(target_family = "wasm"))]
pub use volume::{Claim, Entry, SliceFolder, Volume, VolumeFile, VolumeWriter, zarr};
