//! Carries out a plan within a bounded memory.
//!
//! A *slab* is the rows whose sinograms are on the device together. It is read in *view batches*, and
//! reconstructed in *slice batches*. A slab is tall only where a short one would read much twice: for
//! Paganin's margins, or where many rows are compressed together. Where rays cross the slices, views are
//! instead gathered for a slab of slices, as [`crossing`] tells.
//! Rows and columns are binned ones, unless they
//! are called raw.

#[cfg(feature = "io")]
mod accumulator;
#[cfg(feature = "io")]
mod batches;
#[cfg(feature = "io")]
mod calibration;
#[cfg(feature = "io")]
mod conveyor;
#[cfg(feature = "io")]
mod crossing;
#[cfg(feature = "io")]
mod executor;
#[cfg(feature = "io")]
mod flat_fields;
#[cfg(feature = "io")]
mod layout;
#[cfg(feature = "io")]
mod planner;
#[cfg(feature = "io")]
mod reader;
#[cfg(feature = "io")]
mod rebinner;
#[cfg(feature = "io")]
mod sample;
#[cfg(feature = "io")]
mod slicer;
mod slices;
#[cfg(feature = "io")]
mod solver;
#[cfg(feature = "io")]
mod stages;
#[cfg(feature = "io")]
mod staging;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod threads;
#[cfg(feature = "io")]
mod workload;

pub use slices::Plan;
#[cfg(feature = "io")]
pub use {
    executor::BadPixels, executor::Executor, executor::Product, planner::Planner, reader::Source,
    slicer::Slicer,
};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use {staging::Write, threads::Outlet};
