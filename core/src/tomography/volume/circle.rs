//! Clears a slice's corners, which not all projections have seen.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix3;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::tomography::geometry::Geometry;
use crate::{Device, DeviceArray, Error, Result};

/// Sets to zero the pixels whose middles lie outside a circle about the axis.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::volume::CircleMask;
///
/// let device = Device::best()?;
/// let mut slices = device.upload(ndarray::Array3::ones((1, 4, 4)).view())?;
/// CircleMask::new(&device, 4, 1.0)?.run_in_place(&mut slices)?;
/// assert_eq!(slices.download()?.sum(), 12.0);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct CircleMask {
    device: Device,
    /// For each row, its first column in the circle and the end of those.
    chords: Buffer<u32>,
    width: usize,
}

/// A thread owns a pixel.
#[cube(launch_unchecked)]
fn clear_outside(
    slices: &mut Array<f32>,
    chords: &ReadOnly<u32>,
    height: usize,
    width: usize,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let row = index / width % height;
        let column = (index % width) as u32;
        if column < chords[2 * row] || column >= chords[2 * row + 1] {
            slices[index] = 0.0;
        }
    }
}

impl CircleMask {
    /// For slices of `side × side`. The circle's radius is `ratio` times that of the inscribed one.
    pub fn new(device: &Device, side: usize, ratio: f64) -> Result<Self> {
        Geometry::check_size(side.div_ceil(2), 1)?;
        Self::for_region(device, side, [0, 0, side, side], ratio)
    }

    /// For a rectangle of such slices, as the option `roi` gives it.
    pub(crate) fn for_region(
        device: &Device,
        side: usize,
        [left, top, width, height]: [usize; 4],
        ratio: f64,
    ) -> Result<Self> {
        Self::check(ratio)?;
        let middle = (side as f64 - 1.0) / 2.0;
        let chord = |row: usize| {
            let square = (ratio * side as f64 / 2.0).powi(2) - (row as f64 - middle).powi(2);
            if square < 0.0 {
                return [0, 0];
            }
            [(middle - square.sqrt()).ceil(), (middle + square.sqrt()).floor() + 1.0]
                .map(|column| (column - left as f64).clamp(0.0, width as f64) as u32)
        };
        let chords = Vec::from_iter((top..top + height).flat_map(chord));
        Ok(Self { device: device.clone(), chords: device.table(&chords)?, width })
    }

    pub(crate) fn check(ratio: f64) -> Result<()> {
        if ratio > 0.0 && ratio <= 2.0 {
            return Ok(());
        }
        Err(Error::option("circle", format!("{ratio} is no ratio above 0 and up to 2")))
    }

    /// Masks each slice of `(slices, height, width)`.
    pub fn run_in_place(&self, slices: &mut DeviceArray<f32, Ix3>) -> Result<()> {
        let count = slices.dim().0;
        slices.check("the volume", &self.device, &[count, self.chords.len() / 2, self.width])?;
        self.run_buffer(&mut slices.buffer, count)
    }

    /// The buffer begins with so many slices.
    pub(crate) fn run_buffer(&self, slices: &mut Buffer<f32>, count: usize) -> Result<()> {
        let height = self.chords.len() / 2;
        let width = self.width;
        let len = count * height * width;
        if len == 0 {
            return Ok(());
        }
        if self.device.is_cpu() {
            let chords = self.chords.host();
            slices.host_mut()[..len].par_chunks_mut(width).enumerate().for_each(|(number, row)| {
                let [first, end] = [0, 1].map(|side| chords[2 * (number % height) + side] as usize);
                row[..first].fill(0.0);
                row[end..].fill(0.0);
            });
            return Ok(());
        }
        // Bounds: the buffer holds `len` values, and there are two columns for each of `height` rows.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            clear_outside(slices.arg_mut(), self.chords.arg(), height, width, len)
        ))?)
    }
}
