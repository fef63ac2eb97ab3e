//! Projection along any rays by the method of Joseph (IEEE Transactions on Medical Imaging 1, 1982), and its
//! exact transpose. A ray is interpolated bilinearly in each plane of voxels across the axis that it follows.

mod beamlets;
mod cpu;
mod kernels;

use std::ops::Range;

use cubecl::prelude::Runtime;
use cubelens_backends::{Buffer, launch, on_gpu};

use super::{Operator, Shape};
use crate::device::Scratch;
use crate::kernel::THREADS;
use crate::tomography::geometry::trajectory::Trajectory;
use crate::{Device, Error, Result, pieces};
use beamlets::Beamlet;
use kernels::{
    BeamletsLaunch, PADDING, SHORT, STRETCH, ShapesLaunch, TAPS, WalkLaunch, integrate, pack_views,
    pack_volume, smear,
};

/// A launch takes about so many samples, so that a display's watchdog does not end it.
const LAUNCH_SAMPLES: u64 = 1 << 32;
/// Each pass of the adjoint reads and writes the whole volume, so it takes so many views, if need be in parts.
const FEWEST_VIEWS: u64 = 32;
/// The packed views of a launch have at most so many values, which then stay in the cache.
const PACKED_VALUES: usize = 1 << 23;
/// The threads that go along z or the detector's rows: the fewest that an array of that height gets, and the most.
const LANES: [usize; 2] = [8, 32];
/// The most that a thread owns, of upright views and of a volume.
const PIXELS: usize = 2;
const VOXELS: usize = 10;

pub struct RayProjector {
    device: Device,
    scan: [usize; 3],
    volume: [usize; 3],
    beamlets: Vec<Beamlet>,
    /// For each view its first beamlet, and then their count.
    firsts: Vec<u32>,
    tables: (Buffer<[f32; 4]>, Buffer<u32>),
    is_upright: bool,
    packed: Scratch<f32>,
    launch_samples: u64,
}

/// A [`Walk`](kernels::Walk), with its cubes and how many values a thread owns.
struct Threads {
    lanes: usize,
    shape: [usize; 3],
    cubes: usize,
    count: usize,
}

impl Threads {
    /// On `(outer, inner, tall)`, where each owns at most so many values along the last axis.
    fn new(shape @ [outer, inner, tall]: [usize; 3], most: usize) -> Self {
        let lanes = tall.div_ceil(most).max(tall.min(LANES[0])).next_power_of_two().min(LANES[1]);
        let bands = tall.div_ceil(lanes * most);
        let cubes = (outer * inner * lanes * bands).div_ceil(THREADS);
        Self { lanes, shape, cubes, count: tall.div_ceil(lanes * bands) }
    }

    fn walk<R: Runtime>(&self) -> WalkLaunch<R> {
        WalkLaunch::new(self.lanes, self.shape[1], self.shape[0])
    }
}

fn product(shape: [usize; 3]) -> u64 {
    shape.iter().fold(1, |product, &len| product.saturating_mul(len as u64))
}

impl RayProjector {
    /// For a trajectory that has been checked.
    pub fn new(device: &Device, trajectory: &Trajectory) -> Result<Self> {
        let (scan, volume) = (trajectory.scan_shape(), trajectory.volume);
        if product(Self::packed_views(scan)) > SHORT as u64 {
            let [_, rows, columns] = scan;
            let limit =
                format!("a detector of {rows} × {columns} is past the limit of {SHORT} pixels");
            return Err(Error::Limit(limit));
        }
        device.raw.check_room(&[Self::scratch_bytes(scan, volume)])?;
        let beamlets = beamlets::of(trajectory);
        let firsts = Vec::from_iter(
            (0..=scan[0]).map(|view| beamlets.partition_point(|it| it.view < view) as u32),
        );
        let table = Vec::from_iter(beamlets.iter().flat_map(Beamlet::entries));
        Ok(Self {
            device: device.clone(),
            scan,
            volume,
            is_upright: beamlets.iter().all(|beamlet| beamlet.is_upright(scan[1])),
            beamlets,
            tables: (device.table(&table)?, device.table(&firsts)?),
            firsts,
            packed: Scratch::default(),
            launch_samples: LAUNCH_SAMPLES,
        })
    }

    fn packed_views([views, rows, columns]: [usize; 3]) -> [usize; 3] {
        [(PACKED_VALUES / columns / (rows + TAPS - 1)).clamp(1, views), columns, rows + TAPS - 1]
    }

    /// What it holds on a GPU, for a scan and a volume of these shapes.
    pub fn scratch_bytes(scan: [usize; 3], volume: [usize; 3]) -> u64 {
        product(volume.map(|len| len + PADDING))
            .max(product(Self::packed_views(scan)))
            .saturating_mul(4)
    }

    /// The shapes of the scan and of the volume.
    pub fn array_shapes(&self) -> [[usize; 3]; 2] {
        [self.scan, self.volume]
    }

    fn launch_shapes<R: Runtime>(&self, first_view: usize, held_view: usize) -> ShapesLaunch<R> {
        let ([_, rows, columns], [slices, height, width]) = (self.scan, self.volume);
        ShapesLaunch::new(rows, columns, slices, height, width, first_view, held_view)
    }

    fn reserve(&mut self) -> Result<()> {
        let len = Self::scratch_bytes(self.scan, self.volume) / 4;
        self.packed.reserve(&self.device, len as usize).map(drop)
    }

    /// Projects only some views, to the beginning of `scan`.
    pub fn forward_views(
        &mut self,
        volume: &Buffer<f32>,
        views: Range<usize>,
        scan: &mut Buffer<f32>,
    ) -> Result<()> {
        let ([_, rows, columns], [slices, height, width]) = (self.scan, self.volume);
        if self.device.is_cpu() {
            let own =
                &self.beamlets[self.firsts[views.start] as usize..self.firsts[views.end] as usize];
            let scan = &mut scan.host_mut()[..views.len() * rows * columns];
            cpu::forward(own, volume.host(), self.volume, scan, [rows, columns]);
            return Ok(());
        }
        self.reserve()?;
        let device = self.device.clone();
        let most = if self.is_upright { PIXELS } else { 1 };
        let is_short = product(self.volume.map(|len| len + PADDING)) <= SHORT as u64;
        let planes = self.beamlets.iter().fold(0, |most, it| self.volume[2 - it.axis].max(most));
        let step = self.launch_samples / product([rows, columns, slices.max(height).max(width)]);
        Ok(on_gpu!(device.raw, |gpu| {
            let padded = Threads::new([height, width, slices].map(|len| len + PADDING), 1);
            let shapes = self.launch_shapes(0, 0);
            // Bounds: a thread's place is tested against the padded shape, and its voxel against the volume's.
            launch!(
                gpu,
                padded.cubes,
                THREADS,
                pack_volume(volume.arg(), self.packed.arg_out(), shapes, padded.walk())
            )?;
            for some in pieces(views.clone(), step.clamp(1, 1 << 20) as usize) {
                let pixels = Threads::new([some.len(), columns, rows], most);
                let beamlets = BeamletsLaunch::new(self.tables.0.arg(), self.tables.1.arg());
                let shapes = self.launch_shapes(some.start, views.start);
                let target =
                    if some.start == views.start { scan.arg_out() } else { scan.arg_mut() };
                // Bounds: each place is clamped to the padded volume, and the views are among the scan's.
                launch!(
                    gpu,
                    pixels.cubes,
                    THREADS,
                    integrate(
                        self.packed.arg(),
                        beamlets,
                        target,
                        shapes,
                        pixels.walk(),
                        planes.div_ceil(STRETCH),
                        pixels.count,
                        is_short
                    )
                )?;
            }
            Ok(())
        })?)
    }
}

/// It has one problem, whatever the count.
impl Operator for RayProjector {
    fn shapes(&self, _: usize) -> [Shape; 2] {
        [self.scan, self.volume].map(|[outer, b, c]| Shape { outer, slices: 1, inner: b * c })
    }

    fn forward(&mut self, volume: &Buffer<f32>, _: usize, scan: &mut Buffer<f32>) -> Result<()> {
        self.forward_views(volume, 0..self.scan[0], scan)
    }

    fn adjoint(&mut self, scan: &Buffer<f32>, _: usize, volume: &mut Buffer<f32>) -> Result<()> {
        let ([views, rows, columns], [slices, height, width]) = (self.scan, self.volume);
        if self.device.is_cpu() {
            let voxels = &mut volume.host_mut()[..slices * height * width];
            cpu::adjoint(&self.beamlets, scan.host(), [rows, columns], voxels, self.volume);
            return Ok(());
        }
        self.reserve()?;
        let device = self.device.clone();
        let step = (self.launch_samples / product(self.volume))
            .max(FEWEST_VIEWS)
            .min(Self::packed_views(self.scan)[0] as u64);
        let voxels = Threads::new([height, width, slices], VOXELS);
        let parts = (step * product(self.volume)).div_ceil(self.launch_samples) as usize;
        // Cubes in a rectangle would reach into the next part.
        let parts =
            if parts > 1 { parts.max(voxels.cubes.div_ceil(device.limits().cubes)) } else { 1 };
        Ok(on_gpu!(device.raw, |gpu| {
            for some in pieces(0..views, step as usize) {
                let pixels = Threads::new([some.len(), columns, rows + TAPS - 1], 1);
                let beamlets = BeamletsLaunch::new(self.tables.0.arg(), self.tables.1.arg());
                let shapes = self.launch_shapes(some.start, 0);
                // Bounds: a thread's row is tested, and the scratch holds so many packed views.
                launch!(
                    gpu,
                    pixels.cubes,
                    THREADS,
                    pack_views(scan.arg(), beamlets, self.packed.arg_out(), shapes, pixels.walk())
                )?;

                let [first, end] = [some.start, some.end].map(|view| self.firsts[view] as usize);
                for part in pieces(0..voxels.cubes, voxels.cubes.div_ceil(parts)) {
                    let shapes = self.launch_shapes(some.start, 0);
                    let target = if first == 0 { volume.arg_out() } else { volume.arg_mut() };
                    // Bounds: pixels are clamped to their beamlet, taps reach at most to the zeros, and each slice is tested.
                    launch!(
                        gpu,
                        part.len(),
                        THREADS,
                        smear(
                            self.packed.arg(),
                            self.tables.0.arg(),
                            target,
                            shapes,
                            voxels.walk(),
                            part.start * THREADS,
                            first,
                            end,
                            voxels.count,
                            self.is_upright
                        )
                    )?;
                }
            }
            Ok(())
        })?)
    }

    fn pair_bytes(&mut self) -> Vec<u64> {
        vec![Self::scratch_bytes(self.scan, self.volume)]
    }
}

#[cfg(all(test, not(target_family = "wasm")))]
mod tests {
    use super::*;
    use crate::tomography::geometry::Geometry;
    use crate::{Backend, DeviceOptions};

    #[test]
    fn an_adjoint_in_parts_has_the_same_bits() {
        let device = match Device::open(DeviceOptions::default().backend(Backend::Wgpu)) {
            Err(why) if std::env::var_os("CI").is_none() => return eprintln!("skipped: {why}"),
            opened => opened.unwrap(),
        };
        let turn = Geometry::from_degrees(30, (0..360).step_by(12).map(f64::from));
        let mut projector = RayProjector::new(&device, &turn.cone(21, 70.0).trajectory()).unwrap();
        let [rays, voxels] = projector.array_shapes().map(|shape| product(shape) as usize);
        let scan = device.table(&Vec::from_iter((0..rays).map(|ray| (ray % 17) as f32))).unwrap();
        let [whole, parts] = [LAUNCH_SAMPLES, 7 * voxels as u64].map(|samples| {
            projector.launch_samples = samples;
            let mut volume = device.buffer(voxels).unwrap();
            projector.adjoint(&scan, 1, &mut volume).unwrap();
            pollster::block_on(volume.to_vec()).unwrap()
        });
        assert!(whole == parts && whole[voxels / 2] > 0.0);
    }
}
