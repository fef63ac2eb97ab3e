//! One reconstruction, whatever it is written to: its plan, its slices, its warnings and its report.

use std::ops::Range;
use std::sync::Mutex;

use cubelens_io::{self as io, SampleType, VolumeInfo};

use super::{config, record};
use crate::tomography::execute::{Executor, Outlet, Planner, Product, Source, Write};
use crate::tomography::plan::stored::Stored;
use crate::tomography::plan::{AutoCorrection, Place, ReconOptions, ReconPlan, ReconReport};
use crate::{Job, Result, Warning, WarningKind};

/// A larger share of a slice at the ends of a window that was chosen for it is a warning.
const CLIPPED_SHARE: f64 = 0.01;

/// What a kind of output asks of a run.
#[derive(Clone, Copy, Default)]
pub struct Needs<'a> {
    /// Only the middle one of the rows is made.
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
    job: &'a Job,
    options: &'a ReconOptions,
    needs: Needs<'a>,
    pub source: Source,
    pub plan: ReconPlan,
    pub place: Place,
    /// Its binned rows, of which it may make fewer.
    pub rows: Range<usize>,
}

/// What has become of the slices.
#[derive(Default)]
pub struct Made {
    pub written: usize,
    pub bad_pixels: u64,
    /// Those that only the slices could show.
    pub warnings: Vec<Warning>,
    /// The stripes of the rows that were made, which the examined ones may lack.
    pub repairs: Option<AutoCorrection>,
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
        let plan = planner.plan(job, &asked, needs.begun.map(Stored::parse))?;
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
        let rows = if needs.held_slices.is_some() { all } else { place.share(all) };
        Ok(Self { job, options, needs, source, plan, place, rows })
    }

    /// For each of its slices, the first row of the detector that it is from.
    pub fn detector_rows(&self) -> Vec<usize> {
        self.rows.clone().map(|row| row * self.plan.slice_step()).collect()
    }

    pub fn record(&self) -> Result<Stored> {
        let record = record::of(&self.plan, &self.source.scan)?;
        Ok(match self.needs.is_shared {
            true => record.with("frames_checksum", record::frames_checksum(&self.source.scan)?),
            false => record,
        })
    }

    /// What a file of all its rows says.
    pub fn volume(&self, record: &Stored) -> VolumeInfo {
        record::describe(&self.plan, self.rows.len(), record)
    }

    /// Fits the work into the device's memory.
    pub fn start(&self) -> Result<Slices<'_>> {
        let product = Product::Stored { held_slices: self.needs.held_slices.unwrap_or(0) };
        let (job, rows) = (self.job, [self.rows.clone()]);
        let executor =
            Executor::new(job.device()?, &self.source, &self.plan, rows, product, job.plans())?;
        Ok(Slices { job, plan: &self.plan, executor })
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
            let mut settings = self.plan.options();
            settings.pipeline.rows.clone_from(&self.options.pipeline.rows);
            settings.pipeline.shard = None;
            let mut source = self.source.scan.opened_with.clone();
            source.extend(self.plan.found_angles.clone().map(|angles| ("angles".into(), angles)));
            source.extend(
                self.plan.corrections.references.level.map(|level| ("flat".into(), level.into())),
            );
            if self.plan.acquisition.shifts.is_some() {
                source.remove("no_shifts");
                source.insert("shifts".into(), serde_json::json!(self.plan.shifts()));
            }
            config::save(path, source, &settings)?;
        }
        let rows = self.rows.start + own.start..self.rows.start + own.end;
        let Made { written, bad_pixels, .. } = *made;
        let mut report =
            ReconReport { written, bad_pixels, ..self.plan.report_of(rows, is_lone_slice) };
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

/// The slices of a run, ready to be made.
pub struct Slices<'a> {
    job: &'a Job,
    plan: &'a ReconPlan,
    executor: Executor,
}

impl Slices<'_> {
    /// Makes only these of the detector's rows, which rise.
    pub fn only(mut self, rows: &[usize]) -> Self {
        self.executor.retain(|row| rows.binary_search(&row).is_ok());
        self
    }

    /// Makes them for a writer that takes them in order.
    pub fn stream(
        self,
        write: impl FnMut(&[usize], &[u8]) -> io::Result<()> + Send,
    ) -> Result<Made> {
        self.stream_to(vec![Box::new(write)])
    }

    /// The same for one that takes any, from several threads.
    pub fn stream_in_parallel(
        self,
        write: impl Fn(&[usize], &[u8]) -> io::Result<()> + Sync,
    ) -> Result<Made> {
        let writers = (0..self.executor.useful_writers()).map(|_| Box::new(&write) as _).collect();
        self.stream_to(writers)
    }

    /// The same into the bytes of all of them.
    pub fn stream_into(mut self, volume: &mut [u8]) -> Result<Made> {
        self.make(Outlet::Array(volume))?;
        self.made(clipped_rows(self.plan, &self.executor.rows(), volume))
    }

    fn stream_to(mut self, writers: Vec<Box<Write>>) -> Result<Made> {
        let clipped = Mutex::new(Vec::new());
        let (plan, found) = (self.plan, &clipped);
        let watched = writers.into_iter().map(|mut write| -> Box<Write> {
            Box::new(move |rows, bytes| {
                let more = clipped_rows(plan, rows, bytes);
                found.lock().expect("nothing fails under it").extend(more);
                write(rows, bytes)
            })
        });
        self.make(Outlet::Writers(watched.collect()))?;
        self.made(clipped.into_inner().expect("nothing fails under it"))
    }

    fn make(&mut self, outlet: Outlet) -> Result<()> {
        let total = self.executor.rows().len();
        self.job.progress("slices", 0, total)?;
        self.executor.run(outlet, &mut |done| self.job.progress("slices", done, total))
    }

    fn made(&self, mut clipped: Vec<usize>) -> Result<Made> {
        clipped.sort_unstable();
        let of_window = self.plan.storage.window.filter(|_| !clipped.is_empty()).map(|[low, high]| {
            let slices = io::name_runs("slice", &clipped);
            let message = format!("the window {low}..{high}, which was chosen from a few slices, cuts off over 1% of {slices}; give a wider `window`");
            Warning::new(WarningKind::Clipped, message)
        });
        let (bad_pixels, of_pixels) = pollster::block_on(self.executor.bad_pixels())?;
        Ok(Made {
            written: self.executor.rows().len(),
            bad_pixels,
            warnings: of_pixels.into_iter().chain(of_window).collect(),
            repairs: self.executor.repairs(),
        })
    }
}

/// The rows of those slices that a window of the plan's own choice cuts off.
fn clipped_rows(plan: &ReconPlan, rows: &[usize], bytes: &[u8]) -> Vec<usize> {
    let slices = rows.iter().zip(bytes.chunks(bytes.len().div_ceil(rows.len().max(1)).max(1)));
    let clipped =
        slices.filter(|(_, slice)| plan.has_own_window && is_clipped(plan.storage.dtype, slice));
    clipped.map(|(&row, _)| row).collect()
}

fn is_clipped(kind: SampleType, slice: &[u8]) -> bool {
    fn share<T: Copy + PartialEq>(samples: &[T], [least, greatest]: [T; 2]) -> f64 {
        // Of a large slice, every 29th run of a few cache lines tells enough.
        let is_end = |&&sample: &&T| sample == least || sample == greatest;
        let runs =
            samples.chunks(if samples.len() < 1 << 18 { samples.len() } else { 128 }).step_by(29);
        let count = runs.clone().map(|run| run.iter().filter(is_end).count()).sum::<usize>();
        count as f64 / runs.map(<[T]>::len).sum::<usize>() as f64
    }
    let share = match kind {
        SampleType::U8 => share(slice, [0, u8::MAX]),
        _ => share(bytemuck::cast_slice(slice), [0, u16::MAX]),
    };
    share > CLIPPED_SHARE
}
