//! The public projector, which takes the pair that suits its geometry.

use ndarray::Ix3;

use super::{FourierProjector, Operator, RayProjector};
use crate::tomography::geometry::{Beam, Geometry};
use crate::{Device, DeviceArray, Result};

enum Engine {
    Fourier(Box<FourierProjector>),
    Rays(Box<RayProjector>),
}

/// The line integrals of a volume, and the exact transpose of that map, for solvers of one's own.
///
/// In a parallel beam a slice is taken as band-limited, and there may be any number. As in a
/// [`Plan`](crate::tomography::Plan), rows `2k` and `2k + 1` share their transforms. Rays that cross the slices
/// are interpolated between the voxels, and meet nothing outside the volume. Values that are not finite count as
/// zero.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::{Geometry, Phantom, Projector};
///
/// let device = Device::best()?;
/// let slice = device.upload(Phantom::shepp_logan(30.0).slice(64).insert_axis(ndarray::Axis(0)).view())?;
/// for geometry in [Geometry::half_turn(64, 30), Geometry::half_turn(64, 30).cone(1, 200.0)] {
///     let mut projector = Projector::new(&device, &geometry)?;
///     let scan = projector.forward(&slice)?;
///     let smeared = projector.adjoint(&scan)?;
///     assert!((scan.dot(&scan)? / slice.dot(&smeared)? - 1.0).abs() < 1e-5);
/// }
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Projector {
    device: Device,
    engine: Engine,
}

impl Projector {
    /// Checks the geometry. Scratch memory is allocated by the first runs.
    pub fn new(device: &Device, geometry: &Geometry) -> Result<Self> {
        let engine = if geometry.beam == Beam::Parallel {
            Engine::Fourier(FourierProjector::new(device, geometry)?.into())
        } else {
            geometry.validate().and_then(|()| geometry.validate_trajectory())?;
            Engine::Rays(RayProjector::new(device, &geometry.trajectory())?.into())
        };
        Ok(Self { device: device.clone(), engine })
    }

    /// The shapes of the scan and of the volume, for so many rows of a parallel beam.
    fn shapes(&self, rows: usize) -> [[usize; 3]; 2] {
        match &self.engine {
            Engine::Fourier(projector) => projector.array_shapes(rows),
            Engine::Rays(projector) => projector.array_shapes(),
        }
    }

    fn operator(&mut self) -> &mut dyn Operator {
        match &mut self.engine {
            Engine::Fourier(projector) => &mut **projector,
            Engine::Rays(projector) => &mut **projector,
        }
    }

    /// The line integrals `(views, rows, columns)` of a volume `(slices, height, width)`, in attenuation per
    /// voxel.
    pub fn forward(&mut self, volume: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let [shape, own] = self.shapes(volume.dim().0);
        volume.check("the volume", &self.device, &own)?;
        let mut scan = DeviceArray::unwritten(&self.device, ndarray::Dim(shape))?;
        self.forward_into(volume, &mut scan).map(|()| scan)
    }

    /// As [`forward`](Self::forward), into an existing array.
    pub fn forward_into(
        &mut self,
        volume: &DeviceArray<f32, Ix3>,
        scan: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let rows = volume.dim().0;
        volume.check("the volume", &self.device, &self.shapes(rows)[1])?;
        scan.check("the scan", &self.device, &self.shapes(rows)[0])?;
        self.operator().forward(&volume.buffer, rows, &mut scan.buffer)
    }

    /// Back-projects a scan, with no filter and no weights.
    pub fn adjoint(&mut self, scan: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let [own, shape] = self.shapes(scan.dim().1);
        scan.check("the scan", &self.device, &own)?;
        let mut volume = DeviceArray::unwritten(&self.device, ndarray::Dim(shape))?;
        self.adjoint_into(scan, &mut volume).map(|()| volume)
    }

    /// As [`adjoint`](Self::adjoint), into an existing array.
    pub fn adjoint_into(
        &mut self,
        scan: &DeviceArray<f32, Ix3>,
        volume: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let rows = scan.dim().1;
        scan.check("the scan", &self.device, &self.shapes(rows)[0])?;
        volume.check("the volume", &self.device, &self.shapes(rows)[1])?;
        self.operator().adjoint(&scan.buffer, rows, &mut volume.buffer)
    }
}
