//! The one FFT on the GPU: batches of lines of a smooth length, between a [`Load`] and a [`Store`].
//!
//! It is Stockham's self-sorting algorithm (Van Loan, Computational Frameworks for the Fast Fourier
//! Transform, 1992). Nothing here scales its result.

mod any_length;
pub mod butterfly;
mod filtered;
mod hooks;
mod kernels;
mod mirror;
mod recipe;
mod stages;
mod twiddles;

use cubecl::prelude::{LaunchArg, Runtime};
use cubelens_backends::{self as backends, Buffer, Gpu, Limits, launch};
use num_complex::Complex32;

pub use any_length::Dft;
pub use filtered::FilteredSpectra;
pub use hooks::{
    Axis, AxisOut, Gain, GainLaunch, Load, RealGain, RealGainLaunch, Store, StoreMirrored,
};
use kernels::{Pass, fft_pass, fft_round_trip};
pub use recipe::{Order, fast_length, is_one_pass, is_smooth};
pub use twiddles::phasor;

use crate::device::Scratch;
use crate::{Device, Error, Result};

/// A hook's value at launch.
pub type Argument<Hook, R> = <Hook as LaunchArg>::RuntimeArg<R>;

/// What a [`Transform`] does to each line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Forward,
    Inverse,
    /// The same, for a source that takes several loads for a point. Its smallest butterflies come first.
    GatheringInverse,
    /// Forward, times a gain, and inverse.
    RoundTrip,
}

fn passes(length: usize, order: Order, route: Route, limits: &Limits) -> Result<Vec<Pass>> {
    let mut tiles = recipe::tiles(length, order, limits)
        .ok_or_else(|| Error::Limit(format!("this device cannot transform {length} points")))?;
    match (&mut tiles[..], route) {
        ([tile], Route::RoundTrip) if order == Order::Across => *tile = tile.for_round_trip(limits),
        ([tile], Route::GatheringInverse) => *tile = tile.reversed(),
        _ => {}
    }
    let chain = |tiles: &[recipe::Tile]| -> Vec<Pass> {
        let pass = |span: &mut usize, &tile: &recipe::Tile| {
            let parts = length / tile.length;
            let before = *span;
            *span *= tile.length;
            Some(Pass {
                tile,
                parts,
                span: before,
                order,
                swap_in: false,
                swap_out: false,
                is_round_trip: false,
            })
        };
        tiles.iter().scan(1, pass).collect()
    };
    let mut passes = chain(&tiles);
    passes[0].swap_in = matches!(route, Route::Inverse | Route::GatheringInverse);
    if route == Route::RoundTrip {
        passes[tiles.len() - 1].is_round_trip = true;
        passes.extend(chain(&tiles.iter().rev().copied().collect::<Vec<_>>()).drain(1..));
    }
    passes.last_mut().expect("at least one pass").swap_out = route != Route::Forward;
    Ok(passes)
}

/// The passes over lines of one length, with their tables and the memory between them.
pub struct Transform {
    length: usize,
    order: Order,
    passes: Vec<(Pass, Buffer<Complex32>)>,
    scratch: [Scratch<Complex32>; 2],
}

impl Transform {
    /// `length` must be smooth.
    pub fn new(device: &Device, length: usize, order: Order, route: Route) -> Result<Self> {
        let with_table = |pass| Ok((pass, device.table(&twiddles::of_pass(&pass))?));
        let passes = passes(length, order, route, device.limits())?;
        let passes = passes.into_iter().map(with_table).collect::<Result<_>>()?;
        Ok(Self { length, order, passes, scratch: Default::default() })
    }

    /// The length of each scratch buffer that `lines` lines need. A single pass needs none.
    pub fn scratch_lengths(&self, lines: usize) -> Vec<usize> {
        vec![lines.saturating_mul(self.length); (self.passes.len() - 1).min(2)]
    }

    /// The bytes of scratch memory held.
    pub fn scratch_bytes(&self) -> u64 {
        self.scratch.iter().map(Scratch::bytes).sum()
    }

    /// Makes room for runs of up to `lines` lines.
    pub fn reserve(&mut self, device: &Device, lines: usize) -> Result<()> {
        let lengths = self.scratch_lengths(lines);
        for (scratch, len) in self.scratch.iter_mut().zip(lengths) {
            scratch.reserve(device, len)?;
        }
        Ok(())
    }

    /// Runs a forward or inverse transform.
    pub fn run<L: Load, S: Store, R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        lines: usize,
        source: Argument<L, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let last = self.passes.len() - 1;
        if last == 0 {
            return self.pass::<L, S, R>(gpu, 0, lines, source, target);
        }
        self.lead::<L, R>(gpu, last, lines, source)?;
        self.pass::<Axis, S, R>(gpu, last, lines, self.written_by(last - 1, lines), target)
    }

    /// Runs a [`Route::RoundTrip`].
    pub fn filter<L: Load, G: Load, S: Store, R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        lines: usize,
        source: Argument<L, R>,
        gain: Argument<G, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let fused = self.passes.len() / 2;
        let last = self.passes.len() - 1;
        if last == 0 {
            return self.round_trip_pass::<L, G, S, R>(gpu, lines, source, gain, target);
        }
        self.lead::<L, R>(gpu, fused, lines, source)?;
        let source = self.written_by(fused - 1, lines);
        let between = self.target_of(fused, lines);
        self.round_trip_pass::<Axis, G, AxisOut, R>(gpu, lines, source, gain, between)?;
        self.middle(gpu, fused + 1..last, lines)?;
        self.pass::<Axis, S, R>(gpu, last, lines, self.written_by(last - 1, lines), target)
    }

    /// The neighbouring lines that a cube takes, if there is one pass.
    pub fn lanes(&self) -> Option<usize> {
        if let [(pass, _)] = &self.passes[..] { Some(pass.tile.lanes) } else { None }
    }

    /// Whether [`run_mirrored`](Self::run_mirrored) can be used: a line's results meet in shared memory.
    pub fn can_mirror(&self) -> bool {
        matches!(&self.passes[..], [(pass, _)] if pass.tile.stages > 1)
    }

    /// Runs a forward transform, whose results are stored beside their opposites.
    pub fn run_mirrored<L: Load, S: StoreMirrored, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        lines: usize,
        source: Argument<L, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let (pass, twiddles) = &self.passes[0];
        let (cubes, threads) = pass.launch_shape(lines);
        // Bounds: the twiddles were made for this pass, and the hooks answer for their own arrays.
        launch!(
            gpu,
            cubes,
            threads,
            mirror::fft_mirrored::<L, S>(source, target, twiddles.arg(), lines, *pass)
        )
    }

    /// The distance between a line's points in scratch memory, which keeps the lines' own order.
    fn stride(&self, lines: usize) -> usize {
        if self.order == Order::Across { lines } else { 1 }
    }

    fn target_of<R: Runtime>(&mut self, pass: usize, lines: usize) -> Argument<AxisOut, R> {
        AxisOut::of(self.scratch[pass % 2].arg_out(), self.length, self.stride(lines))
    }

    fn written_by<R: Runtime>(&self, pass: usize, lines: usize) -> Argument<Axis, R> {
        Axis::of(self.scratch[pass % 2].arg(), self.length, self.stride(lines))
    }

    /// Runs the passes before `end`, from the source into scratch memory.
    fn lead<L: Load, R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        end: usize,
        lines: usize,
        source: Argument<L, R>,
    ) -> backends::Result<()> {
        let target = self.target_of(0, lines);
        self.pass::<L, AxisOut, R>(gpu, 0, lines, source, target)?;
        self.middle(gpu, 1..end, lines)
    }

    fn middle<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        mut passes: std::ops::Range<usize>,
        lines: usize,
    ) -> backends::Result<()> {
        passes.try_for_each(|index| {
            let source = self.written_by(index - 1, lines);
            let target = self.target_of(index, lines);
            self.pass::<Axis, AxisOut, R>(gpu, index, lines, source, target)
        })
    }

    fn pass<L: Load, S: Store, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        index: usize,
        lines: usize,
        source: Argument<L, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let (pass, twiddles) = &self.passes[index];
        let (cubes, threads) = pass.launch_shape(lines);
        // Bounds: the twiddles were made for this pass, and the hooks answer for their own arrays.
        launch!(gpu, cubes, threads, fft_pass::<L, S>(source, target, twiddles.arg(), lines, *pass))
    }

    fn round_trip_pass<L: Load, G: Load, S: Store, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        lines: usize,
        source: Argument<L, R>,
        gain: Argument<G, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let (pass, twiddles) = &self.passes[self.passes.len() / 2];
        let (cubes, threads) = pass.launch_shape(lines);
        // Bounds: the twiddles were made for this pass, and the hooks answer for their own arrays.
        launch!(
            gpu,
            cubes,
            threads,
            fft_round_trip::<L, G, S>(source, gain, target, twiddles.arg(), lines, *pass)
        )
    }
}
