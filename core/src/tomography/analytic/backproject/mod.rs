//! Cone beam and laminography, by filtered back-projection.
//!
//! With `t = x·cos θ + y·sin θ` and `s = y·cos θ − x·sin θ`, the beam travels toward `+s`. In both
//! geometries a voxel projects to
//!
//! ```text
//! column = center + m·t
//! row    = center_row + m·((z − center_row)·cos α + s·sin α)        m = D / (D + s)
//! ```
//!
//! where a cone beam has `α = 0`, and laminography an endless distance `D` to the source. So the
//! voxels above one another share their column, and one kernel serves both.

mod cpu;
mod filter;
mod kernels;
mod plan;

pub use plan::BackProjection;
#[cfg(feature = "io")]
pub use plan::{Part, Sizes};
