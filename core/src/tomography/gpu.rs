//! A reconstruction's tables, memory and launches on a GPU.

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, on_gpu};
use num_complex::Complex32;

use super::Method;
use super::design::{Design, Sizes};
use super::gridding::gpu::Gridding;
use super::kernels::{PlaneLaunch, PolarLaunch, ProjectionsLaunch, Slices, SlicesLaunch, tiles};
use super::sinc::{self, gpu::Sinc};
use crate::device::Scratch;
use crate::fft::engine::{Axis, Order, Route, Transform};
use crate::{Device, Result};

/// Pairs that share each interpolation weight.
const GROUP: usize = 4;
/// Scratch memory beyond this makes a chunk no faster.
const CHUNK_BYTES: u64 = 2 << 30;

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
    spectra: Transform,
    columns: Transform,
    rows: Transform,
    /// Each stage reads one of these and writes the other.
    first: Scratch<Complex32>,
    second: Scratch<Complex32>,
    /// The pairs that the scratch memory has room for.
    capacity: usize,
}

/// Some pairs of a run, with what both methods need to make their planes.
pub struct Chunk<'a> {
    pub sizes: Sizes,
    pub pairs: usize,
    pub spectra: &'a Transform,
    pub first: &'a Scratch<Complex32>,
    pub second: &'a Scratch<Complex32>,
    tables: &'a Tables,
    input: &'a Buffer<f32>,
    rows: usize,
    first_row: usize,
}

impl Tables {
    fn new(device: &Device, design: &Design) -> Result<Self> {
        let gridding = design.method == Method::Gridding;
        let (mut slots, mut shares) =
            (vec![0; design.sizes.angles], vec![1.0; design.sizes.angles]);
        let lines = design.directions.lines.iter().zip(design.directions.shares());
        for (number, (line, share)) in (0..).zip(lines) {
            slots[line.projection] = 2 * number + u32::from(line.flipped);
            if gridding {
                shares[line.projection] = share as f32;
            }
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
                Method::Gridding => Interpolation::Gridding(Gridding::new(device, design)?.into()),
                Method::Sinc => Interpolation::Sinc(Sinc::new(device, design)?.into()),
            },
            spectra: Transform::new(device, sizes.kept, Order::Along, Route::Forward)?,
            columns: Transform::new(device, sizes.grid, Order::Across, Route::Inverse)?,
            rows: Transform::new(device, sizes.grid, Order::Along, Route::Inverse)?,
            first: Scratch::default(),
            second: Scratch::default(),
            capacity: 0,
        })
    }

    /// Each transform, with its lines in one pair.
    fn transforms(&mut self) -> Vec<(&mut Transform, usize)> {
        let Sizes { angles, grid, region, .. } = self.sizes;
        let mut transforms = vec![
            (&mut self.spectra, angles),
            (&mut self.columns, grid),
            (&mut self.rows, region.height),
        ];
        if let Interpolation::Gridding(gridding) = &mut self.interpolation {
            transforms.push((&mut gridding.filter, angles));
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
        let passes =
            self.transforms().into_iter().flat_map(|(it, lines)| it.scratch_lengths(lines));
        passes.chain(own).map(Buffer::<Complex32>::bytes).collect()
    }

    /// Makes room for as many of `wanted` pairs as the device can hold and has use for.
    fn reserve(&mut self, device: &Device, wanted: usize) -> Result<()> {
        let bytes = self.pair_bytes();
        let (total, largest) = (bytes.iter().sum::<u64>(), bytes.iter().fold(1, |a, &b| b.max(a)));
        let held: u64 = self.transforms().iter().map(|(it, _)| it.scratch_bytes()).sum();
        let room = held + self.first.bytes() + self.second.bytes() + device.raw.free_memory();
        let fitting = (room / total).min(device.limits().buffer_bytes / largest) as usize;
        let useful = fitting.min(((CHUNK_BYTES / total) as usize).max(GROUP));
        let whole_groups = if useful > GROUP { useful / GROUP * GROUP } else { useful.max(1) };
        let pairs = wanted.min(whole_groups);
        if pairs > self.capacity {
            self.capacity = 0;
            let [first, second] = self.lengths();
            self.first.reserve(device, pairs * first)?;
            self.second.reserve(device, pairs * second)?;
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
        output: &Buffer<f32>,
    ) -> Result<()> {
        self.reserve(device, rows.div_ceil(2))?;
        for first_row in (0..rows).step_by(2 * self.capacity.max(1)) {
            let chunk = Chunk {
                sizes: self.sizes,
                pairs: (rows - first_row).div_ceil(2).min(self.capacity),
                spectra: &self.spectra,
                first: &self.first,
                second: &self.second,
                tables: &self.tables,
                input,
                rows,
                first_row,
            };
            on_gpu!(device.raw, |gpu| self.launch(gpu, &chunk, output))?;
        }
        Ok(())
    }

    fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        chunk: &Chunk,
        output: &Buffer<f32>,
    ) -> backends::Result<()> {
        match &self.interpolation {
            Interpolation::Gridding(gridding) => gridding.fill_plane(gpu, chunk)?,
            Interpolation::Sinc(sinc) => sinc.fill_plane(gpu, chunk)?,
        }
        // Columns go first, so that the pass that writes single floats writes whole rows of them.
        let Sizes { grid, region, .. } = self.sizes;
        let plane = Axis::of(self.first.arg(), grid, grid);
        let cropped = Axis::of(self.second.arg(), region.height, grid);
        self.columns.run::<Axis, Axis, R>(gpu, chunk.pairs * grid, plane, cropped)?;

        let slices = SlicesLaunch::new(
            output.arg(),
            self.tables.tapers.arg(),
            region.width,
            region.height,
            chunk.rows,
            chunk.first_row,
        );
        let cropped = Axis::of(self.second.arg(), grid, 1);
        self.rows.run::<Axis, Slices, R>(gpu, chunk.pairs * region.height, cropped, slices)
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

    /// The cubes of a kernel with a thread for each cell of the half plane.
    pub fn cell_cubes(&self) -> usize {
        let (across, down) = tiles(self.sizes.grid);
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

    pub fn polar<R: Runtime>(&self, values: &Scratch<Complex32>) -> PolarLaunch<R> {
        let Tables { slots, shares, radial, .. } = self.tables;
        let Sizes { angles, kept, .. } = self.sizes;
        PolarLaunch::new(values.arg(), slots.arg(), shares.arg(), radial.arg(), angles, kept)
    }

    pub fn plane<R: Runtime>(&self, values: &Scratch<Complex32>) -> PlaneLaunch<R> {
        let (side, (across, down)) = (self.sizes.grid, tiles(self.sizes.grid));
        PlaneLaunch::new(values.arg(), self.tables.shifts.arg(), side, self.pairs, across, down)
    }
}
