//! What users call: each of these makes a plan in the same way, and then carries it out.

#[cfg(not(target_family = "wasm"))]
mod batch;
mod center;
#[cfg(not(target_family = "wasm"))]
mod comparison;
#[cfg(not(target_family = "wasm"))]
mod memory;
#[cfg(not(target_family = "wasm"))]
mod phantom;
mod pipeline;
#[cfg(not(target_family = "wasm"))]
mod project;
#[cfg(not(target_family = "wasm"))]
mod recon;
#[cfg(not(target_family = "wasm"))]
mod sheet;
mod source;
#[cfg(not(target_family = "wasm"))]
mod stitch;
#[cfg(not(target_family = "wasm"))]
mod trials;
mod vectors;

pub use center::{describe_scan, diagnose, find_center};
pub use pipeline::{Pipeline, Progress};
pub use source::{Angles, Reference, SourceOptions, open_scan};
pub use vectors::{VectorOptions, Vectors};
#[cfg(not(target_family = "wasm"))]
pub use {
    batch::reconstruct_batch,
    comparison::{Comparison, TrialReport, try_options},
    memory::{reconstruct_on_device, reconstruct_planned, reconstruct_to_array, scan_on_device},
    phantom::{PhantomOptions, PhantomReport, write_phantom},
    project::{ProjectOptions, ProjectReport, Setup, project},
    recon::{find_beam_hardening, find_shifts, make_plan, reconstruct},
    sheet::{write_scan_sheet, write_volume_sheet},
    stitch::{StitchReport, stitch},
    trials::{TrialOptions, examine_center, write_trials},
};
