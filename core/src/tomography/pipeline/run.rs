//! One reconstruction, whatever it is written to: its warnings, its record and its report.

use std::ops::{ControlFlow, Range};
use std::sync::Mutex;

use cubelens_io::{self as io, SampleType, Scan, VolumeInfo};
use serde_json::{Map, Value, json};

use super::layout::Delivery;
use super::record::{self, Record, checked_rows, frames_checksum};
use super::shard::Place;
use super::slots::Write;
use super::threads::Outlet;
use super::{Examination, Pipeline, PipelineOptions, ReconOptions, ReconReport, diagnose};
use crate::tomography::volume::Window;
use crate::tomography::{Center, Method, Options, Tilt};
use crate::{Job, Result, Warning, WarningKind};

/// A larger share of a slice at the ends of a window that was chosen for it is a warning.
const CLIPPED_SHARE: f64 = 0.01;
/// The search for a weight seldom tries more.
const USUAL_WEIGHTS: usize = 6;

/// A scan, and its examination once a run has made that.
pub struct Subject {
    pub scan: Scan,
    examination: Option<Examination>,
}

impl Subject {
    pub fn new(scan: Scan) -> Self {
        Self { scan: io::fix_shapes(scan), examination: None }
    }
}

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

pub struct Run<'a> {
    job: &'a Job,
    pub pipeline: Pipeline,
    pub record: Record,
    /// Of all its rows.
    pub volume: VolumeInfo,
    /// All its rows, of which it may make fewer.
    pub rows: Vec<usize>,
    pub place: Place,
    found_tilt: Option<f64>,
    plan: Options,
    has_own_window: bool,
}

impl<'a> Run<'a> {
    /// Opens the device, finds the axis and the window, and gives all the warnings that need no slice.
    pub fn new(
        job: &'a Job,
        subject: &mut Subject,
        options: &ReconOptions,
        needs: Needs,
    ) -> Result<Self> {
        let given_window = options.storage.checked_window()?;
        let mut settings = options.pipeline.for_file(&subject.scan)?;
        if needs.is_one_slice {
            let rows = settings.rows.unwrap_or(0..subject.scan.projections.shape()[1]);
            let middle = rows.start + rows.len() / 2;
            settings.rows = Some(middle..middle + 1);
        }
        let place = Place::of(settings.shard)?;
        job.warn_of(place.warning.clone())?;
        settings.shard.take_if(|_| needs.held_slices.is_some());
        let sample_type = options.storage.dtype;
        let delivery = Delivery { sample_type, held_slices: needs.held_slices.unwrap_or(0) };
        let begun = needs.begun.map(record::parse).unwrap_or_default();
        if subject.examination.is_none() {
            subject.scan = keeping_rows(&subject.scan, &settings, needs.is_shared);
        }
        let (mut pipeline, found_tilt) =
            prepare(job, subject, &mut settings, &begun, place.local, delivery)?;

        let mut record = Record::new(&pipeline, &settings)?;
        if needs.is_shared {
            record = record.with([("frames_checksum", json!(frames_checksum(&subject.scan)?))]);
        }
        let has_own_window = sample_type != SampleType::F32 && given_window.is_none();
        let window = match stored::<[f64; 2]>(&begun, "window") {
            _ if !has_own_window => given_window,
            Some([low, high]) => Some(Window::new(low, high)?),
            None => Some(pipeline.sample_window(job, settings.memory.is_none())?),
        };
        if let Some(window) = window {
            record = record.with([("dtype", json!(sample_type)), ("window", json!(window.ends()))]);
        }
        pipeline.stages.steps.window = window;

        let volume = VolumeInfo {
            sample_type,
            window: window.map(|window| window.ends()),
            ..record.describe(&pipeline, &settings)?
        };
        Ok(Self {
            job,
            rows: pipeline.rows(),
            pipeline,
            record,
            volume,
            place,
            found_tilt,
            plan: settings.plan,
            has_own_window,
        })
    }

    /// Makes only these of its rows, which rise.
    pub fn make_only(&mut self, rows: &[usize]) {
        self.pipeline.retain(|row| rows.binary_search(&row).is_ok());
    }

    /// Makes the slices, for a writer that takes them in order. It gives the warnings that they call for.
    pub fn stream(
        &mut self,
        write: impl FnMut(&[usize], &[u8]) -> io::Result<()> + Send,
    ) -> Result<Vec<Warning>> {
        self.stream_to(vec![Box::new(write)])
    }

    /// The same for one that takes any, from several threads.
    pub fn stream_in_parallel(
        &mut self,
        write: impl Fn(&[usize], &[u8]) -> io::Result<()> + Sync,
    ) -> Result<Vec<Warning>> {
        self.stream_to((0..self.pipeline.useful_writers()).map(|_| Box::new(&write) as _).collect())
    }

    /// The same into the bytes of all of them.
    pub fn stream_into(&mut self, volume: &mut [u8]) -> Result<Vec<Warning>> {
        self.make_slices(Outlet::Array(volume))?;
        let clipped = self.clipping()(&self.pipeline.rows(), volume);
        self.late_warnings(clipped)
    }

    fn stream_to(&mut self, writers: Vec<Box<Write>>) -> Result<Vec<Warning>> {
        let clipping = self.clipping();
        let clipped = Mutex::new(Vec::new());
        let watch = |rows: &[usize], bytes: &[u8]| {
            let found = clipping(rows, bytes);
            clipped.lock().expect("nothing fails under it").extend(found);
        };
        let watched = writers.into_iter().map(|mut write| -> Box<Write> {
            Box::new(move |rows, bytes| {
                watch(rows, bytes);
                write(rows, bytes)
            })
        });
        self.make_slices(Outlet::Writers(watched.collect()))?;
        self.late_warnings(clipped.into_inner().expect("nothing fails under it"))
    }

    fn make_slices(&mut self, outlet: Outlet) -> Result<()> {
        let Self { job, pipeline, .. } = self;
        let total = pipeline.volume_shape()[0];
        job.progress("slices", 0, total)?;
        let mut progress = |done| {
            job.progress("slices", done, total)
                .map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        pipeline.stream(outlet, &mut progress)
    }

    /// What gives the rows of those of some slices that a window of the run's own choice cuts off.
    fn clipping(&self) -> impl Fn(&[usize], &[u8]) -> Vec<usize> + Sync + use<> {
        let kind = self.has_own_window.then_some(self.volume.sample_type);
        let slice_bytes = self.volume.slice_bytes();
        move |rows, bytes| {
            let slices = rows.iter().zip(bytes.chunks(slice_bytes));
            let clipped =
                slices.filter(|(_, slice)| kind.is_some_and(|kind| is_clipped(kind, slice)));
            clipped.map(|(&row, _)| row).collect()
        }
    }

    /// Those that need the slices.
    fn late_warnings(&self, mut clipped: Vec<usize>) -> Result<Vec<Warning>> {
        let Self { pipeline, volume, .. } = self;
        clipped.sort_unstable();
        let of_window = volume.window.filter(|_| !clipped.is_empty()).map(|[low, high]| {
            let slices = io::name_runs("slice", &clipped);
            let message = format!("the window {low}..{high}, which was chosen from a few slices, cuts off over 1% of {slices}; give a wider `window`");
            Warning::new(WarningKind::Clipped, message)
        });
        Ok(pipeline.bad_pixel_warning()?.into_iter().chain(of_window).collect())
    }

    /// Once its slices are made. `own` are the places of the rows that were its to make or to find.
    pub fn report(&self, own: Range<usize>, is_lone_slice: bool) -> Result<ReconReport> {
        let pipeline = &self.pipeline;
        let workload = &pipeline.reader.workload;
        let [_, height, width] = self.volume.shape;
        let rows = &self.rows[own];
        let ends = rows.first().zip(rows.last());
        Ok(ReconReport {
            shape: [rows.len(), height, width][usize::from(is_lone_slice)..].into(),
            rows: ends.map_or([0, 0], |(&first, last)| [first, last + workload.bin[0]]),
            written: pipeline.volume_shape()[0],
            center: pipeline.center(),
            sure: pipeline.found_center().map(|center| center.is_sure),
            tilt: pipeline.tilt().or(self.found_tilt),
            bad_pixels: pipeline.repaired()?,
            iterations: self.plan.iterations,
            weight: self.plan.weight,
            extend: self.plan.extend,
            allow_negative: self.plan.allow_negative.filter(|_| self.plan.method == Method::Tv),
            dtype: self.volume.sample_type,
            window: self.volume.window,
            voxel_size: self.volume.voxel_size.map(|[.., across]| across),
        })
    }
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

fn stored<T: serde::de::DeserializeOwned>(record: &Map<String, Value>, key: &str) -> Option<T> {
    T::deserialize(record.get(key)?).ok()
}

/// Takes what the options leave to the data from the record of the run that is resumed.
fn adopt(options: &mut PipelineOptions, record: &Map<String, Value>, scan: &Scan, found: Center) {
    let is_other = |column: &f64| {
        (column - found.column).abs() > 1e-6 && super::checks::geometry(scan, Some(*column)).is_ok()
    };
    options.center = options.center.or(stored(record, "center").filter(is_other));
    if options.tilt == Some(Tilt::Auto) {
        options.tilt = stored(record, "tilt").or(options.tilt);
    }
    let plan = &mut options.plan;
    if stored(record, "method") == Some(plan.method) {
        plan.weight = plan.weight.or(stored(record, "weight"));
        plan.extend = plan.extend.or(stored(record, "extend"));
        plan.allow_negative = plan.allow_negative.or(stored(record, "allow_negative"));
    }
}

/// It settles the options, and also gives the tilt that it has found.
fn prepare(
    job: &Job,
    Subject { scan, examination }: &mut Subject,
    options: &mut PipelineOptions,
    begun: &Map<String, Value>,
    rank: usize,
    delivery: Delivery,
) -> Result<(Pipeline, Option<f64>)> {
    if scan.degrees.is_none() && examination.is_none() {
        let is_full_turn =
            options.half_acquisition || scan.is_half_acquisition || !options.beam.is_parallel();
        let end = if is_full_turn { 360 } else { 180 };
        job.note(format_args!("the scan has no angles, so they are taken to be 0..{end}"));
    }
    let known = examination.take();
    // CUDA takes longer to start than the scan takes to be looked at.
    let (device, examined) = std::thread::scope(|scope| {
        let examination = scope.spawn(|| -> Result<_> {
            let mut warnings = diagnose(scan)?;
            let examination = known.map_or_else(|| Examination::new(scan.clone(), None), Ok)?;
            let (found, later) = examination.judge(options)?;
            warnings.extend(later);
            Ok((examination, found, warnings))
        });
        (pollster::block_on(job.device_of_rank(rank)), examination.join())
    });
    let (made, found, warnings) =
        examined.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let device = device?;
    let examination = examination.insert(made);
    adopt(options, begun, scan, found);
    let mut progress = |tried: usize| job.progress("weights", tried, USUAL_WEIGHTS.max(tried + 1));
    *options = pollster::block_on(examination.settle(
        device,
        options.clone(),
        Some(found),
        &mut progress,
    ))?;
    let pipeline = Pipeline::of_examined(
        device,
        examination,
        options.clone(),
        Some(found),
        delivery,
        job.plans(),
    )?;
    job.warn_of(warnings.into_iter().chain(pipeline.warnings()))?;
    Ok((pipeline, found.tilt))
}

/// Where whole frames are compressed, the examination decodes each. For a few slices, their rows are
/// kept from that, and so are those of the checksum if that `is_checked`.
fn keeping_rows(scan: &Scan, options: &PipelineOptions, is_checked: bool) -> Scan {
    const KEPT_BYTES: u64 = 128 << 20;
    let mut scan = scan.clone();
    let [angles, height, columns] = scan.projections.shape();
    let rows = options.rows.clone().unwrap_or(0..height);
    // A slice's partner and its neighbours are read too.
    let margin = options.bin.saturating_mul(3);
    let kept = rows.start.saturating_sub(margin)..height.min(rows.end.saturating_add(margin));
    let bytes =
        (angles * columns) as u64 * (kept.len() * scan.projections.sample_type().bytes()) as u64;
    let has_room = options.beam.is_parallel() && bytes <= KEPT_BYTES;
    let of_checksum = checked_rows(height).into_iter().filter(|_| is_checked);
    let runs = Vec::from_iter(has_room.then_some(kept).into_iter().chain(of_checksum));
    if scan.projections.grain()[1] >= height.max(2) && options.memory.is_none() && !runs.is_empty()
    {
        scan.projections = io::keep_rows(&scan.projections, runs);
    }
    scan
}
