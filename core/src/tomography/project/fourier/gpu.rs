//! A projection's tables, memory and launches on a GPU.

use cubelens_backends::{Buffer, launch, on_gpu};
use num_complex::Complex32;

use super::kernels::{
    Centred, CentredLaunch, Detector, DetectorLaunch, LinesLaunch, TILE, gather_samples,
};
use crate::device::Scratch;
use crate::fft::engine::{Axis, AxisOut, Order, Route, Transform};
use crate::fft::signed;
use crate::tomography::analytic::fourier::design::{Design, Sizes};
use crate::tomography::analytic::fourier::gpu::{GROUP, useful_pairs};
use crate::tomography::analytic::fourier::kernels::{
    ShortColumns, ShortColumnsLaunch, SlicesIn, SlicesInLaunch,
};
use crate::{Device, Result};

pub struct Projection {
    sizes: Sizes,
    axis: usize,
    tapers: Buffer<f32>,
    shifts: Buffer<Complex32>,
    steps: Buffer<[f32; 2]>,
    projections: Buffer<u32>,
    radial: Buffer<Complex32>,
    /// Along the slices' rows, down the planes' columns, and back along the polar lines.
    transforms: [Transform; 3],
    planes: Scratch<Complex32>,
    /// The transformed rows, and later the polar samples.
    lines: Scratch<Complex32>,
    /// The pairs that the scratch memory has room for.
    capacity: usize,
}

impl Projection {
    pub fn new(device: &Device, design: &Design) -> Result<Self> {
        let sizes @ Sizes { kept, grid, .. } = design.sizes;
        let lines = &design.directions.lines;
        let steps = Vec::from_iter(lines.iter().map(|line| {
            let spacing = if line.flipped { -1.0 } else { 1.0 } * grid as f64 / kept as f64;
            [line.direction.cos(), line.direction.sin()].map(|part| (part * spacing) as f32)
        }));
        let centred = design.shifts(&design.x, grid / 2);
        let shifts = (0..grid)
            .map(|index| centred[(signed(index, grid) + (grid / 2) as isize) as usize].conj());
        let mut radial = Vec::from_iter(design.radial.iter().map(Complex32::conj));
        radial[kept / 2] = Complex32::ZERO;
        Ok(Self {
            sizes,
            axis: design.axis,
            tapers: device.table(&design.x.taper.repeat(2))?,
            shifts: device.table(&Vec::from_iter(shifts))?,
            steps: device.table(&steps)?,
            projections: device
                .table(&Vec::from_iter(lines.iter().map(|line| line.projection as u32)))?,
            radial: device.table(&radial)?,
            transforms: [
                Transform::new(device, grid, Order::Along, Route::Forward)?,
                Transform::new(device, grid, Order::Across, Route::Forward)?,
                Transform::new(device, kept, Order::Along, Route::Inverse)?,
            ],
            planes: Scratch::default(),
            lines: Scratch::default(),
            capacity: 0,
        })
    }

    /// One pair's lines in each transform, and its length in the planes and in the lines.
    fn lengths(&self) -> ([usize; 3], [usize; 2]) {
        let Sizes { angles, side, kept, grid, .. } = self.sizes;
        (
            [side, grid, angles],
            [grid.saturating_mul(grid), side.saturating_mul(grid).max(angles.saturating_mul(kept))],
        )
    }

    pub fn pair_bytes(&self) -> Vec<u64> {
        let (lines, own) = self.lengths();
        let passes = self
            .transforms
            .iter()
            .zip(lines)
            .flat_map(|(transform, lines)| transform.scratch_lengths(lines));
        passes.chain(own).map(Buffer::<Complex32>::bytes).collect()
    }

    /// It leaves half of the free memory to the adjoint.
    fn reserve(&mut self, device: &Device, wanted: usize) -> Result<()> {
        let held = self.transforms.iter().map(Transform::scratch_bytes).sum::<u64>()
            + self.planes.bytes()
            + self.lines.bytes();
        let pairs = wanted.min(useful_pairs(
            device,
            &self.pair_bytes(),
            held + device.raw.free_memory() / 2,
        ));
        if pairs > self.capacity {
            self.capacity = 0;
            let (lines, [plane, polar]) = self.lengths();
            self.planes.reserve(device, pairs * plane)?;
            self.lines.reserve(device, pairs * polar)?;
            for (transform, lines) in self.transforms.iter_mut().zip(lines) {
                transform.reserve(device, pairs * lines)?;
            }
            self.capacity = pairs;
        }
        Ok(())
    }

    pub fn run(
        &mut self,
        device: &Device,
        volume: &Buffer<f32>,
        rows: usize,
        scan: &mut Buffer<f32>,
    ) -> Result<()> {
        self.reserve(device, rows.div_ceil(2))?;
        let Sizes { angles, columns, side, kept, grid, .. } = self.sizes;
        let Self { transforms: [along, down, back], planes, lines, .. } = self;
        let wrap = if side.is_multiple_of(2) { -1.0 } else { 1.0 };
        Ok(on_gpu!(device.raw, |gpu| {
            for first_row in (0..rows).step_by(2 * self.capacity.max(1)) {
                let pairs = (rows - first_row).div_ceil(2).min(self.capacity);
                let slices =
                    SlicesInLaunch::new(volume.arg(), self.tapers.arg(), side, rows, first_row);
                along.run::<SlicesIn, AxisOut, _>(
                    gpu,
                    pairs * side,
                    slices,
                    AxisOut::of(lines.arg_out(), grid, 1),
                )?;
                let source = ShortColumnsLaunch::new(lines.arg(), side, grid);
                let target = CentredLaunch::new(planes.arg_out(), self.shifts.arg(), grid);
                down.run::<ShortColumns, Centred, _>(gpu, pairs * grid, source, target)?;

                let group = pairs.next_power_of_two().min(GROUP);
                let cubes =
                    (kept / 2).div_ceil(TILE.0) * angles.div_ceil(TILE.1) * pairs.div_ceil(group);
                let polar = LinesLaunch::new(
                    self.steps.arg(),
                    self.projections.arg(),
                    self.radial.arg(),
                    angles,
                    kept,
                );
                // Bounds: a sample lies within half the plane's side of the origin, so its cells lie within
                // a whole side. Only the bins of the chunk's pairs are stored.
                launch!(
                    gpu,
                    cubes,
                    TILE.0 * TILE.1,
                    gather_samples(planes.arg(), polar, lines.arg_out(), grid, pairs, wrap, group)
                )?;
                let detector = DetectorLaunch::new(
                    scan.arg_out(),
                    angles,
                    rows,
                    first_row,
                    columns,
                    self.axis,
                    kept,
                );
                back.run::<Axis, Detector, _>(
                    gpu,
                    pairs * angles,
                    Axis::of(lines.arg(), kept, 1),
                    detector,
                )?;
            }
            Ok(())
        })?)
    }
}
