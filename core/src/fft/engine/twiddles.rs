//! The factors that a pass's kernel looks up, laid out so that neighbouring threads read
//! neighbouring entries.

use std::f64::consts::TAU;

use num_complex::Complex32;

use super::kernels::Pass;
use super::recipe::Tile;

/// `exp(2πi·turns)`, rounded once.
pub fn phasor(turns: f64) -> Complex32 {
    let (sine, cosine) = (TAU * turns).sin_cos();
    Complex32::new(cosine as f32, sine as f32)
}

/// `exp(−2πi·power·column/period)` for each column of a span.
fn row(power: usize, span: usize, period: usize) -> impl Iterator<Item = Complex32> {
    (0..span).map(move |column| phasor(-(power as f64) * column as f64 / period as f64))
}

fn of_tile(tile: Tile) -> impl Iterator<Item = Complex32> {
    (0..tile.stages).map(move |index| tile.stage(index)).flat_map(|stage| {
        stage
            .stored_powers()
            .flat_map(move |power| row(power, stage.span, stage.span * stage.radix))
    })
}

/// The tile's table, then its reverse's if the pass is a round trip, then the twiddles that join passes.
/// Each of those is the product of a fine and a coarse factor: whole, they would be as large as a
/// line.
pub fn of_pass(pass: &Pass) -> Vec<Complex32> {
    let mut table: Vec<_> = of_tile(pass.tile).collect();
    if pass.is_round_trip {
        table.extend(of_tile(pass.tile.reversed()));
    }
    if pass.span > 1 {
        let first = pass.tile.stage(0);
        let powers = (0..first.count).chain((0..first.radix).map(|k| k * first.count));
        table.extend(powers.flat_map(|power| row(power, pass.span, pass.span * pass.tile.length)));
    }
    table
}
