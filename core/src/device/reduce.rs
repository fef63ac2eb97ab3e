//! Sums and extremes of whole arrays.
//!
//! The order of a sum depends on the array's length alone. On a GPU each thread adds every so-manyth
//! term, and a cube adds its threads' sums as a tree. The host adds the cubes' few results in f64.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use crate::kernel::{
    Complex as Pair, ReadOnly, THREADS, complex, is_finite, thread_index, unit_index, unpack_sample,
};
use crate::pointwise::Pointwise;
use crate::{Device, DeviceArray, Result, Sample};

/// Enough to fill a large GPU.
const MAX_CUBES: usize = 1024;
/// The terms that one of the CPU's threads adds in a row.
const PIECE: usize = 1 << 14;

#[cube]
fn combine(a: Pair, b: Pair, #[comptime] adds: bool) -> Pair {
    if comptime!(adds) { a + b } else { complex(a[0].min(b[0]), a[1].max(b[1])) }
}

/// Writes a cube's sum of products, or else the least and the greatest finite value of `first`.
#[cube(launch_unchecked)]
fn reduce(
    first: &ReadOnly<u32>,
    second: &ReadOnly<u32>,
    results: &mut Array<Pair>,
    len: usize,
    threads: usize,
    #[comptime] sample_bytes: usize,
    #[comptime] adds: bool,
) {
    let mut own = complex(
        f32::new(comptime!(if adds { 0.0 } else { f32::MAX })),
        f32::new(comptime!(if adds { 0.0 } else { f32::MIN })),
    );
    for step in 0..(len - 1) / threads + 1 {
        let index = step * threads + thread_index();
        if index < len {
            let value = unpack_sample(first, index, sample_bytes);
            if comptime!(adds) {
                own[0] += value * unpack_sample(second, index, sample_bytes);
            } else if is_finite(value) {
                own = combine(own, complex(value, value), adds);
            }
        }
    }
    let unit = unit_index();
    let mut shared = SharedMemory::<Pair>::new(THREADS);
    shared[unit] = own;
    #[unroll]
    for level in 1..comptime!(THREADS.ilog2() as usize + 1) {
        sync_cube();
        if unit < comptime!(THREADS >> level) {
            shared[unit] = combine(shared[unit], shared[unit + comptime!(THREADS >> level)], adds);
        }
    }
    if unit == 0 {
        results[CUBE_POS] = shared[0];
    }
}

/// A thread owns four values.
#[cube(launch_unchecked)]
fn find_not_finite(
    values: &ReadOnly<crate::kernel::Quad>,
    found: &mut Array<Atomic<u32>>,
    len: usize,
    signal: u32,
) {
    let first = 4 * thread_index();
    if first < len {
        let four = values[first / 4];
        let mut is_found = false;
        #[unroll]
        for offset in 0..4usize {
            is_found = is_found || first + offset < len && !is_finite(four[offset]);
        }
        if is_found {
            found[0].store(signal);
        }
    }
}

/// On a GPU, writes `signal` to `found` if any of `len` values is NaN or infinite.
pub(crate) fn signal_not_finite(
    device: &Device,
    values: &Buffer<f32>,
    len: usize,
    found: &mut Buffer<u32>,
    signal: u32,
) -> Result<()> {
    let cubes = len.div_ceil(4 * THREADS).max(1);
    // Bounds: a buffer is padded to whole quads.
    Ok(on_gpu!(device.raw, |gpu| {
        launch!(gpu, cubes, THREADS, find_not_finite(values.arg(), found.arg_out(), len, signal))
    })?)
}

/// Whether no value is NaN or infinite.
pub(crate) fn all_finite(values: &[f32]) -> bool {
    let all = |piece: &[f32]| piece.iter().fold(true, |all, value| all & value.is_finite());
    values.par_chunks(PIECE).all(all)
}

/// With several sums, since each addition to one would wait for the last.
fn dot(a: &[f32], b: &[f32]) -> f64 {
    let ((runs, rest), (others, other_rest)) = (a.as_chunks::<16>(), b.as_chunks::<16>());
    let mut sums = [0.0; 16];
    let mut add = |a: &[f32], b: &[f32]| {
        for (sum, (&a, &b)) in sums.iter_mut().zip(a.iter().zip(b)) {
            *sum += f64::from(a) * f64::from(b);
        }
    };
    runs.iter().zip(others).for_each(|(a, b)| add(a, b));
    add(rest, other_rest);
    sums.iter().sum()
}

impl<T: Sample, D: Dimension> DeviceArray<T, D> {
    /// Each cube's result of [`reduce`]. It adds if there is a second array.
    async fn reduce_on_gpu(&self, second: Option<&Self>) -> Result<Vec<[f32; 2]>> {
        if self.is_empty() {
            return Ok(Vec::new());
        }
        let cubes = self.len().div_ceil(THREADS).min(MAX_CUBES);
        let mut results: Buffer<[f32; 2]> = self.device.buffer(cubes)?;
        let other = &second.unwrap_or(self).buffer;
        let first = &self.buffer;
        let len = self.len();
        let adds = second.is_some();
        // Bounds: both arrays have `len` elements, and so few cubes fill one axis exactly.
        on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            cubes,
            THREADS,
            reduce(
                first.arg(),
                other.arg(),
                results.arg_out(),
                len,
                cubes * THREADS,
                size_of::<T>(),
                adds
            )
        ))?;
        Ok(results.to_vec().await?)
    }

    /// Waits for the device, and gives the least and the greatest finite element, if there is one.
    #[cfg(not(target_family = "wasm"))]
    pub fn min_max(&self) -> Result<Option<(f32, f32)>> {
        pollster::block_on(self.min_max_async())
    }

    /// Waits for the device, and gives the least and the greatest finite element, if there is one.
    pub async fn min_max_async(&self) -> Result<Option<(f32, f32)>> {
        let none = [f32::MAX, f32::MIN];
        let widen = |a: [f32; 2], b: [f32; 2]| [a[0].min(b[0]), a[1].max(b[1])];
        let parts = if self.device.is_cpu() {
            let extremes = |piece: &[T]| {
                let values = piece.iter().map(|&sample| sample.into());
                values
                    .filter(|value: &f32| value.is_finite())
                    .map(|value| [value; 2])
                    .fold(none, widen)
            };
            self.buffer.host().par_chunks(PIECE).map(extremes).collect()
        } else {
            self.reduce_on_gpu(None).await?
        };
        let [least, greatest] = parts.into_iter().fold(none, widen);
        Ok((least <= greatest).then_some((least, greatest)))
    }
}

impl<D: Dimension> DeviceArray<f32, D> {
    /// Waits for the device, and gives the sum of the products with an array of the same shape. The
    /// order of summation is fixed, so the same arrays on the same device give the same bits.
    ///
    /// ```
    /// let device = cubelens::Device::best()?;
    /// let x = device.upload(ndarray::aview1(&[3.0, 4.0]))?;
    /// let mut y = x.try_clone()?;
    /// y.axpy(2.0, &x)?;
    /// assert_eq!((x.dot(&y)?, y.norm()?), (75.0, 15.0));
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    #[cfg(not(target_family = "wasm"))]
    pub fn dot(&self, other: &Self) -> Result<f64> {
        pollster::block_on(self.dot_async(other))
    }

    /// Waits for the device, and gives the sum of the products with an array of the same shape.
    pub async fn dot_async(&self, other: &Self) -> Result<f64> {
        other.check("the second array", &self.device, self.shape())?;
        let parts: Vec<f64> = if self.device.is_cpu() {
            let pieces =
                self.buffer.host().par_chunks(PIECE).zip(other.buffer.host().par_chunks(PIECE));
            pieces.map(|(a, b)| dot(a, b)).collect()
        } else {
            self.reduce_on_gpu(Some(other)).await?.iter().map(|&[sum, _]| sum.into()).collect()
        };
        Ok(parts.iter().fold(0.0, |sum, part| sum + part))
    }

    /// The root of its [`dot`](Self::dot) with itself. A GPU squares in f32, so the elements that
    /// matter must lie between about 1e-18 and 1e15.
    #[cfg(not(target_family = "wasm"))]
    pub fn norm(&self) -> Result<f64> {
        pollster::block_on(self.norm_async())
    }

    /// The root of its dot product with itself.
    pub async fn norm_async(&self) -> Result<f64> {
        self.dot_async(self).await.map(f64::sqrt)
    }

    /// Waits for the device, and tells whether no element is NaN or infinite.
    #[cfg(all(feature = "io", not(target_family = "wasm")))]
    pub(crate) fn is_finite(&self) -> Result<bool> {
        if self.device.is_cpu() {
            return Ok(all_finite(self.buffer.host()));
        }
        // An upload would wait for the launches before it.
        let mut found = self.device.buffer::<u32>(1)?;
        self.device.fill(&mut found, 0)?;
        signal_not_finite(&self.device, &self.buffer, self.len(), &mut found, 1)?;
        Ok(pollster::block_on(found.to_vec())? == [0])
    }

    /// Adds `alpha` times an array of the same shape.
    pub fn axpy(&mut self, alpha: f32, x: &Self) -> Result<()> {
        Pointwise::PlusScaled.run(self, x, alpha)
    }
}
