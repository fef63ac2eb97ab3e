//! The pair on the CPU. Both directions walk along the rays, so the adjoint scatters.

use std::ops::Range;

use rayon::prelude::*;

use super::beamlets::{Beamlet, Form, evaluate, others};

/// One of the two axes within a beamlet's planes.
#[derive(Clone, Copy)]
struct Side {
    start: Form,
    slope: Form,
    /// The voxels along it that count.
    first: usize,
    len: usize,
    stride: usize,
}

/// A beamlet in some slices of a volume.
struct Tracer {
    depth: Form,
    planes: Range<usize>,
    stride: usize,
    sides: [Side; 2],
}

impl Tracer {
    fn new(beamlet: &Beamlet, [height, width]: [usize; 2], slices: Range<usize>) -> Self {
        let (bounds, strides) = ([0..width, 0..height, slices], [1, width, width * height]);
        let side = |i: usize| {
            let axis = others(beamlet.axis)[i];
            let (first, len) = (bounds[axis].start, bounds[axis].len());
            Side {
                start: beamlet.starts[i],
                slope: beamlet.slopes[i],
                first,
                len,
                stride: strides[axis],
            }
        };
        let (planes, stride) = (bounds[beamlet.axis].clone(), strides[beamlet.axis]);
        Self { depth: beamlet.depth, planes, stride, sides: [side(0), side(1)] }
    }

    /// Calls `visit` with the index and the weight of each voxel that a pixel's ray meets. The index counts from
    /// the first of the slices.
    #[inline(always)]
    fn trace(&self, pixel: [usize; 2], mut visit: impl FnMut(usize, f32)) {
        let rate = evaluate(self.depth, pixel).recip();
        let (mut first, mut end) = (self.planes.start as f64, self.planes.end as f64);
        let mut line = |side: &Side| {
            let (start, slope) =
                (evaluate(side.start, pixel) * rate, evaluate(side.slope, pixel) * rate);
            let planes = if slope.abs() < 1e-12 { 1e12 } else { slope.recip() };
            let (a, b) = (
                (side.first as f64 - 1.0 - start) * planes,
                ((side.first + side.len) as f64 - start) * planes,
            );
            (first, end) = (first.max(a.min(b)), end.min(a.max(b) + 1.0));
            // Counted from a few before voxel 0, so that a cast rounds down.
            (start + 4.0, slope)
        };
        let [near, far] = self.sides;
        let ((a_start, a_slope), (b_start, b_slope)) = (line(&near), line(&far));
        let length = (1.0 + a_slope * a_slope + b_slope * b_slope).sqrt() as f32;
        let (mut plane, end) = (first as usize, end as usize);
        while plane < end {
            let (a, b) =
                (a_start + plane as i64 as f64 * a_slope, b_start + plane as i64 as f64 * b_slope);
            let (i, j) = (a as i32, b as i32);
            let (right, below) = ((a - f64::from(i)) as f32, length * (b - f64::from(j)) as f32);
            let (i, j) = (
                (i as usize).wrapping_sub(4 + near.first),
                (j as usize).wrapping_sub(4 + far.first),
            );
            let base = (plane - self.planes.start) * self.stride;
            let mut corner = |i: usize, j: usize, weight: f32| {
                if i < near.len && j < far.len {
                    visit(base + i * near.stride + j * far.stride, weight);
                }
            };
            corner(i, j, (1.0 - right) * (length - below));
            corner(i.wrapping_add(1), j, right * (length - below));
            corner(i, j.wrapping_add(1), (1.0 - right) * below);
            corner(i.wrapping_add(1), j.wrapping_add(1), right * below);
            plane += 1;
        }
    }
}

#[inline(always)]
fn finite(value: f32) -> f32 {
    if value.is_finite() { value } else { 0.0 }
}

/// `scan` holds just the views of these beamlets.
pub fn forward(
    beamlets: &[Beamlet],
    volume: &[f32],
    [slices, height, width]: [usize; 3],
    scan: &mut [f32],
    [rows, columns]: [usize; 2],
) {
    let views = Vec::from_iter(beamlets.chunk_by(|a, b| a.view == b.view));
    scan.par_chunks_mut(columns).enumerate().for_each(|(line, integrals)| {
        let row = line % rows;
        for beamlet in views[line / rows].iter().filter(|beamlet| beamlet.rows.contains(&row)) {
            let tracer = Tracer::new(beamlet, [height, width], 0..slices);
            for (column, integral) in integrals[beamlet.columns.clone()].iter_mut().enumerate() {
                let (pixel, mut sum) = ([row - beamlet.rows.start, column], 0.0);
                tracer.trace(pixel, |index, weight| {
                    sum += weight * finite(volume[index]);
                });
                *integral = sum;
            }
        }
    });
}

/// Each thread owns some slices. A voxel's sum goes through the rays in their order, whichever those are.
pub fn adjoint(
    beamlets: &[Beamlet],
    scan: &[f32],
    [rows, columns]: [usize; 2],
    volume: &mut [f32],
    [slices, height, width]: [usize; 3],
) {
    let step = slices.div_ceil(rayon::current_num_threads());
    volume.par_chunks_mut(step * height * width).enumerate().for_each(|(part, voxels)| {
        voxels.fill(0.0);
        let own = part * step..slices.min((part + 1) * step);
        for beamlet in beamlets {
            let tracer = Tracer::new(beamlet, [height, width], own.clone());
            for (down, row) in beamlet.rows.clone().enumerate() {
                let line = &scan[(beamlet.view * rows + row) * columns..][beamlet.columns.clone()];
                for (across, value) in line.iter().map(|&value| finite(value)).enumerate() {
                    tracer.trace([down, across], |index, weight| {
                        voxels[index] += weight * value;
                    });
                }
            }
        }
    });
}
