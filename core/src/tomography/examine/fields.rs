//! Looks at a scan's flats and darks.

use std::ops::Range;
use std::sync::Arc;

use cubelens_io::{Field, Scan, Stack, select_frames};
use ndarray::{Array1, Array2, Axis};
use rayon::prelude::*;

use super::LeftOut;
use crate::{Error, Result};

/// A flat is an outlier if its beam differs by this share from the others', and a dark if it has this share
/// of the beam more than they have.
const FLAT_TOLERANCE: f64 = 0.15;
const DARK_TOLERANCE: f64 = 0.02;
/// A whole series of flats is left out with less than this share of the brightest one's beam.
const DIM_SERIES: f64 = 0.3;
/// The rows about the middle whose mean is a frame's level.
const LEVEL_ROWS: usize = 16;

fn stack_of(field: &Option<Field>) -> Option<&Arc<dyn Stack>> {
    match field {
        Some(Field::Frames(stack)) => Some(stack),
        _ => None,
    }
}

/// The mean count of each frame, or the one value of a constant.
fn levels(field: &Option<Field>) -> Result<Vec<f64>> {
    let Some(stack) = stack_of(field) else {
        return Ok(vec![if let Some(Field::Constant(level)) = field {
            f64::from(*level)
        } else {
            0.0
        }]);
    };
    let [count, height, _] = stack.shape();
    let first = height.saturating_sub(LEVEL_ROWS) / 2;
    let level = |frame: usize| {
        let counts =
            stack.samples(frame..frame + 1, first..height.min(first + LEVEL_ROWS))?.into_f32();
        // Detectors mark their gaps with huge counts, which would drown the rest.
        let valid = Vec::from_iter(
            counts.iter().map(|&count| f64::from(count)).filter(|count| count.abs() < 2e9),
        );
        Ok(valid.iter().sum::<f64>() / valid.len() as f64)
    };
    (0..count).into_par_iter().map(level).collect()
}

/// As [`Field::mean`], without the specks that only one of the frames has and that exceed so many `counts`.
/// It also gives their number.
pub fn mean_without_zingers(
    field: &Field,
    rows: Range<usize>,
    columns: usize,
    counts: f32,
) -> Result<(Array2<f32>, usize)> {
    let mut mean = field.mean(rows.clone(), columns)?;
    let Field::Frames(stack) = field else { return Ok((mean, 0)) };
    let count = stack.shape()[0];
    let mut brightest = Array2::from_elem(mean.dim(), [f32::MIN; 2]);
    for frames in crate::pieces(0..count, 4).filter(|_| count > 1) {
        for frame in stack.samples(frames, rows.clone())?.into_f32().outer_iter() {
            brightest.zip_mut_with(&frame, |two, &value| {
                *two = [two[0].max(value), two[1].max(two[0].min(value))]
            });
        }
    }
    let excess = brightest.mapv(|[first, second]| first - second);
    let mut specks = 0;
    for ((row, column), &own) in excess.indexed_iter().filter(|(_, own)| **own > counts) {
        // A change of the beam is wider.
        let beside =
            [column.abs_diff(2), column + 2].map(|x| excess.get((row, x)).copied().unwrap_or(0.0));
        if own - beside[0].max(beside[1]) > counts {
            mean[(row, column)] -= own / count as f32;
            specks += 1;
        }
    }
    Ok((mean, specks))
}

/// The flats and the darks that are unlike the others.
pub fn outliers(scan: &Scan) -> Result<LeftOut> {
    let (flats, darks) = (levels(&scan.flat)?, levels(&scan.dark)?);
    // If two frames differ, the flat with beam and the dark without it are the valid ones.
    let ranked = |levels: &[f64], rank: usize| {
        let mut sorted = levels.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted.get(rank).copied().unwrap_or(f64::NAN)
    };
    let dark = ranked(&darks, darks.len().saturating_sub(1) / 2);
    let beam = |levels: &[f64]| ranked(levels, levels.len() / 2) - dark;
    // The beam may fade from the flats before the projections to those after them.
    let [before, after] = flats_around(scan).unwrap_or([flats.len(), 0]);
    let series =
        [&flats[..before], &flats[before..flats.len() - after], &flats[flats.len() - after..]];
    let brightest = series
        .iter()
        .filter(|series| !series.is_empty())
        .map(|series| beam(series))
        .fold(0.0, f64::max);
    if brightest <= 0.0 {
        return Ok(LeftOut { flats_around: scan.flats_around, ..LeftOut::default() });
    }
    let are_outliers = |series: &[f64]| {
        let usual = beam(series);
        Vec::from_iter(series.iter().map(|level| {
            usual < DIM_SERIES * brightest || (level - dark - usual).abs() > FLAT_TOLERANCE * usual
        }))
    };
    let of_flats = series.map(are_outliers);
    let valid = |series: &Vec<bool>| series.iter().filter(|&&is_outlier| !is_outlier).count();
    let of_darks = darks.iter().map(|level| level - dark > DARK_TOLERANCE * brightest).collect();
    let places = |field: &Option<Field>, are_outliers: Vec<bool>| {
        let all = 0..stack_of(field).map_or(0, |_| are_outliers.len());
        all.filter(|&frame| are_outliers[frame]).collect()
    };
    Ok(LeftOut {
        flats_around: Some([valid(&of_flats[0]), valid(&of_flats[2])])
            .filter(|counts| !counts.contains(&0)),
        flats: places(&scan.flat, of_flats.concat()),
        darks: places(&scan.dark, of_darks),
        projections: Vec::new(),
    })
}

/// The scan's own counts, if its flat still has so many frames.
fn flats_around(scan: &Scan) -> Option<[usize; 2]> {
    let count = stack_of(&scan.flat)?.shape()[0];
    scan.flats_around
        .filter(|&[before, after]| before.min(after) > 0 && before.saturating_add(after) <= count)
}

/// The flats before the projections, and those after them.
pub fn around(scan: &Scan) -> Result<[Field; 2]> {
    let problem =
        "it needs flats before and after the projections, in the scan or as two of `flat`";
    let (stack, [before, after]) = stack_of(&scan.flat)
        .zip(flats_around(scan))
        .ok_or(Error::option("flat-method", problem))?;
    let count = stack.shape()[0];
    Ok([0..before, count - after..count]
        .map(|frames| Field::Frames(select_frames(stack, frames.collect()))))
}

/// For each column, the mean beam of some rows before the projections and after them.
pub fn beams_around(scan: &Scan, rows: Range<usize>) -> Result<[Array1<f32>; 2]> {
    let columns = scan.projections.shape()[2];
    let dark = scan.dark.as_ref().unwrap_or(&Field::Constant(0.0)).mean(rows.clone(), columns)?;
    let [first, last] = around(scan)?.map(|flat| flat.mean(rows.clone(), columns));
    Ok([first?, last?].map(|flat| (flat - &dark).mean_axis(Axis(0)).expect("a band has rows")))
}
