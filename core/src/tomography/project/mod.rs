//! Projection of a volume, and the transpose of that map: by Fourier transforms for parallel slices, and
//! else along the rays.

mod fourier;
mod pair;
mod rays;

use cubelens_backends::Buffer;

pub use fourier::FourierProjector;
pub use pair::Projector;
pub use rays::RayProjector;

use crate::Result;

/// An array `(outer, slices, inner)`, whose slices are separate problems. Sinograms have their angles outside,
/// and a volume nothing.
#[derive(Clone, Copy)]
pub struct Shape {
    pub outer: usize,
    pub slices: usize,
    pub inner: usize,
}

impl Shape {
    pub fn len(self) -> usize {
        self.outer.saturating_mul(self.slices).saturating_mul(self.inner)
    }
}

/// A linear map from volumes to projections with its exact transpose, on which the solvers are written.
///
/// It takes `count` separate problems at once, such as the slices of a parallel beam. Buffers may be longer
/// than those need.
pub trait Operator {
    /// The shapes of the projections and of the volume.
    fn shapes(&self, count: usize) -> [Shape; 2];

    fn forward(&mut self, volume: &Buffer<f32>, count: usize, scan: &mut Buffer<f32>)
    -> Result<()>;

    fn adjoint(&mut self, scan: &Buffer<f32>, count: usize, volume: &mut Buffer<f32>)
    -> Result<()>;

    /// The bytes of each of its scratch buffers for two problems.
    fn pair_bytes(&mut self) -> Vec<u64>;
}
