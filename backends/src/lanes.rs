//! Cuts a long copy into lanes, each with a thread. One core cannot keep the memory or the bus busy.

use std::sync::LazyLock;

use crate::{Error, Result};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// The bytes of each of up to `most` lanes, if there are at least `least` for two. They are whole pages.
pub(crate) fn bytes_of_each(len: usize, least: usize, most: usize) -> Option<usize> {
    let lanes = most.min(len / least).min(*CORES);
    (lanes > 1).then(|| len.div_ceil(lanes).next_multiple_of(4096))
}

/// Does the work of each lane, by its number.
pub(crate) fn run<L: Send>(
    mut lanes: impl Iterator<Item = L>,
    work: impl Fn(usize, L) -> Result<()> + Sync,
) -> Result<()> {
    let own = lanes.next();
    std::thread::scope(|scope| {
        let work = &work;
        let start = |(lane, number)| {
            std::thread::Builder::new().spawn_scoped(scope, move || work(number, lane))
        };
        let threads = Vec::from_iter(lanes.zip(1..).map(start));
        own.map_or(Ok(()), |lane| work(0, lane))?;
        threads.into_iter().try_for_each(|thread| {
            let outcome = thread.map_err(Error::failed)?.join();
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })
}

/// Between slices of one length.
pub(crate) fn copy(from: &[u8], to: &mut [u8]) -> Result<()> {
    let len = bytes_of_each(from.len(), 4 << 20, 8).unwrap_or(usize::MAX);
    run(from.chunks(len).zip(to.chunks_mut(len)), |_, (from, to)| {
        to.copy_from_slice(from);
        Ok(())
    })
}

/// Has the system fetch the pages of new memory now, and not while it is first written.
pub fn fetch_pages(zeros: &mut [u8]) -> Result<()> {
    let len = bytes_of_each(zeros.len(), 8 << 20, 8).unwrap_or(usize::MAX);
    run(zeros.chunks_mut(len), |_, part| {
        part.iter_mut().step_by(4096).for_each(|byte| *std::hint::black_box(byte) = 0);
        Ok(())
    })
}
