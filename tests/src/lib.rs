//! What the native tests and the browser's share: mathematics in f64 that owes nothing to the
//! product, and cases that run every kernel once.

#[cfg(target_family = "wasm")]
mod browser;
pub mod cases;
#[cfg(not(target_family = "wasm"))]
pub mod environment;
pub mod reference;

use ndarray::{Array, ArrayRef, Dimension, ShapeBuilder};
use num_complex::{Complex32, Complex64};

/// A number that can be compared in double precision.
pub trait Widen: Copy {
    /// The same number.
    fn widen(self) -> Complex64;
}

impl Widen for f32 {
    fn widen(self) -> Complex64 {
        f64::from(self).into()
    }
}

impl Widen for f64 {
    fn widen(self) -> Complex64 {
        self.into()
    }
}

impl Widen for Complex32 {
    fn widen(self) -> Complex64 {
        Complex64::new(self.re.into(), self.im.into())
    }
}

impl Widen for Complex64 {
    fn widen(self) -> Complex64 {
        self
    }
}

/// The relative L2 error. NaN in either array gives NaN, which passes no `<`.
pub fn distance<D: Dimension>(
    actual: &ArrayRef<impl Widen, D>,
    expected: &ArrayRef<impl Widen, D>,
) -> f64 {
    assert_eq!(actual.shape(), expected.shape());
    let pairs = actual.iter().zip(expected);
    let error: f64 = pairs.map(|(a, b)| (a.widen() - b.widen()).norm_sqr()).sum();
    let size: f64 = expected.iter().map(|value| value.widen().norm_sqr()).sum();
    if error == 0.0 { 0.0 } else { (error / size).sqrt() }
}

/// Seeded values, uniform from −1 to 1.
pub fn noise<S: ShapeBuilder>(shape: S, seed: u64) -> Array<f32, S::Dim> {
    let mut state = seed ^ 0x9e37_79b9_7f4a_7c15;
    Array::from_shape_simple_fn(shape, || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 40) as f32 / (1 << 23) as f32 - 1.0
    })
}

/// [`noise`] in both parts.
pub fn complex_noise<S: ShapeBuilder + Clone>(shape: S, seed: u64) -> Array<Complex32, S::Dim> {
    let parts = (noise(shape.clone(), seed), noise(shape, seed.wrapping_add(1 << 40)));
    ndarray::Zip::from(&parts.0)
        .and(&parts.1)
        .map_collect(|&real, &imaginary| Complex32::new(real, imaginary))
}
