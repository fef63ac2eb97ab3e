//! One flat or dark from several frames.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::{Ix2, Ix3};
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{DeviceArray, Error, Result};

/// A thread owns a pixel. A median counts the ranks, which needs no memory for a sorted copy.
#[cube(launch_unchecked)]
fn combine_frames(
    frames: &ReadOnly<f32>,
    field: &mut Array<f32>,
    count: usize,
    pixels: usize,
    #[comptime] is_median: bool,
) {
    let pixel = thread_index();
    if pixel < pixels {
        let first = frames[pixel];
        let mut sum = f32::new(0.0);
        for frame in 0..count {
            let value = frames[frame * pixels + pixel];
            if comptime!(is_median) {
                let mut rank = usize::new(0);
                for other in 0..count {
                    let rival = frames[other * pixels + pixel];
                    rank += usize::cast_from(rival < value || rival == value && other < frame);
                }
                sum += select(rank == count / 2, 0.5 * value, 0.0)
                    + select(rank == (count - 1) / 2, 0.5 * value, 0.0);
            } else {
                // Differences are small, so their sum loses less.
                sum += value - first;
            }
        }
        field[pixel] = if comptime!(is_median) { sum } else { first + sum / f32::cast_from(count) };
    }
}

fn combine(frames: &DeviceArray<f32, Ix3>, is_median: bool) -> Result<DeviceArray<f32, Ix2>> {
    let (count, rows, columns) = frames.dim();
    if count == 0 {
        return Err(Error::Input("there are no frames to combine".into()));
    }
    let pixels = rows * columns;
    let mut field = DeviceArray::unwritten(&frames.device, Ix2(rows, columns))?;
    if frames.device.is_cpu() {
        field.buffer.host_mut().par_iter_mut().enumerate().for_each_init(
            Vec::new,
            |values, (pixel, result)| {
                values.clear();
                values.extend(
                    frames.buffer.host()[pixel..]
                        .iter()
                        .step_by(pixels)
                        .map(|&value| f64::from(value)),
                );
                *result = if is_median {
                    values.sort_by(f64::total_cmp);
                    (values[count / 2] + values[(count - 1) / 2]) / 2.0
                } else {
                    values.iter().sum::<f64>() / count as f64
                } as f32;
            },
        );
        return Ok(field);
    }
    // Bounds: there are `count` frames of `pixels`, and the field is one.
    on_gpu!(frames.device.raw, |gpu| launch!(
        gpu,
        pixels.div_ceil(THREADS),
        THREADS,
        combine_frames(frames.buffer.arg(), field.buffer.arg_out(), count, pixels, is_median)
    ))?;
    Ok(field)
}

/// Each pixel's mean over `(frames, rows, columns)`.
pub fn mean_frame(frames: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix2>> {
    combine(frames, false)
}

/// Each pixel's median over `(frames, rows, columns)`, of which all are finite. For an even number of frames, it
/// is the mean of the middle two.
pub fn median_frame(frames: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix2>> {
    combine(frames, true)
}

/// How several flats become the one that a projection is divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FlatMethod {
    /// Their mean.
    #[default]
    Mean,
    /// Their median, and that of the darks too.
    Median,
    /// Linearly from the mean of those before the projections to that of those after.
    Interpolate,
}
