//! The one way from a scan and its options to a plan.

use std::sync::{Arc, OnceLock};

use cubelens_io::Scan;

use super::{Source, calibration, sample};
use crate::tomography::calibrate::{Center, CenterOptions};
use crate::tomography::examine::{Acquisition, Calibration, Examination, Findings, tilt_series};
use crate::tomography::plan::{
    Draft, PipelineOptions, ReconPlan, Request, StorageOptions, Tilt, diagnosis,
};
use crate::{Error, Job, Result, Warning};

/// So much of a compressed scan is kept from its examination. A process that is no shard may keep the second
/// number, within a quarter of the memory that it has.
#[cfg(not(target_family = "wasm"))]
const KEPT_BYTES: [u64; 2] = [128 << 20, 32 << 30];

/// Makes plans for one scan, and examines that only once.
#[derive(Clone, Debug)]
pub struct Planner {
    pub source: Source,
    examination: Option<Examination>,
    /// The tilt that a tilt series shows.
    series_tilt: Arc<OnceLock<Option<f64>>>,
    /// What a device has last measured, and the settings that it depends on.
    calibration: Option<(PipelineOptions, Calibration)>,
}

fn inquire(examination: &Examination, request: &Request) -> Result<Findings> {
    examination.inquire(&request.inquiry(&examination.findings.acquisition)?)
}

impl Planner {
    /// Reads no frame.
    pub fn new(scan: Scan) -> Self {
        Self {
            source: Source::new(scan),
            examination: None,
            series_tilt: Arc::default(),
            calibration: None,
        }
    }

    /// The scan with the tilt that it has or shows, and with its frames turned so that the axis lies within 45° of
    /// their columns. Only a tilt series is read for that.
    fn oriented(&self, options: &PipelineOptions) -> Result<Scan> {
        let mut scan = self.source.scan.clone();
        if scan.is_tilt_series {
            let is_open =
                options.center.is_none() || options.align == Some(true) || scan.tilt.is_some();
            let is_sought = options.tilt.map_or(options.auto && is_open, |tilt| tilt == Tilt::Auto);
            let found = || match self.series_tilt.get() {
                Some(&found) => Ok(found),
                None => {
                    tilt_series::tilt(&scan).map(|found| *self.series_tilt.get_or_init(|| found))
                }
            };
            scan.tilt =
                if is_sought && scan.poses.is_none() { found()?.or(scan.tilt) } else { None };
        }
        let given =
            if let Some(Tilt::Degrees(degrees)) = options.tilt { Some(degrees) } else { None };
        let degrees = given.or(scan.tilt).filter(|it| it.abs() > 45.0 && scan.poses.is_none());
        Ok(scan.turned((degrees.unwrap_or(0.0) / 90.0).round().rem_euclid(4.0) as u8)?)
    }

    /// Refuses what does not suit the scan, as far as that shows before it is read.
    pub fn request(&self, options: &PipelineOptions, storage: &StorageOptions) -> Result<Request> {
        Request::new(&Acquisition::of(&self.oriented(options)?)?, options, storage)
    }

    /// What the options' `rows` count.
    #[cfg(not(target_family = "wasm"))]
    pub fn slice_count(
        &self,
        options: &PipelineOptions,
        storage: &StorageOptions,
    ) -> Result<usize> {
        self.request(options, storage)?.slice_count(&Acquisition::of(&self.oriented(options)?)?)
    }

    /// Where whole frames are compressed, the examination decodes each. The rows of the slices are
    /// kept from that if there is room, and so are the `others`.
    #[cfg(not(target_family = "wasm"))]
    pub fn keep_rows(&mut self, options: &PipelineOptions, others: Vec<std::ops::Range<usize>>) {
        let scan = &mut self.source.scan;
        // The rows may be those of turned frames, and a series may be of any length.
        if scan.steps.is_some()
            || scan.is_tilt_series
            || matches!(options.tilt, Some(Tilt::Degrees(it)) if it.abs() > 45.0)
        {
            return;
        }
        let is_examined = !others.is_empty()
            || scan.flat.is_some()
            || scan.degrees.is_none()
            || options.center.is_none();
        let projections = &mut scan.projections;
        let [angles, height, columns] = projections.shape();
        let is_useful =
            is_examined && projections.grain()[1] >= height.max(2) && self.examination.is_none();
        if !is_useful || options.memory.is_some() {
            return;
        }
        let rows = options.rows.clone().unwrap_or(0..height);
        // A slice's partner and its neighbours are read too.
        let margin = options.bin.saturating_mul(3);
        let kept = rows.start.saturating_sub(margin)..height.min(rows.end.saturating_add(margin));
        let bytes =
            (angles * columns) as u64 * (kept.len() * projections.sample_type().bytes()) as u64;
        let spare =
            cubelens_backends::host_room().filter(|_| options.shard.is_none()).unwrap_or(0) / 4;
        let is_known = options.beam.is_parallel() && scan.poses.is_none() || kept.len() == height;
        let has_room = is_known && bytes <= spare.clamp(KEPT_BYTES[0], KEPT_BYTES[1]);
        let runs = Vec::from_iter(has_room.then_some(kept).into_iter().chain(others));
        if !runs.is_empty() {
            *projections = cubelens_io::keep_rows(projections, runs);
        }
    }

    fn findings(&mut self, request: &Request) -> Result<Findings> {
        let scan = self.oriented(request.options())?;
        let is_it = |known: &Examination| {
            let own = &known.findings.acquisition;
            known.is_thorough == request.is_auto()
                && (own.quarter_turns, own.tilt) == (scan.quarter_turns(), scan.tilt)
        };
        let known = self.examination.take().filter(is_it);
        let known = known.map_or_else(|| Examination::new(&scan, None, request.is_auto()), Ok)?;
        let mut findings = inquire(self.examination.insert(known), request)?;
        if let Some((_, known)) =
            self.calibration.as_ref().filter(|(key, _)| *key == request.calibration_key())
        {
            findings.calibration = known.clone();
        }
        Ok(findings)
    }

    /// Examines the scan on the host, and decides all that needs no device.
    #[cfg(not(target_family = "wasm"))]
    fn draft(&mut self, request: &Request) -> Result<Draft> {
        Draft::new(request, &self.findings(request)?)
    }

    /// As [`draft`](Self::draft), with the shifts and the beam hardening that the job's device finds. A scan that
    /// needs neither needs no device.
    pub async fn calibrated(&mut self, job: &Job, request: &Request) -> Result<Draft> {
        let mut findings = self.findings(request)?;
        let mut draft = Draft::new(request, &findings)?;
        if let (Some(why), None) = (request.aligning(&findings), &findings.calibration.matched) {
            let device = job.device_async().await?;
            findings.calibration.matched =
                Some(calibration::align(job, device, &self.source, &draft.0, why).await?);
            draft = Draft::new(request, &findings)?;
        }
        let trials = request.hardening_trials(draft.0.geometry.side());
        if let (Some([plain, both]), None) = (trials, findings.calibration.hardening) {
            let plans = [Draft::new(&plain, &findings)?.0, Draft::new(&both, &findings)?.0];
            let device = job.device_async().await?;
            findings.calibration.hardening =
                Some(calibration::find_hardening(job, device, &self.source, plans).await?);
            draft = Draft::new(request, &findings)?;
        }
        self.calibration = Some((request.calibration_key(), findings.calibration));
        Ok(draft)
    }

    /// Measures the rest, on the job's device. A draft that lacks nothing needs none.
    pub async fn finish(&self, job: &Job, mut draft: Draft) -> Result<ReconPlan> {
        if !draft.0.slices.is_resolved() {
            let middle = draft.0.of_step(draft.0.step_count().unwrap_or(1) / 2)?;
            let chosen =
                sample::choose_method(job, job.device_async().await?, &self.source, &middle)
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
        #[cfg(not(target_family = "wasm"))]
        if options.auto
            && self.source.scan.is_tilt_series
            && Acquisition::of(&self.source.scan)?.lacks_opposites()
        {
            return self.center_of_series(&request);
        }
        let findings = match options.rows.clone() {
            None => self.findings(&request),
            rows => inquire(
                &Examination::new(&self.oriented(request.options())?, rows, options.auto)?,
                &request,
            ),
        }?;
        let warnings = diagnosis::of_scan(&request, &findings, &Draft::new(&request, &findings)?.0);
        let problem = || Error::Input("a scan with vectors has no centre to find".into());
        let mut found = findings.axis.ok_or_else(problem)?.alignment.center;
        found.tilt = found.tilt.map(|degrees| findings.acquisition.whole_tilt(degrees));
        Ok((found, warnings.into_iter().chain(found.warning()).collect()))
    }

    /// Only the alignment tells that, which the CPU then makes.
    #[cfg(not(target_family = "wasm"))]
    fn center_of_series(&mut self, request: &Request) -> Result<(Center, Vec<Warning>)> {
        let device =
            crate::Device::open(crate::DeviceOptions::default().backend(crate::Backend::Cpu))?;
        let job = Job::new(crate::JobOptions::default()).with_device(&device);
        let Draft(plan) = pollster::block_on(self.calibrated(&job, request))?;
        let report = plan.report();
        let is_sure = report.sure == Some(true);
        Ok((Center { column: report.center, is_sure, tilt: report.tilt, row: None }, plan.warnings))
    }

    /// Does all of this for a job, and tells it the warnings. Unless it is a dry run, the device is opened
    /// meanwhile, because CUDA takes longer to start than the scan takes to be examined.
    #[cfg(not(target_family = "wasm"))]
    pub fn plan(
        &mut self,
        job: &Job,
        options: &crate::tomography::plan::ReconOptions,
        begun: Option<crate::tomography::plan::stored::Stored>,
    ) -> Result<ReconPlan> {
        let mut asked = options.pipeline.clone();
        begun.iter().for_each(|begun| begun.orient(&mut asked));
        let request = self.request(&asked, &options.storage)?.resuming(begun);
        let place = crate::tomography::plan::Place::of(options.pipeline.shard)?;
        job.warn_of(place.warning)?;
        let is_first = self.examination.is_none();
        if !options.dry_run && job.opened_device().is_none() {
            let (device, draft) = std::thread::scope(|scope| {
                let draft = scope.spawn(|| self.draft(&request));
                (pollster::block_on(job.device_of_rank(place.local)), draft.join())
            });
            draft.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            device?;
        }
        let draft = pollster::block_on(self.calibrated(job, &request))?;
        let plan = &draft.0;
        if is_first {
            let has_own_angles = plan
                .auto_corrections
                .iter()
                .any(|made| made.kind == crate::tomography::plan::CorrectionKind::Angles);
            if self.source.scan.degrees.is_none()
                && plan.geometry.poses.is_none()
                && !has_own_angles
            {
                let end = if request.assumes_full_turn(&plan.acquisition) { 360 } else { 180 };
                job.note(format_args!("the scan has no angles, so they are taken to be 0..{end}"));
            }
            let scan = plan.whole();
            if let Some(last) = scan.steps.last()
                && let count @ 1.. = scan.numbers.iter().filter(|&&it| it >= last.end).count()
            {
                job.tell_of_change(format_args!(
                    "the last {count} projections fill no step, and are left out"
                ));
            }
            for series in &plan.acquisition.other_series {
                job.tell_of_change(format_args!("left out as no part of the scan: {series}"));
            }
            plan.auto_corrections.iter().for_each(|made| job.tell_of_change(made));
        }
        job.warn_of(plan.warnings.clone())?;
        pollster::block_on(self.finish(job, draft))
    }
}
