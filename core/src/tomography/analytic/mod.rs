//! The direct methods: Fourier inversion for parallel beams, and filtered back-projection for the others.

pub(super) mod backproject;
pub(super) mod fourier;

pub use backproject::BackProjection;
