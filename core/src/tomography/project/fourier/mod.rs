//! Projection and its exact transpose: the two halves of gridding, without the ramp.
//!
//! Projecting is a type-2 NUFFT. The deapodised slice is transformed, each polar sample is gathered from
//! the cells around it with the kernel that gridding spreads it by, and each line is transformed back.

mod cpu;
mod gpu;
mod kernels;

use cubelens_backends::Buffer;

use super::{Operator, Shape};
use crate::tomography::analytic::fourier::Inversion;
use crate::tomography::analytic::fourier::design::{Design, Sizes};
use crate::tomography::geometry::Geometry;
use crate::{Device, Result};

enum Forward {
    Cpu(Box<cpu::Projection>),
    Gpu(Box<gpu::Projection>),
}

pub struct FourierProjector {
    device: Device,
    sizes: Sizes,
    forward: Forward,
    adjoint: Inversion,
}

impl FourierProjector {
    /// For slices as wide as the detector. Scratch memory is allocated by the first runs.
    pub fn new(device: &Device, geometry: &Geometry) -> Result<Self> {
        geometry.validate_parallel()?;
        let sizes = Sizes::unfiltered(geometry, geometry.columns());
        let build = || -> Result<Self> {
            let design = || Design::unfiltered(geometry, sizes);
            let adjoint = Inversion::new(device, design()?)?;
            let forward = match device.is_cpu() {
                true => Forward::Cpu(cpu::Projection::new(design()?).into()),
                false => Forward::Gpu(gpu::Projection::new(device, &design()?)?.into()),
            };
            let mut projector = Self { device: device.clone(), sizes, forward, adjoint };
            device.raw.check_room(&projector.pair_bytes())?;
            Ok(projector)
        };
        build().map_err(|error| error.during(sizes.job()))
    }

    /// The shapes of the scan and of the volume.
    pub fn array_shapes(&self, rows: usize) -> [[usize; 3]; 2] {
        [[self.sizes.angles, rows, self.sizes.columns], [rows, self.sizes.side, self.sizes.side]]
    }
}

impl Operator for FourierProjector {
    fn shapes(&self, slices: usize) -> [Shape; 2] {
        let Sizes { angles, columns, side, .. } = self.sizes;
        [
            Shape { outer: angles, slices, inner: columns },
            Shape { outer: 1, slices, inner: side.saturating_mul(side) },
        ]
    }

    fn forward(&mut self, volume: &Buffer<f32>, rows: usize, scan: &mut Buffer<f32>) -> Result<()> {
        match &mut self.forward {
            Forward::Cpu(cpu) => cpu.run(&self.device, volume.host(), rows, scan.host_mut()),
            Forward::Gpu(gpu) => gpu.run(&self.device, volume, rows, scan),
        }
        .map_err(|error| error.during(self.sizes.job()))
    }

    fn adjoint(&mut self, scan: &Buffer<f32>, rows: usize, volume: &mut Buffer<f32>) -> Result<()> {
        self.adjoint
            .run(&self.device, scan, rows, volume)
            .map_err(|error| error.during(self.sizes.job()))
    }

    fn pair_bytes(&mut self) -> Vec<u64> {
        let own = match &self.forward {
            Forward::Cpu(_) => vec![Buffer::<[f32; 2]>::bytes(self.sizes.grid.saturating_pow(2))],
            Forward::Gpu(gpu) => gpu.pair_bytes(),
        };
        [own, self.adjoint.pair_bytes()].concat()
    }
}
