//! From projections to the Fourier plane, by gridding on a GPU.

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, launch};

use super::kernels::{CORE, PATCH, SamplesLaunch, TEAM, gather_cells, gather_core};
use crate::fft::engine::{
    Axis, FilteredSpectra, Order, RealGain, RealGainLaunch, Route, Transform,
};
use crate::tomography::analytic::fourier::design::{Design, Sizes};
use crate::tomography::analytic::fourier::gpu::{Chunk, Workspace};
use crate::tomography::analytic::fourier::kernels::{
    CELL_THREADS, Kept, KeptLaunch, PolarPairs, PolarPairsLaunch, Projections,
};
use crate::{Device, Result};

/// Entries of the search table for each line. Finer ones make a cell try fewer lines in vain.
const BINS_PER_LINE: usize = 8;

/// How the projections are filtered.
pub enum Filter {
    None,
    /// In the kernel that makes their spectra.
    Fused(FilteredSpectra),
    Apart(Transform),
}

impl Filter {
    fn new(device: &Device, design: &Design) -> Result<Self> {
        let Sizes { padded, kept, .. } = design.sizes;
        if design.ramp.is_empty() {
            return Ok(Self::None);
        }
        match FilteredSpectra::new(device, padded, kept)? {
            Some(fused) => Ok(Self::Fused(fused)),
            None => Transform::new(device, padded, Order::Along, Route::RoundTrip).map(Self::Apart),
        }
    }
}

pub struct Gridding {
    pub filter: Filter,
    extends: bool,
    ramp: Buffer<f32>,
    steps: Buffer<[f32; 4]>,
    first_lines: Buffer<u32>,
}

impl Gridding {
    pub fn new(device: &Device, design: &Design) -> Result<Self> {
        let lines = &design.directions.lines;
        let spacing = design.sizes.grid as f64 / design.sizes.kept as f64;
        let mut steps = Vec::with_capacity(lines.len());
        let mut first_lines = Vec::new();
        let bins = BINS_PER_LINE * lines.len();
        for (number, line) in (0..).zip(lines) {
            let (sine, cosine) = line.direction.sin_cos();
            let (x, y) = (cosine * spacing, sine * spacing);
            // Finite, since a shader may assume that no value is infinite.
            let reciprocal = |step: f64| step.recip().clamp(-1e20, 1e20);
            steps.push([x, y, reciprocal(x), reciprocal(y)].map(|factor| factor as f32));
            let bin = ((0.5 - 0.5 * x / (x.abs() + y)) * bins as f64) as usize;
            first_lines.resize(first_lines.len().max(bin + 1), number);
        }
        first_lines.resize(bins + 2, lines.len() as u32);
        Ok(Self {
            filter: Filter::new(device, design)?,
            extends: design.extends,
            ramp: device.table(&design.ramp)?,
            steps: device.table(&steps)?,
            first_lines: device.table(&first_lines)?,
        })
    }

    /// Leaves the plane in the workspace's first buffer.
    pub fn fill_plane<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        chunk: &Chunk,
        workspace: &mut Workspace,
    ) -> backends::Result<()> {
        let sizes = chunk.sizes;
        let lines = chunk.lines();
        let Workspace { spectra, first, second: polar } = workspace;
        let projections = chunk.projections(self.extends);
        let ramp = RealGainLaunch::new(self.ramp.arg());
        match &mut self.filter {
            Filter::None => {
                chunk.polar_spectra::<Projections, R>(gpu, spectra, projections, polar.arg_out())?
            }
            Filter::Fused(fused) => {
                let target = PolarPairsLaunch::new(polar.arg_out(), chunk.polar_layout());
                fused.run::<Projections, RealGain, PolarPairs, R>(
                    gpu,
                    lines,
                    projections,
                    ramp,
                    target,
                )?
            }
            Filter::Apart(filter) => {
                let kept = KeptLaunch::new(first.arg_out(), sizes.padded, sizes.kept);
                filter.filter::<Projections, RealGain, Kept, R>(
                    gpu,
                    lines,
                    projections,
                    ramp,
                    kept,
                )?;
                let source = Axis::of(first.arg(), sizes.kept, 1);
                chunk.polar_spectra::<Axis, R>(gpu, spectra, source, polar.arg_out())?
            }
        }

        let samples = || {
            let steps = self.steps.arg();
            let first_lines = self.first_lines.arg();
            let bins = (BINS_PER_LINE * sizes.angles) as f32;
            SamplesLaunch::new(polar.arg(), steps, first_lines, bins, sizes.angles, sizes.radii())
        };
        let wrap = if sizes.side.is_multiple_of(2) { -1.0 } else { 1.0 };
        let core = CORE.min(sizes.grid / 2) / PATCH.1 * PATCH.1;
        let group = chunk.group();
        let mut plane = || chunk.plane(first.arg_out(), PATCH);
        let core_cubes = 2 * core * core / (PATCH.0 * PATCH.1) * chunk.groups();
        // Bounds: radii are clamped to a line's, lines come from a table of their numbers, and only
        // the chunk's pairs are stored. This holds for both gathers.
        launch!(gpu, core_cubes, TEAM, gather_core(samples(), plane(), wrap, core, PATCH, group))?;
        launch!(
            gpu,
            chunk.cell_cubes(PATCH),
            CELL_THREADS,
            gather_cells(samples(), plane(), wrap, core as i32, PATCH, group)
        )
    }
}
