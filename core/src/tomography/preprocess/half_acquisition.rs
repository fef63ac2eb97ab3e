//! A full turn about an axis near the detector's edge, which sees a sample of twice its width.
//!
//! Each projection is set into a detector that is wide enough for both sides, and weighted so that
//! it and its opposite add up to two. Nothing is resampled, which would blur. The weight is that of
//! Wang (Medical Physics 29, 2002).

use std::f64::consts::FRAC_PI_2;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix3;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::tomography::geometry::directions::Directions;
use crate::tomography::geometry::{Geometry, extended_side};
use crate::{Device, DeviceArray, Result};

/// Sets the projections of a full turn about an axis near the detector's edge into a detector that
/// is wide enough for the whole sample, and weights them where they overlap their opposites.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::HalfAcquisition;
/// use cubelens::tomography::{Geometry, Options, Plan};
///
/// let device = Device::best()?;
/// let geometry = Geometry::from_degrees(40, (0..360).map(f64::from)).with_center(7.5);
/// let widening = HalfAcquisition::new(&device, &geometry)?;
/// let wide = widening.run(&device.zeros((360, 1, 40))?)?;
/// let slices = Plan::new(&device, widening.geometry(), Options::default())?.run(&wide)?;
/// assert_eq!(slices.dim(), (1, 64, 64));
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct HalfAcquisition {
    device: Device,
    /// The geometry of the wide detector.
    geometry: Geometry,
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

impl HalfAcquisition {
    /// Refuses angles that leave out more than a quarter of the turn.
    pub fn new(device: &Device, geometry: &Geometry) -> Result<Self> {
        geometry.validate()?;
        geometry.clone().with_half_acquisition(true).check_half_acquisition()?;
        let columns = geometry.columns();
        let center = geometry.center();
        let radians = geometry.radians();
        // Here opposite projections are different ones. Halving the angles tells them apart.
        let turn = Directions::new(&radians.iter().map(|angle| angle / 2.0).collect::<Vec<_>>());
        let side = extended_side(columns, center);
        let before = center + 0.5;
        let after = columns as f64 - 0.5 - center;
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
        let weights: Vec<f32> = across.chain(along).map(|weight| weight as f32).collect();
        let geometry =
            Geometry::from_radians(side, radians.to_vec()).with_center(center + offset as f64);
        Ok(Self {
            device: device.clone(),
            geometry,
            columns,
            offset,
            weights: device.table(&weights)?,
        })
    }

    /// The geometry of the wide detector, for the [`Plan`](crate::tomography::Plan).
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// Widens and weights line integrals.
    pub fn run(&self, narrow: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let shape = Ix3(self.geometry.radians().len(), narrow.dim().1, self.geometry.columns());
        let mut wide = DeviceArray::unwritten(&self.device, shape)?;
        self.run_into(narrow, &mut wide).map(|()| wide)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into(
        &self,
        narrow: &DeviceArray<f32, Ix3>,
        wide: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let angles = self.geometry.radians().len();
        let rows = narrow.dim().1;
        narrow.check("the scan", &self.device, &[angles, rows, self.columns])?;
        wide.check("the result", &self.device, &[angles, rows, self.geometry.columns()])?;
        self.run_buffers(&narrow.buffer, rows, &mut wide.buffer)
    }

    /// Both begin with `(angles, rows, their columns)`.
    pub(crate) fn run_buffers(
        &self,
        narrow: &Buffer<f32>,
        rows: usize,
        wide: &mut Buffer<f32>,
    ) -> Result<()> {
        let device = &self.device;
        let angles = self.geometry.radians().len();
        let side = self.geometry.columns();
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
