//! Where a reconstruction's slices go.

mod claim;
mod file;
mod folder;
mod mrc;
mod tiff;
mod writer;
pub mod zarr;

pub use claim::Claim;
pub use file::VolumeFile;
pub use folder::SliceFolder;
pub use writer::VolumeWriter;

use crate::SampleType;

const SOFTWARE: &str = concat!("cubelens ", env!("CARGO_PKG_VERSION"));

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

    fn bytes(&self) -> u64 {
        (self.slice_bytes() as u64).saturating_mul(self.shape[0] as u64)
    }
}
