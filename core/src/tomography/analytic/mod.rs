//! The direct methods: Fourier inversion for parallel beams, and filtered back-projection for the others.

pub(super) mod backproject;
pub(super) mod fourier;
#[cfg(feature = "io")]
pub(super) mod rebinned;

pub use backproject::BackProjection;
