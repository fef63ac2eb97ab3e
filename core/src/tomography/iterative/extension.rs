//! Gives a sample that is wider than the detector room outside the slice. Without that, all that the
//! rays meet there would pile up in a bright rim.

use std::f64::consts::PI;
use std::ops::Range;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{ArrayView2, ArrayView3, Axis};
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index};
use crate::tomography::geometry::{Geometry, Region};
use crate::{Device, Result};

/// The detector grows by this part of its width at either side.
const MARGIN: usize = 4;
/// An edge above this share of a sinogram's mean is in the sample.
const EDGE: f64 = 0.05;
/// Sinograms below this share of the densest are not asked.
const FAINT: f64 = 0.1;

/// Whether any of the rows of `(angles, rows, columns)` shows the sample at an edge. Of a half acquisition
/// about a `center`, only the farther edge counts.
pub fn is_needed(sinograms: ArrayView3<f32>, center: Option<f64>) -> bool {
    let mean = |values: ArrayView2<f32>| {
        values.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value)).sum::<f64>()
            / values.len() as f64
    };
    let level = |row: usize| mean(sinograms.index_axis(Axis(1), row)).abs();
    let levels: Vec<f64> = (0..sinograms.dim().1).into_par_iter().map(level).collect();
    let densest = levels.iter().copied().fold(0.0, f64::max);
    sinograms.axis_iter(Axis(1)).zip(levels).any(|(sinogram, level)| {
        let edge = |column: usize| mean(sinogram.column(column).insert_axis(Axis(1))).abs();
        let last = sinogram.ncols() - 1;
        let far = center.map(|center| edge(if 2.0 * center < last as f64 { last } else { 0 }));
        level > FAINT * densest && far.unwrap_or(edge(0).max(edge(last))) > EDGE * level
    })
}

/// A detector with margins, which may be none.
pub struct Extension {
    /// The geometry of the wide detector, whose slice is as wide.
    pub geometry: Geometry,
    margin: usize,
    /// For each of its columns, the share of the nearest true one that it takes.
    tapers: Buffer<f32>,
}

/// A thread owns a sample of the wide projections `(angles, count, width)`.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn continue_edges(
    input: &ReadOnly<f32>,
    tapers: &ReadOnly<f32>,
    output: &mut Array<f32>,
    rows: usize,
    first: usize,
    count: usize,
    width: usize,
    margin: usize,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        let line = index / width;
        let columns = width - 2 * margin;
        let column = ((index % width).max(margin) - margin).min(columns - 1);
        let value = input[(line / count * rows + first + line % count) * columns + column];
        output[index] = select(is_finite(value), value * tapers[index % width], 0.0);
    }
}

/// A thread owns a pixel of the region, whose first is at `corner` of a whole slice.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn crop_slices(
    slices: &ReadOnly<f32>,
    output: &mut Array<f32>,
    side: usize,
    corner: usize,
    width: usize,
    height: usize,
    start: usize,
    len: usize,
    unit: f32,
) {
    let index = thread_index();
    if index < len {
        let line = index / width;
        output[start + index] =
            unit * slices[(line / height * side + line % height) * side + corner + index % width];
    }
}

impl Extension {
    pub fn new(device: &Device, geometry: &Geometry, extends: bool) -> Result<Self> {
        let margin = if extends { geometry.columns().div_ceil(MARGIN) } else { 0 };
        let width = geometry.columns() + 2 * margin;
        let taper = |column: usize| {
            let beyond = margin.saturating_sub(column.min(width - 1 - column));
            (0.5 + 0.5 * (PI * beyond as f64 / (margin + 1) as f64).cos()) as f32
        };
        let wide = Geometry::from_radians(width, geometry.radians().iter().copied())
            .with_center(geometry.center() + margin as f64);
        wide.validate()?;
        Ok(Self {
            geometry: wide,
            margin,
            tapers: device.table(&Vec::from_iter((0..width).map(taper)))?,
        })
    }

    /// Writes some of the `rows` of a scan, with each projection's edge values fading into its margins.
    /// Values that are not finite become zero.
    pub fn continue_rows(
        &self,
        device: &Device,
        input: &Buffer<f32>,
        rows: usize,
        chosen: Range<usize>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Self { margin, .. } = *self;
        let width = self.geometry.columns();
        let columns = width - 2 * margin;
        let count = chosen.len();
        let len = self.geometry.radians().len() * count * width;
        if device.is_cpu() {
            output.host_mut()[..len].par_chunks_mut(width).enumerate().for_each(
                |(line, values)| {
                    let source = &input.host()
                        [(line / count * rows + chosen.start + line % count) * columns..]
                        [..columns];
                    for (column, (value, taper)) in
                        values.iter_mut().zip(self.tapers.host()).enumerate()
                    {
                        let nearest = source[column.saturating_sub(margin).min(columns - 1)];
                        *value = if nearest.is_finite() { nearest * taper } else { 0.0 };
                    }
                },
            );
            return Ok(());
        }
        // Bounds: the column is clamped to the detector, the chosen rows are the input's, and the output
        // has room for them.
        Ok(on_gpu!(device.raw, |gpu| launch!(
            gpu,
            len.div_ceil(THREADS),
            THREADS,
            continue_edges(
                input.arg(),
                self.tapers.arg(),
                output.arg_out(),
                rows,
                chosen.start,
                count,
                width,
                margin,
                len
            )
        ))?)
    }

    /// Writes a region of the true slice, times `unit`, from wide slices to these rows of a volume.
    pub fn crop(
        &self,
        device: &Device,
        slices: &Buffer<f32>,
        rows: Range<usize>,
        region: Region,
        unit: f32,
        volume: &mut Buffer<f32>,
    ) -> Result<()> {
        let side = self.geometry.columns();
        let Region { x, y, width, height } = region;
        let corner = (y + self.margin) * side + x + self.margin;
        let start = rows.start * height * width;
        let len = rows.len() * height * width;
        if device.is_cpu() {
            volume.host_mut()[start..start + len].par_chunks_mut(width).enumerate().for_each(
                |(line, values)| {
                    let source =
                        &slices.host()[(line / height * side + line % height) * side + corner..];
                    values.iter_mut().zip(source).for_each(|(value, whole)| *value = unit * whole);
                },
            );
            return Ok(());
        }
        // Bounds: the region lies within the true slice, and the volume has these rows.
        Ok(on_gpu!(device.raw, |gpu| {
            let output = if start == 0 { volume.arg_out() } else { volume.arg_mut() };
            launch!(
                gpu,
                len.div_ceil(THREADS),
                THREADS,
                crop_slices(slices.arg(), output, side, corner, width, height, start, len, unit)
            )
        })?)
    }
}
