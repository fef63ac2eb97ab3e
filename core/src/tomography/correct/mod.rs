//! The steps from a detector's counts to the line integrals that a [`Plan`](super::Plan) takes.
//!
//! | Step | Takes | Gives |
//! |---|---|---|
//! | [`mean_frame`], [`median_frame`] | flats or darks | one of them |
//! | [`Correction`] | counts with their flat and dark, or transmissions | transmissions, or line integrals |
//! | [`ZingerRemoval`] | counts, transmissions or line integrals | the same |
//! | [`DoseNormalization`] | line integrals | line integrals |
//! | [`TiltCorrection`] | any | the same, about an upright axis |
//! | [`Binning`] | any | the same, of larger pixels |
//! | [`Paganin`] | transmissions | transmissions |
//! | [`RingRemoval`] | line integrals | line integrals |
//! | [`HalfAcquisition`] | line integrals | line integrals on a wider detector |
//!
//! Each works on `(angles, rows, columns)` on a device. The pipeline runs them in this order, and
//! the example `steps` does so by hand.

mod binning;
pub(super) mod dose;
mod flat_field;
pub(super) mod half_acquisition;
mod paganin;
mod references;
mod resample;
mod rings;
mod tilt;
mod zingers;

pub use binning::Binning;
pub use dose::DoseNormalization;
pub use flat_field::Correction;
pub use half_acquisition::HalfAcquisition;
pub use paganin::{Paganin, Propagation};
pub use references::{mean_frame, median_frame};
pub use rings::{RingMethod, RingOptions, RingRemoval};
pub use tilt::TiltCorrection;
pub use zingers::ZingerRemoval;

/// What the pipeline needs to run the steps on parts of a scan, in buffers of its own.
#[cfg(feature = "io")]
pub(super) mod parts {
    pub use super::flat_field::{Drift, Fields, Frames};
    pub use super::half_acquisition::side;
    pub use super::paganin::{COPIES as PAGANIN_COPIES, padded};
    pub use super::resample::Resampling;
    pub use super::rings::Shape as RingShape;
}
