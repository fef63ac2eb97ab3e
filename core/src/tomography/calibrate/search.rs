//! Finds the centre by one measure, and is sure of it only where another agrees.

use std::ops::Range;

use ndarray::{Array1, ArrayView1, s};

use super::mirror::{self, Fit};
use super::opposites::{Opposites, View};
use super::profiles::{Overhang, Views};
use super::projections::Frames;
use super::tilt::{self, Line};
use super::trials::{Sharpest, sharpest};
use super::{Band, Center, faint};
use crate::Result;

/// Profiles are blurred by at least this, in pixels.
const LEAST_BLUR: f64 = 1.5;
/// The samples of the projections that are compared, unless that leaves fewer than [`PAIRS`].
const SAMPLES: usize = 1 << 25;
/// The fewest and the most pairs of a full turn.
const PAIRS: (usize, usize) = (4, 32);
/// The pairs of views whose profiles in the band are compared.
const TURN_PAIRS: usize = 64;
/// Two measures agree within this many of the coarser one's pixels.
const AGREEMENT: f64 = 0.6;
/// The worst mismatch of a sure half turn whose axis is in an outer quarter of the detector.
const EDGE_MISMATCH: f64 = 0.03;
/// Views that mirror each other so well overrule the trial slices.
const EXACT_MISMATCH: f64 = 0.005;

/// How hard a search tries.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Effort {
    /// It takes one measure, and so is never sure.
    Guess,
    /// A second measure checks the first.
    Confirm,
    /// Where that fails, it tries what suits faint samples.
    Persist,
}

/// All that a search has found.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "io"), expect(dead_code, reason = "the pipeline's warnings read it"))]
pub struct Alignment {
    pub center: Center,
    pub axis: Option<Line>,
    /// It is measured only in a full turn.
    pub overhang: Overhang,
    /// A cone beam fits the opposite sense of rotation better.
    pub is_reversed: bool,
    /// It fits its angles in neither sense.
    pub is_contradicted: bool,
}

/// The mirror of a full turn's pairs. With `only_motion` their mean is taken away, so that nothing
/// that stays on the detector can mislead it.
fn fit_turn<'a>(
    integrals: impl Fn(usize) -> ArrayView1<'a, f32>,
    opposites: &Opposites,
    lit: &Range<usize>,
    only_motion: bool,
) -> Option<Fit> {
    let profile = |view: &View| {
        let terms = view.iter().map(|&(angle, weight)| {
            integrals(angle).slice(s![lit.clone()]).mapv(|value| weight * f64::from(value))
        });
        terms.fold(Array1::zeros(lit.len()), |sum, term| sum + term)
    };
    let pairs = Vec::from_iter(opposites.pairs.iter().map(|pair| pair.each_ref().map(profile)));
    let mean = pairs.iter().flatten().fold(Array1::<f64>::zeros(lit.len()), |sum, view| sum + view)
        / (2 * pairs.len()) as f64;
    let mean = mean * f64::from(only_motion);
    let moving =
        pairs.iter().map(|pair| pair.each_ref().map(|view| (view - &mean).to_vec())).collect();
    let blur = LEAST_BLUR.max(lit.len() as f64 / 200.0);
    let fit = opposites.go_round.then(|| mirror::fit(moving, blur))??;
    Some(Fit { column: fit.column + lit.start as f64, ..fit })
}

/// Whether the projections, taken as even steps, make a full turn. Without the `band` of these rows,
/// it reads the few projections that it compares.
#[cfg(feature = "io")]
pub fn is_full_turn(scan: &dyn Frames, rows: Range<usize>, band: Option<&Band>) -> Result<bool> {
    let [count, _, columns] = scan.shape();
    let radians =
        Vec::from_iter((0..count).map(|step| std::f64::consts::TAU * step as f64 / count as f64));
    let lit = band.map_or(0..columns, Band::lit_columns);
    let opposites = Opposites::choose(&radians, lit.len(), TURN_PAIRS);
    let frames = super::opposites::frames_of(&opposites.pairs);
    let integrals = match band {
        Some(band) => band.select(&frames),
        None => Band::read_some(scan, rows, &frames)?,
    }
    .integrals();
    let of_frame = |frame| integrals.row(frames.partition_point(|&other| other < frame));
    // A round sample's whole shadow fits at any angles, and what moves may fit by chance somewhere.
    let fit = |only_motion| fit_turn(of_frame, &opposites, &lit, only_motion);
    let (Some(whole), Some(moving)) = rayon::join(|| fit(false), || fit(true)) else {
        return Ok(false);
    };
    Ok(moving.mismatch < 0.5
        && (moving.column - whole.column).abs() < (lit.len() as f64 / 50.0).max(1.5))
}

/// Searches these rows of a scan, of which `band` is some. A guess from line integrals needs no band.
pub fn search(
    scan: &dyn Frames,
    radians: &[f64],
    rows: Range<usize>,
    band: Option<&Band>,
    effort: Effort,
) -> Result<Alignment> {
    let columns = scan.shape()[2];
    let lit = band.map_or(0..columns, Band::lit_columns);
    let wanted = (SAMPLES / 4 / columns / rows.len()).clamp(PAIRS.0, PAIRS.1);
    let opposites = Opposites::choose(radians, columns, wanted);
    let blur = LEAST_BLUR.max(opposites.motion / 2.0).min(columns as f64 / 16.0);
    let views = Views::read(scan, rows.clone(), lit.clone(), &opposites.pairs)?;
    let overhang = if opposites.go_round { views.overhang() } else { Overhang::default() };
    let (axis, views) = tilt::fit(views, blur, rows.len(), !opposites.go_round);
    let axis = axis.map(|line| if opposites.are_close { line } else { Line { gain: 0.0, ..line } });
    let (slope, tilt) = tilt::known(axis, rows.len());
    let found = |column: f64, is_sure: bool| {
        let center = Center {
            column: (100.0 * column).round() / 100.0,
            is_sure: is_sure && opposites.are_close,
            tilt,
            row: None,
        };
        Ok(Alignment { center, axis, overhang, is_reversed: false, is_contradicted: false })
    };

    let profiles = views.profiles(0..views.offsets.len());
    let placed = |fit: Fit| Fit { column: fit.column + lit.start as f64, ..fit };
    let Some(plain) = mirror::fit(profiles.clone(), blur).map(placed) else {
        return found((columns as f64 - 1.0) / 2.0, false);
    };
    let Some(band) = band.filter(|_| effort > Effort::Guess) else {
        return found(plain.column, false);
    };
    let edges = mirror::fit_slopes(profiles.clone(), blur.max(columns as f64 / 128.0)).map(placed);

    // The band has a centre of its own, if the axis is tilted.
    let shift =
        slope * ((band.rows.start + band.rows.end) as f64 - (rows.start + rows.end) as f64) / 2.0;
    let mut integrals = band.integrals();
    integrals.outer_iter_mut().enumerate().for_each(|(view, mut line)| line -= scan.air(view));
    let turn = Opposites::choose(radians, lit.len(), TURN_PAIRS);
    let motion =
        fit_turn(|frame| integrals.row(frame), &turn, &lit, true).filter(|fit| fit.is_sure);
    let second_opinion = |guess: f64| -> Result<_> {
        let opinion = match motion {
            Some(fit) => Some(Sharpest { column: fit.column, bin: 1 }),
            None => sharpest(integrals.view(), radians, lit.clone(), guess + shift)?,
        };
        Ok(opinion.map(|opinion| Sharpest { column: opinion.column - shift, ..opinion }))
    };
    let mut second = second_opinion(plain.column)?;
    // The other fits take a detail of one pixel for an outlier, but the sample may be just such wires.
    let widened = std::iter::once_with(|| {
        let widen =
            |line: &Vec<f64>| Vec::from_iter(line.windows(3).map(|it| it.iter().sum::<f64>()));
        let fit =
            mirror::fit(profiles.iter().map(|pair| pair.each_ref().map(widen)).collect(), blur)?;
        Some(placed(Fit { column: fit.column + 1.0, ..fit }))
    });
    let mut rivals = [edges].into_iter().chain(widened).flatten();
    while second.is_none()
        && let Some(rival) = rivals.find(|it| (it.column - plain.column).abs() > 2.0)
    {
        second = second_opinion(rival.column)?;
    }

    let agrees = |fit: &Fit| {
        second.is_some_and(|second| {
            (fit.column - second.column).abs() < AGREEMENT * second.bin as f64
        })
    };
    let is_fine = second.is_some_and(|second| second.bin == 1);
    let edges_agree =
        edges.is_some_and(|edges| (edges.column - plain.column).abs() + 3.0 * edges.error < 1.0);
    let is_doubted =
        second.is_some_and(|second| (plain.column - second.column).abs() >= second.bin as f64);
    // Where a half turn's one pair overlaps little, the detector's own stripes can fit every measure.
    let is_central =
        |column: f64| (0.25..0.75).contains(&((column - lit.start as f64) / lit.len() as f64));
    let is_plausible = |fit: Fit| {
        fit.error < AGREEMENT
            && (opposites.go_round || is_central(fit.column) || fit.mismatch < EDGE_MISMATCH)
    };
    let (column, is_sure) = match (edges.filter(agrees), second) {
        _ if is_fine && agrees(&plain) || plain.is_sure && edges_agree && !is_doubted => {
            (plain.column, is_plausible(plain))
        }
        (Some(edges), _) => (edges.column, is_fine && is_plausible(edges)),
        // The sharpest slice of a concentric sample is no guide.
        _ if effort == Effort::Persist && edges_agree && plain.mismatch < EXACT_MISMATCH => {
            (plain.column, false)
        }
        (None, Some(second)) if is_fine || !agrees(&plain) => (second.column, false),
        _ => (plain.column, false),
    };
    let persists = !is_sure && effort == Effort::Persist && opposites.are_close;
    match persists.then(|| faint::center(integrals.view(), radians, lit.clone())).flatten() {
        Some(column) => found(column - shift, true),
        None => found(column, is_sure),
    }
}
