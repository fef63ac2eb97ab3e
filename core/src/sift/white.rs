//! A picture's largest magnitude, but for isolated hot pixels.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::{ArrayView2, Ix2};

use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index, unpack_sample};
use crate::{DeviceArray, Result, Sample};

/// A hot pixel exceeds the second brightest of its neighbours by this many times their range. The peak
/// of a spot does not, unless that is under two pixels wide.
const SPREADS: f32 = 5.0;

#[cube]
fn magnitude(value: f32) -> f32 {
    select(is_finite(value), value.abs(), 0.0)
}

#[cube]
fn is_hot(own: f32, second: f32, darkest: f32) -> bool {
    own - second > (SPREADS * (second - darkest)).max(0.5 * second)
}

/// The place before, at or after `at`, mirrored at the ends of a line of two or more.
#[cube]
fn beside(at: usize, step: usize, len: usize) -> usize {
    select(at + step == 0, 1, select(at + step > len, len - 2, (at + step).max(1) - 1))
}

/// A thread owns a pixel, and writes its magnitude, or zero if it is hot.
#[cube(launch_unchecked)]
fn cool(
    picture: &ReadOnly<u32>,
    magnitudes: &mut Array<f32>,
    height: usize,
    width: usize,
    #[comptime] sample_bytes: usize,
) {
    let index = thread_index();
    if index < height * width {
        let mut brightest = f32::new(0.0);
        let mut second = f32::new(0.0);
        let mut darkest = f32::new(comptime!(f32::MAX));
        #[unroll]
        for which in 0..9usize {
            if comptime!(which != 4) {
                let place = beside(index / width, which / 3, height) * width
                    + beside(index % width, which % 3, width);
                let value = magnitude(unpack_sample(picture, place, sample_bytes));
                second = second.max(value.min(brightest));
                brightest = brightest.max(value);
                darkest = darkest.min(value);
            }
        }
        let own = magnitude(unpack_sample(picture, index, sample_bytes));
        magnitudes[index] = select(is_hot(own, second, darkest), 0.0, own);
    }
}

/// Of a picture that has only hot pixels, it is the largest of those.
pub fn largest<T: Sample>(picture: ArrayView2<T>) -> f32 {
    let (height, width) = picture.dim();
    let size = |sample: T| Some(sample.into().abs()).filter(|size| size.is_finite()).unwrap_or(0.0);
    let [mut largest, mut hottest] = [0.0f32; 2];
    for (row, line) in picture.outer_iter().enumerate() {
        for (column, &sample) in line.iter().enumerate() {
            let own = size(sample);
            if own > largest && height.min(width) > 1 {
                let mut around = [0, 1, 2, 3, 5, 6, 7, 8].map(|which| {
                    size(
                        picture[(beside(row, which / 3, height), beside(column, which % 3, width))],
                    )
                });
                around.sort_unstable_by(f32::total_cmp);
                largest = if is_hot(own, around[6], around[0]) { largest } else { own };
            }
            hottest = hottest.max(own);
        }
    }
    if largest > 0.0 { largest } else { hottest }
}

/// The same on a GPU.
pub async fn largest_on_gpu<T: Sample>(picture: &DeviceArray<T, Ix2>) -> Result<f32> {
    let (height, width) = picture.dim();
    if height.min(width) > 1 {
        let mut magnitudes = DeviceArray::<f32, _>::unwritten(picture.device(), picture.raw_dim())?;
        // Bounds: both arrays have this shape, and neighbours are mirrored into it.
        on_gpu!(picture.device.raw, |gpu| launch!(
            gpu,
            (height * width).div_ceil(THREADS),
            THREADS,
            cool(picture.buffer.arg(), magnitudes.buffer.arg_out(), height, width, size_of::<T>())
        ))?;
        if let Some((_, largest)) =
            magnitudes.min_max_async().await?.filter(|(_, largest)| *largest > 0.0)
        {
            return Ok(largest);
        }
    }
    Ok(picture.min_max_async().await?.map_or(0.0, |(least, most)| most.max(-least)))
}
