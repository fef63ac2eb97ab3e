//! From floats to whole numbers of 8 or 16 bits, on the device.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index};
use crate::{Device, DeviceArray, Element, Error, Result};

/// The values that the least and the greatest whole number stand for.
///
/// A value v becomes round((v − low)/(high − low) · greatest), clamped. NaN becomes 0.
///
/// ```
/// use cubelens::tomography::volume::Window;
///
/// let values = cubelens::Device::best()?.upload(ndarray::aview1(&[-3.0, 0.2, 0.6, 7.0]))?;
/// assert_eq!(Window::new(0.0, 1.0)?.to_u8(&values)?.download()?.to_vec(), [0, 51, 153, 255]);
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    low: f64,
    high: f64,
}

/// A thread owns a word of samples, since WGSL has no narrower type.
#[cube(launch_unchecked)]
fn quantize(
    values: &ReadOnly<f32>,
    words: &mut Array<u32>,
    low: f32,
    high: f32,
    gain: f32,
    len: usize,
    #[comptime] bytes: usize,
) {
    let per_word = comptime!(4 / bytes);
    let greatest = comptime!((1u32 << (8 * bytes)) - 1);
    let word = thread_index();
    if word * per_word < len {
        let mut packed = 0u32;
        #[unroll]
        for place in 0..per_word {
            let value = values[(word * per_word + place).min(len - 1)];
            let mut level =
                u32::cast_from((value.max(low).min(high) - low) * gain + 0.5).min(greatest);
            if !is_finite(value) {
                level = select(u32::reinterpret(value) == 0x7f80_0000u32, greatest, 0u32);
            }
            packed |= level << comptime!((8 * bytes * place) as u32);
        }
        words[word] = packed;
    }
}

impl Window {
    /// Refuses one whose ends are not in order, or that single precision cannot resolve.
    pub fn new(low: f64, high: f64) -> Result<Self> {
        let width = high as f32 - low as f32;
        let problem = match () {
            _ if low >= high => "LOW must be below HIGH",
            _ if !(1e-30..=1e30).contains(&width) => "its width is not from 1e-30 to 1e30",
            _ => return Ok(Self { low, high }),
        };
        Err(Error::option("window", format!("{low}..{high}: {problem}")))
    }

    /// Its low end and its high one.
    pub fn ends(self) -> [f64; 2] {
        [self.low, self.high]
    }

    /// The values as numbers from 0 to 255.
    pub fn to_u8<D: Dimension>(self, values: &DeviceArray<f32, D>) -> Result<DeviceArray<u8, D>> {
        self.convert(values)
    }

    /// The values as numbers from 0 to 65,535.
    pub fn to_u16<D: Dimension>(self, values: &DeviceArray<f32, D>) -> Result<DeviceArray<u16, D>> {
        self.convert(values)
    }

    fn convert<T: Element, D: Dimension>(
        self,
        values: &DeviceArray<f32, D>,
    ) -> Result<DeviceArray<T, D>> {
        let mut levels = DeviceArray::unwritten(&values.device, values.raw_dim())?;
        self.run_buffers(
            &values.device,
            &values.buffer,
            values.len(),
            size_of::<T>(),
            &mut levels.buffer,
        )?;
        Ok(levels)
    }

    /// Packs the first `len` values into samples of 1 or 2 `bytes`, for which `levels` has room.
    pub(crate) fn run_buffers<T: Element>(
        self,
        device: &Device,
        values: &Buffer<f32>,
        len: usize,
        bytes: usize,
        levels: &mut Buffer<T>,
    ) -> Result<()> {
        const PIECE: usize = 1 << 16;
        if len == 0 {
            return Ok(());
        }
        let [low, high] = self.ends().map(|end| end as f32);
        let gain = (f64::from((1 << (8 * bytes)) - 1) / (f64::from(high) - f64::from(low))) as f32;
        if device.is_cpu() {
            let level = |value: f32| (value - low) * gain + 0.5;
            let samples = &mut bytemuck::cast_slice_mut::<T, u8>(levels.host_mut())[..len * bytes];
            let pieces = samples.par_chunks_mut(PIECE * bytes).zip(values.host().par_chunks(PIECE));
            pieces.for_each(|(samples, values)| match bytes {
                1 => {
                    samples.iter_mut().zip(values).for_each(|(to, &value)| *to = level(value) as u8)
                }
                _ => {
                    let samples: &mut [u16] = bytemuck::cast_slice_mut(samples);
                    samples
                        .iter_mut()
                        .zip(values)
                        .for_each(|(to, &value)| *to = level(value) as u16);
                }
            });
            return Ok(());
        }
        // Bounds: there are `len` values, and buffers are padded to whole words.
        Ok(on_gpu!(device.raw, |gpu| launch!(
            gpu,
            (len * bytes).div_ceil(4 * THREADS),
            THREADS,
            quantize(values.arg(), levels.arg_out(), low, high, gain, len, bytes)
        ))?)
    }
}
