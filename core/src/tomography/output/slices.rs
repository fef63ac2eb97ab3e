//! Makes the slices of a run, one step after another.

use std::sync::Mutex;

use cubelens_io::{self as io, SampleType, keep_latest};

use super::run::Run;
use super::{Made, Maker, Wanted};
use crate::tomography::execute::{Executor, Outlet, Product, Source, Write};
use crate::tomography::plan::ReconPlan;
use crate::{Result, Warning, WarningKind};

/// A larger share of a slice at the ends of a window that was chosen for it is a warning.
const CLIPPED_SHARE: f64 = 0.01;

/// The slices of a run, ready to be made.
pub struct Slices<'a> {
    run: &'a Run<'a>,
    source: Source,
    product: Product,
    /// That of its first step.
    executor: Executor,
}

/// The run's scan. Where its steps overlap and there is room, it keeps the frames of one, so that each is read once.
fn source_of(run: &Run) -> Source {
    let mut source = run.source.clone();
    let [_, height, width] = run.plan.acquisition.shape;
    if let [first, second, ..] = &run.plan.whole().steps[..] {
        let frames = &mut source.scan.projections;
        let bytes = (first.len() * height) as u64 * (width * frames.sample_type().bytes()) as u64;
        let has_room = cubelens_backends::host_room().is_some_and(|room| bytes < room / 4);
        if second.start < first.end && has_room && run.plan.settings.memory.is_none() {
            *frames = keep_latest(frames, first.len());
        }
    }
    source
}

fn executor_of(run: &Run, source: &Source, step: usize, product: Product) -> Result<Executor> {
    let (job, plan) = (run.job, run.plan.of_step(step)?);
    Executor::new(job.device()?, source, &plan, [run.rows.clone()], product, job.plans())
}

impl<'a> Slices<'a> {
    /// Fits the work into the device's memory, beside so many slices that the output holds.
    pub fn new(run: &'a Run, held_slices: usize) -> Result<Self> {
        let (source, product) = (source_of(run), Product::Stored { held_slices });
        let first = run.steps.start.min(run.plan.step_count().unwrap_or(1) - 1);
        Ok(Self { executor: executor_of(run, &source, first, product)?, run, source, product })
    }

    /// Runs `make` on the executor of each step that has `wanted` slices, with the number of the step's first slice
    /// and a way to tell of progress. It gives the rows whose values were clipped.
    fn each_step(
        self,
        wanted: &Wanted,
        mut make: impl FnMut(
            &mut Executor,
            usize,
            &mut dyn FnMut(usize) -> Result<()>,
        ) -> Result<Vec<usize>>,
    ) -> Result<Made> {
        let Self { run, source, product, mut executor } = self;
        let (job, depth, each) = (run.job, run.rows.len(), run.plan.slice_step());
        let total = run.own().filter(|&slice| wanted(slice)).count();
        let (mut made, mut clipped, mut of_pixels) = (Made::default(), Vec::new(), None);
        job.progress("slices", 0, total)?;
        for step in run.steps.clone() {
            let first = step * depth;
            if !(first..first + depth).any(wanted) {
                continue;
            }
            if step > run.steps.start {
                executor = executor.for_step(|| executor_of(run, &source, step, product))?;
            }
            executor.retain(|row| wanted(first + row / each - run.rows.start));
            let before = made.written;
            clipped.extend(make(&mut executor, first, &mut |done| {
                job.progress("slices", before + done, total)
            })?);
            let (bad_pixels, warning) = pollster::block_on(executor.bad_pixels())?;
            made.written += executor.rows().len();
            made.bad_pixels += bad_pixels;
            of_pixels = of_pixels.or(warning);
        }
        clipped.sort_unstable();
        clipped.dedup();
        let of_window = run.plan.storage.window.filter(|_| !clipped.is_empty()).map(|[low, high]| {
            let slices = io::name_runs("slice", &clipped);
            let message = format!("the window {low}..{high}, which was chosen from a few slices, cuts off over 1% of {slices}; give a wider `window`");
            Warning::new(WarningKind::Clipped, message)
        });
        let warnings = of_pixels.into_iter().chain(of_window).collect();
        Ok(Made { warnings, repairs: executor.repairs(), ..made })
    }

    /// Makes all its slices into their bytes.
    pub fn stream_into(self, mut volume: &mut [u8]) -> Result<Made> {
        let (plan, bytes) = (&self.run.plan, volume.len() / self.run.steps.len().max(1));
        self.each_step(&|_| true, |executor, _, progress| {
            let own = volume.split_off_mut(..bytes).expect("there is room for each step");
            executor.run(Outlet::Array(own), progress)?;
            Ok(clipped_rows(plan, &executor.rows(), own))
        })
    }

    fn stream_to(
        self,
        wanted: &Wanted,
        is_parallel: bool,
        write: impl Fn(usize, &[u8]) -> io::Result<()> + Sync,
    ) -> Result<Made> {
        let (plan, top) = (&self.run.plan, self.run.rows.start);
        self.each_step(wanted, |executor, first, progress| {
            let clipped = Mutex::new(Vec::new());
            let watched = |rows: &[usize], bytes: &[u8]| {
                let more = clipped_rows(plan, rows, bytes);
                clipped.lock().expect("nothing fails under it").extend(more);
                rows.first()
                    .map_or(Ok(()), |row| write(first + row / plan.slice_step() - top, bytes))
            };
            let count = if is_parallel { executor.useful_writers() } else { 1 };
            let writers = (0..count).map(|_| Box::new(&watched) as Box<Write>).collect();
            executor.run(Outlet::Writers(writers), progress)?;
            Ok(clipped.into_inner().expect("nothing fails under it"))
        })
    }
}

impl Maker for Slices<'_> {
    fn stream(
        self,
        wanted: &Wanted,
        write: impl FnMut(usize, &[u8]) -> io::Result<()> + Send,
    ) -> Result<Made> {
        let write = Mutex::new(write);
        self.stream_to(wanted, false, |first, bytes| {
            write.lock().expect("one thread has it")(first, bytes)
        })
    }

    fn stream_in_parallel(
        self,
        wanted: &Wanted,
        write: impl Fn(usize, &[u8]) -> io::Result<()> + Sync + Send,
    ) -> Result<Made> {
        self.stream_to(wanted, true, write)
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
        // In a large slice, every 29th run of a few cache lines tells enough.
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
