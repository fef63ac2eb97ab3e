//! Specks where a stray X-ray, gamma or neutron has hit the camera itself.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix3;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index};
use crate::{Device, DeviceArray, Result};

/// A speck exceeds the second brightest of its eight neighbours by this many times the range from the
/// second darkest to that one, which is more than noise or an edge does.
const SPREADS: f32 = 1.5;
/// It also has this share more light than that neighbour.
const LEAST_EXCESS: f32 = 0.05;

/// Replaces bright specks of one or two pixels by the median of their eight neighbours. In a frame
/// of one row, those are the four to either side.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::ZingerRemoval;
///
/// let device = Device::best()?;
/// let mut counts = ndarray::Array3::from_elem((1, 5, 5), 100.0);
/// counts[(0, 2, 3)] = 4000.0;
/// let repaired = ZingerRemoval::new(&device).run(&device.upload(counts.view())?)?;
/// assert_eq!(repaired.min_max()?, Some((100.0, 100.0)));
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone)]
pub struct ZingerRemoval {
    device: Device,
    takes_integrals: bool,
    floor: f32,
}

/// What a pixel becomes, given these ranks among its neighbours. Higher values are brighter.
#[cube]
fn repair(
    own: f32,
    second: f32,
    median: f32,
    seventh: f32,
    floor: f32,
    #[comptime] is_logarithm: bool,
) -> f32 {
    let least = if comptime!(is_logarithm) {
        (floor * (-0.5 * seventh).min(10.0).exp()).max(LEAST_EXCESS)
    } else {
        LEAST_EXCESS * seventh.abs()
    };
    select(own - seventh > (SPREADS * (seventh - second)).max(least), median, own)
}

/// The place `step − reach` after `at`, mirrored at the ends.
#[cube]
fn mirrored(at: usize, step: usize, reach: usize, len: usize) -> usize {
    let ahead = (at + step) as i32 - reach as i32;
    let last = len as i32 - 1;
    let inside = select(ahead < 0, -ahead, select(ahead > last, 2 * last - ahead, ahead));
    inside.clamp(0, last) as usize
}

/// Neighbour `which`, from 0 to 8 with 4 as the pixel itself, as a place in the frame.
#[cube]
fn neighbour(row: usize, column: usize, which: usize, rows: usize, columns: usize) -> usize {
    if rows == 1 {
        mirrored(column, which, 4, columns)
    } else {
        mirrored(row, which / 3, 1, rows) * columns + mirrored(column, which % 3, 1, columns)
    }
}

/// A thread owns a pixel.
#[cube(launch_unchecked)]
fn remove_zingers(
    frames: &ReadOnly<f32>,
    repaired: &mut Array<f32>,
    len: usize,
    rows: usize,
    columns: usize,
    floor: f32,
    #[comptime] is_logarithm: bool,
) {
    let index = thread_index();
    if index < len {
        let sign = f32::new(comptime!(if is_logarithm { -1.0 } else { 1.0 }));
        let pixel = index % (rows * columns);
        let mut around = Array::<f32>::new(8usize);
        let mut are_finite = is_finite(frames[index]);
        #[unroll]
        for slot in 0..8usize {
            let which = comptime!(slot + slot / 4).runtime();
            around[slot] = sign
                * frames[index - pixel
                    + neighbour(pixel / columns, pixel % columns, which, rows, columns)];
            are_finite = are_finite && is_finite(around[slot]);
        }
        // An odd-even transposition sort, whose indices are all known, stays in registers.
        #[unroll]
        for sweep in 0..8usize {
            #[unroll]
            for pair in 0..comptime!(4 - sweep % 2) {
                let low = comptime!(2 * pair + sweep % 2);
                let (a, b) = (around[low], around[comptime!(low + 1)]);
                around[low] = a.min(b);
                around[comptime!(low + 1)] = a.max(b);
            }
        }
        let result = repair(
            sign * frames[index],
            around[1],
            0.5 * (around[3] + around[4]),
            around[6],
            floor,
            is_logarithm,
        );
        repaired[index] = select(are_finite, sign * result, frames[index]);
    }
}

impl ZingerRemoval {
    /// For counts or transmissions.
    pub fn new(device: &Device) -> Self {
        Self { device: device.clone(), takes_integrals: false, floor: 0.0 }
    }

    /// For line integrals, in which a bright speck is a low one.
    pub fn of_integrals(device: &Device) -> Self {
        Self { takes_integrals: true, ..Self::new(device) }
    }

    /// Leaves line integrals alone that are within `floor` of their neighbours in the air. Behind the
    /// sample that grows as the noise of counted photons does.
    #[cfg(feature = "io")]
    pub(crate) fn above(self, floor: f32) -> Self {
        Self { floor, ..self }
    }

    /// Repairs each of `(frames, rows, columns)`. Pixels that are not finite, and those beside them,
    /// stay as they are.
    pub fn run(&self, frames: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let mut repaired = DeviceArray::unwritten(&self.device, frames.raw_dim())?;
        self.run_into(frames, &mut repaired).map(|()| repaired)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into(
        &self,
        frames: &DeviceArray<f32, Ix3>,
        repaired: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        frames.check("the frames", &self.device, frames.shape())?;
        repaired.check("the result", &self.device, frames.shape())?;
        self.run_buffers(&frames.buffer, frames.dim().into(), &mut repaired.buffer)
    }

    /// Both buffers begin with that shape.
    pub(crate) fn run_buffers(
        &self,
        frames: &Buffer<f32>,
        [count, rows, columns]: [usize; 3],
        repaired: &mut Buffer<f32>,
    ) -> Result<()> {
        let len = count * rows * columns;
        let is_logarithm = self.takes_integrals;
        if len == 0 {
            return Ok(());
        }
        if self.device.is_cpu() {
            let sign = if is_logarithm { -1.0 } else { 1.0 };
            repaired.host_mut()[..len].par_chunks_mut(columns).enumerate().for_each(
                |(line, results)| {
                    let frame = &frames.host()[line / rows * rows * columns..];
                    for (column, result) in results.iter_mut().enumerate() {
                        *result = frame[line % rows * columns + column];
                        let own = sign * *result;
                        let at = |which| {
                            sign * frame[neighbour(line % rows, column, which, rows, columns)]
                        };
                        // Two neighbours that are nearly as bright rule a speck out, and most pixels have those.
                        let least = |value: f32| {
                            LEAST_EXCESS * if is_logarithm { 1.0 } else { value.abs() }
                        };
                        if [3, 5].map(at).iter().all(|&value| own - value <= least(value)) {
                            continue;
                        }
                        let mut around = [0, 1, 2, 3, 5, 6, 7, 8].map(at);
                        around.sort_by(f32::total_cmp);
                        if own.is_finite() && around.iter().all(|value| value.is_finite()) {
                            *result = sign
                                * repair(
                                    own,
                                    around[1],
                                    0.5 * (around[3] + around[4]),
                                    around[6],
                                    self.floor,
                                    is_logarithm,
                                );
                        }
                    }
                },
            );
            return Ok(());
        }
        // Bounds: both buffers hold `len` values, and neighbours are clamped to their own frame.
        Ok(on_gpu!(self.device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            remove_zingers(
                frames.arg(),
                repaired.arg_out(),
                len,
                rows,
                columns,
                self.floor,
                is_logarithm
            )
        ))?)
    }
}
