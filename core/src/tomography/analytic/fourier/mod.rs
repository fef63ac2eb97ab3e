//! Direct Fourier inversion. By the Fourier slice theorem, a projection's spectrum is a line
//! through the slice's (Kak and Slaney, Principles of Computerized Tomographic Imaging, 1988,
//! chapter 3). The methods differ in how they carry those lines to a Cartesian grid.

mod cpu;
pub mod design;
pub mod gpu;
pub mod gridding;
pub mod kernels;
mod sinc;

use cubelens_backends::Buffer;

use design::{Design, Sizes};
pub use gpu::useful_pairs;

use crate::tomography::geometry::Geometry;
use crate::tomography::options::Options;
use crate::{Device, Result};

enum Engine {
    Cpu(Box<cpu::Reconstruction>),
    Gpu(Box<gpu::Reconstruction>),
}

/// Makes slices of projections by one [`Design`], on whichever device.
pub struct Inversion {
    sizes: Sizes,
    engine: Engine,
}

impl Inversion {
    /// For options of a direct method.
    pub fn of(device: &Device, geometry: &Geometry, options: &Options) -> Result<Self> {
        Self::new(device, Design::new(geometry, options, Sizes::new(geometry, options)?)?)
    }

    /// Checks that the device has room for one pair of slices, but allocates only the tables.
    pub fn new(device: &Device, design: Design) -> Result<Self> {
        let sizes = design.sizes;
        let engine = match device.is_cpu() {
            true => Engine::Cpu(cpu::Reconstruction::new(design).into()),
            false => Engine::Gpu(gpu::Reconstruction::new(device, &design)?.into()),
        };
        let mut inversion = Self { sizes, engine };
        device.raw.check_room(&inversion.pair_bytes())?;
        Ok(inversion)
    }

    /// The buffers may be longer than `rows` need.
    pub fn run(
        &mut self,
        device: &Device,
        input: &Buffer<f32>,
        rows: usize,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let len = rows * self.sizes.region.height * self.sizes.region.width;
        match &mut self.engine {
            Engine::Cpu(cpu) => cpu.run(device, input.host(), rows, &mut output.host_mut()[..len]),
            Engine::Gpu(gpu) => gpu.run(device, input, rows, output),
        }
    }

    /// The bytes of each scratch buffer for one pair of slices.
    pub fn pair_bytes(&mut self) -> Vec<u64> {
        match &mut self.engine {
            Engine::Cpu(cpu) => cpu.pair_bytes(),
            Engine::Gpu(gpu) => gpu.pair_bytes(),
        }
    }
}
