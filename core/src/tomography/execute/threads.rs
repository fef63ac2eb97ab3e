//! A conveyor that overlaps reading, uploading, computing, downloading and writing, each on threads of its own.
//!
//! Memory goes round in two rings, so a stage that runs ahead soon has to wait. A thread that fails
//! drops its channels, which ends all the others.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};

use cubelens_backends::Readback;
use pollster::block_on;

use super::batches::ViewBatches;
use super::conveyor::{self, Conveyor, Progress};
use super::reader::Reader;
use super::stages::Stages;
use super::staging::{Finished, Loaded, SliceMemory, Staged, ViewMemory, Write};
use crate::{Device, Error, Result};

/// Passes on what `work` makes of each item, until either side has gone.
fn relay<A, B>(
    from: impl IntoIterator<Item = A>,
    to: Sender<B>,
    mut work: impl FnMut(A) -> Result<B>,
) -> Result<()> {
    for item in from {
        if to.send(work(item)?).is_err() {
            break;
        }
    }
    Ok(())
}

/// A channel that holds the right to allocate `count` times.
fn ring<T>(count: usize) -> (Sender<Option<T>>, Receiver<Option<T>>) {
    let (sender, receiver) = channel();
    (0..count).for_each(|_| drop(sender.send(None)));
    (sender, receiver)
}

/// Where slices go.
pub enum Outlet<'a> {
    /// With one, slices come in order. With more, each has a thread and takes any batch.
    Writers(Vec<Box<Write<'a>>>),
    /// The bytes of all of them, which are downloaded straight to their places.
    Array(&'a mut [u8]),
}

/// The ends of the channels that the kernels' thread has. Once that thread has waited for the device, a
/// transfer need not wait for later launches.
struct Threaded<'a> {
    device: &'a Device,
    uploaded: Receiver<Loaded>,
    free_views: Sender<Option<ViewMemory>>,
    free_slices: &'a Receiver<Option<SliceMemory>>,
    to_download: Sender<Finished>,
    needs_twins: bool,
    written: &'a AtomicUsize,
}

impl Conveyor for Threaded<'_> {
    async fn load(&mut self) -> Result<Option<Loaded>> {
        Ok(self.uploaded.recv().ok())
    }

    fn release(&mut self, memory: ViewMemory) -> Result<()> {
        self.device.sync().map(|()| drop(self.free_views.send(Some(memory))))
    }

    fn reserve(&mut self, words: usize) -> Result<SliceMemory> {
        match self.free_slices.recv().map_err(|_| Error::Stopped)? {
            Some(memory) => Ok(memory),
            None if self.needs_twins => Staged::new(self.device, words, Readback::new),
            None => Staged::on_device(self.device, words),
        }
    }

    async fn deliver(&mut self, slices: Finished) -> Result<()> {
        self.device.sync().map(|()| drop(self.to_download.send(slices)))
    }

    fn delivered(&self) -> usize {
        self.written.load(Relaxed)
    }
}

/// Delivers a batch, and gives back its memory.
type Take<'a> = dyn FnMut(Finished) -> Result<SliceMemory> + 'a;

pub fn run(
    reader: &Reader,
    stages: &mut Stages,
    batches: ViewBatches,
    outlet: Outlet,
    progress: &mut Progress,
) -> Result<()> {
    let (free_views, spare_views) = ring(reader.layout.ring);
    let (free_slice, free_slices) = ring(reader.layout.ring);
    let (to_upload, uploads) = channel();
    let (to_compute, uploaded) = channel();
    let (to_download, downloads) = channel();
    let (to_write, downloaded) = channel();
    let written = &AtomicUsize::new(0);
    let has_failed = &AtomicBool::new(false);
    let downloaded = &Mutex::new(downloaded);
    let write = |take: &mut Take, free_slice: Sender<_>| {
        let batches = std::iter::from_fn(|| downloaded.lock().ok()?.recv().ok());
        let outcome = relay(batches, free_slice.clone(), |slices: Finished| {
            let count = slices.rows.len();
            let spare = take(slices)?;
            written.fetch_add(count, Relaxed);
            Ok(Some(spare))
        });
        if outcome.is_err() {
            // Another writer keeps the channels open, so the kernels' thread is woken and told.
            has_failed.store(true, Relaxed);
            drop(free_slice.send(None));
        }
        outcome
    };
    let needs_twins = matches!(outlet, Outlet::Writers(_));
    let slab_bytes = 4 * reader.layout.slab_batches * stages.slice_words();
    let compute = move || -> Result<()> {
        let mut report =
            |done| if has_failed.load(Relaxed) { Err(Error::Stopped) } else { progress(done) };
        let device = &reader.device;
        let mut ends = Threaded {
            device,
            uploaded,
            free_views,
            free_slices: &free_slices,
            to_download,
            needs_twins,
            written,
        };
        block_on(conveyor::run(device, stages, &mut ends, &mut report))?;
        drop(ends);
        free_slices.into_iter().try_for_each(|_| report(written.load(Relaxed)))
    };
    std::thread::scope(|scope| {
        let read = |(views, spare)| block_on(reader.read(views, spare));
        let mut threads = vec![
            scope.spawn(move || relay(batches.zip(spare_views), to_upload, read)),
            scope.spawn(|| relay(uploads, to_compute, Loaded::upload)),
            scope.spawn(|| {
                relay(downloads, to_write, |finished: Finished| block_on(finished.download()))
            }),
        ];
        match outlet {
            Outlet::Writers(writers) => {
                for mut writer in writers {
                    let free_slice = free_slice.clone();
                    let mut take = move |slices: Finished| slices.write(&mut *writer);
                    threads.push(scope.spawn(move || write(&mut take, free_slice)));
                }
            }
            Outlet::Array(mut rest) => {
                let free_slice = free_slice.clone();
                threads.push(scope.spawn(move || {
                    // This thread would idle while the first slab is read.
                    let first = rest.len().min(slab_bytes);
                    let fetched = cubelens_backends::fetch_pages(&mut rest[..first]);
                    let mut take = |slices: Finished| {
                        let place = rest.split_off_mut(..slices.wanted.len());
                        block_on(slices.download_into(place.expect("there is room for each slice")))
                    };
                    write(&mut take, free_slice).and(fetched.map_err(Error::from))
                }));
            }
        }
        drop(free_slice);
        let computed = compute();
        let outcomes = threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        outcomes.collect::<Result<()>>().and(computed)
    })
}
