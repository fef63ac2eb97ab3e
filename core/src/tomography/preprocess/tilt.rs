//! A rotation axis that does not run along the detector's columns, and frames that have moved.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix3;
use rayon::prelude::*;

use crate::kernel::{Complex, ReadOnly, THREADS, keys, thread_index};
use crate::tomography::geometry::Geometry;
use crate::{Device, DeviceArray, Error, Result};

const MAX_DEGREES: f64 = 45.0;
const MAX_SHIFT: f64 = 1e6;

/// Turns each projection about the axis's middle, so that the axis runs along a column. It
/// interpolates with the cubic of Keys (IEEE Transactions on Acoustics, Speech and Signal Processing
/// 29, 1981), and repeats the detector's edge.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::TiltCorrection;
///
/// let device = Device::best()?;
/// let slope = 3f32.to_radians().tan();
/// let leaning = ndarray::Array3::from_shape_fn((1, 41, 32), |(_, y, x)| x as f32 - slope * (y as f32 - 20.0));
/// let upright = TiltCorrection::new(&device, (41, 32), 15.0, 3.0)?.run(&device.upload(leaning.view())?)?;
/// assert!((upright.download()?[(0, 35, 15)] - 15.0).abs() < 1e-4);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct TiltCorrection {
    device: Device,
    /// The detector's rows and columns.
    size: [usize; 2],
    center: f64,
    radians: f64,
    /// For each projection, or one for all.
    shifts: Buffer<[f32; 2]>,
    /// The most rows among them.
    rise: f64,
}

/// Rows count from the detector's first, so that a pixel has the same bits in whatever part it is.
#[derive(CubeType, CubeLaunch)]
struct Rotation {
    first_row: usize,
    rows: usize,
    columns: usize,
    middle_row: f32,
    center: f32,
    sine: f32,
    /// Less one.
    cosine: f32,
    first_shift: usize,
    last_shift: usize,
}

/// A thread owns a pixel of the result.
#[cube(launch_unchecked)]
fn rotate(
    source: &ReadOnly<f32>,
    shifts: &ReadOnly<Complex>,
    target: &mut Array<f32>,
    rotation: &Rotation,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let pixel = index % (rotation.rows * rotation.columns);
        let (row, column) = (pixel / rotation.columns, pixel % rotation.columns);
        let along = f32::cast_from(rotation.first_row + row) - rotation.middle_row;
        let across = f32::cast_from(column) - rotation.center;
        let view = rotation.first_shift + index / (rotation.rows * rotation.columns);
        let shift = shifts[view.min(rotation.last_shift)];
        let down = along * rotation.cosine - across * rotation.sine - shift[0];
        let right = along * rotation.sine + across * rotation.cosine - shift[1];
        let mut sum = f32::new(0.0);
        #[unroll]
        for y in 0..4usize {
            let step_down = down.floor() + f32::new(comptime!(y as f32 - 1.0));
            let line = (row as i32 + step_down as i32).clamp(0, rotation.rows as i32 - 1) as usize;
            #[unroll]
            for x in 0..4usize {
                let step_right = right.floor() + f32::new(comptime!(x as f32 - 1.0));
                let place = (column as i32 + step_right as i32)
                    .clamp(0, rotation.columns as i32 - 1) as usize;
                sum += keys(step_down - down)
                    * keys(step_right - right)
                    * source[index - pixel + line * rotation.columns + place];
            }
        }
        target[index] = sum;
    }
}

impl TiltCorrection {
    /// For a detector of `(rows, columns)` whose axis has the column `center` in the middle row. The
    /// tilt is positive where that column grows with the row, and at most 45°.
    pub fn new(device: &Device, shape: (usize, usize), center: f64, degrees: f64) -> Result<Self> {
        Self::check(degrees)?;
        Geometry::half_turn(shape.1, 1).with_center(center).validate()?;
        Ok(Self {
            device: device.clone(),
            size: shape.into(),
            center,
            radians: degrees.to_radians(),
            shifts: device.table(&[[0.0; 2]])?,
            rise: 0.0,
        })
    }

    /// First moves each projection by its rows and columns, in the same interpolation.
    pub fn with_shifts(self, shifts: &[[f64; 2]]) -> Result<Self> {
        if shifts.is_empty() || !shifts.as_flattened().iter().all(|it| it.abs() < MAX_SHIFT) {
            let problem =
                format!("there are none, or one is not finite or past {MAX_SHIFT} pixels");
            return Err(Error::option("shifts", problem));
        }
        Ok(Self {
            shifts: self
                .device
                .table(&Vec::from_iter(shifts.iter().map(|it| it.map(|part| part as f32))))?,
            rise: shifts.iter().fold(0.0, |most, shift| shift[0].abs().max(most)),
            ..self
        })
    }

    fn check(degrees: f64) -> Result<()> {
        if !(-MAX_DEGREES..=MAX_DEGREES).contains(&degrees) {
            let problem = format!("{degrees} is not from -{MAX_DEGREES} to {MAX_DEGREES}");
            return Err(Error::option("tilt", problem));
        }
        Ok(())
    }

    /// The most rows above or below itself that a row of the result is made from.
    pub fn margin(&self) -> usize {
        let [rows, columns] = self.size.map(|len| len as f64);
        let furthest = self.center.max(columns - 1.0 - self.center);
        (self.rise + furthest * self.radians.sin().abs() + rows / 2.0 * (1.0 - self.radians.cos()))
            .ceil() as usize
            + 2
    }

    /// Turns each projection of `(angles, rows, columns)`.
    pub fn run(&self, projections: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let mut upright = DeviceArray::unwritten(&self.device, projections.raw_dim())?;
        self.run_into(projections, &mut upright).map(|()| upright)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into(
        &self,
        projections: &DeviceArray<f32, Ix3>,
        upright: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let views = if self.shifts.len() > 1 { self.shifts.len() } else { projections.dim().0 };
        let shape = [views, self.size[0], self.size[1]];
        projections.check("the scan", &self.device, &shape)?;
        upright.check("the result", &self.device, &shape)?;
        self.run_buffers(&projections.buffer, shape, [0; 2], &mut upright.buffer)
    }

    /// Both buffers begin with that shape, of the views and the detector's rows from these on.
    pub(crate) fn run_buffers(
        &self,
        source: &Buffer<f32>,
        [count, rows, columns]: [usize; 3],
        [first_view, first_row]: [usize; 2],
        target: &mut Buffer<f32>,
    ) -> Result<()> {
        let len = count * rows * columns;
        if len == 0 {
            return Ok(());
        }
        let middle_row = (self.size[0] as f64 - 1.0) / 2.0;
        let (sine, cosine) = (self.radians.sin(), self.radians.cos() - 1.0);
        let last_shift = self.shifts.len() - 1;
        if self.device.is_cpu() {
            // The four places about a point that is `shift` from `own`, and their weights.
            let taps = |own: usize, shift: f64, len: usize| {
                let whole = (shift + (1 << 30) as f64) as isize - (1 << 30);
                let fraction = (shift - whole as f64) as f32;
                [-1, 0, 1, 2].map(|step| {
                    (
                        (own as isize + whole + step).clamp(0, len as isize - 1) as usize,
                        keys(step as f32 - fraction),
                    )
                })
            };
            target.host_mut()[..len].par_chunks_mut(columns).enumerate().for_each(
                |(line, results)| {
                    let frame = &source.host()[line / rows * rows * columns..];
                    let along = (first_row + line % rows) as f64 - middle_row;
                    let [dy, dx] = self.shifts.host()[(first_view + line / rows).min(last_shift)]
                        .map(f64::from);
                    for (column, result) in results.iter_mut().enumerate() {
                        let across = column as f64 - self.center;
                        let places = taps(column, along * sine + across * cosine - dx, columns);
                        let in_row = |row: usize| {
                            places
                                .iter()
                                .map(|(place, weight)| weight * frame[row * columns + place])
                                .sum::<f32>()
                        };
                        *result = taps(line % rows, along * cosine - across * sine - dy, rows)
                            .iter()
                            .map(|&(row, weight)| weight * in_row(row))
                            .sum();
                    }
                },
            );
            return Ok(());
        }
        Ok(on_gpu!(self.device.raw, |gpu| {
            let rotation = RotationLaunch::new(
                first_row,
                rows,
                columns,
                middle_row as f32,
                self.center as f32,
                sine as f32,
                cosine as f32,
                first_view,
                last_shift,
            );
            // Bounds: both buffers hold `len` values, samples are clamped to their own frame, and views to the shifts.
            launch!(
                gpu,
                len.div_ceil(THREADS),
                THREADS,
                rotate(source.arg(), self.shifts.arg(), target.arg_out(), rotation, len)
            )
        })?)
    }
}
