//! Parallel-beam tomographic reconstruction by direct Fourier inversion.
//!
//! The steps of [`correct`] make line integrals from a detector's raw counts, [`align`] finds the
//! rotation axis, and a [`Plan`] turns line integrals into slices. All of those work on arrays. With
//! the `io` feature, a `Pipeline` streams a scan of any size through them, and `reconstruct` takes
//! it from a file to a file.
//!
//! A scan is `(angles, rows, columns)` and a volume `(rows, height, width)`. A slice has the
//! rotation axis at its middle and row 0 on top, and its corners are not masked.

pub mod align;
pub mod correct;
mod directions;
mod fourier;
mod geometry;
mod phantom;
#[cfg(feature = "io")]
mod pipeline;
mod statistics;

#[cfg(feature = "io")]
pub use align::find_center;
pub use align::{Center, CenterOptions};
pub use correct::Correction;
pub use fourier::{Filter, Method, Options, Plan};
pub use geometry::Geometry;
pub use phantom::Phantom;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use pipeline::{
    Angles, PhantomOptions, PhantomReport, ReconOptions, ReconReport, Reference, SourceOptions,
    TrialOptions, examine_center, open_scan, reconstruct, write_phantom, write_trials,
};
#[cfg(feature = "io")]
pub use pipeline::{
    FlatMethod, Pipeline, PipelineOptions, Preview, Progress, Shard, Tilt, diagnose,
};
