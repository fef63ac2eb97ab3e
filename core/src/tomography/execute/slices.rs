//! From sinograms to slices, by whichever method the options name.

use cubelens_backends::Buffer;
use ndarray::Ix3;

use crate::tomography::analytic::fourier::Inversion;
use crate::tomography::analytic::fourier::design::Sizes;
use crate::tomography::geometry::Geometry;
use crate::tomography::iterative::{Checkpoint, Solver};
use crate::tomography::options::Options;
use crate::{Device, DeviceArray, Result};

enum Engine {
    Direct(Inversion),
    Iterative(Box<Solver>),
}

/// Reconstructs slices of one parallel-beam geometry, any number at a time.
///
/// Rows `2k` and `2k + 1` of a run share a transform, so the last bits of a slice depend on its
/// partner. Values that are not finite count as zero; a [`Correction`](crate::tomography::correct::Correction) repairs them instead.
pub struct Plan {
    device: Device,
    sizes: Sizes,
    engine: Engine,
}

impl Plan {
    /// Checks the geometry and the options, and that the device has room for one pair of slices.
    ///
    /// Scratch memory is allocated by the first run, and again only by a run with more rows.
    /// For an iterative method, [`Options::resolved`] first chooses what depends on the data.
    pub fn new(device: &Device, geometry: &Geometry, options: Options) -> Result<Self> {
        let sizes = Sizes::new(geometry, &options)?;
        options.check()?;
        let engine = match options.method.is_iterative() {
            true => Solver::new(device, geometry, &options)
                .map(|solver| Engine::Iterative(solver.into())),
            false => Inversion::of(device, geometry, &options).map(Engine::Direct),
        };
        Ok(Self {
            device: device.clone(),
            sizes,
            engine: engine.map_err(|error| error.during(sizes.job()))?,
        })
    }

    /// The height and the width of each slice.
    pub fn slice_shape(&self) -> (usize, usize) {
        (self.sizes.region.height, self.sizes.region.width)
    }

    /// Reconstructs each row of `projections`, which hold line integrals.
    pub fn run(&mut self, projections: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let (height, width) = self.slice_shape();
        let rows = self.check(projections)?;
        let mut slices = DeviceArray::unwritten(&self.device, Ix3(rows, height, width))?;
        self.run_into(projections, &mut slices)?;
        Ok(slices)
    }

    /// As [`run`](Self::run), into an existing volume.
    pub fn run_into(
        &mut self,
        projections: &DeviceArray<f32, Ix3>,
        slices: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let (height, width) = self.slice_shape();
        let rows = self.check(projections)?;
        slices.check("the volume", &self.device, &[rows, height, width])?;
        self.run_buffers(&projections.buffer, rows, &mut slices.buffer, &mut || Ok(()))
    }

    /// The buffers may be longer than `rows` need.
    pub(super) fn run_buffers(
        &mut self,
        input: &Buffer<f32>,
        rows: usize,
        output: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()> {
        match &mut self.engine {
            Engine::Direct(inversion) => inversion.run(&self.device, input, rows, output),
            Engine::Iterative(solver) => solver.run(input, rows, output, checkpoint),
        }
        .map_err(|error| error.during(self.sizes.job()))
    }

    /// The number of rows, if the projections suit this plan.
    fn check(&self, projections: &DeviceArray<f32, Ix3>) -> Result<usize> {
        let rows = projections.dim().1;
        let shape = [self.sizes.angles, rows, self.sizes.columns];
        projections.check("the scan", &self.device, &shape).map(|()| rows)
    }

    /// The bytes of each scratch buffer for one pair of slices.
    #[cfg(feature = "io")]
    pub(super) fn pair_bytes(&mut self) -> Vec<u64> {
        match &mut self.engine {
            Engine::Direct(inversion) => inversion.pair_bytes(),
            Engine::Iterative(solver) => solver.pair_bytes(),
        }
    }
}
