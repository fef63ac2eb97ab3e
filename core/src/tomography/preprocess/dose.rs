//! A beam whose strength is not the flat's, as the air beside the sample shows it.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{ArrayView1, ArrayView2, Ix3, s};
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::tomography::statistics::median;
use crate::{Device, DeviceArray, Error, Result};

/// The strip at either side is this part of the detector.
const STRIP: usize = 16;
/// Sides whose line integrals differ by more than this are not both air.
const ALIKE: f64 = 0.02;

/// The columns of each half of a strip, on a detector of so many.
pub(crate) fn strip_width(columns: usize) -> usize {
    (columns / STRIP / 2).max(2).min(columns / 2).max(1)
}

/// The line integrals of the strips at a projection's left and right, each as its outer and its
/// inner half.
pub(crate) fn strips(projection: ArrayView1<f32>) -> [[f64; 2]; 2] {
    let half = strip_width(projection.len());
    [projection, projection.slice(s![..;-1])].map(|side| {
        [0, half.min(side.len() - half)].map(|first| {
            median(side.slice(s![first..first + half]).iter().map(|&value| value.into()))
        })
    })
}

/// The mean of two line integrals of air, or the brighter where they differ.
pub(crate) fn clearer([a, b]: [f64; 2]) -> f64 {
    if (a - b).abs() < ALIKE { (a + b) / 2.0 } else { a.min(b) }
}

/// The air's line integral, from the halves of both strips.
pub(crate) fn air(strips: [[f64; 2]; 2]) -> f64 {
    clearer(strips.map(clearer))
}

/// Scales each projection so that the air at the detector's sides transmits 1.
///
/// The air is measured once, in one sinogram, so all rows get the same scale whatever parts they are
/// corrected in.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::DoseNormalization;
///
/// let device = Device::best()?;
/// let fading = ndarray::Array3::from_shape_fn((10, 2, 64), |(angle, ..)| 0.01 * angle as f32);
/// let mut integrals = device.upload(fading.view())?;
/// DoseNormalization::new(&device, fading.slice(ndarray::s![.., 0, ..]))?.run_in_place(&mut integrals)?;
/// assert_eq!(integrals.min_max()?, Some((0.0, 0.0)));
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct DoseNormalization {
    device: Device,
    /// For each projection.
    air: Buffer<f32>,
}

/// A thread owns a pixel.
#[cube(launch_unchecked)]
fn subtract_air(
    integrals: &mut Array<f32>,
    air: &ReadOnly<f32>,
    first: usize,
    pixels: usize,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        integrals[index] -= air[first + index / pixels];
    }
}

impl DoseNormalization {
    /// Measures the outer sixteenth at either side of line integrals `(angles, columns)`. At least one
    /// side must be free of the sample.
    pub fn new(device: &Device, sinogram: ArrayView2<'_, f32>) -> Result<Self> {
        if sinogram.is_empty() {
            return Err(Error::Input(format!("a sinogram of {:?} is empty", sinogram.shape())));
        }
        let levels =
            Vec::from_iter(sinogram.outer_iter().map(|projection| air(strips(projection)) as f32));
        Self::of_levels(device, &levels)
    }

    /// For the air's line integral in each projection.
    pub(crate) fn of_levels(device: &Device, levels: &[f32]) -> Result<Self> {
        Ok(Self { device: device.clone(), air: device.table(levels)? })
    }

    /// Subtracts the air's line integral from each projection of `(angles, rows, columns)`.
    pub fn run_in_place(&self, integrals: &mut DeviceArray<f32, Ix3>) -> Result<()> {
        let (_, rows, columns) = integrals.dim();
        let shape = [self.air.len(), rows, columns];
        integrals.check("the scan", &self.device, &shape)?;
        self.run_buffer(&mut integrals.buffer, shape, 0)
    }

    /// The buffer begins with that shape, of the scan's projections from `first` on.
    pub(crate) fn run_buffer(
        &self,
        integrals: &mut Buffer<f32>,
        [count, rows, columns]: [usize; 3],
        first: usize,
    ) -> Result<()> {
        let pixels = rows * columns;
        let len = count * pixels;
        if len == 0 {
            return Ok(());
        }
        if self.device.is_cpu() {
            let projections =
                integrals.host_mut()[..len].par_chunks_mut(pixels).zip(&self.air.host()[first..]);
            projections.for_each(|(values, air)| values.iter_mut().for_each(|value| *value -= air));
            return Ok(());
        }
        // Bounds: the buffer holds `len` values, and there is a level for each of the scan's projections.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            subtract_air(integrals.arg_mut(), self.air.arg(), first, pixels, len)
        ))?)
    }
}
