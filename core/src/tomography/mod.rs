//! Tomographic reconstruction: of a parallel beam by direct Fourier inversion or by iteration, and of
//! a cone beam or laminography by a [`BackProjection`].
//!
//! The steps of [`correct`] make line integrals from a detector's raw counts, [`align`] finds the
//! rotation axis, and a [`Plan`] turns line integrals into slices, which the steps of [`volume`] finish.
//! All of those work on arrays. With the `io` feature, a `Pipeline` streams a scan of any size
//! through them, and `reconstruct` takes it from a file to a file.
//!
//! A scan is `(angles, rows, columns)` and a volume `(rows, height, width)`. A slice has the
//! rotation axis at its middle and row 0 on top, and its corners are not masked.

// Each module imports only from those before it in the table of `docs/architecture.md`.
mod analytic;
mod calibrate;
#[cfg(feature = "io")]
mod examine;
mod execute;
mod geometry;
mod iterative;
#[cfg(feature = "io")]
mod jobs;
mod options;
#[cfg(feature = "io")]
mod output;
mod phantom;
#[cfg(feature = "io")]
mod plan;
mod preprocess;
#[cfg(feature = "io")]
mod preview;
mod project;
mod statistics;
pub mod volume;

/// Finds the rotation axis: opposite projections are mirror images about it.
///
/// A centre is sure only where a second measure confirms it: the sharpness of trial slices, or in a
/// full turn the parts of the projections that move. All of it runs on the host, from a fixed sample
/// of the scan, so every device finds the same.
pub mod align {
    pub use super::calibrate::Projections;
}

pub mod correct {
    //! The steps from a detector's counts to the line integrals that a [`Plan`](super::Plan) takes.
    //!
    //! | Step | Takes | Gives |
    //! |---|---|---|
    //! | [`mean_frame`], [`median_frame`] | flats or darks | one of them |
    //! | [`Correction`] | counts with their flat and dark, or transmissions | transmissions, or line integrals |
    //! | [`ZingerRemoval`] | counts, transmissions or line integrals | the same |
    //! | [`DoseNormalization`] | line integrals | line integrals |
    //! | [`BeamHardening`] | line integrals | line integrals |
    //! | [`TiltCorrection`] | any | the same, moved and about an upright axis |
    //! | [`Binning`] | any | the same, of larger pixels |
    //! | [`Paganin`] | transmissions | transmissions |
    //! | [`RingRemoval`] | line integrals | line integrals |
    //! | [`HalfAcquisition`] | line integrals | line integrals on a wider detector |
    //!
    //! Each works on `(angles, rows, columns)` on a device. The pipeline runs them in this order, and
    //! the example `steps` does so by hand.

    pub use super::preprocess::{
        BeamHardening, Binning, Correction, DoseNormalization, HalfAcquisition, Paganin,
        Propagation, RingMethod, RingOptions, RingRemoval, TiltCorrection, ZingerRemoval,
        mean_frame, median_frame,
    };
}

pub use analytic::BackProjection;
pub use calibrate::{Center, CenterOptions};
pub use execute::Plan;
#[cfg(feature = "io")]
pub use geometry::GridOptions;
pub use geometry::{BeamOptions, Geometry};
#[cfg(feature = "io")]
pub use jobs::{
    Angles, Pipeline, Progress, Reference, SourceOptions, VectorOptions, Vectors, describe_scan,
    diagnose, find_center, open_scan,
};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use jobs::{
    Comparison, PhantomOptions, PhantomReport, ProjectOptions, ProjectReport, Setup, StitchReport,
    TrialOptions, TrialReport, examine_center, find_beam_hardening, find_shifts, make_plan,
    project, reconstruct, reconstruct_batch, reconstruct_on_device, reconstruct_planned,
    reconstruct_to_array, scan_on_device, stitch, try_options, write_phantom, write_scan_sheet,
    write_trials, write_volume_sheet,
};
pub use options::{Filter, Method, Options, PixelSize};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use output::config::read_config;
pub use phantom::Phantom;
#[cfg(feature = "io")]
pub use plan::{
    AutoCorrection, CorrectionKind, Hardening, PipelineOptions, ReconOptions, ReconPlan,
    ReconReport, Shard, StorageOptions, Tilt,
};
pub use preprocess::FlatMethod;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use preview::VolumePreview;
#[cfg(feature = "io")]
pub use preview::{Examined, Preview};
pub use project::Projector;
