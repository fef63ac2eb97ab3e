//! From projections to the Fourier plane, by sinc interpolation on a GPU.

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, launch};

use super::kernels::{RaysLaunch, TermsLaunch, interpolate, resample};
use super::{EvenLines, TAPS, row_length, weight_table};
use crate::kernel::THREADS;
use crate::tomography::analytic::fourier::design::Design;
use crate::tomography::analytic::fourier::gpu::{Chunk, Workspace};
use crate::tomography::analytic::fourier::kernels::{CELL_THREADS, Projections};
use crate::{Device, Result};

pub struct Sinc {
    pub rows: usize,
    row_map: (f32, f32),
    starts: Buffer<u32>,
    sources: Buffer<u32>,
    shares: Buffer<f32>,
    weights: Buffer<[f32; TAPS + 1]>,
}

impl Sinc {
    pub fn new(device: &Device, design: &Design) -> Result<Self> {
        let even = EvenLines::new(&design.directions);
        let mut starts = vec![0];
        let mut sources = Vec::new();
        let mut shares = Vec::new();
        for terms in &even.terms {
            sources
                .extend(terms.iter().map(|term| 2 * term.line as u32 + u32::from(term.opposite)));
            shares.extend(terms.iter().map(|term| term.weight));
            starts.push(sources.len() as u32);
        }
        Ok(Self {
            rows: even.rows(),
            row_map: even.row_map(),
            starts: device.table(&starts)?,
            sources: device.table(&sources)?,
            shares: device.table(&shares)?,
            weights: device.table(&weight_table())?,
        })
    }

    /// Leaves the plane in the workspace's first buffer.
    pub fn fill_plane<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        chunk: &Chunk,
        workspace: &mut Workspace,
    ) -> backends::Result<()> {
        let Workspace { spectra, first, second: even } = workspace;
        chunk.polar_spectra::<Projections, R>(
            gpu,
            spectra,
            chunk.projections(false),
            first.arg_out(),
        )?;

        let radii = chunk.sizes.radii();
        let lines = chunk.sizes.angles;
        let rays = || RaysLaunch::new(self.rows, row_length(radii), radii);
        let terms = TermsLaunch::new(self.starts.arg(), self.sources.arg(), self.shares.arg());
        let cubes = (chunk.pairs * self.rows * row_length(radii)).div_ceil(THREADS);
        // Bounds: the terms name the scan's lines, and only radii that those have are read.
        launch!(
            gpu,
            cubes,
            THREADS,
            resample(first.arg(), terms, even.arg_out(), rays(), lines, chunk.pairs)
        )?;

        let (scale, offset) = self.row_map;
        let plane = chunk.plane(first.arg_out(), (1, 1));
        // Bounds: the even lines have margins for all taps of a cell within their radius.
        launch!(
            gpu,
            chunk.cell_cubes((1, 1)),
            CELL_THREADS,
            interpolate(
                even.arg(),
                self.weights.arg(),
                plane,
                rays(),
                scale,
                offset,
                chunk.group()
            )
        )
    }
}
