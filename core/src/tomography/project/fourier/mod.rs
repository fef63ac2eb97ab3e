//! Projection and its exact transpose: the two halves of gridding, without the ramp.
//!
//! Projecting is a type-2 NUFFT. The deapodised slice is transformed, each polar sample is gathered from
//! the cells around it with the kernel that gridding spreads it by, and each line is transformed back.

mod cpu;
mod gpu;
mod kernels;

use cubelens_backends::Buffer;
use ndarray::Ix3;

use super::{Operator, Shape};
use crate::tomography::analytic::fourier::Inversion;
use crate::tomography::analytic::fourier::design::{Design, Sizes};
use crate::tomography::geometry::Geometry;
use crate::{Device, DeviceArray, Result};

enum Forward {
    Cpu(Box<cpu::Projection>),
    Gpu(Box<gpu::Projection>),
}

/// The line integrals of slices, and the transpose of that map, for solvers of one's own.
///
/// A slice is taken as band-limited. Values that are not finite count as zero, and as in a
/// [`Plan`](crate::tomography::Plan), rows `2k` and `2k + 1` share their transforms.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::{Geometry, Phantom, Projector};
///
/// let device = Device::best()?;
/// let mut projector = Projector::new(&device, &Geometry::half_turn(64, 30))?;
/// let slice = device.upload(Phantom::shepp_logan(30.0).slice(64).insert_axis(ndarray::Axis(0)).view())?;
/// let scan = projector.forward(&slice)?;
/// let smeared = projector.adjoint(&scan)?;
/// assert!((scan.dot(&scan)? / slice.dot(&smeared)? - 1.0).abs() < 1e-5);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Projector {
    device: Device,
    sizes: Sizes,
    forward: Forward,
    adjoint: Inversion,
}

impl Projector {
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

    fn scan_shape(&self, rows: usize) -> [usize; 3] {
        [self.sizes.angles, rows, self.sizes.columns]
    }

    fn volume_shape(&self, rows: usize) -> [usize; 3] {
        [rows, self.sizes.side, self.sizes.side]
    }

    /// The line integrals `(angles, rows, columns)` of a volume `(rows, columns, columns)`.
    pub fn forward(&mut self, volume: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let rows = volume.dim().0;
        volume.check("the volume", &self.device, &self.volume_shape(rows))?;
        let mut scan = DeviceArray::unwritten(&self.device, ndarray::Dim(self.scan_shape(rows)))?;
        self.forward_into(volume, &mut scan).map(|()| scan)
    }

    /// As [`forward`](Self::forward), into an existing array.
    pub fn forward_into(
        &mut self,
        volume: &DeviceArray<f32, Ix3>,
        scan: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let rows = volume.dim().0;
        volume.check("the volume", &self.device, &self.volume_shape(rows))?;
        scan.check("the scan", &self.device, &self.scan_shape(rows))?;
        Operator::forward(self, &volume.buffer, rows, &mut scan.buffer)
    }

    /// Back-projects a scan, with no filter and no weights.
    pub fn adjoint(&mut self, scan: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let rows = scan.dim().1;
        scan.check("the scan", &self.device, &self.scan_shape(rows))?;
        let mut volume =
            DeviceArray::unwritten(&self.device, ndarray::Dim(self.volume_shape(rows)))?;
        self.adjoint_into(scan, &mut volume).map(|()| volume)
    }

    /// As [`adjoint`](Self::adjoint), into an existing array.
    pub fn adjoint_into(
        &mut self,
        scan: &DeviceArray<f32, Ix3>,
        volume: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let rows = scan.dim().1;
        scan.check("the scan", &self.device, &self.scan_shape(rows))?;
        volume.check("the volume", &self.device, &self.volume_shape(rows))?;
        Operator::adjoint(self, &scan.buffer, rows, &mut volume.buffer)
    }
}

impl Operator for Projector {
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
