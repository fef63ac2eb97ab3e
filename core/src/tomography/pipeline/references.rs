//! From a scan's flats and darks to the fields that its counts are corrected with.

use std::ops::Range;
use std::sync::Arc;

use cubelens_io::{Field, Role, Scan, Stack, name_runs, select_frames};
use ndarray::{Array1, Array2, Axis, s};
use rayon::prelude::*;

use super::FlatMethod;
use crate::tomography::correct::{ZingerRemoval, mean_frame, median_frame};
use crate::{Device, Error, Result, Warning, WarningKind};

/// A flat is odd if its beam differs by this share from its fellows', and a dark if it has this share
/// of the beam more than they have.
const ODD_FLAT: f64 = 0.15;
const ODD_DARK: f64 = 0.02;
/// A whole series of flats is odd with less than this share of the brightest one's beam.
const ODD_SERIES: f64 = 0.3;
/// The rows about the middle whose mean is a frame's level.
const LEVEL_ROWS: usize = 16;
/// The samples of the frames that are on the device at once, unless three rows have more.
const PIECE: usize = 1 << 20;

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
        let sound = Vec::from_iter(
            counts.iter().map(|&count| f64::from(count)).filter(|count| count.abs() < 2e9),
        );
        Ok(sound.iter().sum::<f64>() / sound.len() as f64)
    };
    (0..count).into_par_iter().map(level).collect()
}

/// Drops the flats and the darks that are unlike their fellows, and warns of them.
pub fn leave_out_odd(scan: &mut Scan) -> Result<Vec<Warning>> {
    let (flats, darks) = (levels(&scan.flat)?, levels(&scan.dark)?);
    // Of two that differ, the flat with beam and the dark without it are the sound ones.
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
        return Ok(Vec::new());
    }
    let are_odd = |series: &[f64]| {
        let usual = beam(series);
        Vec::from_iter(series.iter().map(|level| {
            usual < ODD_SERIES * brightest || (level - dark - usual).abs() > ODD_FLAT * usual
        }))
    };
    let odd_flats = series.map(are_odd);
    let sound = |series: &Vec<bool>| series.iter().filter(|&&is_odd| !is_odd).count();
    scan.flats_around =
        Some([sound(&odd_flats[0]), sound(&odd_flats[2])]).filter(|counts| !counts.contains(&0));
    let odd_darks = darks.iter().map(|level| level - dark > ODD_DARK * brightest).collect();

    let mut warnings = Vec::new();
    for (role, field, are_odd) in
        [(Role::Flat, &mut scan.flat, odd_flats.concat()), (Role::Dark, &mut scan.dark, odd_darks)]
    {
        let (odd, kept): (Vec<_>, Vec<_>) = (0..are_odd.len()).partition(|&frame| are_odd[frame]);
        if let Some(stack) = stack_of(field).filter(|_| !odd.is_empty()) {
            *field = Some(Field::Frames(select_frames(stack, kept)));
            let message = format!(
                "left out for a beam unlike the others': {}",
                name_runs(&role.to_string(), &odd)
            );
            warnings.push(Warning::new(WarningKind::OddReferences, message));
        }
    }
    Ok(warnings)
}

/// The scan's own counts, if its flat still has so many frames.
fn flats_around(scan: &Scan) -> Option<[usize; 2]> {
    let count = stack_of(&scan.flat)?.shape()[0];
    scan.flats_around
        .filter(|&[before, after]| before.min(after) > 0 && before.saturating_add(after) <= count)
}

/// The flats before the projections, and those after them.
fn around(scan: &Scan) -> Result<[Field; 2]> {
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

/// How a scan's fields are made.
#[derive(Clone)]
pub struct References {
    /// The flat, the dark and, if the flat is interpolated, the one after the projections.
    fields: Vec<Field>,
    takes_median: bool,
    removes_zingers: bool,
    columns: usize,
}

impl References {
    pub fn new(scan: &Scan, method: FlatMethod, removes_zingers: bool) -> Result<Self> {
        let dark = scan.dark.clone().unwrap_or(Field::Constant(0.0));
        let fields = match (&scan.flat, method) {
            (_, FlatMethod::Interpolate) => {
                around(scan).map(|[first, last]| vec![first, dark, last])?
            }
            (Some(flat), _) => vec![flat.clone(), dark],
            (None, _) => Vec::new(),
        };
        Ok(Self {
            fields,
            takes_median: method == FlatMethod::Median,
            removes_zingers,
            columns: scan.projections.shape()[2],
        })
    }

    /// The number of its fields.
    pub fn count(&self) -> usize {
        self.fields.len()
    }

    /// Whether it uses the device. A plain mean is summed as the frames are read.
    pub fn is_on_device(&self) -> bool {
        self.takes_median || self.removes_zingers
    }

    /// The bytes of each of the three buffers that it holds on the device for a moment.
    pub fn piece_bytes(&self) -> u64 {
        let piece = |field: &Field| match field {
            Field::Frames(stack) if self.is_on_device() => {
                let [count, height, columns] = stack.shape();
                4 * (count * columns) as u64
                    * (PIECE / (count * columns).max(1)).max(3).min(height) as u64
            }
            _ => 0,
        };
        self.fields.iter().map(piece).max().unwrap_or(0)
    }

    /// Each field, over these rows.
    pub async fn make(&self, device: &Device, rows: Range<usize>) -> Result<Vec<Array2<f32>>> {
        let mut made = Vec::new();
        for field in &self.fields {
            made.push(match field {
                Field::Frames(stack) if self.is_on_device() => {
                    self.combine(device, &**stack, rows.clone()).await?
                }
                _ => field.mean(rows.clone(), self.columns)?,
            });
        }
        Ok(made)
    }

    async fn combine(
        &self,
        device: &Device,
        stack: &dyn Stack,
        rows: Range<usize>,
    ) -> Result<Array2<f32>> {
        let [count, height, columns] = stack.shape();
        let margin = usize::from(self.removes_zingers);
        let reach =
            |rows: &Range<usize>| rows.start.saturating_sub(margin)..height.min(rows.end + margin);
        let step = (PIECE / (count * columns).max(1)).max(3) - 2 * margin;
        // Frames that are compressed whole are decoded once.
        let together = if stack.grain()[1] > step { rows.len() } else { step };
        let mut field = Array2::zeros((rows.len(), columns));
        for part in
            rows.clone().step_by(together).map(|first| first..rows.end.min(first + together))
        {
            let held = reach(&part);
            let samples = stack.samples(0..count, held.clone())?.into_f32();
            for piece in part.clone().step_by(step).map(|first| first..part.end.min(first + step)) {
                let read = reach(&piece);
                let mut frames = device.upload(samples.slice(s![
                    ..,
                    read.start - held.start..read.end - held.start,
                    ..
                ]))?;
                if self.removes_zingers {
                    frames = ZingerRemoval::new(device).run(&frames)?;
                }
                let combined =
                    if self.takes_median { median_frame(&frames) } else { mean_frame(&frames) }?;
                let combined = combined.download_async().await?;
                let own = combined.slice(s![piece.start - read.start..piece.end - read.start, ..]);
                field
                    .slice_mut(s![piece.start - rows.start..piece.end - rows.start, ..])
                    .assign(&own);
            }
        }
        Ok(field)
    }
}
