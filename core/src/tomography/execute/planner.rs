//! The one way from a scan and its options to a plan.

use std::ops::Range;

use cubelens_io::{Scan, keep_rows};

use super::{Source, sample};
use crate::tomography::calibrate::{Center, CenterOptions};
use crate::tomography::examine::{Acquisition, Examination};
use crate::tomography::plan::stored::Stored;
use crate::tomography::plan::{
    Draft, PipelineOptions, ReconPlan, Request, StorageOptions, diagnosis,
};
use crate::{Job, Result, Warning};

/// So much of a compressed scan is kept from its examination.
const KEPT_BYTES: u64 = 128 << 20;

/// Makes plans for one scan, and examines that only once.
#[derive(Clone, Debug)]
pub struct Planner {
    pub source: Source,
    examination: Option<Examination>,
}

impl Planner {
    /// Reads no frame.
    pub fn new(scan: Scan) -> Self {
        Self { source: Source::new(scan), examination: None }
    }

    /// Refuses what does not suit the scan, as far as that shows before it is read.
    pub fn request(&self, options: &PipelineOptions, storage: &StorageOptions) -> Result<Request> {
        Request::new(&Acquisition::of(&self.source.scan)?, options, storage)
    }

    /// Where whole frames are compressed, the examination decodes each. For a few slices, their rows are
    /// kept from that, and so are the `others`.
    pub fn keep_rows(&mut self, options: &PipelineOptions, others: Vec<Range<usize>>) {
        let projections = &mut self.source.scan.projections;
        let [angles, height, columns] = projections.shape();
        let rows = options.rows.clone().unwrap_or(0..height);
        // A slice's partner and its neighbours are read too.
        let margin = options.bin.saturating_mul(3);
        let kept = rows.start.saturating_sub(margin)..height.min(rows.end.saturating_add(margin));
        let bytes =
            (angles * columns) as u64 * (kept.len() * projections.sample_type().bytes()) as u64;
        let has_room = options.beam.is_parallel() && bytes <= KEPT_BYTES;
        let runs = Vec::from_iter(has_room.then_some(kept).into_iter().chain(others));
        let is_useful = projections.grain()[1] >= height.max(2) && self.examination.is_none();
        if is_useful && options.memory.is_none() && !runs.is_empty() {
            *projections = keep_rows(projections, runs);
        }
    }

    fn examination(&mut self) -> Result<&Examination> {
        let known = self
            .examination
            .take()
            .map_or_else(|| Examination::new(&self.source.scan, None), Ok)?;
        Ok(self.examination.insert(known))
    }

    /// Examines the scan on the host, and decides all that needs no device. `begun` is the record of a
    /// run that is resumed.
    pub fn draft(&mut self, request: &Request, begun: Option<&Stored>) -> Result<Draft> {
        Draft::new(request, &self.examination()?.findings(&request.inquiry()?)?, begun)
    }

    /// Measures the rest, on the job's device. A draft that lacks nothing needs none.
    pub async fn finish(&self, job: &Job, mut draft: Draft) -> Result<ReconPlan> {
        if !draft.0.slices.is_resolved() {
            let chosen =
                sample::choose_method(job, job.device_async().await?, &self.source, &draft.0)
                    .await?;
            draft.choose_method(&chosen);
        }
        if draft.lacks_window() {
            let window =
                sample::choose_window(job, job.device_async().await?, &self.source, &draft.0)
                    .await?;
            draft.0.storage.window = Some(window.ends());
        }
        Ok(draft.0)
    }

    /// Finds the axis, and gives it with all that is odd about the scan and the result.
    pub fn center(&mut self, options: &CenterOptions) -> Result<(Center, Vec<Warning>)> {
        let request =
            self.request(&PipelineOptions::of_search(options), &StorageOptions::default())?;
        let findings = match options.rows.clone() {
            None => self.examination()?.findings(&request.inquiry()?),
            rows => Examination::new(&self.source.scan, rows)?.findings(&request.inquiry()?),
        }?;
        let found = findings.axis.expect("without a centre, it is sought").alignment.center;
        Ok((
            found,
            diagnosis::of_scan(&request, &findings, None)
                .into_iter()
                .chain(found.warning())
                .collect(),
        ))
    }

    /// Does all of this for a job, and tells it the warnings. Unless it is a dry run, the device is opened
    /// meanwhile, because CUDA takes longer to start than the scan takes to be examined.
    #[cfg(not(target_family = "wasm"))]
    pub fn plan(
        &mut self,
        job: &Job,
        options: &crate::tomography::plan::ReconOptions,
        begun: Option<&Stored>,
    ) -> Result<ReconPlan> {
        let request = self.request(&options.pipeline, &options.storage)?;
        let place = crate::tomography::plan::Place::of(options.pipeline.shard)?;
        job.warn_of(place.warning)?;
        if self.source.scan.degrees.is_none() && self.examination.is_none() {
            let end = if request.assumes_full_turn() { 360 } else { 180 };
            job.note(format_args!("the scan has no angles, so they are taken to be 0..{end}"));
        }
        let draft = if options.dry_run || job.opened_device().is_some() {
            self.draft(&request, begun)?
        } else {
            let (device, draft) = std::thread::scope(|scope| {
                let draft = scope.spawn(|| self.draft(&request, begun));
                (pollster::block_on(job.device_of_rank(place.local)), draft.join())
            });
            let draft = draft.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            device.map(|_| draft)?
        };
        job.warn_of(draft.0.warnings.clone())?;
        pollster::block_on(self.finish(job, draft))
    }
}
