//! Copies a window of some projections, binning them, and continuing them past their edges.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{Device, Result};

/// Line integrals are cut here, so that a bin's sum of transmissions stays finite and above zero.
const DENSEST: f32 = 70.0;

/// All sizes are down, then across.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub angles: usize,
    /// Of a projection in the source, unbinned.
    pub source: [usize; 2],
    pub bin: [usize; 2],
    /// Its first pixel, binned. It may lie outside the source.
    pub corner: [i32; 2],
    pub size: [usize; 2],
    /// The projection of the target that the first one becomes.
    pub first_angle: usize,
    /// Makes transmissions of the source's line integrals, before they are averaged.
    pub exponentiates: bool,
    /// Makes line integrals of the means.
    pub takes_logarithm: bool,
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
    first_angle: usize,
    #[comptime] steps: (bool, bool),
) {
    let index = thread_index();
    let (line, x) = (index / across.size, index % across.size);
    if line < angles * down.size {
        let top = line / down.size * down.source + down.start(line % down.size);
        let (first, mut sum) = (top * across.source + across.start(x), f32::new(0.0));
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
        target[first_angle * down.size * across.size + index] = mean;
    }
}

impl Window {
    pub fn copy(
        &self,
        device: &Device,
        source: &Buffer<f32>,
        target: &mut Buffer<f32>,
    ) -> Result<()> {
        let pixels = self.size[0] * self.size[1];
        if device.is_cpu() {
            let target =
                &mut target.host_mut()[self.first_angle * pixels..][..self.angles * pixels];
            self.copy_on_cpu(source.host(), target);
            return Ok(());
        }
        let steps = (self.exponentiates, self.takes_logarithm);
        Ok(on_gpu!(device.raw, |gpu| {
            let [down, across] = [0, 1].map(|it| {
                AxisLaunch::new(self.source[it], self.bin[it], self.corner[it], self.size[it])
            });
            let cubes = (self.angles * pixels).div_ceil(THREADS);
            // Bounds: positions are clamped to the source's whole bins, and the target holds the window.
            launch!(
                gpu,
                cubes,
                THREADS,
                resample(
                    source.arg(),
                    target.arg_out(),
                    down,
                    across,
                    self.angles,
                    self.first_angle,
                    steps
                )
            )
        })?)
    }

    fn copy_on_cpu(&self, source: &[f32], target: &mut [f32]) {
        let [rows, columns] = [0, 1].map(|axis| {
            let (bin, last) = (self.bin[axis], (self.source[axis] / self.bin[axis]) as i32 - 1);
            let starts = (self.corner[axis]..).take(self.size[axis]);
            starts.map(|it| it.clamp(0, last) as usize * bin).collect::<Vec<_>>()
        });
        let value =
            |&it: &f32| if self.exponentiates { (-it.clamp(-DENSEST, DENSEST)).exp() } else { it };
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
