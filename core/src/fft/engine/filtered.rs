//! A round trip, a crop and a forward transform in one kernel, which spares a trip through memory.

use cubecl::prelude::*;
use cubelens_backends::{self as backends, Buffer, Gpu, launch};
use num_complex::Complex32;

use super::hooks::{Load, StoreMirrored};
use super::kernels::{Pass, load_points, round_trip, swap_if};
use super::mirror::store_mirrored;
use super::stages::{Exchange, ThreadPosition, transform};
use super::{Argument, Order, Route, passes, twiddles};
use crate::Device;
use crate::kernel::{Complex, ReadOnly};

/// Filters lines, and gives the spectra of their points around index 0, each bin beside its opposite.
pub struct FilteredSpectra {
    whole: Pass,
    cropped: Pass,
    twiddles: Buffer<Complex32>,
}

impl FilteredSpectra {
    /// For `kept` of `length` points. Nothing, unless both suit the threads of one cube.
    pub fn new(device: &Device, length: usize, kept: usize) -> crate::Result<Option<Self>> {
        let limits = device.limits();
        let [pass] = passes(length, Order::Along, Route::RoundTrip, limits)?[..] else {
            return Ok(None);
        };
        let Some((whole, cropped)) = pass.tile.with_cropped(kept, limits) else { return Ok(None) };
        let whole = Pass { tile: whole, ..pass };
        let cropped = Pass { tile: cropped, swap_out: false, is_round_trip: false, ..pass };
        let twiddles = device.table(&[&whole, &cropped].map(twiddles::of_pass).concat())?;
        Ok(Some(Self { whole, cropped, twiddles }))
    }

    pub fn run<L: Load, G: Load, S: StoreMirrored, R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        lines: usize,
        source: Argument<L, R>,
        gain: Argument<G, R>,
        target: Argument<S, R>,
    ) -> backends::Result<()> {
        let Self { whole, cropped, twiddles } = self;
        let (cubes, threads) = whole.launch_shape(lines);
        // Bounds: the twiddles were made for these passes, and the hooks answer for their own arrays.
        launch!(
            gpu,
            cubes,
            threads,
            fft_filtered::<L, G, S>(source, gain, target, twiddles.arg(), lines, *whole, *cropped)
        )
    }
}

/// A thread ends the round trip with points that lie a stage's count apart. The first and the last few
/// of those are its butterfly of the cropped line.
#[cube(launch_unchecked)]
fn fft_filtered<L: Load, G: Load, S: StoreMirrored>(
    source: &L,
    gain: &G,
    target: &mut S,
    twiddles: &ReadOnly<Complex>,
    lines: usize,
    #[comptime] whole: Pass,
    #[comptime] cropped: Pass,
) {
    let position = ThreadPosition::new(comptime!(whole.tile), comptime!(Order::Along));
    let mut points = Array::<Complex>::new(comptime!(whole.tile.points()));
    let mut exchange = Exchange::new(comptime!(whole.tile));
    load_points::<L>(&mut points, source, twiddles, &position, lines, whole);
    round_trip::<G>(&mut points, &mut exchange, gain, twiddles, &position, &position, lines, whole);

    let tile = comptime!(cropped.tile);
    let before = comptime!(whole.tile.stage(0));
    let stage = comptime!(tile.stage(0));
    let mut kept = Array::<Complex>::new(comptime!(tile.points()));
    #[unroll]
    for round in 0..comptime!(stage.rounds) {
        #[unroll]
        for k in 0..comptime!(stage.radix) {
            let skipped =
                comptime!(if 2 * k < stage.radix { 0 } else { before.radix - stage.radix });
            let point = points[comptime!(round * before.radix + k + skipped)];
            kept[comptime!(round * stage.radix + k)] = swap_if(point, true);
        }
    }
    let table = comptime!(whole.joining_table());
    transform(&mut kept, &mut exchange, twiddles, &position, &position, tile, table, true);
    store_mirrored::<S>(&kept, &mut exchange, target, &position, lines, cropped);
}
