//! Pictures, scans, volumes and features on disk.
//!
//! The extension of a path chooses its format, in any letter case. Samples keep their stored
//! values. Every error names its file, and an output appears whole or not at all, and
//! is on the disk once it has. Writing replaces what is there; a [`Guard`] tells whether it should.
//!
//! ```
//! use cubelens::io::Picture;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("ramp.tif");
//! let ramp = ndarray::Array4::from_shape_fn((1, 20, 30, 1), |(_, _, x, _)| x as f32);
//! Picture::from_values(ramp).save(&path)?;
//! assert_eq!(Picture::open(&path)?.grey()[(0, 5, 7)], 7.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// The front ends use more of these than is stable.
#[doc(hidden)]
pub mod edits;
#[cfg(not(target_family = "wasm"))]
#[doc(hidden)]
pub mod pages;
mod photo;

pub use cubelens_io::{
    Cone, Error, FeatureFormat, Field, Missing, Picture, Poses, Result, Role, SampleType, Samples,
    SamplesMut, Scan, ScanOptions, SliceSink, Stack, sink_fn,
};
#[cfg(not(target_family = "wasm"))]
pub use cubelens_io::{Guard, SliceFolder, Volume, VolumeFile, VolumeInfo, read_angles};
#[cfg(not(target_family = "wasm"))]
pub use pages::map_pages;
pub use photo::Photo;
