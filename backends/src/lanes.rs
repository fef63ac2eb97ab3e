//! Cuts a long copy into lanes, each with a thread. One core cannot keep the memory or the bus busy.

use std::sync::{LazyLock, Mutex};
use std::thread::Builder;

use crate::{Result, lock};

static CORES: LazyLock<usize> =
    LazyLock::new(|| std::thread::available_parallelism().map_or(1, usize::from));

/// The bytes of each of up to `most` lanes, if there are at least `least` for two. They are whole pages.
pub(crate) fn bytes_of_each(len: usize, least: usize, most: usize) -> Option<usize> {
    let lanes = most.min(len / least).min(*CORES);
    (lanes > 1).then(|| len.div_ceil(lanes).next_multiple_of(4096))
}

/// Does the work of each lane, by its number. Where the system refuses a thread, the others do its lane.
pub(crate) fn run<L: Send>(
    lanes: impl Iterator<Item = L>,
    work: impl Fn(usize, L) -> Result<()> + Sync,
) -> Result<()> {
    run_on(Builder::new, lanes, work)
}

fn run_on<L: Send>(
    thread: fn() -> Builder,
    lanes: impl Iterator<Item = L>,
    work: impl Fn(usize, L) -> Result<()> + Sync,
) -> Result<()> {
    let lanes = Vec::from_iter(lanes.enumerate());
    let helpers = 1..lanes.len();
    let waiting = Mutex::new(lanes.into_iter());
    let serve = || {
        std::iter::from_fn(|| lock(&waiting).next())
            .try_for_each(|(number, lane)| work(number, lane))
    };
    std::thread::scope(|scope| {
        let threads =
            Vec::from_iter(helpers.map_while(|_| thread().spawn_scoped(scope, serve).ok()));
        serve()?;
        threads.into_iter().try_for_each(|thread| {
            thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_lane_is_done_once_even_if_no_thread_starts() {
        let refused = || Builder::new().stack_size(usize::MAX / 4);
        assert!(refused().spawn(|| ()).is_err());
        for thread in [Builder::new, refused] {
            let mut sums = [10; 5];
            let add = |number, sum: &mut usize| {
                *sum += number + 1;
                Ok(())
            };
            run_on(thread, sums.iter_mut(), add).unwrap();
            assert_eq!(sums, [11, 12, 13, 14, 15]);
        }
    }
}
