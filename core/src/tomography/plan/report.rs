//! What a reconstruction tells of itself.

use std::ops::Range;

use cubelens_io::{SampleType, VolumeInfo};
use serde::Serialize;

use super::{AutoCorrection, ReconPlan};
use crate::tomography::geometry::Beam;
use crate::tomography::options::Method;

/// What a reconstruction has done, or in a dry run would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ReconReport {
    /// The shape of the volume or of this shard's part of it. A sinogram's file has two axes, and a time
    /// series four.
    pub shape: Vec<usize>,
    /// In a time series, the first of those steps and the end of them.
    pub steps: Option<[usize; 2]>,
    /// The seconds from the scan's start to the middle of each of those, if the scan has time stamps.
    pub times: Option<Vec<f64>>,
    /// The first of the detector's rows that it is from, and the end of them.
    pub rows: [usize; 2],
    /// The slices that were made, which are fewer if the run was resumed.
    pub written: usize,
    /// The column of the axis.
    pub center: f64,
    /// Whether that is sure, if it was searched for.
    pub sure: Option<bool>,
    /// The axis's tilt in degrees: the one that was corrected, or else the one found, if any.
    pub tilt: Option<f64>,
    /// The row of the source's plane, or in laminography of the sample's.
    pub center_row: Option<f64>,
    /// The coefficient of beam hardening, as it was given or found.
    pub beam_hardening: Option<f64>,
    /// What was corrected unasked. It is empty for a sound scan.
    pub corrections: Vec<AutoCorrection>,
    /// The short series of files in the scan's folder that are no part of it.
    pub left_out: Vec<String>,
    /// The samples that were replaced from their neighbours.
    pub bad_pixels: u64,
    /// The iterations of an iterative method.
    pub iterations: Option<usize>,
    /// The weight of the total variation, as it was given or chosen.
    pub weight: Option<f64>,
    /// Whether an iterative method has padded the projections.
    pub extend: Option<bool>,
    /// Whether the total variation has let values fall below zero.
    pub allow_negative: Option<bool>,
    /// The type of the stored values.
    pub dtype: SampleType,
    /// The values that the least and the greatest whole number stand for, unless floats are stored.
    pub window: Option<[f64; 2]>,
    /// The width of a voxel in µm, if it is known.
    pub voxel_size: Option<f64>,
}

impl ReconPlan {
    /// What a file of its volume says, but for the parameters.
    #[doc(hidden)]
    pub fn volume_info(&self) -> VolumeInfo {
        let ((_, [.., width, height]), steps) = (self.region(), self.step_count());
        VolumeInfo {
            shape: [self.rows.len(), height, width],
            steps,
            times: steps.map_or(Vec::new(), |_| self.whole().times.clone()),
            is_lone_slice: self.acquisition.is_sinogram
                && self.slice_count() == 1
                && steps.is_none(),
            sample_type: self.storage.dtype,
            window: self.storage.window,
            voxel_size: self.voxel_size(),
            ..VolumeInfo::default()
        }
    }

    /// The report of the whole volume, before any slice is made.
    pub fn report(&self) -> ReconReport {
        let steps = 0..self.step_count().unwrap_or(1);
        self.report_of(steps, self.rows.clone(), self.acquisition.is_sinogram)
    }

    /// The same for some of its steps and its binned rows.
    pub(crate) fn report_of(
        &self,
        steps: Range<usize>,
        rows: Range<usize>,
        is_lone_slice: bool,
    ) -> ReconReport {
        let (_, [.., width, height]) = self.region();
        let bin = self.slice_step();
        let method = &self.slices;
        let steps = self.step_count().map(|_| steps);
        let lacking =
            if steps.is_some() { 0 } else { 1 + usize::from(is_lone_slice && rows.len() == 1) };
        let times = steps.clone().and_then(|steps| self.whole().times.get(steps));
        ReconReport {
            shape: [steps.as_ref().map_or(1, Range::len), rows.len(), height, width][lacking..]
                .into(),
            steps: steps.map(|steps| [steps.start, steps.end]),
            times: times.filter(|times| !times.is_empty()).map(Vec::from),
            rows: if rows.is_empty() { [0, 0] } else { [rows.start * bin, rows.end * bin] },
            written: 0,
            center: self.settings.center.expect("a plan has its centre"),
            sure: self.is_sure,
            tilt: self.tilt,
            center_row: (self.geometry.beam != Beam::Parallel && self.geometry.poses.is_none())
                .then(|| {
                    self.settings.beam.center_row.unwrap_or((self.geometry.rows as f64 - 1.0) / 2.0)
                }),
            beam_hardening: self.settings.hardening(),
            corrections: self.auto_corrections.clone(),
            left_out: self.acquisition.other_series.clone(),
            bad_pixels: 0,
            iterations: method.iterations,
            weight: method.weight,
            extend: method.extend,
            allow_negative: method.allow_negative.filter(|_| method.method == Method::Tv),
            dtype: self.storage.dtype,
            window: self.storage.window,
            voxel_size: self.voxel_size().map(|[.., across]| across),
        }
    }
}
