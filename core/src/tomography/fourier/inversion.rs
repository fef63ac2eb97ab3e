//! From projections to slices by one [`Design`], on whichever device.

use cubelens_backends::Buffer;

use super::design::{Design, Sizes};
use super::{cpu, gpu};
use crate::{Device, Result};

enum Engine {
    Cpu(Box<cpu::Reconstruction>),
    Gpu(Box<gpu::Reconstruction>),
}

pub struct Inversion {
    sizes: Sizes,
    engine: Engine,
}

impl Inversion {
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
