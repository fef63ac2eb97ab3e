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

pub mod align;
mod backproject;
pub mod correct;
mod directions;
mod fourier;
mod geometry;
mod iterate;
mod phantom;
#[cfg(feature = "io")]
mod pipeline;
mod statistics;
pub mod volume;

#[cfg(feature = "io")]
pub use align::find_center;
pub use align::{Center, CenterOptions};
pub use backproject::{BackProjection, BeamGeometry, BeamOptions, RayProjector};
pub use correct::Correction;
pub use fourier::{Filter, Method, Options, PixelSize, Plan, Projector};
pub use geometry::Geometry;
pub use phantom::Phantom;
#[cfg(feature = "io")]
pub use pipeline::{
    Angles, FlatMethod, Pipeline, PipelineOptions, Preview, Progress, Reference, Shard,
    SourceOptions, Tilt, diagnose, open_scan,
};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use pipeline::{
    PhantomOptions, PhantomReport, ProjectOptions, ProjectReport, ReconOptions, ReconReport,
    StorageOptions, Trial, TrialOptions, TrialReport, examine_center, project, reconstruct,
    reconstruct_batch, reconstruct_on_device, reconstruct_to_array, rehearse, scan_on_device,
    try_options, write_phantom, write_trials,
};
