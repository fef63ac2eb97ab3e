//! Line integrals that do not grow in proportion to the sample's thickness.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use crate::kernel::{THREADS, thread_index};
use crate::{Device, DeviceArray, Error, Result};

const MAX_COEFFICIENT: f64 = 1e6;

/// Undoes the hardening of a polychromatic beam, by making each line integral p into p + C·p² (Herman, Physics in
/// Medicine and Biology 24, 1979).
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::BeamHardening;
///
/// let device = Device::best()?;
/// let mut integrals = device.upload(ndarray::arr1(&[0.0, 1.0, 2.0]).view())?;
/// BeamHardening::new(&device, 0.25)?.run_in_place(&mut integrals)?;
/// assert_eq!(integrals.download()?.to_vec(), [0.0, 1.25, 3.0]);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct BeamHardening {
    device: Device,
    curve: Curve,
}

/// A polynomial's coefficients, and then C.
#[derive(CubeType, CubeLaunch, Clone, Copy)]
struct Curve {
    constant: f32,
    linear: f32,
    square: f32,
    cube: f32,
    fourth: f32,
    coefficient: f32,
}

#[cube]
impl Curve {
    fn at(&self, p: f32) -> f32 {
        let own = self.constant
            + p * (self.linear + p * (self.square + p * (self.cube + p * self.fourth)));
        own + self.coefficient * own * own
    }
}

/// A thread owns a value.
#[cube(launch_unchecked)]
fn linearize(integrals: &mut Array<f32>, curve: &Curve, len: usize) {
    let index = thread_index();
    if index < len {
        integrals[index] = curve.at(integrals[index]);
    }
}

impl BeamHardening {
    /// For this C.
    pub fn new(device: &Device, coefficient: f64) -> Result<Self> {
        Self::check(coefficient)?;
        let curve = Curve {
            constant: 0.0,
            linear: 1.0,
            square: 0.0,
            cube: 0.0,
            fourth: 0.0,
            coefficient: coefficient as f32,
        };
        Ok(Self { device: device.clone(), curve })
    }

    pub(crate) fn check(coefficient: f64) -> Result<()> {
        if !(-MAX_COEFFICIENT..=MAX_COEFFICIENT).contains(&coefficient) {
            let problem =
                format!("{coefficient} is not from -{MAX_COEFFICIENT} to {MAX_COEFFICIENT}");
            return Err(Error::option("beam-hardening", problem));
        }
        Ok(())
    }

    /// First puts each line integral through a scanner's own polynomial, which has the constant first.
    pub fn after(self, polynomial: [f64; 5]) -> Self {
        let [constant, linear, square, cube, fourth] = polynomial.map(|factor| factor as f32);
        Self { curve: Curve { constant, linear, square, cube, fourth, ..self.curve }, ..self }
    }

    /// Corrects line integrals of any shape.
    pub fn run_in_place<D: Dimension>(&self, integrals: &mut DeviceArray<f32, D>) -> Result<()> {
        integrals.check("the scan", &self.device, integrals.shape())?;
        let len = integrals.len();
        self.run_buffer(&mut integrals.buffer, len)
    }

    /// Corrects the first so many.
    pub(crate) fn run_buffer(&self, integrals: &mut Buffer<f32>, len: usize) -> Result<()> {
        if len == 0 {
            return Ok(());
        }
        if self.device.is_cpu() {
            let values = integrals.host_mut()[..len].par_iter_mut().with_min_len(1 << 14);
            values.for_each(|value| *value = self.curve.at(*value));
            return Ok(());
        }
        let Curve { constant, linear, square, cube, fourth, coefficient } = self.curve;
        Ok(on_gpu!(self.device.raw, |gpu| {
            let curve = CurveLaunch::new(constant, linear, square, cube, fourth, coefficient);
            // Bounds: the index is tested.
            launch!(gpu, len.div_ceil(THREADS), THREADS, linearize(integrals.arg_mut(), curve, len))
        })?)
    }
}
