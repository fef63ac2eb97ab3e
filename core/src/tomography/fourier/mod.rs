//! Direct Fourier inversion. By the Fourier slice theorem, a projection's spectrum is a line
//! through the slice's (Kak and Slaney, Principles of Computerized Tomographic Imaging, 1988,
//! chapter 3). The methods differ in how they carry those lines to a Cartesian grid.

mod cpu;
pub(super) mod design;
mod gpu;
pub(super) mod gridding;
mod inversion;
pub(super) mod kernels;
pub(super) mod options;
mod projector;
mod sinc;

use cubelens_backends::Buffer;
use ndarray::Ix3;

use design::{Design, Sizes};
pub(super) use gpu::useful_pairs;
pub(super) use inversion::Inversion;
pub use options::{Filter, Method, Options, PixelSize};
pub use projector::Projector;

use super::Geometry;
use super::iterate::{Checkpoint, Solver};
use crate::{Device, DeviceArray, Result};

enum Engine {
    Direct(Inversion),
    Iterative(Box<Solver>),
}

/// Reconstructs slices of one geometry, any number at a time.
///
/// Rows `2k` and `2k + 1` of a run share a transform, so the last bits of a slice depend on its
/// partner. Values that are not finite count as zero; a [`Correction`](super::Correction) repairs them instead.
pub struct Plan {
    device: Device,
    sizes: Sizes,
    engine: Engine,
}

impl Plan {
    /// Checks the geometry and the options, and that the device has room for one pair of slices.
    ///
    /// Scratch memory is allocated by the first run, and again only by a run with more rows.
    /// For an iterative method, [`Options::settled`] first chooses what depends on the data.
    pub fn new(device: &Device, geometry: &Geometry, options: Options) -> Result<Self> {
        let sizes = Sizes::new(geometry, &options)?;
        options.check()?;
        let engine = match options.method.is_iterative() {
            true => Solver::new(device, geometry, &options)
                .map(|solver| Engine::Iterative(solver.into())),
            false => {
                Inversion::new(device, Design::new(geometry, &options, sizes)?).map(Engine::Direct)
            }
        };
        Ok(Self {
            device: device.clone(),
            sizes,
            engine: engine.map_err(|error| error.during(sizes.job()))?,
        })
    }

    /// One from a cache, if that has it.
    #[cfg(feature = "io")]
    pub(super) fn lent(
        plans: &crate::PlanCache,
        device: &Device,
        geometry: Geometry,
        options: Options,
    ) -> Result<crate::Lent<Self>> {
        plans.lend(device, (geometry, options), |(geometry, options)| {
            Self::new(device, geometry, options.clone())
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
