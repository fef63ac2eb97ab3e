//! The axis of a cone beam or of laminography, whose opposite views are no mirror images.
//!
//! The mean of a full turn's views is still its own mirror image, in every row, which gives the tilt.
//! A cone beam's centre comes from its [`conjugates`]. In laminography, the sums down the columns of
//! opposite views are mirror images, as far as the sample stays on the detector.

use std::ops::Range;

use ndarray::{Array1, Array2, Axis, s};

use super::opposites::Opposites;
use super::profiles::{Overhang, Views};
use super::projections::Frames;
use super::search::{Alignment, Effort};
use super::source_plane::Pairs;
use super::tilt::Line;
use super::{Band, Center, conjugates, mirror, tilt};
use crate::Result;
use crate::tomography::geometry::{Beam, Geometry, Turn};

/// The pairs of opposite views that are read whole.
const PAIRS: usize = 24;
/// The rows to either side of the source's plane that are averaged, as a share of the source's distance.
const PLANE_SHARE: f64 = 0.004;
const PLANE_ROWS: f64 = 4.0;
/// Laminography's two measures agree within so many pixels.
const AGREEMENT: f64 = 0.5;

/// The column about which the moving parts of the views' column sums are mirror images, and whether
/// the mean view confirms it.
fn of_laminography(views: &Views, mean: &Views, blur: f64) -> Option<(f64, bool)> {
    let sums = Vec::from_iter(
        views.pairs.iter().map(|pair| pair.each_ref().map(|view| view.sum_axis(Axis(0)))),
    );
    let still: Array1<f64> = mean.pairs[0][0].sum_axis(Axis(0));
    let moving = sums.iter().map(|pair| pair.each_ref().map(|sum| (sum - &still).to_vec()));
    let symmetric = mirror::fit(mean.profiles(0..mean.offsets.len()), blur);
    match (mirror::fit(moving.collect(), 1.5).filter(|fit| fit.is_sure), symmetric) {
        (Some(fit), other) => {
            let agrees =
                |other: mirror::Fit| other.is_sure && (other.column - fit.column).abs() < AGREEMENT;
            Some((fit.column, other.is_some_and(agrees)))
        }
        (None, other) => other.map(|fit| (fit.column, false)),
    }
}

/// What the rays in the source's plane tell, with the column among the lit ones of the middle row. The axis has
/// this slope.
fn in_plane(
    scan: &dyn Frames,
    geometry: &Geometry,
    rows: &Range<usize>,
    band: &Band,
    slope: f64,
    effort: Effort,
) -> Result<Option<conjugates::Finding>> {
    let (turn, lit) = (Turn::new(geometry.radians()), band.lit_columns());
    let reach = (PLANE_SHARE / geometry.rays.divergence.abs()).clamp(1.0, PLANE_ROWS);
    let first = ((geometry.center_row + 1.0 - reach) as usize).clamp(rows.start, rows.end - 1);
    let end = ((geometry.center_row + 1.0 + reach) as usize).clamp(first + 1, rows.end);
    let mut plane = Band::read(scan, first..end)?.integrals();
    plane.outer_iter_mut().enumerate().for_each(|(view, mut line)| line -= scan.air(view));
    let shift = |own: &Range<usize>| {
        slope * ((own.start + own.end) as f64 - (rows.start + rows.end) as f64) / 2.0
    };
    let finding =
        conjugates::search(plane.slice(s![.., lit.clone()]), &turn, geometry.rays, effort);
    Ok(finding.map(|mut finding| {
        finding.column -= shift(&(first..end));
        if turn.is_full && effort == Effort::Persist {
            let lively = band.integrals().slice_move(s![.., lit]);
            let column = finding.column + shift(&band.rows);
            finding.is_reversed |=
                conjugates::moves_in_reverse(lively.view(), &turn, geometry.rays, column);
        }
        finding
    }))
}

/// Searches these rows of a scan, of which `band` is some. If it `seeks_row`, the geometry's is only a guess.
pub fn search(
    scan: &dyn Frames,
    geometry: &Geometry,
    rows: Range<usize>,
    band: &Band,
    effort: Effort,
    seeks_row: bool,
) -> Result<Alignment> {
    let radians = geometry.radians();
    let columns = geometry.columns();
    let is_cone = geometry.beam == Beam::Cone && geometry.rays.radians == 0.0;
    let lit = band.lit_columns();
    let turn = Turn::new(radians);
    let opposites = Opposites::choose(radians, columns, PAIRS);
    let mut axis = None;
    let mut found = None;
    let mut overhang = Overhang::default();
    if turn.is_full && opposites.go_round {
        let mut views = Views::read(scan, rows.clone(), lit.clone(), &opposites.pairs)?;
        overhang = views.overhang();
        let all = views.pairs.iter().flatten();
        let mean = all.fold(Array2::zeros(views.pairs[0][0].dim()), |sum, view| sum + view)
            / (2 * views.pairs.len()) as f64;
        // Between so few views, a detail jumps far.
        let blur = (columns as f64 / 64.0).max(1.5);
        let mean = Views { pairs: vec![[mean.clone(), mean]], offsets: views.offsets.clone() };
        let (line, mean) = tilt::fit(mean, blur, rows.len(), false);
        axis = line;
        if !is_cone {
            if let Some(line) = line.filter(|line| line.matters(rows.len())) {
                views = views.upright(line.column, line.slope.atan());
            }
            found = of_laminography(&views, &mean, blur);
        }
    }

    let (mut finding, mut row) = (None, None);
    if is_cone {
        let search = |row: f64, axis: Option<Line>| {
            let (slope, _) = tilt::known(axis, rows.len());
            in_plane(scan, &geometry.clone().with_center_row(row), &rows, band, slope, effort)
        };
        finding = search(geometry.center_row, axis)?;
        let is_whole = effort == Effort::Persist && rows.len() == geometry.rows;
        if let Some(first) = finding.as_ref().filter(|_| is_whole && (seeks_row || !turn.is_full)) {
            let mut known = geometry.clone().with_center(first.column + lit.start as f64);
            known.rays.divergence *= if first.is_reversed { -1.0 } else { 1.0 };
            if let Some(pairs) = Pairs::read(scan, &known)? {
                let roll = (!turn.is_full).then(|| pairs.roll()).flatten();
                axis = axis.or(roll);
                let radians = tilt::known(axis, rows.len()).0.atan();
                row = pairs.row(radians, geometry.center_row).filter(|_| seeks_row);
                let plane = row.unwrap_or(geometry.center_row);
                if roll.is_some() || plane != geometry.center_row {
                    finding = search(plane, axis)?.or(finding);
                }
            }
        }
        found = finding.as_ref().map(|finding| (finding.column, finding.is_sure));
    }
    let (_, tilt) = tilt::known(axis, rows.len());
    let (column, is_sure) = found
        .map_or(((columns as f64 - 1.0) / 2.0, false), |(column, is_sure)| {
            (column + lit.start as f64, is_sure)
        });
    Ok(Alignment {
        center: Center { column: (100.0 * column).round() / 100.0, is_sure, tilt, row },
        axis,
        overhang,
        is_reversed: finding.as_ref().is_some_and(|finding| finding.is_reversed),
        is_contradicted: finding.is_some_and(|finding| finding.is_contradicted),
    })
}
