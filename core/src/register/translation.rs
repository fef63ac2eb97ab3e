//! Moves planes by a fraction of a pixel, with the cubic of Keys (IEEE Transactions on Acoustics, Speech
//! and Signal Processing 29, 1981).

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::Dimension;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, keys, thread_index};
use crate::{DeviceArray, Error, Result};

/// Along one axis, a pixel comes from `whole + fraction` beyond its own place.
#[derive(CubeType, CubeLaunch, Clone, Copy)]
struct Step {
    len: i32,
    whole: i32,
    fraction: f32,
}

#[cube]
impl Step {
    /// The index of one of the four samples. The edge is repeated.
    fn place(&self, own: usize, tap: usize) -> usize {
        (own as i32 + self.whole + tap as i32 - 1).clamp(0, self.len - 1) as usize
    }

    fn weight(&self, tap: usize) -> f32 {
        keys(tap as f32 - 1.0 - self.fraction)
    }

    fn is_covered(&self, own: usize) -> bool {
        let source = (own as i32 + self.whole) as f32 + self.fraction;
        source >= -0.5 && source <= self.len as f32 - 0.5
    }
}

/// A thread owns a pixel of the result.
#[cube(launch_unchecked)]
fn translate(
    planes: &ReadOnly<f32>,
    moved: &mut Array<f32>,
    down: &Step,
    across: &Step,
    len: usize,
    repeats_edges: u32,
) {
    let index = thread_index();
    if index < len {
        let width = across.len as usize;
        let pixel = index % (down.len as usize * width);
        let (row, column) = (pixel / width, pixel % width);
        let mut sum = f32::new(0.0);
        #[unroll]
        for tap in 0..16usize {
            let weight = down.weight(tap / 4) * across.weight(tap % 4);
            let value = planes
                [index - pixel + down.place(row, tap / 4) * width + across.place(column, tap % 4)];
            // A NaN that has no weight spoils nothing.
            sum += select(weight != 0.0, weight * value, 0.0);
        }
        let is_shown = repeats_edges != 0 || down.is_covered(row) && across.is_covered(column);
        moved[index] = select(is_shown, sum, 0.0);
    }
}

/// Moves each plane of the last two axes by `[dy, dx]`. What that uncovers is zero.
///
/// ```
/// let line = cubelens::Device::best()?.upload(ndarray::arr2(&[[1.0, 2.0, 3.0]]).view())?;
/// assert_eq!(cubelens::register::shift(&line, [0.0, 1.0])?.download()?, ndarray::arr2(&[[0.0, 1.0, 2.0]]));
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn shift<D: Dimension>(
    planes: &DeviceArray<f32, D>,
    by: [f64; 2],
) -> Result<DeviceArray<f32, D>> {
    let mut moved = DeviceArray::unwritten(planes.device(), planes.raw_dim())?;
    shift_into(planes, by, false, &mut moved).map(|()| moved)
}

/// `moved` has the shape and the device of `planes`.
pub(super) fn shift_into<D: Dimension>(
    planes: &DeviceArray<f32, D>,
    by: [f64; 2],
    repeats_edges: bool,
    moved: &mut DeviceArray<f32, D>,
) -> Result<()> {
    let Some(&sides @ [height, width]) =
        planes.shape().last_chunk().filter(|sides| sides.iter().all(|&len| len < 1 << 24))
    else {
        return Err(Error::Input(format!(
            "an array of {:?} has no planes of under 2²⁴ a side",
            planes.shape()
        )));
    };
    if !by.iter().all(|pixels| pixels.is_finite()) {
        return Err(Error::option("shift", format!("{by:?} is not finite")));
    }
    let [down, across] = [0, 1].map(|axis| {
        let len = sides[axis] as f64;
        let source = (-by[axis]).clamp(-len - 2.0, len + 2.0);
        Step {
            len: len as i32,
            whole: source.floor() as i32,
            fraction: (source - source.floor()) as f32,
        }
    });
    let len = planes.len();
    if len == 0 {
        return Ok(());
    }
    if planes.device().is_cpu() {
        let taps = |step: Step| {
            Vec::from_iter(
                (0..4).map(|tap| (tap, step.weight(tap))).filter(|(_, weight)| *weight != 0.0),
            )
        };
        let (rows, columns) = (taps(down), taps(across));
        moved.buffer.host_mut().par_chunks_mut(width).enumerate().for_each_init(
            Vec::new,
            |blend, (line, results)| {
                let plane = &planes.buffer.host()[line / height * height * width..];
                blend.clear();
                blend.resize(width, 0.0);
                for &(tap, weight) in &rows {
                    let source = &plane[down.place(line % height, tap) * width..];
                    blend.iter_mut().zip(source).for_each(|(sum, value)| *sum += weight * value);
                }
                for (column, result) in results.iter_mut().enumerate() {
                    let sum = columns
                        .iter()
                        .map(|&(tap, weight)| weight * blend[across.place(column, tap)])
                        .sum();
                    let is_shown = repeats_edges
                        || down.is_covered(line % height) && across.is_covered(column);
                    *result = if is_shown { sum } else { 0.0 };
                }
            },
        );
        return Ok(());
    }
    Ok(on_gpu!(planes.device.raw, |gpu| {
        let [down, across] =
            [down, across].map(|step| StepLaunch::new(step.len, step.whole, step.fraction));
        // Bounds: both arrays have `len` values, and samples are clamped to their own plane.
        launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            translate(
                planes.buffer.arg(),
                moved.buffer.arg_out(),
                down,
                across,
                len,
                repeats_edges.into()
            )
        )
    })?)
}
