//! The wavelet and Fourier filter of Münch, Trtik, Marone and Stampanoni (Optics Express 17, 2009).
//!
//! It damps the lowest frequencies along the angles, in the details across the columns of the first
//! few levels. With an undecimated transform, which treats every column alike, that is the sinogram
//! less a part of itself: blurred along the angles, and high-passed across the columns. The blur
//! keeps only a few cosine modes, so the high pass is applied to those.

use std::f64::consts::PI;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use super::Shape;
use crate::device::Scratch;
use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{Device, Result};

/// The damping's σ, in cycles over the scan.
const SIGMA: f64 = 1.5;
/// Modes of half a cycle each, up to four σ.
pub const MODES: usize = 12;
/// The vanishing moments of Daubechies's wavelet.
const MOMENTS: i32 = 5;

pub struct Wavelet {
    /// `(angles, MODES)`: orthonormal cosines, each times the root of its damping.
    basis: Buffer<f32>,
    /// The projection onto the last level's approximation.
    low_pass: Buffer<f32>,
    modes: [Scratch<f32>; 2],
}

/// The autocorrelation of Daubechies's scaling filter is Lagrange's half-band filter. Each level
/// applies it with its taps twice as far apart.
fn low_pass(levels: u32) -> Vec<f64> {
    let nodes = || (1 - MOMENTS..=MOMENTS).map(|node| 2 * node - 1);
    let weight = |own: i32| {
        nodes()
            .filter(|&node| node != own)
            .map(|node| f64::from(node) / f64::from(node - own))
            .product::<f64>()
    };
    let half_band =
        Vec::from_iter(nodes().map(|node| (node, weight(node) / 2.0)).chain([(0, 0.5)]));
    (0..levels).fold(vec![1.0], |taps, level| {
        let reach = (2 * MOMENTS - 1) << level;
        let mut wider = vec![0.0; taps.len() + 2 * reach as usize];
        for (node, weight) in &half_band {
            let shifted = &mut wider[(reach + (node << level)) as usize..];
            shifted.iter_mut().zip(&taps).for_each(|(sum, tap)| *sum += weight * tap);
        }
        wider
    })
}

/// The column at `place − reach` from `column`, with the row reflected at its ends.
#[cube]
fn reflected(column: usize, place: usize, reach: usize, columns: usize) -> usize {
    let period = 2 * columns;
    let unfolded = (column + place + period - reach % period) % period;
    unfolded.min(period - 1 - unfolded)
}

/// A thread owns one mode of a column of a sinogram.
#[cube(launch_unchecked)]
fn analyse(
    sinograms: &ReadOnly<f32>,
    basis: &ReadOnly<f32>,
    modes: &mut Array<f32>,
    angles: usize,
    count: usize,
) {
    let index = thread_index();
    if index < MODES * count {
        let mut sum = f32::new(0.0);
        for angle in 0..angles {
            sum += basis[angle * MODES + index / count] * sinograms[angle * count + index % count];
        }
        modes[index] = sum;
    }
}

/// A thread owns one mode of a column.
#[cube(launch_unchecked)]
fn keep_details(
    modes: &ReadOnly<f32>,
    low_pass: &ReadOnly<f32>,
    details: &mut Array<f32>,
    taps: usize,
    columns: usize,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let column = index % columns;
        let mut detail = f32::new(0.0);
        for tap in 0..taps {
            detail += low_pass[tap]
                * (modes[index]
                    - modes[index - column + reflected(column, tap, taps / 2, columns)]);
        }
        details[index] = detail;
    }
}

/// A thread owns a pixel.
#[cube(launch_unchecked)]
fn subtract_details(
    sinograms: &mut Array<f32>,
    basis: &ReadOnly<f32>,
    details: &ReadOnly<f32>,
    count: usize,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let mut stripe = f32::new(0.0);
        #[unroll]
        for mode in 0..MODES {
            stripe += basis[index / count * MODES + mode] * details[mode * count + index % count];
        }
        sinograms[index] -= stripe;
    }
}

impl Wavelet {
    /// For stripes of up to about `size` columns. `order` has the projections by rising angle.
    pub fn new(device: &Device, order: &[u32], size: usize) -> Result<Self> {
        let angles = order.len() as f64;
        let mut basis = vec![0.0; order.len() * MODES];
        for (rank, &projection) in order.iter().enumerate() {
            for (mode, value) in basis[projection as usize * MODES..][..MODES.min(order.len())]
                .iter_mut()
                .enumerate()
            {
                let cycles = mode as f64 / 2.0;
                let power = (-0.5 * (cycles / SIGMA).powi(2)).exp()
                    * if mode == 0 { 1.0 } else { 2.0 }
                    / angles;
                *value =
                    (power.sqrt() * (PI * mode as f64 * (rank as f64 + 0.5) / angles).cos()) as f32;
            }
        }
        let taps = Vec::from_iter(
            low_pass((size as f64).log2().round() as u32).into_iter().map(|tap| tap as f32),
        );
        Ok(Self {
            basis: device.table(&basis)?,
            low_pass: device.table(&taps)?,
            modes: Default::default(),
        })
    }

    /// Filters the sinograms at the beginning of a buffer.
    pub fn run(
        &mut self,
        device: &Device,
        sinograms: &mut Buffer<f32>,
        Shape { angles, rows, columns }: Shape,
    ) -> Result<()> {
        let count = rows * columns;
        let taps = self.low_pass.len();
        let [modes, details] = &mut self.modes;
        let modes = modes.reserve(device, MODES * count)?;
        let details = details.reserve(device, MODES * count)?;
        if device.is_cpu() {
            let basis = self.basis.host();
            let sinograms = &mut sinograms.host_mut()[..angles * count];
            modes.host_mut()[..MODES * count].par_chunks_mut(count).enumerate().for_each(
                |(mode, sums)| {
                    sums.fill(0.0);
                    for (projection, weights) in sinograms.chunks(count).zip(basis.chunks(MODES)) {
                        sums.iter_mut()
                            .zip(projection)
                            .for_each(|(sum, value)| *sum += weights[mode] * value);
                    }
                },
            );
            let lines = details.host_mut()[..MODES * count]
                .par_chunks_mut(columns)
                .zip(modes.host().par_chunks(columns));
            lines.for_each(|(details, line)| {
                let continued = Vec::from_iter(
                    (0..columns + taps).map(|place| line[reflected(0, place, taps / 2, columns)]),
                );
                for ((detail, own), window) in
                    details.iter_mut().zip(line).zip(continued.windows(taps))
                {
                    *detail = window
                        .iter()
                        .zip(self.low_pass.host())
                        .map(|(value, tap)| tap * (own - value))
                        .sum();
                }
            });
            sinograms.par_chunks_mut(count).zip(basis.par_chunks(MODES)).for_each(
                |(projection, weights)| {
                    for (weight, details) in weights.iter().zip(details.host().chunks(count)) {
                        projection
                            .iter_mut()
                            .zip(details)
                            .for_each(|(value, detail)| *value -= weight * detail);
                    }
                },
            );
            return Ok(());
        }
        let cubes = (MODES * count).div_ceil(THREADS);
        Ok(on_gpu!(device.raw, |gpu| {
            // Bounds: each kernel tests its index, the basis has every angle's modes, and a column is
            // reflected into its own row.
            launch!(
                gpu,
                cubes,
                THREADS,
                analyse(sinograms.arg(), self.basis.arg(), modes.arg_out(), angles, count)
            )?;
            launch!(
                gpu,
                cubes,
                THREADS,
                keep_details(
                    modes.arg(),
                    self.low_pass.arg(),
                    details.arg_out(),
                    taps,
                    columns,
                    MODES * count
                )
            )?;
            launch!(
                gpu,
                (angles * count).div_ceil(THREADS),
                THREADS,
                subtract_details(
                    sinograms.arg_mut(),
                    self.basis.arg(),
                    details.arg(),
                    count,
                    angles * count
                )
            )
        })?)
    }
}
