//! Compares views with the projections of a volume, where a mask says that they were measured.

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::ArrayView3;
use rayon::prelude::*;

use crate::kernel::{Quad, ReadOnly, THREADS, thread_index};
use crate::tomography::iterative::coupled::Gradient;
use crate::{Device, Result};

/// A thread owns a pixel.
#[cube(launch_unchecked)]
fn mask_misfit(
    misfit: &mut Array<f32>,
    views: &ReadOnly<f32>,
    projected: &ReadOnly<f32>,
    mask: &ReadOnly<f32>,
    len: usize,
) {
    let index = thread_index();
    if index < len {
        misfit[index] = mask[index] * (projected[index] - views[index]);
    }
}

/// A thread owns a column of a view. It masks the filtered misfit, and sums that times the view's slopes, down and
/// across. The projection's slopes would push a view away wherever the volume ends. The third sum is the misfit's energy.
#[cube(launch_unchecked)]
#[allow(clippy::too_many_arguments)]
fn sum_columns(
    filtered: &mut Array<f32>,
    misfit: &ReadOnly<f32>,
    views: &ReadOnly<f32>,
    mask: &ReadOnly<f32>,
    sums: &mut Array<Quad>,
    rows: usize,
    columns: usize,
    len: usize,
) {
    let line = thread_index();
    if line < len {
        let column = line % columns;
        let beside = select(column > 0 && column + 1 < columns, 1usize, 0usize);
        let mut own = Quad::new(0.0);
        for row in 0..rows {
            let index = (line / columns * rows + row) * columns + column;
            let below = select(row > 0 && row + 1 < rows, columns, 0usize);
            let value = mask[index] * filtered[index];
            own[0] += 0.5 * value * (views[index + below] - views[index - below]);
            own[1] += 0.5 * value * (views[index + beside] - views[index - beside]);
            own[2] += misfit[index] * filtered[index];
            filtered[index] = value;
        }
        sums[line] = own;
    }
}

pub struct Comparison {
    device: Device,
    shape: [usize; 3],
    mask: Buffer<f32>,
    misfit: Buffer<f32>,
    sums: Buffer<[f32; 4]>,
}

impl Comparison {
    /// The mask is `(views, rows, columns)`.
    pub fn new(device: &Device, mask: ArrayView3<f32>) -> Result<Self> {
        let shape @ [views, _, columns] = mask.dim().into();
        let (mask, sums) = (device.upload(mask)?.buffer, device.buffer(views * columns)?);
        let misfit = device.buffer(shape.iter().product())?;
        Ok(Self { device: device.clone(), shape, mask, misfit, sums })
    }

    /// Leaves the gradient its filtered misfit, for the volume that it has projected. It gives each view's three
    /// [sums](sum_columns).
    pub async fn run(
        &mut self,
        gradient: &mut Gradient,
        views: &Buffer<f32>,
    ) -> Result<Vec<[f64; 3]>> {
        let ([count, rows, columns], Self { device, mask, misfit, sums, .. }) = (self.shape, self);
        let len = count * rows * columns;
        if device.is_cpu() {
            let [views, projected, mask] = [views, &gradient.projected, &*mask].map(Buffer::host);
            (misfit.host_mut(), views, projected, mask)
                .into_par_iter()
                .with_min_len(1 << 14)
                .for_each(|(misfit, view, projected, mask)| *misfit = mask * (projected - view));
        } else {
            // Bounds: all four buffers hold the views, and the index is tested.
            on_gpu!(device.raw, |gpu| launch!(
                gpu,
                len.div_ceil(THREADS),
                THREADS,
                mask_misfit(
                    misfit.arg_out(),
                    views.arg(),
                    gradient.projected.arg(),
                    mask.arg(),
                    len
                )
            ))?;
        }
        gradient.filter(misfit)?;
        let filtered = &mut gradient.filtered;
        if device.is_cpu() {
            let [misfit, views, mask] = [&*misfit, views, &*mask].map(Buffer::host);
            let of_view = |(view, filtered): (usize, &mut [f32])| {
                let mut sums = [0.0; 3];
                for (pixel, filtered) in filtered.iter_mut().enumerate() {
                    let index = view * rows * columns + pixel;
                    let slope = |place: usize, len: usize, step: usize| match (1..len - 1)
                        .contains(&place)
                    {
                        true => (views[index + step] - views[index - step]) / 2.0,
                        false => 0.0,
                    };
                    sums[2] += f64::from(misfit[index] * *filtered);
                    *filtered *= mask[index];
                    sums[0] += f64::from(*filtered * slope(pixel / columns, rows, columns));
                    sums[1] += f64::from(*filtered * slope(pixel % columns, columns, 1));
                }
                sums
            };
            return Ok(filtered
                .host_mut()
                .par_chunks_mut(rows * columns)
                .enumerate()
                .map(of_view)
                .collect());
        }
        // Bounds: the line is tested, and a neighbour is read only where its view has one.
        on_gpu!(device.raw, |gpu| launch!(
            gpu,
            (count * columns).div_ceil(THREADS),
            THREADS,
            sum_columns(
                filtered.arg_mut(),
                misfit.arg(),
                views.arg(),
                mask.arg(),
                sums.arg_out(),
                rows,
                columns,
                count * columns
            )
        ))?;
        let total = |lines: &[[f32; 4]]| {
            [0, 1, 2].map(|part| lines.iter().map(|it| f64::from(it[part])).sum())
        };
        Ok(sums.to_vec().await?.chunks(columns).map(total).collect())
    }
}
