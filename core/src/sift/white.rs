//! The values of a picture that SIFT takes as 0 and as 1, where no option or depth tells them.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::{ArrayView2, Ix1, Ix2};

use super::tiled_pass::Input;
use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index, unpack_sample};
use crate::{DeviceArray, Result, Sample};

/// A hot pixel exceeds the second brightest of its neighbours by this many times their range. The peak
/// of a spot does not, unless that is under two pixels wide.
const SPREADS: f32 = 5.0;

/// The base level is the median of up to so many pixels.
const SAMPLE: usize = 1024;
/// The whole range of a picture on a base level is about this many times its largest deviation from that.
const SPAN: f32 = 1.5;

/// A sample becomes `(sample − base) · gain`.
#[derive(Clone, Copy)]
pub struct Scale {
    pub base: f32,
    pub gain: f32,
}

impl Scale {
    /// From zero to `white`.
    pub fn up_to(white: f64) -> Self {
        Self { base: 0.0, gain: (1.0 / white) as f32 }
    }

    /// White is the largest magnitude, but for isolated hot pixels, rounded up to a power of two. If all
    /// lies within half the median of that median, as a thermal camera's counts do, it is measured from there.
    pub async fn of<T: Sample>(picture: Input<'_, T>) -> Result<Self> {
        let rounded = |largest: f32| f64::from(largest.max(1e-30)).log2().ceil().exp2();
        let largest = async |base: f32| match picture {
            Input::Host(picture) => Ok(largest(picture, base)),
            Input::Device(picture) => largest_on_gpu(picture, base).await,
        };
        let mut sample = sample(picture).await?;
        sample.retain(|&value| value.is_finite() && value != 0.0);
        sample.sort_unstable_by(f32::total_cmp);
        if let Some(&base) = sample.get(sample.len() / 2) {
            let is_near = |deviation: f32| deviation.abs() < 0.5 * base.abs();
            // This spares an ordinary picture the search.
            let tail = sample.len() / 20;
            if is_near(sample[tail] - base) && is_near(sample[sample.len() - 1 - tail] - base) {
                let deviation = largest(base).await?;
                if deviation > 0.0 && is_near(deviation) {
                    return Ok(Self { base, ..Self::up_to(rounded(SPAN * deviation)) });
                }
            }
        }
        Ok(Self::up_to(rounded(largest(0.0).await?)))
    }
}

/// The pixel that is number `index` of a sample with one in each `step` pixels, on no regular grid.
#[cube]
fn sampled(index: usize, step: usize) -> usize {
    index * step + index * index * 37 % step
}

/// A thread owns a pixel of the sample.
#[cube(launch_unchecked)]
fn gather(
    picture: &ReadOnly<u32>,
    sample: &mut Array<f32>,
    count: usize,
    step: usize,
    #[comptime] sample_bytes: usize,
) {
    let index = thread_index();
    if index < count {
        sample[index] = unpack_sample(picture, sampled(index, step), sample_bytes);
    }
}

async fn sample<T: Sample>(picture: Input<'_, T>) -> Result<Vec<f32>> {
    let len = match picture {
        Input::Host(picture) => picture.len(),
        Input::Device(picture) => picture.len(),
    };
    let step = len.div_ceil(SAMPLE).max(1);
    let count = len / step;
    match picture {
        Input::Host(picture) => {
            let value = |at: usize| picture[(at / picture.ncols(), at % picture.ncols())].into();
            Ok((0..count).map(|index| value(sampled(index, step))).collect())
        }
        Input::Device(_) if count == 0 => Ok(Vec::new()),
        Input::Device(picture) => {
            let mut sample = DeviceArray::<f32, _>::unwritten(picture.device(), Ix1(count))?;
            // Bounds: the picture has `count` whole steps.
            on_gpu!(picture.device.raw, |gpu| launch!(
                gpu,
                count.div_ceil(THREADS),
                THREADS,
                gather(picture.buffer.arg(), sample.buffer.arg_out(), count, step, size_of::<T>())
            ))?;
            Ok(sample.download_async().await?.to_vec())
        }
    }
}

/// A zero is a dead pixel or a margin, whatever the base level.
#[cube]
fn magnitude(value: f32, base: f32) -> f32 {
    select(is_finite(value) && value != 0.0, (value - base).abs(), 0.0)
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
    base: f32,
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
                let value = magnitude(unpack_sample(picture, place, sample_bytes), base);
                second = second.max(value.min(brightest));
                brightest = brightest.max(value);
                darkest = darkest.min(value);
            }
        }
        let own = magnitude(unpack_sample(picture, index, sample_bytes), base);
        magnitudes[index] = select(is_hot(own, second, darkest), 0.0, own);
    }
}

/// The largest magnitude that is not hot. Without a base, a picture of only hot pixels gives the largest of those.
fn largest<T: Sample>(picture: ArrayView2<T>, base: f32) -> f32 {
    let (height, width) = picture.dim();
    let size = |sample: T| match sample.into() {
        value if value.is_finite() && value != 0.0 => (value - base).abs(),
        _ => 0.0,
    };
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
    if largest > 0.0 || base != 0.0 { largest } else { hottest }
}

/// The same on a GPU.
async fn largest_on_gpu<T: Sample>(picture: &DeviceArray<T, Ix2>, base: f32) -> Result<f32> {
    let (height, width) = picture.dim();
    if height.min(width) > 1 {
        let mut magnitudes = DeviceArray::<f32, _>::unwritten(picture.device(), picture.raw_dim())?;
        // Bounds: both arrays have this shape, and neighbours are mirrored into it.
        on_gpu!(picture.device.raw, |gpu| launch!(
            gpu,
            (height * width).div_ceil(THREADS),
            THREADS,
            cool(
                picture.buffer.arg(),
                magnitudes.buffer.arg_out(),
                height,
                width,
                base,
                size_of::<T>()
            )
        ))?;
        if let Some((_, largest)) =
            magnitudes.min_max_async().await?.filter(|(_, largest)| *largest > 0.0)
        {
            return Ok(largest);
        }
    }
    if base != 0.0 {
        return Ok(0.0);
    }
    Ok(picture.min_max_async().await?.map_or(0.0, |(least, most)| most.max(-least)))
}
