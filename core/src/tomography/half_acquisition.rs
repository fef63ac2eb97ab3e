//! A full turn about an axis near the detector's edge, which sees a sample of twice its width.
//!
//! Each projection is set into a detector that is wide enough for both sides, and weighted so that
//! it and its opposite add up to two. Nothing is resampled, which would blur.

use std::f64::consts::{FRAC_PI_2, PI};

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use super::Geometry;
use super::directions::Directions;
use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{Device, Error, Result};

/// The side of the slice.
pub fn side(columns: usize, center: f64) -> usize {
    2 * (center + 0.5).max(columns as f64 - 0.5 - center).ceil() as usize
}

pub struct Widening {
    /// Of the wide detector.
    pub geometry: Geometry,
    columns: usize,
    /// The wide detector's columns before the real one's.
    offset: usize,
    /// For each wide column, then for each angle.
    weights: Buffer<f32>,
}

/// A thread owns a pixel of the wide projections.
#[cube(launch_unchecked)]
fn widen(narrow: &ReadOnly<f32>, weights: &ReadOnly<f32>, wide: &mut Array<f32>, sizes: &Sizes) {
    let index = thread_index();
    let (line, x) = (index / sizes.side, index % sizes.side);
    if line < sizes.angles * sizes.rows {
        let column = (x.max(sizes.offset) - sizes.offset).min(sizes.columns - 1);
        wide[index] = narrow[line * sizes.columns + column]
            * weights[x]
            * weights[sizes.side + line / sizes.rows];
    }
}

#[derive(CubeType, CubeLaunch)]
struct Sizes {
    angles: usize,
    rows: usize,
    columns: usize,
    side: usize,
    offset: usize,
}

/// Each projection's share of the half turn, by its place in the scan.
fn shares(directions: &Directions) -> Vec<f64> {
    let mut shares = vec![0.0; directions.lines.len()];
    for (line, share) in directions.lines.iter().zip(directions.shares()) {
        shares[line.projection] = share;
    }
    shares
}

impl Widening {
    pub fn new(device: &Device, geometry: &Geometry) -> Result<Self> {
        let (columns, center, radians) =
            (geometry.columns(), geometry.center(), geometry.radians());
        // Here opposite projections are different ones. Halving the angles tells them apart.
        let turn = Directions::new(&radians.iter().map(|it| it / 2.0).collect::<Vec<_>>());
        if turn.widest_gap() > PI / 4.0 {
            let problem = format!(
                "it needs a full turn, but the angles leave out {:.0}°",
                2.0 * turn.widest_gap().to_degrees()
            );
            return Err(Error::option("half-acquisition", problem));
        }
        let (side, before, after) =
            (side(columns, center), center + 0.5, columns as f64 - 0.5 - center);
        let offset = if before < after { side - columns } else { 0 };
        let across = (0..side).map(|x| {
            let outward =
                (x as f64 - offset as f64 - center) * if before < after { 1.0 } else { -1.0 };
            1.0 + (FRAC_PI_2 * (outward / before.min(after).max(1e-9)).clamp(-1.0, 1.0)).sin()
        });
        let along = shares(&turn)
            .into_iter()
            .zip(shares(&Directions::new(radians)))
            .map(|(own, given)| own / given);
        let weights: Vec<f32> = across.chain(along).map(|it| it as f32).collect();
        let geometry =
            Geometry::from_radians(side, radians.to_vec()).with_center(center + offset as f64);
        Ok(Self { geometry, columns, offset, weights: device.table(&weights)? })
    }

    /// Both are `(angles, rows, their columns)`.
    pub fn run(
        &self,
        device: &Device,
        narrow: &Buffer<f32>,
        rows: usize,
        wide: &mut Buffer<f32>,
    ) -> Result<()> {
        let (angles, side) = (self.geometry.radians().len(), self.geometry.columns());
        if device.is_cpu() {
            let (across, along) = self.weights.host().split_at(side);
            let lines = wide.host_mut()[..angles * rows * side].par_chunks_mut(side);
            lines.zip(narrow.host().par_chunks(self.columns)).enumerate().for_each(
                |(line, (wide, narrow))| {
                    for (x, pixel) in wide.iter_mut().enumerate() {
                        *pixel = narrow[x.saturating_sub(self.offset).min(self.columns - 1)]
                            * across[x]
                            * along[line / rows];
                    }
                },
            );
            return Ok(());
        }
        Ok(on_gpu!(device.raw, |gpu| {
            let sizes = SizesLaunch::new(angles, rows, self.columns, side, self.offset);
            // Bounds: the column is clamped to the narrow detector, and callers have `rows` rows in both.
            launch!(
                gpu,
                (angles * rows * side).div_ceil(THREADS),
                THREADS,
                widen(narrow.arg(), self.weights.arg(), wide.arg_out(), sizes)
            )
        })?)
    }
}
