//! Fourier transforms.

pub(crate) mod engine;
