//! No frame is made up, and no slice is trusted or lost by mistake.

use std::fs::{self, File};
use std::ops::{ControlFlow, Range};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use cubelens::io::{self, SampleType, SamplesMut, Scan, SliceFolder, SliceSink, Stack};
use cubelens::tomography::{
    Filter, Geometry, Method, Pipeline, PipelineOptions, ReconOptions, ReconReport, Shard,
    reconstruct,
};
use cubelens::{ErrorKind, Job, JobOptions, Observer, WarningKind};
use cubelens_tests::cases::tomography::phantom_scan;
use cubelens_tests::environment::{cpu, devices};
use cubelens_tests::noise;
use ndarray::{Array3, s};
use proptest::prelude::*;
use rust_hdf5::{FillTime, H5File, Hyperslab, RegularHyperslab, Selection};
use tempfile::tempdir;

use crate::{refusal, seeded};

const SHAPE: [u64; 3] = [20, 6, 40];

fn counts() -> Array3<u16> {
    noise(SHAPE.map(|len| len as usize), 1).mapv(|value| (2000.0 + 1000.0 * value) as u16)
}

/// A file whose `data` has only the frames outside `hole`.
fn write_chunked(path: &Path, name: &str, chunk: [u64; 3], hole: Range<u64>, fill_time: FillTime) {
    let file = H5File::create(path).unwrap();
    file.create_group("exchange").unwrap();
    let builder = file.new_dataset::<u16>().shape(SHAPE).chunk(&chunk);
    let data = builder.fill_value(7).fill_time(fill_time).create(name).unwrap();
    let counts = counts();
    for frame in (0..SHAPE[0]).filter(|frame| !hole.contains(frame)) {
        let values = counts.slice(s![frame as usize, .., ..]);
        data.write_slice(&[frame, 0, 0], &[1, SHAPE[1], SHAPE[2]], values.as_slice().unwrap())
            .unwrap();
    }
    drop(data);
    file.close().unwrap();
}

fn frames_selection(first: u64, stride: u64, count: u64) -> Selection {
    let form = RegularHyperslab {
        start: vec![first, 0, 0],
        stride: vec![stride, 1, 1],
        count: vec![count, 1, 1],
        block: vec![1, SHAPE[1], SHAPE[2]],
    };
    Selection::Hyperslab { rank: 3, form: Hyperslab::Regular(form) }
}

/// A scan of 45 frames, of which the even ones up to 38 are those of `even.h5`, and the odd ones
/// up to 39 those of `odd.h5`.
fn write_virtual(path: &Path) {
    let file = H5File::create(path).unwrap();
    let mut builder =
        file.create_group("exchange").unwrap().new_dataset::<u16>().shape([45, SHAPE[1], SHAPE[2]]);
    for (first, source) in [(0, "even.h5"), (1, "odd.h5")] {
        builder = builder.virtual_mapping(
            frames_selection(first, 2, 20),
            source,
            "data",
            SHAPE,
            frames_selection(0, 1, 20),
        );
    }
    builder.create("data").unwrap();
    file.close().unwrap();
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn unwritten_chunks_are_named_and_the_other_frames_read(
        chunk in (1..4u64, 1..=6u64, 1..=40u64), first in 0..5u64, count in 1..3u64, row in 0..6usize, never_fills: bool,
    ) {
        let folder = tempdir().unwrap();
        let path = folder.path().join("scan.h5");
        let hole = first * chunk.0..((first + count) * chunk.0).min(SHAPE[0]);
        let fill_time = if never_fills { FillTime::Never } else { FillTime::IfSet };
        write_chunked(&path, "exchange/data", chunk.into(), hole.clone(), fill_time);
        let frames = Scan::open(&path).unwrap().projections;

        // The buffer holds the frames of an earlier read, as the pipeline's do.
        let mut reused = counts().slice(s![.., 0, ..]).to_owned();
        let target = SamplesMut::U16(reused.as_slice_mut().unwrap());
        let error = frames.read_in_parallel(0..20, row..row + 1, target).unwrap_err();
        let hole = hole.start as usize..hole.end as usize;
        let named = cubelens_io::name_runs("frame", &Vec::from_iter(hole.clone()));
        prop_assert!(error.to_string().ends_with(&named), "{}", error);
        let rest = frames.samples(hole.end..20, 0..6).unwrap().into_f32();
        prop_assert_eq!(rest, counts().slice(s![hole.end.., .., ..]).mapv(f32::from).into_dyn());
    }
}

#[test]
fn a_virtual_scan_names_the_frames_that_no_source_holds() {
    let folder = tempdir().unwrap();
    let path = |name| folder.path().join(name);
    write_chunked(&path("even.h5"), "data", [1, 6, 40], 0..0, FillTime::IfSet);
    write_chunked(&path("odd.h5"), "data", [1, 6, 40], 3..5, FillTime::IfSet);
    write_virtual(&path("scan.h5"));
    let scan = Scan::open(path("scan.h5")).unwrap();
    assert!(refusal(scan.projections.samples(0..45, 2..3)).ends_with("frames 7, 9, 40 to 44"));
    assert!(scan.projections.samples(10..40, 0..6).is_ok());
    assert_eq!(scan.files, ["even.h5", "odd.h5", "scan.h5"].map(path));

    fs::remove_file(path("odd.h5")).unwrap();
    let error = cubelens::Error::from(Scan::open(path("scan.h5")).unwrap_err());
    assert!(
        error.kind() == ErrorKind::NotFound && error.to_string().contains("frames 1, 3, 5"),
        "{error}"
    );
}

#[test]
fn frames_that_are_truly_even_are_read_and_so_is_tomoscans_stand_in() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("scan.h5");
    let file = H5File::create(&path).unwrap();
    let group = file.create_group("exchange").unwrap();
    let create = |name, frames| {
        group.new_dataset::<u16>().shape([frames, 2, 8]).chunk(&[1, 2, 8]).create(name).unwrap()
    };
    create("data", 3).write_raw(&[0u16; 48]).unwrap();
    create("data_dark", 1);
    create("data_white", 2);
    file.close().unwrap();
    let scan = Scan::open(path).unwrap();
    assert_eq!(scan.projections.samples(0..3, 0..2).unwrap().into_f32().sum(), 0.0);
    assert_eq!(scan.dark.unwrap().mean(0..2, 8).unwrap().sum(), 0.0);
    assert!(refusal(scan.flat.unwrap().mean(0..2, 8)).ends_with("frames 0 to 1"));
}

#[test]
fn a_file_that_is_cut_after_it_was_opened_gives_no_frames() {
    let folder = tempdir().unwrap();
    let values = counts().mapv(f32::from);
    for name in ["scan.h5", "scan.npy", "scan.tif"] {
        let path = folder.path().join(name);
        io::VolumeFile::save(&path, values.view(), "").unwrap();
        let frames = Scan::open(&path).unwrap().projections;
        assert_eq!(frames.samples(0..20, 0..6).unwrap().into_f32(), values.clone().into_dyn());
        File::options().write(true).open(&path).unwrap().set_len(9000).unwrap();
        let message = refusal(frames.samples(19..20, 0..6));
        assert!(message.contains("frame 19") && message.contains("cut short"), "{message}");
        assert!(refusal(Scan::open(&path)).contains("frame"), "{name}");
    }
}

/// Tells of a small detector once, and of a large one ever after.
struct Growing(AtomicUsize);

impl Stack for Growing {
    fn path(&self) -> &Path {
        Path::new("growing")
    }

    fn shape(&self) -> [usize; 3] {
        if self.0.fetch_add(1, Relaxed) == 0 { [10, 2, 16] } else { [4000, 64, 1024] }
    }

    fn sample_type(&self) -> SampleType {
        SampleType::F32
    }

    fn read(&self, _: Range<usize>, _: Range<usize>, target: SamplesMut<'_>) -> io::Result<()> {
        let SamplesMut::F32(values) = target else { unreachable!("it said f32") };
        values.fill(1.0);
        Ok(())
    }
}

#[test]
fn a_stack_is_asked_for_its_shape_once() {
    for device in devices() {
        let stack = Arc::new(Growing(0.into()));
        let mut pipeline =
            Pipeline::new(&device, Scan::new(stack.clone()), PipelineOptions::default()).unwrap();
        assert_eq!(pipeline.volume().unwrap().dim(), (2, 16, 16));
        assert_eq!(stack.0.load(Relaxed), 1);
    }
}

#[test]
fn a_folder_refuses_empty_slices_and_trusts_none_that_is_cut_or_zeroed_at_its_end() {
    let scratch = tempdir().unwrap();
    let mut folder = SliceFolder::create(scratch.path(), "some parameters").unwrap();
    assert!(refusal(folder.write(&[0], Array3::zeros((1, 0, 4)).view())).contains("empty"));
    assert!(folder.write(&[0, 1], Array3::zeros((1, 4, 4)).view()).is_err());

    folder.write(&[0], noise((1, 4, 4), 1).view()).unwrap();
    let path = SliceFolder::slice_path(scratch.path(), 0);
    let whole = fs::read(&path).unwrap();
    for len in 0..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        assert!(folder.slices().unwrap().is_empty(), "{len} bytes");
    }
    fs::write(&path, [&whole[..40], &vec![0; whole.len() - 40]].concat()).unwrap();
    assert!(folder.slices().unwrap().is_empty());
}

/// Does something once, as soon as so many slices are written.
struct Once(usize, Mutex<Option<Action>>);

type Action = Box<dyn FnOnce() -> ControlFlow<()> + Send>;

impl Observer for Once {
    fn progress(&self, _: &'static str, done: usize, _: usize) -> ControlFlow<()> {
        let action = self.1.lock().unwrap().take_if(|_| done >= self.0);
        action.map_or(ControlFlow::Continue(()), |action| action())
    }
}

/// A run on 24 rows, in chunks of two.
#[derive(Clone)]
struct Run {
    folder: PathBuf,
    options: ReconOptions,
    job: JobOptions,
}

impl Run {
    fn new(folder: &Path, filter: Filter) -> Self {
        let pipeline =
            PipelineOptions { center: Some(15.5), memory: Some(90_000), ..Default::default() };
        let mut options = ReconOptions { pipeline, ..Default::default() };
        options.pipeline.plan.filter = filter;
        Self { folder: folder.into(), options, job: JobOptions::default() }
    }

    fn shard(mut self, index: usize) -> Self {
        self.options.pipeline.shard = Some(Shard::Part { index, count: 2 });
        self
    }

    fn in_job(&self, job: Job) -> cubelens::Result<(ReconReport, Vec<WarningKind>)> {
        let job = job.with_device(&cpu());
        let scan = Scan::from_samples("scan", phantom_scan(&Geometry::half_turn(32, 40), 24))?;
        let report = reconstruct(&job, scan, &self.options, &self.folder)?;
        Ok((report, job.warnings().iter().map(|warning| warning.kind).collect()))
    }

    fn alone(&self) -> cubelens::Result<(ReconReport, Vec<WarningKind>)> {
        self.in_job(Job::new(self.job.clone()))
    }

    fn meeting(
        &self,
        after: usize,
        action: impl FnOnce() -> ControlFlow<()> + Send + 'static,
    ) -> cubelens::Result<(ReconReport, Vec<WarningKind>)> {
        self.in_job(
            Job::new(self.job.clone())
                .with_observer(Once(after, Mutex::new(Some(Box::new(action))))),
        )
    }
}

#[test]
fn a_stopped_rerun_keeps_the_old_slices_until_it_has_its_own_and_then_resumes() {
    let folder = tempdir().unwrap();
    let [mut old, mut new] =
        [Filter::Ramp, Filter::Hann].map(|filter| Run::new(folder.path(), filter));
    old.alone().unwrap();
    new.job.overwrite = true;
    new.meeting(0, || ControlFlow::Break(())).unwrap_err();
    old.options.resume = true;
    assert_eq!(old.alone().unwrap().0.written, 0);

    new.meeting(1, || ControlFlow::Break(())).unwrap_err();
    new.options.resume = true;
    let (report, warnings) = new.alone().unwrap();
    assert!((1..24).contains(&report.written) && warnings.is_empty(), "{report:?}");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 24);
}

#[test]
fn a_second_run_joins_the_first_or_is_refused() {
    let folder = tempdir().unwrap();
    let [first, other] = [Filter::Ramp, Filter::Hann].map(|filter| Run::new(folder.path(), filter));
    let twin = first.clone();
    let meanwhile = move || {
        assert_eq!(other.alone().unwrap_err().kind(), ErrorKind::Protected);
        assert_eq!(twin.alone().unwrap().0.written, 24);
        ControlFlow::Continue(())
    };
    assert_eq!(first.meeting(2, meanwhile).unwrap().1, []);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 24);
}

#[test]
fn a_shard_with_other_parameters_is_refused_though_no_slice_is_there_yet() {
    let folder = tempdir().unwrap();
    let mut second = Run::new(folder.path(), Filter::Hann).shard(1);
    second.job.overwrite = true;
    let meanwhile = move || {
        assert!(refusal(second.alone()).contains("another run is writing it"));
        ControlFlow::Continue(())
    };
    let first = Run::new(folder.path(), Filter::Ramp).shard(0);
    assert_eq!(first.meeting(0, meanwhile).unwrap().0.written, 12);
}

#[test]
fn no_slice_is_made_of_a_scan_that_has_changed_during_the_run() {
    let folder = tempdir().unwrap();
    let [path, slices] = ["scan.npy", "slices/"].map(|name| folder.path().join(name));
    let frames = phantom_scan(&Geometry::half_turn(32, 40), 200);
    ndarray_npy::write_npy(&path, &frames).unwrap();
    let scan = Scan::open(&path).unwrap();
    let rewrite = move || {
        let file = File::options().write(true).open(path).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        ndarray_npy::WriteNpyExt::write_npy(&(f32::NAN * frames), file).unwrap();
        ControlFlow::Continue(())
    };
    let job = Job::new(JobOptions::default()).with_device(&cpu());
    let job = job.with_observer(Once(2, Mutex::new(Some(Box::new(rewrite)))));
    let options = Run::new(&slices, Filter::Ramp).options;
    assert!(refusal(reconstruct(&job, scan, &options, &slices)).contains("has changed"));
    let written = Scan::open(&slices).unwrap().projections;
    let values = written.samples(0..written.shape()[0], 0..32).unwrap().into_f32();
    assert!(values.outer_iter().all(|slice| slice.iter().any(|&value| value != 0.0)));
}

#[test]
fn an_iterative_run_stops_between_two_iterations() {
    /// Stops the work at its fifth report, which has to come before any slice is done.
    struct Impatient(AtomicUsize);
    impl Observer for Impatient {
        fn progress(&self, _: &'static str, done: usize, _: usize) -> ControlFlow<()> {
            assert_eq!(done, 0);
            if self.0.fetch_add(1, Relaxed) < 4 {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        }
    }
    let folder = tempdir().unwrap();
    let scan = Scan::from_samples("scan", phantom_scan(&Geometry::half_turn(64, 40), 2)).unwrap();
    for (device, method) in
        devices().iter().flat_map(|device| [(device, Method::Sirt), (device, Method::Tv)])
    {
        let mut options = ReconOptions::default();
        options.pipeline.plan.method = method;
        options.pipeline.plan.iterations = Some(100_000);
        let job =
            Job::new(JobOptions::default()).with_device(device).with_observer(Impatient(0.into()));
        let outcome = reconstruct(&job, scan.clone(), &options, folder.path().join("v.npy"));
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Stopped);
    }
}

#[test]
fn a_run_does_not_report_slices_that_have_gone() {
    let folder = tempdir().unwrap();
    let first = SliceFolder::slice_path(folder.path(), 0);
    let remove = move || {
        fs::remove_file(first).unwrap();
        ControlFlow::Continue(())
    };
    assert!(
        refusal(Run::new(folder.path(), Filter::Ramp).meeting(4, remove)).ends_with("its slice 0")
    );
}
