//! The air beside the sample, which tells the dose of each projection.

use ndarray::{ArrayView1, ArrayView2, Axis, s};

use crate::tomography::preprocess::dose::{air, clearer, strip_width, strips};
use crate::tomography::statistics::{deviation, median, quantile};

/// Air is level: across its strip it changes by less than this share of the sample's contrast. The
/// shadow of a sample that is wider than the detector changes by an eighth.
const LEVEL: f64 = 0.04;
/// A dose matters if its line integral is this share of the sample's contrast, and also the second number.
const LEAST_DOSE: [f64; 2] = [0.01, 0.003];

type Strips = [[f64; 2]; 2];

#[derive(Clone, Debug, Default)]
pub struct Air {
    /// For each projection, the line integral of the clearer side.
    pub levels: Vec<f32>,
    /// The greatest, the usual and the least transmission, if most projections seem to show air.
    pub transmissions: Option<[f64; 3]>,
    /// The deviation of its line integral from one projection to the next.
    pub noise: f64,
    pub sure: Option<SureAir>,
}

/// Air that is as level as its noise allows, so that no wide sample can be taken for it.
#[derive(Clone, Debug)]
pub struct SureAir {
    /// For each projection, its line integral. Where the sample covers both sides, it is that of the last
    /// projection in which one was clear.
    pub levels: Vec<f32>,
    pub is_on_both_sides: bool,
    /// The levels differ from zero by more than their noise, and by enough to show in the slices.
    pub is_off: bool,
}

fn slope([outer, inner]: [f64; 2]) -> f64 {
    inner - outer
}

fn changes(values: &[f64]) -> impl Iterator<Item = f64> {
    values.windows(2).map(|pair| pair[1] - pair[0])
}

impl Air {
    /// Measures line integrals `(angles, columns)`.
    pub fn of(sinogram: ArrayView2<f32>) -> Self {
        let all = Vec::from_iter(sinogram.outer_iter().map(strips));
        let levels = all.iter().map(|&sides| air(sides) as f32).collect();
        if sinogram.ncols() < 32 || sinogram.nrows() < 2 {
            return Self { levels, ..Self::default() };
        }
        let profile = sinogram.mean_axis(Axis(0)).expect("it has rows").mapv(f64::from).to_vec();
        let clear = clear_levels(&profile, &all);
        let transmission = |share| (-quantile(clear.iter().copied(), share)).exp();
        Self {
            levels,
            transmissions: (2 * clear.len() > all.len()).then(|| [0.0, 0.5, 1.0].map(transmission)),
            noise: deviation(changes(&clear)),
            sure: SureAir::of(sinogram, &profile, &all),
        }
    }
}

/// The air's line integral in the projections that seem to show air.
fn clear_levels(profile: &[f64], all: &[Strips]) -> Vec<f64> {
    let contrast =
        quantile(profile.iter().copied(), 0.95) - median(all.iter().map(|&sides| air(sides)));
    let is_air = [0, 1]
        .map(|side| median(all.iter().map(|sides| slope(sides[side]))).abs() < LEVEL * contrast);
    // A side that is air may still be covered at some angles.
    let levels = all.iter().filter_map(|sides| {
        let is_clear = |&side: &usize| {
            sides[side].iter().all(|&half| half < 0.0)
                || is_air[side] && slope(sides[side]).abs() < LEVEL * contrast
        };
        (0..2).filter(is_clear).map(|side| sides[side][0].min(sides[side][1])).reduce(f64::min)
    });
    levels.collect()
}

impl SureAir {
    /// `profile` is the mean of the projections.
    fn of(sinogram: ArrayView2<f32>, profile: &[f64], all: &[Strips]) -> Option<Self> {
        let half = strip_width(profile.len());
        let roughness =
            |values: &[f64]| deviation(changes(&Vec::from_iter(changes(values)))) / 6f64.sqrt();
        // The standard error of a strip's slope, for pixels of this noise.
        let of_slope = |noise: f64| 1.25 * noise * (2.0 / half as f64).sqrt();
        let (low, high) =
            (quantile(profile.iter().copied(), 0.02), quantile(profile.iter().copied(), 0.99));
        let contrast = high - low;
        let fixed = roughness(profile);
        let outer = [0, 1].map(|side| Vec::from_iter(all.iter().map(|sides| sides[side][0])));
        let usual = outer.each_ref().map(|levels| median(levels.iter().copied()));
        let ranges = outer.each_ref().map(|levels| {
            quantile(levels.iter().copied(), 0.95) - quantile(levels.iter().copied(), 0.05)
        });
        // A beam that changes by more than a faint sample's shadow does more harm than that sample's rim could.
        let stake = contrast.max(ranges[0].min(ranges[1]));
        let some = sinogram.slice(s![..;sinogram.nrows().div_ceil(16), ..]);
        let block = all.len().div_ceil(24);
        // For each side that is air: its usual slope, and by how much one projection's may differ.
        let sides = [0, 1].map(|side| {
            let strip = some.slice(s![.., ..;1 - 2 * side as isize]).slice_move(s![.., ..2 * half]);
            let noise =
                median(strip.outer_iter().map(|line| roughness(&line.mapv(f64::from).to_vec())));
            let range = ranges[side];
            let own = median(all.iter().map(|sides| slope(sides[side])));
            let allowed =
                3.0 * of_slope(fixed) + 0.002 * usual[side].abs() + 0.01 * (contrast + range);
            // Nothing is brighter than air, and nothing passes through it.
            let above = |line: ArrayView1<f32>| {
                let parts = line
                    .exact_chunks(2 * half)
                    .into_iter()
                    .map(|part| median(part.iter().map(|&it| it.into())));
                clearer(strips(line)[side]) - parts.fold(f64::MAX, f64::min)
            };
            let is_lowest =
                median(some.outer_iter().map(above)) < 0.03 * stake + 2.0 * of_slope(noise);
            let means = all
                .chunks_exact(block)
                .map(|some| some.iter().map(|it| slope(it[side]) - own).sum::<f64>());
            let is_still = deviation(means) / (block as f64)
                < 1.8 * of_slope(noise) / (block as f64).sqrt() + 0.002 * contrast;
            let is_level = own.abs() < allowed && own.abs() + of_slope(fixed) < 2.0 * LEVEL * stake;
            (is_level && is_lowest && is_still).then_some((
                own,
                4.0 * of_slope(noise) + 0.004 * contrast,
                noise,
            ))
        });
        let level = |strips: &Strips| {
            let is_clear = |&side: &usize| {
                sides[side].is_some_and(|(own, most, _)| (slope(strips[side]) - own).abs() < most)
            };
            (0..2).filter(is_clear).map(|side| clearer(strips[side])).reduce(|a, b| clearer([a, b]))
        };
        let known = Vec::from_iter(all.iter().filter_map(level));
        if stake < 8.0 * fixed || 5 * known.len() < 3 * all.len() {
            return None;
        }
        let mut last = known[0];
        let levels = all.iter().map(|strips| {
            last = level(strips).unwrap_or(last);
            last as f32
        });
        // A beam that has tipped is as much too dark on one side as it is too bright on the other.
        let is_tipped =
            usual[0] * usual[1] < 0.0 && usual[0].max(usual[1]) < -3.0 * usual[0].min(usual[1]);
        let zero = if is_tipped { median(known.iter().copied()) } else { 0.0 };
        let size = (known.iter().map(|level| (level - zero).powi(2)).sum::<f64>()
            / known.len() as f64)
            .sqrt();
        let noise = sides.iter().flatten().fold(0.0, |most, side| side.2.max(most));
        let least =
            (LEAST_DOSE[0] * contrast).max(LEAST_DOSE[1]).max(2.0 * of_slope(noise.max(fixed)));
        Some(Self {
            levels: levels.collect(),
            is_on_both_sides: sides.iter().all(Option::is_some),
            is_off: size > least,
        })
    }
}
