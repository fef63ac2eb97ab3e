//! Raw counts without their zingers and stripes, so that those mislead no other estimate.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cubelens_io::Scan;
use ndarray::{Array2, Array3, s};

use super::fields::mean_without_zingers;
use crate::Result;
use crate::tomography::calibrate::stripes::{Fault, Survey, fold_into};
use crate::tomography::calibrate::{Band, Frames, zingers};
use crate::tomography::statistics::median;

/// In a small scan, more rows than the band's are searched for zingers and stripes: up to so many samples.
const SAMPLES: usize = 1 << 23;

/// What a speck has to exceed, so that neither the noise nor a pore of the sample is taken for one.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct ZingerFloor {
    /// In a projection's air.
    pub integral: f32,
    /// In a flat or a dark.
    pub counts: f32,
}

/// The faults of the detector in some rows.
#[derive(Debug)]
pub struct Defects {
    pub stripes: Survey,
    /// The specks in those rows of the projections, flats and darks.
    pub zingers: usize,
    pub floor: ZingerFloor,
    /// Their flat and their dark, without specks and with the stripes in the flat.
    fields: [Array2<f32>; 2],
    /// The faults that most of those rows share, and so the others are likely to have too.
    shared: Vec<Fault>,
}

/// A scan as the estimators see it.
pub struct Repaired<'a> {
    scan: &'a Scan,
    defects: Option<&'a Defects>,
    air: &'a [f32],
    specks: AtomicUsize,
}

impl Defects {
    /// Searches some of these rows of a scan that has a flat, and gives the band that is free of them.
    pub fn find(scan: &Scan, all: Range<usize>) -> Result<(Self, Band)> {
        let [angles, _, columns] = scan.projections.shape();
        let band = Band::choose(scan, all.clone())?;
        let height = (SAMPLES / angles / columns).clamp(band.len(), all.len());
        let first =
            band.start.saturating_sub((height - band.len()) / 2).clamp(all.start, all.end - height);
        let rows = first..first + height;

        let mut fields = scan.fields(rows.clone())?.expect("it has a flat");
        let beam = &fields[0] - &fields[1];
        let noise =
            zingers::noise(((scan.frame(angles / 2, rows.clone())? - &fields[1]) / &beam).view());
        let counts = (8.0 * noise).max(0.075)
            * median(beam.iter().step_by(height).map(|&it| it.into())) as f32;
        let floor = ZingerFloor { integral: (5.0 * noise).max(0.05), counts: counts.max(1e-30) };
        let mut specks = 0;
        for (field, mean) in scan.flat.iter().chain(&scan.dark).zip(&mut fields) {
            let (clean, count) = mean_without_zingers(field, rows.clone(), columns, floor.counts)?;
            (*mean, specks) = (clean, specks + count);
        }
        let stripes =
            Survey::read(scan, rows.clone(), fields.each_ref().map(|field| field.view()))?;
        let mut faults = stripes.faults(None);
        let [flat, dark] = &mut fields;
        fold_into(flat.view_mut(), dark.view(), &faults, f32::NAN);
        faults.sort_by_key(|fault| fault.column);
        let shared = faults
            .chunk_by(|a, b| a.column == b.column)
            .filter(|same| 2 * same.len() > height)
            .map(|same| {
                let gain = median(same.iter().map(|fault| fault.gain.map_or(f64::NAN, f64::from)));
                Fault { gain: gain.is_finite().then_some(gain as f32), ..same[0] }
            });

        let mut defects =
            Self { stripes, zingers: specks, floor, fields, shared: shared.collect() };
        let repaired = Repaired::new(scan, Some(&defects), &[]);
        let wide = Band::read_rows(&repaired, rows.clone())?;
        let specks = repaired.specks.load(Relaxed);
        let band = if rows == band { wide } else { Band::read_rows(&repaired, band)? };
        defects.zingers += specks;
        Ok((defects, band))
    }

    /// Its flat and its dark of these rows, if it has them all.
    fn fields_of(&self, rows: &Range<usize>) -> Option<[Array2<f32>; 2]> {
        let own = &self.stripes.rows;
        let part = |field: &Array2<f32>| {
            field.slice(s![rows.start - own.start..rows.end - own.start, ..]).to_owned()
        };
        (own.start <= rows.start && rows.end <= own.end).then(|| self.fields.each_ref().map(part))
    }
}

impl<'a> Repaired<'a> {
    /// `air` has the line integral of the air in each projection, or is empty.
    pub fn new(scan: &'a Scan, defects: Option<&'a Defects>, air: &'a [f32]) -> Self {
        Self { scan, defects, air, specks: AtomicUsize::new(0) }
    }
}

impl Frames for Repaired<'_> {
    fn shape(&self) -> [usize; 3] {
        self.scan.shape()
    }

    fn rows_together(&self) -> usize {
        self.scan.rows_together()
    }

    fn frames_together(&self) -> usize {
        self.scan.frames_together()
    }

    fn air(&self, index: usize) -> f32 {
        self.air.get(index).copied().unwrap_or(0.0)
    }

    fn fields(&self, rows: Range<usize>) -> Result<Option<[Array2<f32>; 2]>> {
        if let Some(fields) = self.defects.and_then(|defects| defects.fields_of(&rows)) {
            return Ok(Some(fields));
        }
        let mut fields = self.scan.fields(rows.clone())?;
        if let Some(([flat, dark], defects)) = fields.as_mut().zip(self.defects) {
            let of_row = |row| defects.shared.iter().map(move |&fault| Fault { row, ..fault });
            fold_into(
                flat.view_mut(),
                dark.view(),
                &Vec::from_iter((0..rows.len()).flat_map(of_row)),
                f32::NAN,
            );
        }
        Ok(fields)
    }

    fn frames(&self, frames: Range<usize>, rows: Range<usize>) -> Result<Array3<f32>> {
        let mut frames = self.scan.frames(frames, rows.clone())?;
        let Some([flat, dark]) = self.defects.and_then(|defects| defects.fields_of(&rows)) else {
            return Ok(frames);
        };
        let beam = flat - &dark;
        for mut frame in frames.outer_iter_mut() {
            for (at, transmission) in zingers::in_frame(((&frame - &dark) / &beam).view()) {
                frame[at] = dark[at] + transmission * beam[at];
                self.specks.fetch_add(1, Relaxed);
            }
        }
        Ok(frames)
    }
}
