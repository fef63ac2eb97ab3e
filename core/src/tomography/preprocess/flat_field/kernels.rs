//! The correction as one kernel. A thread owns four successive pixels of the scan.

use cubecl::prelude::*;

use super::{Conversion, MASKED, SEARCH};
use crate::kernel::{Quad, ReadOnly, is_finite, thread_index, unpack_sample};

/// The raw samples, with their flat and their dark.
#[derive(CubeType, CubeLaunch)]
pub struct Scan {
    words: ReadOnly<u32>,
    flat: ReadOnly<f32>,
    dark: ReadOnly<f32>,
    last_flat: ReadOnly<f32>,
    shares: ReadOnly<f32>,
    first_share: usize,
    ceiling: f32,
    /// Pixels in one projection.
    frame: usize,
    /// The first of the rows whose bad pixels are counted.
    first_counted: usize,
    end_counted: usize,
    #[cube(comptime)]
    sample_bytes: usize,
    #[cube(comptime)]
    conversion: Conversion,
    #[cube(comptime)]
    drifts: bool,
}

#[derive(CubeType)]
struct Pixel {
    /// A transmission if the input is light, and else the line integral.
    value: f32,
    integral: f32,
    is_good: bool,
    is_saturated: bool,
    is_masked: bool,
}

#[cube]
impl Scan {
    fn pixel(&self, index: usize) -> Pixel {
        let value = unpack_sample(&self.words, index, self.sample_bytes);
        let least = f32::new(comptime!(f32::MIN_POSITIVE));
        if comptime!(self.conversion.normalizes) {
            let mut flat = self.flat[index % self.frame];
            let is_masked = flat == f32::new(MASKED);
            if comptime!(self.drifts) {
                flat += self.shares[self.first_share + index / self.frame]
                    * (self.last_flat[index % self.frame] - flat);
            }
            let dark = self.dark[index % self.frame];
            let transmission = (value - dark) / (flat - dark);
            // The operands are tested too: a shader's division by zero need not give infinity.
            let is_defined = is_finite(value) && is_finite(flat) && is_finite(dark) && flat != dark;
            let is_saturated = is_finite(value) && value >= self.ceiling;
            let is_good = is_defined
                && is_finite(transmission)
                && transmission >= least
                && !is_saturated
                && !is_masked;
            Pixel {
                value: transmission,
                integral: -transmission.ln(),
                is_good,
                is_saturated,
                is_masked,
            }
        } else if comptime!(self.conversion.takes_light) {
            Pixel {
                value,
                integral: -value.ln(),
                is_good: is_finite(value) && value >= least,
                is_saturated: false,
                is_masked: false,
            }
        } else {
            Pixel {
                value,
                integral: value,
                is_good: is_finite(value),
                is_saturated: false,
                is_masked: false,
            }
        }
    }

    /// The mean of the nearest good pixel on each side.
    fn repair(&self, index: usize, columns: usize) -> f32 {
        let column = index % columns;
        let mut sum = f32::new(0.0);
        let mut found = f32::new(0.0);
        for side in 0..2u32 {
            for step in 1..select(side == 0, column, columns - 1 - column).min(SEARCH) + 1 {
                let neighbour = self.pixel(select(side == 0, index - step, index + step));
                if neighbour.is_good {
                    sum += 0.5 * neighbour.integral;
                    found += 0.5;
                    break;
                }
            }
        }
        sum / found.max(0.5)
    }
}

#[cube(launch_unchecked)]
pub fn correct(
    scan: &Scan,
    integrals: &mut Array<Quad>,
    repaired: &mut Array<Atomic<u32>>,
    len: usize,
    columns: usize,
) {
    let first = 4 * thread_index();
    if first < len {
        let mut values = Quad::new(0.0);
        let mut bad = 0u32;
        let mut saturated = 0u32;
        #[unroll]
        for offset in 0..4usize {
            let index = (first + offset).min(len - 1);
            let pixel = scan.pixel(index);
            values[offset] =
                if comptime!(scan.conversion.gives_light) { pixel.value } else { pixel.integral };
            if !pixel.is_good && first + offset < len {
                let integral = scan.repair(index, columns);
                values[offset] = if comptime!(scan.conversion.gives_light) {
                    (-integral).exp()
                } else {
                    integral
                };
                let is_counted = !pixel.is_masked
                    && index % scan.frame >= scan.first_counted
                    && index % scan.frame < scan.end_counted;
                bad += u32::cast_from(is_counted);
                saturated += u32::cast_from(is_counted && pixel.is_saturated);
            }
        }
        integrals[first / 4] = values;
        add_count(repaired, 0usize, bad);
        add_count(repaired, 2usize, saturated);
    }
}

/// Adds to the count whose low word is at `low`.
#[cube]
fn add_count(counts: &mut Array<Atomic<u32>>, #[comptime] low: usize, count: u32) {
    if count > 0 {
        let before = counts[low].fetch_add(count);
        if before > 0xffff_ffffu32 - count {
            counts[comptime!(low + 1)].fetch_add(1);
        }
    }
}
