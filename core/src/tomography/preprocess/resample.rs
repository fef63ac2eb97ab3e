//! Copies a window of some projections, binning them, and continuing them past their edges.

use std::ops::Range;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{Device, Result};

/// Line integrals are cut here, so that a bin's sum of transmissions stays finite and above zero.
const DENSEST: f32 = 70.0;

/// Projections, with the steps that are still to be done to them. One kernel does them all, in
/// [`write`](Self::write). All sizes are down, then across.
#[derive(Clone)]
pub struct Resampling<'a> {
    buffer: &'a Buffer<f32>,
    /// The projections of the buffer that are taken.
    angles: Range<usize>,
    /// The shape of a projection in the buffer, unbinned.
    source: [usize; 2],
    bin: [usize; 2],
    /// The window's first pixel, binned. It may lie outside the source.
    corner: [i32; 2],
    /// Makes transmissions of the source's line integrals, before they are averaged.
    exponentiates: bool,
    /// Makes line integrals of the means.
    takes_logarithm: bool,
}

#[derive(CubeType, CubeLaunch)]
struct Axis {
    source: usize,
    bin: usize,
    corner: i32,
    size: usize,
}

#[cube]
impl Axis {
    /// The first source pixel of a pixel of the window.
    fn start(&self, pixel: usize) -> usize {
        (self.corner + pixel as i32).clamp(0, (self.source / self.bin) as i32 - 1) as usize
            * self.bin
    }
}

/// A thread owns a pixel of the window.
#[cube(launch_unchecked)]
fn resample(
    source: &ReadOnly<f32>,
    target: &mut Array<f32>,
    down: &Axis,
    across: &Axis,
    angles: usize,
    first_read: usize,
    first_written: usize,
    #[comptime] steps: (bool, bool),
) {
    let index = thread_index();
    let (line, x) = (index / across.size, index % across.size);
    if line < angles * down.size {
        let top = (first_read + line / down.size) * down.source + down.start(line % down.size);
        let first = top * across.source + across.start(x);
        let mut sum = f32::new(0.0);
        for row in 0..down.bin {
            for column in 0..across.bin {
                let value = source[first + row * across.source + column];
                sum += if comptime!(steps.0) {
                    (-value.clamp(-DENSEST, DENSEST)).exp()
                } else {
                    value
                };
            }
        }
        let mut mean = sum / f32::cast_from(down.bin * across.bin);
        if comptime!(steps.1) {
            mean = -mean.max(f32::new(comptime!((-DENSEST).exp()))).ln();
        }
        target[first_written * down.size * across.size + index] = mean;
    }
}

impl<'a> Resampling<'a> {
    /// The `(angles, rows, columns)` at the beginning of a buffer.
    pub fn of(buffer: &'a Buffer<f32>, [angles, rows, columns]: [usize; 3]) -> Self {
        Self {
            buffer,
            angles: 0..angles,
            source: [rows, columns],
            bin: [1, 1],
            corner: [0, 0],
            exponentiates: false,
            takes_logarithm: false,
        }
    }

    /// Only these of its projections.
    pub fn select(self, angles: Range<usize>) -> Self {
        Self { angles, ..self }
    }

    /// The number of its projections.
    pub fn count(&self) -> usize {
        self.angles.len()
    }

    /// The means of blocks. The source has at least `factor` columns.
    pub fn binned(self, factor: usize) -> Self {
        Self { bin: [factor.min(self.source[0].max(1)), factor], ..self }
    }

    /// With the window moved down and across by so many binned pixels.
    pub fn shifted(self, by: [i32; 2]) -> Self {
        Self { corner: [self.corner[0] + by[0], self.corner[1] + by[1]], ..self }
    }

    /// From the source's line integrals to transmissions.
    pub fn transmissions(self) -> Self {
        Self { exponentiates: true, takes_logarithm: false, ..self }
    }

    /// From transmissions to line integrals.
    pub fn minus_log(self) -> Self {
        Self { takes_logarithm: true, ..self }
    }

    /// Writes a window of `size` of each projection to `target`, from its projection `first` on.
    pub fn write(
        &self,
        device: &Device,
        size: [usize; 2],
        target: &mut Buffer<f32>,
        first: usize,
    ) -> Result<()> {
        let pixels = size[0] * size[1];
        if self.count() * pixels == 0 {
            return Ok(());
        }
        if device.is_cpu() {
            self.write_on_cpu(
                size,
                &mut target.host_mut()[first * pixels..][..self.count() * pixels],
            );
            return Ok(());
        }
        let steps = (self.exponentiates, self.takes_logarithm);
        Ok(on_gpu!(device.raw, |gpu| {
            let [down, across] = [0, 1].map(|axis| {
                AxisLaunch::new(self.source[axis], self.bin[axis], self.corner[axis], size[axis])
            });
            let cubes = (self.count() * pixels).div_ceil(THREADS);
            // An earlier failure spoils the projections that are there already.
            let target = if first == 0 { target.arg_out() } else { target.arg_mut() };
            // Bounds: positions are clamped to the source's whole bins, and the target holds the window.
            launch!(
                gpu,
                cubes,
                THREADS,
                resample(
                    self.buffer.arg(),
                    target,
                    down,
                    across,
                    self.count(),
                    self.angles.start,
                    first,
                    steps
                )
            )
        })?)
    }

    fn write_on_cpu(&self, size: [usize; 2], target: &mut [f32]) {
        let source = &self.buffer.host()[self.angles.start * self.source[0] * self.source[1]..];
        let [rows, columns] = [0, 1].map(|axis| {
            let bin = self.bin[axis];
            let last = (self.source[axis] / self.bin[axis]) as i32 - 1;
            let starts = (self.corner[axis]..).take(size[axis]);
            starts.map(|pixel| pixel.clamp(0, last) as usize * bin).collect::<Vec<_>>()
        });
        let value = |&integral: &f32| {
            if self.exponentiates { (-integral.clamp(-DENSEST, DENSEST)).exp() } else { integral }
        };
        target.par_chunks_mut(columns.len()).enumerate().for_each(|(line, pixels)| {
            let top = line / rows.len() * self.source[0] + rows[line % rows.len()];
            pixels.fill(0.0);
            for row in source[top * self.source[1]..].chunks(self.source[1]).take(self.bin[0]) {
                for (sum, &left) in pixels.iter_mut().zip(&columns) {
                    *sum += row[left..left + self.bin[1]].iter().map(value).sum::<f32>();
                }
            }
            for pixel in pixels {
                *pixel /= (self.bin[0] * self.bin[1]) as f32;
                if self.takes_logarithm {
                    *pixel = -pixel.max((-DENSEST).exp()).ln();
                }
            }
        });
    }
}
