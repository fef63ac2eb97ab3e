//! The corrections of frames and sinograms, with one public plan for each.

mod binning;
pub(super) mod dose;
mod flat_field;
mod half_acquisition;
mod hardening;
mod paganin;
mod references;
mod resample;
mod rings;
mod tilt;

pub use crate::zingers::ZingerRemoval;
pub use binning::Binning;
pub use dose::DoseNormalization;
pub use flat_field::Correction;
pub use half_acquisition::HalfAcquisition;
pub use hardening::BeamHardening;
pub use paganin::{Paganin, Propagation};
pub use references::{FlatMethod, mean_frame, median_frame};
pub use rings::{RingMethod, RingOptions, RingRemoval};
pub use tilt::TiltCorrection;

/// What the pipeline needs to run the steps on parts of a scan, in buffers of its own.
#[cfg(feature = "io")]
pub(super) mod parts {
    pub use super::flat_field::{Drift, Fields, Frames, MASKED};
    pub use super::paganin::{COPIES as PAGANIN_COPIES, padded};
    pub use super::resample::Resampling;
    pub use super::rings::Shape as RingShape;
}
