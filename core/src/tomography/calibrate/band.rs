//! A few rows of every projection, averaged into one sinogram: the fixed sample of a scan that its
//! estimates and warnings come from.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView1, ArrayViewMut1, Axis, s};
use rayon::prelude::*;

use super::projections::Frames;
use crate::Result;
use crate::tomography::statistics::median;

const ROWS: usize = 8;
/// Where the band may lie, as shares of the height, and the frames that choose among those places.
const PLACES: [f64; 5] = [0.5, 0.3, 0.7, 0.1, 0.9];
const PROBES: usize = 5;
/// Another band than the middle one must show this many times more.
const LEAD: f64 = 2.0;
/// The projections that one thread reads at a time, unless more are compressed together.
const RUN: usize = 8;

#[derive(Clone, Debug)]
pub struct Band {
    pub rows: Range<usize>,
    /// `(angles, columns)`: transmissions if there is a flat, and else the scan's own values.
    pub values: Array2<f32>,
    /// The flat less the dark, for each column.
    pub beam: Option<Array1<f32>>,
    /// The highest count, and how many samples have it.
    #[cfg_attr(
        not(feature = "io"),
        expect(dead_code, reason = "the pipeline looks for saturation")
    )]
    pub peak: (f32, usize),
}

/// Makes line integrals of transmissions, if they are that. A bad value repeats the one before it.
pub fn to_integrals(mut profile: ArrayViewMut1<f32>, is_light: bool) {
    if is_light {
        profile.mapv_inplace(|light| -light.ln());
    }
    let mut good = profile.iter().copied().find(|value| value.is_finite()).unwrap_or(0.0);
    profile.map_inplace(|value| if value.is_finite() { good = *value } else { *value = good });
}

/// For each column, the mean transmission of some rows, as far as that is finite and above a floor.
#[derive(Clone)]
pub struct RowMean {
    sums: Array1<f32>,
    terms: Array1<f32>,
    floor: f32,
}

impl RowMean {
    pub fn new(columns: usize, floor: f32) -> Self {
        Self { sums: Array1::zeros(columns), terms: Array1::zeros(columns), floor }
    }

    pub fn add(&mut self, counts: ArrayView1<f32>, beam: ArrayView1<f32>, dark: ArrayView1<f32>) {
        let floor = self.floor;
        // Without a branch, this takes vector instructions.
        ndarray::azip!((sum in &mut self.sums, terms in &mut self.terms, &count in counts, &beam in beam, &dark in dark) {
            let value = (count - dark) / beam;
            let is_good = (value > floor) & (value < f32::INFINITY);
            *sum += if is_good { value } else { 0.0 };
            *terms += f32::from(is_good);
        });
    }

    pub fn finish(self) -> Array1<f32> {
        self.sums / self.terms
    }
}

fn higher(a: (f32, usize), b: (f32, usize)) -> (f32, usize) {
    if a.0 == b.0 {
        (a.0, a.1 + b.1)
    } else if a.0 > b.0 {
        a
    } else {
        b
    }
}

impl Band {
    /// Reads those of `rows` that show the most of the sample.
    pub fn read(scan: &dyn Frames, rows: Range<usize>) -> Result<Self> {
        Self::read_rows(scan, Self::choose(scan, rows)?)
    }

    /// Reads just these rows.
    pub fn read_rows(scan: &dyn Frames, rows: Range<usize>) -> Result<Self> {
        let angles = scan.shape()[0];
        let step = RUN.next_multiple_of(scan.frames_together().clamp(1, angles));
        let runs = (0..angles).step_by(step).map(|first| first..angles.min(first + step));
        Self::of(scan, &Vec::from_iter(runs), rows)
    }

    /// As [`read`](Self::read), of only these projections.
    #[cfg(feature = "io")]
    pub fn read_some(scan: &dyn Frames, rows: Range<usize>, frames: &[usize]) -> Result<Self> {
        let runs = Vec::from_iter(frames.iter().map(|&frame| frame..frame + 1));
        Self::of(scan, &runs, Self::choose(scan, rows)?)
    }

    /// The few of these rows that show the most of the sample.
    pub fn choose(scan: &dyn Frames, rows: Range<usize>) -> Result<Range<usize>> {
        let angles = scan.shape()[0];
        let height = ROWS.min(rows.len());
        let band = |place: f64| {
            let first = rows.start + ((rows.len() - height) as f64 * place) as usize;
            first..first + height
        };
        if rows.len() <= 2 * ROWS {
            return Ok(band(PLACES[0]));
        }
        let probes = Vec::from_iter(
            (0..PROBES).map(|probe| probe * angles / PROBES).map(|frame| frame..frame + 1),
        );
        let score = |&place: &f64| Ok(Self::of(scan, &probes, band(place))?.liveliness());
        let mut scores: Vec<f64> = PLACES.par_iter().map(score).collect::<Result<_>>()?;
        scores[0] *= LEAD;
        let best = (0..PLACES.len()).rev().max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
        Ok(band(PLACES[best.unwrap_or(0)]))
    }

    fn of(scan: &dyn Frames, runs: &[Range<usize>], rows: Range<usize>) -> Result<Self> {
        let columns = scan.shape()[2];
        let fields = scan.fields(rows.clone())?;
        let is_light = fields.is_some();
        let [flat, dark] = fields.unwrap_or_else(|| {
            [1.0, 0.0].map(|level| Array2::from_elem((rows.len(), columns), level))
        });
        let beam = flat - &dark;
        let mut values =
            crate::device::host_zeros(ndarray::Ix2(runs.iter().map(Range::len).sum(), columns))?;
        let parts =
            values.as_slice_mut().expect("it is new").par_chunks_mut(runs[0].len() * columns);
        let peaks = parts.zip(runs).map(|(means, run): (&mut [f32], _)| -> Result<_> {
            let frames = scan.frames(run.clone(), rows.clone())?;
            let mut highest = Array1::from_elem(columns, f32::MIN);
            for (means, frame) in means.chunks_mut(columns).zip(frames.outer_iter()) {
                let mut mean = RowMean::new(columns, f32::NEG_INFINITY);
                for (row, counts) in frame.outer_iter().enumerate() {
                    mean.add(counts, beam.row(row), dark.row(row));
                    highest.zip_mut_with(&counts, |highest, &count| *highest = highest.max(count));
                }
                ArrayViewMut1::from(means).assign(&mean.finish());
            }
            let highest = highest.into_iter().fold(f32::MIN, f32::max);
            Ok((highest, frames.fold(0, |sum, &count| sum + usize::from(count == highest))))
        });
        let peak = peaks.collect::<Result<Vec<_>>>()?.into_iter().fold((f32::MIN, 0), higher);
        Ok(Self { rows, values, beam: beam.mean_axis(Axis(0)).filter(|_| is_light), peak })
    }

    /// The same band with only these projections.
    #[cfg(feature = "io")]
    pub fn select(&self, frames: &[usize]) -> Self {
        let values = self.values.select(Axis(0), frames);
        Self { rows: self.rows.clone(), values, beam: self.beam.clone(), peak: self.peak }
    }

    /// Without these projections, which rise.
    #[cfg(feature = "io")]
    pub fn without(self, frames: &[usize]) -> Self {
        let kept = (0..self.values.nrows()).filter(|frame| frames.binary_search(frame).is_err());
        if frames.is_empty() { self } else { self.select(&Vec::from_iter(kept)) }
    }

    /// How much the projections differ from each other, against their noise.
    fn liveliness(&self) -> f64 {
        let integrals = self.integrals().mapv(f64::from);
        let ratios = integrals.axis_windows(Axis(0), 2).into_iter().map(|pair| {
            let change = &pair.row(1) - &pair.row(0);
            let roughness =
                (&change.slice(s![1..]) - &change.slice(s![..-1])).pow2().mean().unwrap_or(0.0);
            change.var(0.0) / (roughness + 1e-12)
        });
        median(ratios)
    }

    /// Its line integrals, all finite.
    pub fn integrals(&self) -> Array2<f32> {
        let mut integrals = self.values.clone();
        let columns = integrals.ncols();
        let profiles = integrals.as_slice_mut().expect("it is contiguous").par_chunks_mut(columns);
        profiles.for_each(|profile| to_integrals(profile.into(), self.beam.is_some()));
        integrals
    }

    /// The columns between the shadows of the slits, which may be in the flat too. A shadow stays in
    /// its place, and so would pass for a sample that is centred between the slits.
    pub fn lit_columns(&self) -> Range<usize> {
        let columns = self.values.ncols();
        let Some(beam) = self.beam.as_ref().filter(|_| columns >= 32) else { return 0..columns };
        let some = self.values.slice(s![..;self.values.nrows().div_ceil(32), ..]);
        let finite_median = |values: ArrayView1<f32>| {
            median(values.iter().filter(|value| value.is_finite()).map(|&value| value.into()))
        };
        let light = some.map_axis(Axis(0), finite_median);
        let beam = beam.mapv(f64::from);
        // From the edge inward: the columns before the profile first nears its height.
        let shadow = |profile: ArrayView1<f64>, darkness: f64, plateau: f64| {
            let smooth = Vec::from_iter(
                profile
                    .windows(3)
                    .into_iter()
                    .take(columns / 3)
                    .map(|three| median(three.iter().copied())),
            );
            let top = smooth.iter().copied().fold(0.0, f64::max);
            let is_lit = smooth[0] >= darkness * top;
            smooth
                .iter()
                .position(|&value| !is_lit && value >= plateau * top)
                .map_or(0, |first| first + 3)
        };
        let [left, right] = [1, -1].map(|step| {
            shadow(light.slice(s![..;step]), 0.5, 0.85).max(shadow(
                beam.slice(s![..;step]),
                0.1,
                0.3,
            ))
        });
        left..columns - right
    }
}
