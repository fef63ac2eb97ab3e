//! Each operation as its definition says, in f64 and without regard for speed.

pub mod beams;
pub mod convolution;
pub mod filters;
pub mod fourier;
pub mod solvers;
pub mod tomography;
pub mod trajectories;
