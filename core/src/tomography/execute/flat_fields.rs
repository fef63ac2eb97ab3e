//! From a scan's flats and darks to the fields that its counts are corrected with.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use cubelens_io::{Field, Scan, Stack};
use ndarray::{Array2, s};

use crate::tomography::calibrate::stripes::{self, Axes, Survey};
use crate::tomography::examine::fields;
use crate::tomography::plan::{AutoCorrection, ReconPlan};
use crate::tomography::preprocess::parts::MASKED;
use crate::tomography::preprocess::{FlatMethod, ZingerRemoval, mean_frame, median_frame};
use crate::{Device, Result};

/// The samples of the frames that are on the device at once, unless three rows have more.
const PIECE: usize = 1 << 20;

type Made = Vec<Array2<f32>>;

/// How a scan's fields are made.
pub struct FlatFields {
    /// The flat, the dark and, if the flat is interpolated, the one after the projections.
    fields: Vec<Field>,
    takes_median: bool,
    /// Zingers are found within each frame, on the device.
    removes_zingers: bool,
    /// They are found by comparing the frames, where they exceed so many counts.
    zinger_counts: Option<f32>,
    columns: usize,
    /// The scan and its axis, if its stripes are folded into the flat.
    stripes: Option<(Scan, Axes)>,
    /// In a series, the fields that have been made, by their rows. Every step asks for the same.
    kept: Option<Mutex<HashMap<Range<usize>, Made>>>,
    /// What was repaired in the first rows that needed it.
    repairs: Mutex<Option<AutoCorrection>>,
}

impl FlatFields {
    /// `scan` has all the frames of the plan, in any step.
    pub fn new(scan: &Scan, plan: &ReconPlan) -> Result<Self> {
        let corrections = &plan.corrections;
        let method = corrections.flat_method;
        let dark = scan.dark.clone().unwrap_or(Field::Constant(0.0));
        let fields = match (&scan.flat, method) {
            (_, FlatMethod::Interpolate) => {
                fields::around(scan).map(|[first, last]| vec![first, dark, last])?
            }
            (Some(flat), _) => vec![flat.clone(), dark],
            (None, _) => Vec::new(),
        };
        Ok(Self {
            fields,
            takes_median: method == FlatMethod::Median,
            removes_zingers: corrections.removes_zingers && corrections.zinger_floor.is_none(),
            zinger_counts: corrections
                .zinger_floor
                .filter(|_| corrections.removes_zingers)
                .map(|floor| floor.counts),
            columns: scan.projections.shape()[2],
            stripes: corrections
                .stripes
                .filter(|_| scan.flat.is_some())
                .map(|axis| (scan.clone(), axis)),
            kept: (!plan.whole().steps.is_empty()).then(Mutex::default),
            repairs: Mutex::default(),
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
    pub async fn make(&self, device: &Device, rows: Range<usize>) -> Result<Made> {
        let kept = || Some(self.kept.as_ref()?.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(made) = kept().and_then(|kept| kept.get(&rows).cloned()) {
            return Ok(made);
        }
        let mut made = Vec::new();
        for field in &self.fields {
            made.push(match (field, self.zinger_counts) {
                (Field::Frames(stack), _) if self.is_on_device() => {
                    self.combine(device, &**stack, rows.clone()).await?
                }
                (_, Some(counts)) => {
                    fields::mean_without_zingers(field, rows.clone(), self.columns, counts)?.0
                }
                _ => field.mean(rows.clone(), self.columns)?,
            });
        }
        if let (Some((scan, axis)), [flat, dark, last @ ..]) = (&self.stripes, &mut made[..]) {
            let mean = last.first().map(|last| (&*flat + last) / 2.0);
            let fields = [mean.as_ref().unwrap_or(flat).view(), dark.view()];
            let faults = Survey::read(scan, rows.clone(), fields)?.faults(Some(*axis));
            for flat in [flat].into_iter().chain(last) {
                stripes::fold_into(flat.view_mut(), dark.view(), &faults, MASKED);
            }
            let mut repairs = self.repairs.lock().unwrap_or_else(PoisonError::into_inner);
            *repairs = repairs.take().or_else(|| AutoCorrection::of_stripes(&faults, rows.len()));
        }
        kept().iter_mut().for_each(|kept| drop(kept.insert(rows.clone(), made.clone())));
        Ok(made)
    }

    /// The projections of which it holds some rows on the host, to find stripes in.
    pub fn surveyed_frames(&self) -> usize {
        self.stripes
            .as_ref()
            .map_or(0, |(scan, _)| stripes::FRAMES.min(scan.projections.shape()[0]))
    }

    #[cfg(not(target_family = "wasm"))]
    pub fn repairs(&self) -> Option<AutoCorrection> {
        self.repairs.lock().unwrap_or_else(PoisonError::into_inner).clone()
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
