//! A reconstruction's tables, memory and launches on a GPU.

use cubecl::prelude::{ArrayArg, Runtime};
use cubelens_backends::{self as backends, Buffer, Gpu, on_gpu};
use num_complex::Complex32;

use super::design::{Design, Sizes};
use super::gridding::gpu::{Filter, Gridding};
use super::kernels::{
    Patch, PlaneColumns, PlaneColumnsLaunch, PlaneLaunch, Polar, PolarLaunch, PolarLayoutLaunch,
    PolarPairs, PolarPairsLaunch, ProjectionsLaunch, Slices, SlicesLaunch, block, tiles,
};
use super::sinc::{self, gpu::Sinc};
use crate::device::Scratch;
use crate::fft::engine::{Argument, Axis, AxisOut, Load, Order, Route, Transform};
use crate::tomography::options::Method;
use crate::{Device, Result};

/// Pairs that share each interpolation weight.
pub const GROUP: usize = 4;
/// Scratch memory beyond this makes a chunk no faster.
const CHUNK_BYTES: u64 = 2 << 30;

/// The pairs that `room` holds and that are of use at once, where each needs buffers of these sizes.
pub fn useful_pairs(device: &Device, bytes: &[u64], room: u64) -> usize {
    let total = bytes.iter().sum::<u64>();
    let largest = bytes.iter().fold(1, |a, &b| b.max(a));
    let fitting = (room / total).min(device.limits().buffer_bytes / largest) as usize;
    let useful = fitting.min(((CHUNK_BYTES / total) as usize).max(GROUP));
    if useful > GROUP { useful / GROUP * GROUP } else { useful.max(1) }
}

enum Interpolation {
    Gridding(Box<Gridding>),
    Sinc(Box<Sinc>),
}

struct Tables {
    axis: usize,
    slots: Buffer<u32>,
    shares: Buffer<f32>,
    radial: Buffer<Complex32>,
    shifts: Buffer<Complex32>,
    tapers: Buffer<f32>,
}

pub struct Reconstruction {
    sizes: Sizes,
    tables: Tables,
    interpolation: Interpolation,
    workspace: Workspace,
    columns: Transform,
    rows: Transform,
    /// The pairs that the scratch memory has room for.
    capacity: usize,
}

/// What both methods write to make their planes.
pub struct Workspace {
    pub spectra: Transform,
    /// Each stage reads one of these and writes the other.
    pub first: Scratch<Complex32>,
    pub second: Scratch<Complex32>,
}

/// Some pairs of a run, with what both methods read to make their planes.
pub struct Chunk<'a> {
    pub sizes: Sizes,
    pub pairs: usize,
    tables: &'a Tables,
    input: &'a Buffer<f32>,
    rows: usize,
    first_row: usize,
}

impl Tables {
    fn new(device: &Device, design: &Design) -> Result<Self> {
        let gridding = design.method == Method::Gridding;
        let mut slots = vec![0; design.sizes.angles];
        let mut shares = vec![1.0; design.sizes.angles];
        let lines = design.directions.lines.iter().zip(&design.shares);
        for (number, (line, &share)) in (0..).zip(lines) {
            slots[line.projection] = 2 * number + u32::from(line.flipped);
            shares[line.projection] = share as f32;
        }
        let mut radial = design.radial.clone();
        if gridding {
            // The sample at the origin is gathered twice, as itself and as its own opposite.
            radial[0] /= 2.0;
        }
        let shifts = [&design.x, &design.y].map(|side| design.shifts(side, design.sizes.grid / 2));
        Ok(Self {
            axis: design.axis,
            slots: device.table(&slots)?,
            shares: device.table(&shares)?,
            radial: device.table(&radial)?,
            shifts: device.table(&shifts.concat())?,
            tapers: device.table(&[&design.x.taper[..], &design.y.taper].concat())?,
        })
    }
}

impl Reconstruction {
    pub fn new(device: &Device, design: &Design) -> Result<Self> {
        let sizes = design.sizes;
        Ok(Self {
            sizes,
            tables: Tables::new(device, design)?,
            interpolation: match design.method {
                Method::Sinc => Interpolation::Sinc(Sinc::new(device, design)?.into()),
                _ => Interpolation::Gridding(Gridding::new(device, design)?.into()),
            },
            workspace: Workspace {
                spectra: Transform::new(device, sizes.kept, Order::Along, Route::Forward)?,
                first: Scratch::default(),
                second: Scratch::default(),
            },
            columns: Transform::new(device, sizes.grid, Order::Across, Route::Inverse)?,
            rows: Transform::new(device, sizes.grid, Order::Along, Route::Inverse)?,
            capacity: 0,
        })
    }

    /// Each transform, with its lines in one pair.
    fn transforms(&mut self) -> Vec<(&mut Transform, usize)> {
        let Sizes { angles, grid, region, .. } = self.sizes;
        let mut transforms = vec![
            (&mut self.workspace.spectra, angles),
            (&mut self.columns, grid),
            (&mut self.rows, region.height),
        ];
        if let Interpolation::Gridding(gridding) = &mut self.interpolation
            && let Filter::Apart(filter) = &mut gridding.filter
        {
            transforms.push((filter, angles));
        }
        transforms
    }

    /// What one pair takes of the first and the second buffer.
    fn lengths(&self) -> [usize; 2] {
        let Sizes { angles, kept, grid, region, .. } = self.sizes;
        let polar = angles.saturating_mul(kept);
        let interpolated = match &self.interpolation {
            Interpolation::Gridding(_) => polar,
            Interpolation::Sinc(it) => it.rows.saturating_mul(2 * sinc::row_length(kept / 2)),
        };
        [polar.max(grid.saturating_mul(grid)), interpolated.max(grid.saturating_mul(region.height))]
    }

    /// The bytes of each scratch buffer for one pair.
    pub fn pair_bytes(&mut self) -> Vec<u64> {
        let own = self.lengths();
        let passes = self
            .transforms()
            .into_iter()
            .flat_map(|(transform, lines)| transform.scratch_lengths(lines));
        passes.chain(own).map(Buffer::<Complex32>::bytes).collect()
    }

    /// Makes room for as many of `wanted` pairs as the device can hold and has use for.
    fn reserve(&mut self, device: &Device, wanted: usize) -> Result<()> {
        let bytes = self.pair_bytes();
        let held: u64 =
            self.transforms().iter().map(|(transform, _)| transform.scratch_bytes()).sum();
        let room = held
            + self.workspace.first.bytes()
            + self.workspace.second.bytes()
            + device.raw.free_memory();
        let pairs = wanted.min(useful_pairs(device, &bytes, room));
        if pairs > self.capacity {
            self.capacity = 0;
            let [first, second] = self.lengths();
            self.workspace.first.reserve(device, pairs * first)?;
            self.workspace.second.reserve(device, pairs * second)?;
            for (transform, lines) in self.transforms() {
                transform.reserve(device, pairs * lines)?;
            }
            self.capacity = pairs;
        }
        Ok(())
    }

    pub fn run(
        &mut self,
        device: &Device,
        input: &Buffer<f32>,
        rows: usize,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        self.reserve(device, rows.div_ceil(2))?;
        let Sizes { grid, region, .. } = self.sizes;
        let Self { interpolation, workspace, .. } = self;
        Ok(on_gpu!(device.raw, |gpu| {
            for first_row in (0..rows).step_by(2 * self.capacity.max(1)) {
                let pairs = (rows - first_row).div_ceil(2).min(self.capacity);
                let chunk = Chunk {
                    sizes: self.sizes,
                    pairs,
                    tables: &self.tables,
                    input,
                    rows,
                    first_row,
                };
                match interpolation {
                    Interpolation::Gridding(gridding) => {
                        gridding.fill_plane(gpu, &chunk, workspace)?
                    }
                    Interpolation::Sinc(sinc) => sinc.fill_plane(gpu, &chunk, workspace)?,
                }
                // Columns go first, so that the pass that writes single floats writes whole rows.
                let plane = PlaneColumnsLaunch::new(workspace.first.arg(), grid);
                let cropped = AxisOut::of(workspace.second.arg_out(), region.height, grid);
                self.columns.run::<PlaneColumns, AxisOut, _>(gpu, pairs * grid, plane, cropped)?;

                let cropped = Axis::of(workspace.second.arg(), grid, 1);
                let slices = chunk.slices(output.arg_out());
                self.rows.run::<Axis, Slices, _>(gpu, pairs * region.height, cropped, slices)?;
            }
            Ok(())
        })?)
    }
}

impl Chunk<'_> {
    pub fn lines(&self) -> usize {
        self.pairs * self.sizes.angles
    }

    /// The pairs of one thread: 1, 2 or 4, which keeps the kernel's variants few.
    pub fn group(&self) -> usize {
        self.pairs.next_power_of_two().min(GROUP)
    }

    pub fn groups(&self) -> usize {
        self.pairs.div_ceil(self.group())
    }

    /// The cubes of a kernel with a thread for each patch of the half plane.
    pub fn cell_cubes(&self, patch: Patch) -> usize {
        let (across, down) = tiles(self.sizes.grid, patch);
        across * down * self.groups()
    }

    pub fn projections<R: Runtime>(&self, extend: bool) -> ProjectionsLaunch<R> {
        ProjectionsLaunch::new(
            self.input.arg(),
            self.sizes.angles,
            self.rows,
            self.first_row,
            self.sizes.columns as i32,
            self.tables.axis as i32,
            self.sizes.padded,
            extend,
        )
    }

    pub fn polar_layout<R: Runtime>(&self) -> PolarLayoutLaunch<R> {
        let Tables { slots, shares, radial, .. } = self.tables;
        let Sizes { angles, kept, .. } = self.sizes;
        PolarLayoutLaunch::new(slots.arg(), shares.arg(), radial.arg(), angles, kept)
    }

    /// Writes the spectra of its lines in the polar layout.
    pub fn polar_spectra<L: Load, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        spectra: &mut Transform,
        source: Argument<L, R>,
        target: ArrayArg<R>,
    ) -> backends::Result<()> {
        let layout = self.polar_layout();
        if spectra.can_mirror() {
            let target = PolarPairsLaunch::new(target, layout);
            return spectra.run_mirrored::<L, PolarPairs, R>(gpu, self.lines(), source, target);
        }
        spectra.run::<L, Polar, R>(gpu, self.lines(), source, PolarLaunch::new(target, layout))
    }

    fn slices<R: Runtime>(&self, values: ArrayArg<R>) -> SlicesLaunch<R> {
        let region = self.sizes.region;
        let tapers = self.tables.tapers.arg();
        SlicesLaunch::new(values, tapers, region.width, region.height, self.rows, self.first_row)
    }

    pub fn plane<R: Runtime>(&self, values: ArrayArg<R>, patch: Patch) -> PlaneLaunch<R> {
        let side = self.sizes.grid;
        let (across, down) = tiles(self.sizes.grid, patch);
        PlaneLaunch::new(
            values,
            self.tables.shifts.arg(),
            side,
            self.pairs,
            across,
            down,
            block(side),
        )
    }
}
