//! Overlaps reading, uploading, computing, downloading and writing, each on threads of its own.
//!
//! Memory goes round in two rings, so a stage that runs ahead soon has to wait. A thread that fails
//! drops its channels, which ends all the others.

use std::ops::ControlFlow;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};

use pollster::block_on;

use super::layout::Block;
use super::slots::{ChunkMemory, Finished, Loaded, Reader, Staged, Write};
use super::stages::Stages;
use crate::tomography::iterate::paced;
use crate::{Error, Result};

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
    /// With one, slices come in order. With more, each has a thread and takes any chunk.
    Writers(Vec<Box<Write<'a>>>),
    /// The bytes of all of them, which are downloaded straight to their places.
    Array(&'a mut [u8]),
}

/// Delivers a chunk, and gives back its memory.
type Take<'a> = dyn FnMut(Finished) -> Result<ChunkMemory> + 'a;

pub fn run(
    reader: &Reader,
    stages: &mut Stages,
    blocks: impl Iterator<Item = Block> + Send,
    outlet: Outlet,
    progress: &mut dyn FnMut(usize) -> ControlFlow<()>,
) -> Result<()> {
    let (free_block, free_blocks) = ring(reader.layout.ring);
    let (free_chunk, free_chunks) = ring(reader.layout.ring);
    let (to_upload, uploads) = channel();
    let (to_compute, uploaded) = channel();
    let (to_download, downloads) = channel();
    let (to_write, downloaded) = channel();
    let written = &AtomicUsize::new(0);
    let has_failed = &AtomicBool::new(false);
    let mut report = || match progress(written.load(Relaxed)) {
        ControlFlow::Continue(()) if !has_failed.load(Relaxed) => Ok(()),
        _ => Err(Error::Stopped),
    };
    let downloaded = &Mutex::new(downloaded);
    let write = |take: &mut Take, free_chunk: Sender<_>| {
        let chunks = std::iter::from_fn(|| downloaded.lock().ok()?.recv().ok());
        let outcome = relay(chunks, free_chunk.clone(), |chunk: Finished| {
            let count = chunk.rows.len();
            let spare = take(chunk)?;
            written.fetch_add(count, Relaxed);
            Ok(Some(spare))
        });
        if outcome.is_err() {
            // Another writer keeps the channels open, so the kernels' thread is woken and told.
            has_failed.store(true, Relaxed);
            drop(free_chunk.send(None));
        }
        outcome
    };
    let is_direct = matches!(outlet, Outlet::Array(_));
    let slab_bytes = 4 * reader.layout.chunks * stages.chunk_words();
    let compute = move || -> Result<()> {
        for loaded in uploaded {
            let chunks = stages.take(&loaded)?;
            // Once this thread has waited, a transfer need not wait for later launches.
            reader.device.sync()?;
            let Loaded { block, samples, .. } = loaded;
            drop(free_block.send(Some(samples)));
            for rows in chunks {
                let Ok(spare) = free_chunks.recv() else { return Ok(()) };
                report()?;
                let spare = match spare {
                    None if is_direct => {
                        Some(Staged::on_device(&reader.device, stages.chunk_words())?)
                    }
                    spare => spare,
                };
                let chunk = stages.reconstruct(
                    &block,
                    rows,
                    spare,
                    &mut paced(&reader.device, &mut report),
                )?;
                reader.device.sync()?;
                drop(to_download.send(chunk));
            }
            report()?;
        }
        drop(to_download);
        free_chunks.into_iter().try_for_each(|_| report())
    };
    std::thread::scope(|scope| {
        let mut threads = vec![
            scope.spawn(|| {
                relay(blocks.zip(free_blocks), to_upload, |(block, spare)| {
                    block_on(reader.read(block, spare))
                })
            }),
            scope.spawn(|| relay(uploads, to_compute, Loaded::upload)),
            scope.spawn(|| {
                relay(downloads, to_write, |finished: Finished| block_on(finished.download()))
            }),
        ];
        match outlet {
            Outlet::Writers(writers) => {
                for mut writer in writers {
                    let free_chunk = free_chunk.clone();
                    let mut take = move |chunk: Finished| chunk.write(&mut *writer);
                    threads.push(scope.spawn(move || write(&mut take, free_chunk)));
                }
            }
            Outlet::Array(mut rest) => {
                let free_chunk = free_chunk.clone();
                threads.push(scope.spawn(move || {
                    // This thread would idle while the first slab is read.
                    let first = rest.len().min(slab_bytes);
                    let fetched = cubelens_backends::fetch_pages(&mut rest[..first]);
                    let mut take = |chunk: Finished| {
                        let place = rest.split_off_mut(..chunk.wanted.len());
                        block_on(chunk.download_into(place.expect("there is room for each slice")))
                    };
                    write(&mut take, free_chunk).and(fetched.map_err(Error::from))
                }));
            }
        }
        drop(free_chunk);
        let computed = compute();
        let outcomes = threads
            .into_iter()
            .map(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        outcomes.collect::<Result<()>>().and(computed)
    })
}
