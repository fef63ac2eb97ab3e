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
mod forward;
mod geometry;
mod kernels;
mod options;
mod plan;
pub(super) mod turn;

pub use forward::RayProjector;
pub use geometry::BeamGeometry;
pub(super) use geometry::Rays;
#[cfg(feature = "io")]
pub(super) use kernels::BATCH;
pub use options::BeamOptions;
pub use plan::BackProjection;
#[cfg(feature = "io")]
pub(super) use plan::{Part, Sizes};
