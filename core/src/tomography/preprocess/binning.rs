//! Larger pixels, for less noise and a smaller volume.

use ndarray::Ix3;

use super::resample::Resampling;
use crate::tomography::geometry::Geometry;
use crate::{Device, DeviceArray, Error, Result};

/// Averages blocks of `factor × factor` pixels, from the top left.
///
/// Rows and columns that fill no block are dropped. A detector of fewer rows than the factor is
/// averaged over all of them.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::Binning;
///
/// let device = Device::best()?;
/// let light = device.upload(ndarray::arr3(&[[[0.1, 0.3, 0.9], [0.5, 0.7, 0.9]]]).view())?;
/// let binned = Binning::new(&device, 2)?.run(&light)?.download()?;
/// assert!(binned.dim() == (1, 1, 1) && (binned[(0, 0, 0)] - 0.4).abs() < 1e-6);
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone)]
pub struct Binning {
    device: Device,
    factor: usize,
    averages_light: bool,
}

impl Binning {
    pub(crate) const MAX_FACTOR: usize = 64;

    /// For a factor from 1 to 64.
    pub fn new(device: &Device, factor: usize) -> Result<Self> {
        Self::check(factor)?;
        Ok(Self { device: device.clone(), factor, averages_light: false })
    }

    pub(crate) fn check(factor: usize) -> Result<()> {
        if !(1..=Self::MAX_FACTOR).contains(&factor) {
            return Err(Error::option(
                "bin",
                format!("{factor} is not from 1 to {}", Self::MAX_FACTOR),
            ));
        }
        Ok(())
    }

    /// Takes the values as line integrals and averages their transmissions, which is what a larger
    /// pixel would have seen. By default the values themselves are averaged.
    pub fn average_light(mut self, averages_light: bool) -> Self {
        self.averages_light = averages_light;
        self
    }

    /// The geometry of the binned scan.
    pub fn geometry(&self, unbinned: &Geometry) -> Geometry {
        unbinned.binned([self.factor.min(unbinned.rows.max(1)), self.factor])
    }

    /// Bins each projection.
    pub fn run(&self, projections: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let mut binned = DeviceArray::unwritten(&self.device, self.binned_shape(projections)?)?;
        self.run_into(projections, &mut binned).map(|()| binned)
    }

    /// As [`run`](Self::run), into an existing array.
    pub fn run_into(
        &self,
        projections: &DeviceArray<f32, Ix3>,
        binned: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        projections.check("the scan", &self.device, projections.shape())?;
        let shape = self.binned_shape(projections)?;
        binned.check("the result", &self.device, &[shape[0], shape[1], shape[2]])?;
        let unbinned = Resampling::of(&projections.buffer, projections.dim().into());
        self.apply(unbinned).write(&self.device, [shape[1], shape[2]], &mut binned.buffer, 0)
    }

    fn binned_shape(&self, projections: &DeviceArray<f32, Ix3>) -> Result<Ix3> {
        let (angles, rows, columns) = projections.dim();
        let [down, across] = Self::block(self.factor, rows, columns)?;
        Ok(Ix3(angles, rows / down, columns / across))
    }

    /// The rows and the columns that are averaged on a detector of this size.
    pub(crate) fn block(factor: usize, rows: usize, columns: usize) -> Result<[usize; 2]> {
        if factor > columns {
            return Err(Error::option("bin", format!("{factor} is not from 1 to {columns}")));
        }
        Ok([factor.min(rows.max(1)), factor])
    }

    /// The same step, left for whichever kernel copies the projections next.
    pub(crate) fn apply<'a>(&self, projections: Resampling<'a>) -> Resampling<'a> {
        let binned = projections.binned(self.factor);
        if self.averages_light && self.factor > 1 {
            binned.transmissions().minus_log()
        } else {
            binned
        }
    }
}
