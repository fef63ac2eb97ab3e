//! Sums again, tap by tap, the blocks that a value which is not finite has spoilt by FFT.
//!
//! Blocks and their filters are small, so that takes little time. A picture without such values pays only for
//! a look at one result of each block, and the transforms themselves need no test.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};

use super::Workload;
use super::blocks::{Picture, PictureLaunch};
use super::continued::sample;
use crate::kernel::{ReadOnly, THREADS, is_finite, unit_index};
use crate::{Device, Result};

#[derive(CubeType, CubeLaunch)]
struct Taps {
    values: ReadOnly<f32>,
    filters: usize,
    rows: usize,
    columns: usize,
}

/// A cube owns a block's `down × across` results for every filter. Each result of a transform depends on all
/// its points, so the first tells whether they are spoilt.
#[cube(launch_unchecked)]
fn sum_spoilt_blocks(
    picture: &Picture,
    taps: &Taps,
    output: &mut Array<f32>,
    down: usize,
    across: usize,
) {
    let height = picture.height;
    let width = picture.width;
    let blocks = width.div_ceil(across);
    let (top, left) = (CUBE_POS / blocks * down, CUBE_POS % blocks * across);
    let mut first = SharedMemory::<f32>::new(1usize);
    if unit_index() == 0 {
        first[0] = 0.0;
        if top < height {
            first[0] = output[top * width + left];
        }
    }
    sync_cube();
    if !is_finite(first[0]) {
        for place in range_stepped(unit_index(), taps.filters * down * across, THREADS) {
            let filter = place / across / down;
            let (y, x) = (top + place / across % down, left + place % across);
            if y < height && x < width {
                let last = (filter + 1) * taps.rows * taps.columns - 1;
                let mut sum = f32::new(0.0);
                for step in 0..taps.rows {
                    let row = picture.rows[y + step];
                    for tap in 0..taps.columns {
                        let value = sample(&picture.values, width, row, picture.columns[x + tap]);
                        sum += taps.values[last - step * taps.columns - tap] * value;
                    }
                }
                output[(filter * height + y) * width + x] = sum;
            }
        }
    }
}

pub struct Repair {
    pub workload: Workload,
    pub bank: Buffer<f32>,
    /// The rows and the columns of results that a block gives.
    pub advance: [usize; 2],
}

impl Repair {
    /// `sources` are the tables of the continued picture's rows and columns.
    pub fn run(
        &self,
        device: &Device,
        sources: [&Buffer<u32>; 2],
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Workload { height, width, filters, rows, columns, .. } = self.workload;
        let [down, across] = self.advance;
        Ok(on_gpu!(device.raw, |gpu| {
            let picture =
                PictureLaunch::new(input.arg(), sources[0].arg(), sources[1].arg(), height, width);
            let taps = TapsLaunch::new(self.bank.arg(), filters, rows, columns);
            // Bounds: only the picture's own pixels are summed, and the tables have all that those reach.
            launch!(
                gpu,
                height.div_ceil(down) * width.div_ceil(across),
                THREADS,
                sum_spoilt_blocks(picture, taps, output.arg_mut(), down, across)
            )
        })?)
    }
}
