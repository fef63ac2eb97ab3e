//! Where a reconstruction's slices go.

#[cfg(not(target_family = "wasm"))]
mod claim;
#[cfg(not(target_family = "wasm"))]
mod file;
#[cfg(not(target_family = "wasm"))]
mod folder;
#[cfg(not(target_family = "wasm"))]
mod mrc;
#[cfg(not(target_family = "wasm"))]
mod reader;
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
pub use reader::Volume;
#[cfg(not(target_family = "wasm"))]
pub use writer::VolumeWriter;

use crate::SampleType;

pub(crate) const SOFTWARE: &str = concat!("cubelens ", env!("CARGO_PKG_VERSION"));

/// All that a file says of a volume beside its values.
#[derive(Clone, Debug, Default)]
pub struct VolumeInfo {
    /// Slices, height and width.
    pub shape: [usize; 3],
    /// If it is a series, how many volumes of that shape follow each other.
    pub steps: Option<usize>,
    /// The seconds of each step, or none if those are unknown.
    pub times: Vec<f64>,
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

    /// The slices of all its steps.
    pub fn slice_count(&self) -> usize {
        self.shape[0].saturating_mul(self.steps.unwrap_or(1))
    }

    /// Its shape, after the steps if it has them.
    pub fn axes(&self) -> Vec<usize> {
        self.steps.into_iter().chain(self.shape).collect()
    }

    /// The seconds from one step to the next, on average.
    fn interval(&self) -> Option<f64> {
        let [first, .., last] = self.times[..] else { return None };
        Some((last - first) / (self.times.len() - 1) as f64).filter(|&seconds| seconds > 0.0)
    }

    /// All of its TIFF file but the slices, which follow.
    pub fn tiff_header(&self) -> crate::Result<Vec<u8>> {
        crate::error::At::at(tiff::header(self, false), "the volume".as_ref())
    }

    fn bytes(&self) -> u64 {
        (self.slice_bytes() as u64).saturating_mul(self.slice_count() as u64)
    }
}
