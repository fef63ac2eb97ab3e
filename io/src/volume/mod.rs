//! Where a reconstruction's slices go.

#[cfg(not(target_family = "wasm"))]
mod claim;
#[cfg(not(target_family = "wasm"))]
mod file;
#[cfg(not(target_family = "wasm"))]
mod folder;
#[cfg(not(target_family = "wasm"))]
mod mrc;
mod tiff;
#[cfg(not(target_family = "wasm"))]
mod writer;
#[cfg(not(target_family = "wasm"))]
pub mod zarr;

#[cfg(not(target_family = "wasm"))]
pub use claim::Claim;
#[cfg(not(target_family = "wasm"))]
pub use file::VolumeFile;
#[cfg(not(target_family = "wasm"))]
pub use folder::{Entry, SliceFolder};
#[cfg(not(target_family = "wasm"))]
pub use writer::VolumeWriter;

use crate::SampleType;

pub(crate) const SOFTWARE: &str = concat!("cubelens ", env!("CARGO_PKG_VERSION"));

/// All that a file says of a volume beside its values.
#[derive(Clone, Debug, Default)]
pub struct VolumeInfo {
    /// Slices, height and width.
    pub shape: [usize; 3],
    /// Its one slice is stored with two axes, where a format can do that.
    pub is_lone_slice: bool,
    /// What its values are stored as.
    pub sample_type: SampleType,
    /// The values that the least and the greatest whole number stand for.
    pub window: Option<[f64; 2]>,
    /// In µm, along the same axes.
    pub voxel_size: Option<[f64; 3]>,
    /// If its slices are projections, their angles, which only HDF5 keeps.
    pub degrees: Vec<f64>,
    /// How it was made.
    pub parameters: String,
}

impl VolumeInfo {
    /// The size of one slice.
    pub fn slice_bytes(&self) -> usize {
        self.shape[1].saturating_mul(self.shape[2]).saturating_mul(self.sample_type.bytes())
    }

    /// All of its TIFF file but the slices, which follow.
    #[cfg(target_family = "wasm")]
    pub fn tiff_header(&self) -> crate::Result<Vec<u8>> {
        crate::error::At::at(tiff::header(self, false), "the volume".as_ref())
    }

    fn bytes(&self) -> u64 {
        (self.slice_bytes() as u64).saturating_mul(self.shape[0] as u64)
    }
}
