//! Projection matching at one size of pixel.

use cubelens_backends::Buffer;
use ndarray::{Array3, ArrayView3, Axis, s};
use rayon::prelude::*;

use super::comparison::Comparison;
use super::{Layout, Shifts};
use crate::tomography::calibrate::images::{fade, slopes};
use crate::tomography::iterative::Checkpoint;
use crate::tomography::iterative::coupled::{Descent, Gradient};
use crate::tomography::preprocess::TiltCorrection;
use crate::{Device, Result};

/// The weight of the total variation, as a share of a usual voxel.
const WEIGHT: f64 = 0.1;
/// The volume and the shifts both descend the same misfit, so each takes only a part of its own step. The mask
/// scales the volume's.
const MASK: f32 = 0.85;
const GAIN: f64 = 0.5;
/// The iterations before the volume shows enough to move a view by.
const WARM_UP: usize = 3;

pub struct Level {
    device: Device,
    layout: Layout,
    frames: Buffer<f32>,
    /// The frames, moved and upright.
    views: Buffer<f32>,
    comparison: Comparison,
    gradient: Gradient,
    descent: Descent,
    /// The misfit's second derivatives by each view's shifts along and across the axis.
    stiffness: Shifts,
    weight: Option<f64>,
}

impl Level {
    /// `frames` have the layout's size, and will be moved by about these shifts.
    pub async fn new(
        device: &Device,
        layout: Layout,
        frames: ArrayView3<'_, f32>,
        shifts: &[[f64; 2]],
        checkpoint: &mut Checkpoint<'_>,
    ) -> Result<Self> {
        let (probe, gradient, volume) = match &layout.trajectory {
            Some(rays) => (
                Gradient::of_densest_rays(device, [rays; 2])?,
                Gradient::of_rays(device, [rays; 2])?,
                rays.volume,
            ),
            None => {
                let (rows, side) = (frames.dim().1, layout.geometry.columns());
                let of_rows = |rows| Gradient::of_slices(device, &layout.geometry, rows);
                (of_rows(rows.min(2))?, of_rows(rows)?, [rows, side, side])
            }
        };
        let (sine, cosine) = layout.tilt.to_radians().sin_cos();
        let (_, height, _) = frames.dim();
        let (middle, center, lit) =
            ((height as f64 - 1.0) / 2.0, layout.geometry.center(), layout.lit.clone());
        let mask = each_view(frames, |view, _| {
            ndarray::Array2::from_shape_fn((height, frames.dim().2), |(y, x)| {
                let (along, across) = (y as f64 - middle, x as f64 - center);
                let row = middle + along * cosine - across * sine - shifts[view][0];
                let column =
                    center + along * sine + across * cosine - shifts[view][1] - lit.start as f64;
                let margin = if height > 8 { 2.0 } else { 0.5 };
                MASK * fade(row, height, margin) * fade(column, lit.len(), lit.len() as f64 / 12.0)
            })
        });
        let mut level = Self {
            device: device.clone(),
            frames: device.upload(frames)?.buffer,
            views: device.buffer(frames.len())?,
            comparison: Comparison::new(device, mask.view())?,
            descent: Descent::new(probe, volume, layout.allows_negative, checkpoint)?,
            gradient,
            layout,
            stiffness: vec![[0.0; 2]; shifts.len()],
            weight: None,
        };
        drop(mask);
        device.fill(&mut level.gradient.projected, 0)?;
        for (axis, [down, across]) in [[cosine, sine], [-sine, cosine]].into_iter().enumerate() {
            let images = each_view(frames, |_, frame| {
                slopes(frame, 0) * down as f32 + slopes(frame, 1) * across as f32
            });
            let sums = level.compare(Some(&device.upload(images.view())?.buffer), shifts).await?;
            level.stiffness.iter_mut().zip(sums).for_each(|(own, sums)| own[axis] = sums[2]);
        }
        Ok(level)
    }

    /// Compares its frames, or others in their place, with what has been projected.
    async fn compare(
        &mut self,
        others: Option<&Buffer<f32>>,
        shifts: &[[f64; 2]],
    ) -> Result<Vec<[f64; 3]>> {
        let Layout { geometry, tilt, .. } = &self.layout;
        let shape @ [_, rows, columns] = geometry.scan_shape().into();
        TiltCorrection::new(&self.device, (rows, columns), geometry.center(), *tilt)?
            .with_shifts(shifts)?
            .run_buffers(others.unwrap_or(&self.frames), shape, [0; 2], &mut self.views)?;
        self.comparison.run(&mut self.gradient, &self.views).await
    }

    /// Reconstructs the volume anew, and gives the misfit that is left. The shifts follow it if they `are_free`,
    /// and else only move all views across the axis alike.
    pub async fn run(
        &mut self,
        shifts: &mut Shifts,
        iterations: usize,
        are_free: bool,
        checkpoint: &mut Checkpoint<'_>,
    ) -> Result<f64> {
        let (sine, cosine) = self.layout.tilt.to_radians().sin_cos();
        let total = self.stiffness.iter().map(|own| own[0] + own[1]).sum::<f64>();
        // What shows no edge in one direction is not moved in it.
        let least = 1e-4 * total / shifts.len() as f64 + 1e-30;
        let (mut ahead, mut misfit) = (shifts.clone(), 0.0);
        for (iteration, momentum) in self.descent.restart()?.take(iterations).enumerate() {
            checkpoint()?;
            self.gradient.project(&self.descent.ahead)?;
            let sums = self.compare(None, &ahead).await?;
            self.gradient.back_project(&mut self.descent.gradient)?;
            let weight = match self.weight {
                Some(weight) => weight,
                None => {
                    let first = self.descent.gradient.to_vec().await?;
                    let squares = first.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>();
                    *self.weight.insert(WEIGHT * (squares / first.len() as f64).sqrt())
                }
            };
            self.descent.step(weight, momentum)?;
            misfit = sums.iter().map(|sums| sums[2]).sum();
            if iteration < WARM_UP {
                continue;
            }
            let common = sums.iter().map(|it| it[1]).sum::<f64>()
                / self.stiffness.iter().map(|it| it[1] + least).sum::<f64>();
            for (view, (shift, ahead)) in shifts.iter_mut().zip(&mut ahead).enumerate() {
                let own =
                    [0, 1].map(|axis| sums[view][axis] / (self.stiffness[view][axis] + least));
                let [along, across] = if are_free { own } else { [0.0, common] }
                    .map(|it| (-GAIN * it).clamp(-0.5, 0.5));
                let next = [
                    ahead[0] + along * cosine - across * sine,
                    ahead[1] + along * sine + across * cosine,
                ];
                *ahead = [0, 1]
                    .map(|axis| next[axis] + f64::from(momentum) * (next[axis] - shift[axis]));
                *shift = next;
            }
        }
        Ok(misfit)
    }
}

/// The images that `make` gives for the frames, which are all of one size.
pub fn each_view(
    frames: ArrayView3<f32>,
    make: impl Fn(usize, ndarray::ArrayView2<f32>) -> ndarray::Array2<f32> + Sync,
) -> Array3<f32> {
    let (height, width) = make(0, frames.slice(s![0, .., ..])).dim();
    let mut images = Array3::zeros((frames.dim().0, height, width));
    let each = Vec::from_iter(images.outer_iter_mut().enumerate());
    each.into_par_iter()
        .for_each(|(view, mut image)| image.assign(&make(view, frames.index_axis(Axis(0), view))));
    images
}
