//! The direct sums on a GPU: one launch where the taps fit a tile, else one for each run of taps
//! down the columns and then for each along the rows.

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, Limits, launch, on_gpu};

use super::Taps;
use super::kernels::{ExtentLaunch, Tile, convolve_tiles};
use crate::device::Scratch;
use crate::{Border, Device, Result};

/// The most taps along an axis in one launch. The kernel's code grows with them.
pub const MAX_TAPS: usize = 65;
const THREADS: usize = 256;

struct Launch {
    tile: Tile,
    weights: Vec<f32>,
    /// The first of its taps down, and across.
    skipped: [usize; 2],
}

/// The launches from one array to the next.
pub struct Sweep {
    shape: (usize, usize),
    sources: Buffer<u32>,
    columns_at: usize,
    launches: Vec<Launch>,
}

pub struct Direct {
    sweeps: Vec<Sweep>,
    between: Scratch<f32>,
}

/// The more rows a tile has, the fewer are read again by the next. A small picture takes a
/// lower one, to have cubes enough. So does a device with little shared memory, and then a narrower one too.
fn tile(taps: [usize; 2], adds: bool, pads: bool, pixels: usize, limits: &Limits) -> Tile {
    let shaped = |(threads, rows)| Tile {
        threads,
        rows,
        taps_down: taps[0],
        taps_across: taps[1],
        adds,
        pads,
    };
    shaped(match limits.shared_bytes >> 10 {
        64.. if pixels >= 1 << 23 => (THREADS, 32),
        32.. => (THREADS, 16),
        _ => (THREADS / 2, 16),
    })
}

impl Sweep {
    /// At most one of the axes has more than [`MAX_TAPS`].
    pub fn new(device: &Device, down: &Taps, across: &Taps) -> Result<Self> {
        // The last tiles overhang the picture.
        let sources = [down, across].map(|taps| taps.sources(taps.extent() + 2 * THREADS));
        let vertical = down.floats();
        let horizontal = across.floats();
        let mut launches = Vec::new();
        for (row_run, vertical) in vertical.chunks(MAX_TAPS).enumerate() {
            for (column_run, horizontal) in horizontal.chunks(MAX_TAPS).enumerate() {
                launches.push(Launch {
                    tile: tile(
                        [vertical.len(), horizontal.len()],
                        !launches.is_empty(),
                        [down, across].iter().any(|taps| taps.border == Border::Constant),
                        down.len * across.len,
                        device.limits(),
                    ),
                    weights: [vertical, horizontal].concat(),
                    skipped: [row_run * MAX_TAPS, column_run * MAX_TAPS],
                });
            }
        }
        Ok(Self {
            shape: (down.len, across.len),
            columns_at: sources[0].len(),
            sources: device.table(&sources.concat())?,
            launches,
        })
    }

    /// Each buffer comes with the place where its pictures begin.
    pub fn launch<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        pages: usize,
        (input, from): (&Buffer<f32>, usize),
        (output, to): (&mut Buffer<f32>, usize),
    ) -> backends::Result<()> {
        let (height, width) = self.shape;
        self.launches.iter().try_for_each(|Launch { tile, weights, skipped }| {
            let (down, across) = (height.div_ceil(tile.rows), width.div_ceil(tile.width()));
            let extent = ExtentLaunch::new(pages, height, width, down, across, from, to);
            let sources = self.sources.arg();
            let columns_at = self.columns_at + skipped[1];
            // Bounds: the sources overhang by a tile, and callers have `pages` pictures at either place.
            launch!(
                gpu,
                pages * down * across,
                tile.threads,
                convolve_tiles(
                    input.arg(),
                    weights.iter().copied().collect(),
                    sources,
                    if tile.adds { output.arg_mut() } else { output.arg_out() },
                    extent,
                    skipped[0],
                    columns_at,
                    *tile
                )
            )
        })
    }
}

impl Direct {
    pub fn new(device: &Device, [down, across]: &[Taps; 2]) -> Result<Self> {
        let fuses = down.weights.len().max(across.weights.len()) <= MAX_TAPS;
        let sweeps = if fuses || down.is_identity() || across.is_identity() {
            vec![Sweep::new(device, down, across)?]
        } else {
            vec![
                Sweep::new(device, down, &Taps::identity(across.len))?,
                Sweep::new(device, &Taps::identity(down.len), across)?,
            ]
        };
        Ok(Self { sweeps, between: Scratch::default() })
    }

    pub fn run(
        &mut self,
        device: &Device,
        pages: usize,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let [first, second] = &self.sweeps[..] else {
            let only = &self.sweeps[0];
            return Ok(on_gpu!(device.raw, |gpu| only.launch(
                gpu,
                pages,
                (input, 0),
                (output, 0)
            ))?);
        };
        let between = self.between.reserve(device, input.len())?;
        Ok(on_gpu!(device.raw, |gpu| {
            first.launch(gpu, pages, (input, 0), (between, 0))?;
            second.launch(gpu, pages, (between, 0), (output, 0))
        })?)
    }
}
