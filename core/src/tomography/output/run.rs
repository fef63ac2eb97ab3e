//! One reconstruction, whatever it is written to: its plan, its slices, its warnings and its report.

use std::ops::Range;

use cubelens_io as io;

use super::slices::Slices;
use super::{Contents, Made, record};
use crate::tomography::execute::{Planner, Source};
use crate::tomography::plan::stored::Stored;
use crate::tomography::plan::{Place, ReconOptions, ReconPlan, ReconReport};
use crate::{Job, Result};

/// What a kind of output asks of a run.
#[derive(Clone, Copy, Default)]
pub struct Needs<'a> {
    /// Only the middle one of the rows is made, in the middle step.
    pub is_one_slice: bool,
    /// It holds so many slices in memory, and gives each shard its rows itself.
    pub held_slices: Option<usize>,
    /// Other runs may add to it, so its record tells versions of a scan apart.
    pub is_shared: bool,
    /// The record of the run that is resumed, whose estimates then hold.
    pub begun: Option<&'a str>,
}

/// A plan, with this process's part of it.
pub struct Run<'a> {
    pub(super) job: &'a Job,
    options: &'a ReconOptions,
    needs: Needs<'a>,
    pub source: Source,
    pub plan: ReconPlan,
    pub place: Place,
    /// Its binned rows, of which it may make fewer.
    pub rows: Range<usize>,
    /// Its steps. A scan that is no series has one.
    pub steps: Range<usize>,
}

impl<'a> Run<'a> {
    /// Makes the plan, and gives all the warnings that need no slice.
    pub fn new(
        job: &'a Job,
        planner: &mut Planner,
        options: &'a ReconOptions,
        needs: Needs<'a>,
    ) -> Result<Self> {
        let height = planner.source.scan.projections.shape()[1];
        let mut asked = options.clone();
        if needs.is_one_slice {
            let slices = planner.slice_count(&asked.pipeline, &asked.storage)?;
            let rows = asked.pipeline.rows.unwrap_or(0..slices);
            let middle = rows.start + rows.len() / 2;
            asked.pipeline.rows = Some(middle..middle + 1);
        }
        for path in options.save_config.iter().chain(&options.save_shifts) {
            job.guard().reads_scan(&planner.source.scan).check(path)?;
        }
        let checked = record::checked_rows(height).into_iter().filter(|_| needs.is_shared);
        planner.keep_rows(&asked.pipeline, checked.collect());
        let mut plan = planner.plan(job, &asked, needs.begun.map(Stored::parse))?;
        if let Some(count) = plan.step_count().filter(|_| needs.is_one_slice) {
            plan = plan.of_step(count / 2)?;
        }
        Self::of_plan(job, planner.source.clone(), plan, options, needs)
    }

    /// For a plan that is made already. Only the options' `shard` and the files to save count.
    pub fn of_plan(
        job: &'a Job,
        source: Source,
        plan: ReconPlan,
        options: &'a ReconOptions,
        needs: Needs<'a>,
    ) -> Result<Self> {
        let place = Place::of(options.pipeline.shard)?;
        let all = plan.rows.clone();
        let (steps, rows) = match plan.step_count() {
            Some(count) => (place.share(0..count), all),
            None if needs.held_slices.is_some() => (0..1, all),
            None => (0..1, place.share(all)),
        };
        Ok(Self { job, options, needs, source, plan, place, rows, steps })
    }

    /// Its slices, counted through the rows of all steps.
    pub fn own(&self) -> Range<usize> {
        self.steps.start * self.rows.len()..self.steps.end * self.rows.len()
    }

    pub fn record(&self) -> Result<Stored> {
        let record = record::of(&self.plan, &self.source.scan)?;
        Ok(match self.needs.is_shared {
            true => record.with("frames_checksum", record::frames_checksum(&self.source.scan)?),
            false => record,
        })
    }

    /// What an output with this record is to hold.
    pub fn contents(&self, record: Stored) -> Contents {
        Contents {
            volume: record::describe(&self.plan, self.rows.len(), &record),
            record,
            rows: self.rows.clone().map(|row| row * self.plan.slice_step()).collect(),
            own: self.own(),
            resumes: self.options.resume,
            is_dry_run: self.options.dry_run,
        }
    }

    /// Fits the work into the device's memory.
    pub fn start(&self) -> Result<Slices<'_>> {
        Slices::new(self, self.needs.held_slices.unwrap_or(0))
    }

    /// Saves the settings and the shifts if that is asked for, and reports on those of its rows that are its `own`.
    pub fn conclude(
        &self,
        own: Range<usize>,
        is_lone_slice: bool,
        made: &Made,
    ) -> Result<ReconReport> {
        if let Some(path) = &self.options.save_shifts {
            io::write_table(path, &self.plan.shifts())?;
        }
        if let Some(path) = &self.options.save_config {
            let mut plan = self.plan.clone();
            plan.settings.rows.clone_from(&self.options.pipeline.rows);
            io::write_text(path, &plan.config(&self.source.scan)?)?;
        }
        let rows = self.rows.start + own.start..self.rows.start + own.end;
        let Made { written, bad_pixels, .. } = *made;
        let mut report = ReconReport {
            written,
            bad_pixels,
            ..self.plan.report_of(self.steps.clone(), rows, is_lone_slice)
        };
        if let Some(repairs) = &made.repairs
            && report.corrections.iter().all(|known| known.kind != repairs.kind)
        {
            self.job.tell_of_change(repairs);
            report.corrections.push(repairs.clone());
        }
        Ok(report)
    }

    /// The same for a run that has all its rows in one array or file, after telling the job the warnings.
    pub fn conclude_whole(&self, made: &Made) -> Result<ReconReport> {
        self.job.warn_of(made.warnings.clone())?;
        self.conclude(0..self.rows.len(), self.plan.acquisition.is_sinogram, made)
    }
}
