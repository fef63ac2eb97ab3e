//! Copies between the host and a card.
//!
//! The driver takes ordinary memory through a page-locked buffer of its own, on one core. So a long
//! transfer of that is cut into lanes, each with a thread and two such buffers.

use std::sync::{Arc, Mutex};

use cudarc::driver::{CudaContext, CudaStream, result, sys};

use super::{CallersContext, Pinned, failed};
use crate::{Result, lanes, lock};

/// Two of them stay in a core's cache.
const PIECE: usize = 1 << 20;
const LANES: usize = 8;
/// From this length on, twice as many repay the start of their threads.
const LONG: usize = 128 << 20;

/// While the bus moves one half of its staging memory, the host copies the other.
struct Lane {
    stream: Arc<CudaStream>,
    staging: Pinned,
}

pub(super) struct Transfers {
    context: Arc<CudaContext>,
    /// One stream for each direction, so that an upload and a download can overlap.
    uploads: Arc<CudaStream>,
    downloads: Arc<CudaStream>,
    idle: Mutex<Vec<Lane>>,
}

impl Transfers {
    pub fn new(context: &Arc<CudaContext>) -> Result<Self> {
        Ok(Self {
            context: context.clone(),
            uploads: context.new_stream().map_err(failed)?,
            downloads: context.new_stream().map_err(failed)?,
            idle: Mutex::default(),
        })
    }

    /// `address` is that of a buffer at least as long as `bytes`, which no launch still uses.
    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        let _caller = CallersContext::save();
        let Some(len) = self.lane_bytes(bytes)? else {
            // SAFETY: the buffer is as required above. The wait ends the copy before the borrow does.
            unsafe { result::memcpy_htod_async(address, bytes, self.uploads.cu_stream()) }
                .map_err(failed)?;
            return finish(&self.uploads, bytes.len());
        };
        lanes::run(bytes.chunks(len), |number, bytes| {
            self.in_lane(|lane| lane.write(address + (number * len) as u64, bytes))
        })
    }

    /// As [`write`](Self::write), but launches may still be reading.
    pub fn read(&self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let _caller = CallersContext::save();
        let Some(len) = self.lane_bytes(bytes)? else {
            // SAFETY: as in `write`.
            unsafe { result::memcpy_dtoh_async(bytes, address, self.downloads.cu_stream()) }
                .map_err(failed)?;
            return finish(&self.downloads, bytes.len());
        };
        lanes::run(bytes.chunks_mut(len), |number, bytes| {
            self.in_lane(|lane| lane.read(address + (number * len) as u64, bytes))
        })
    }

    fn lane_bytes(&self, bytes: &[u8]) -> Result<Option<usize>> {
        self.context.bind_to_thread().map_err(failed)?;
        let is_pageable = |_: &usize| {
            // SAFETY: the driver only looks the address up, and fails unless it is page-locked.
            unsafe { sys::cuMemHostGetFlags(&mut 0, bytes.as_ptr().cast_mut().cast()) }
                .result()
                .is_err()
        };
        let most = if bytes.len() < LONG { LANES } else { 2 * LANES };
        Ok(lanes::bytes_of_each(bytes.len(), 2 * PIECE, most).filter(is_pageable))
    }

    fn in_lane(&self, work: impl FnOnce(&mut Lane) -> Result<()>) -> Result<()> {
        self.context.bind_to_thread().map_err(failed)?;
        let idle = lock(&self.idle).pop();
        let mut lane = match idle {
            Some(lane) => lane,
            None => Lane {
                stream: self.context.new_stream().map_err(failed)?,
                staging: Pinned::new(self.context.clone(), 2 * PIECE)?,
            },
        };
        let outcome = work(&mut lane).and(lane.stream.synchronize().map_err(failed));
        lock(&self.idle).push(lane);
        outcome
    }
}

impl Lane {
    fn write(&mut self, address: u64, bytes: &[u8]) -> Result<()> {
        for (index, piece) in bytes.chunks(PIECE).enumerate() {
            let half = &mut self.staging.memory[index % 2 * PIECE..][..piece.len()];
            half.copy_from_slice(piece);
            self.stream.synchronize().map_err(failed)?;
            let target = address + (index * PIECE) as u64;
            // SAFETY: the target is within the buffer. A wait comes before this half is filled again.
            unsafe { result::memcpy_htod_async(target, half, self.stream.cu_stream()) }
                .map_err(failed)?;
        }
        Ok(())
    }

    fn read(&mut self, address: u64, bytes: &mut [u8]) -> Result<()> {
        let len = bytes.len();
        let request = |lane: &mut Self, index: usize| {
            let size = len.saturating_sub(index * PIECE).min(PIECE);
            let half = &mut lane.staging.memory[index % 2 * PIECE..][..size];
            let source = address + (index * PIECE) as u64;
            match size {
                0 => Ok(()),
                // SAFETY: the source is within the buffer. A wait comes before this half is read.
                _ => unsafe { result::memcpy_dtoh_async(half, source, lane.stream.cu_stream()) },
            }
        };
        request(self, 0).map_err(failed)?;
        for (index, piece) in bytes.chunks_mut(PIECE).enumerate() {
            self.stream.synchronize().map_err(failed)?;
            request(self, index + 1).map_err(failed)?;
            piece.copy_from_slice(&self.staging.memory[index % 2 * PIECE..][..piece.len()]);
        }
        Ok(())
    }
}

/// Waits for a copy. A long one sleeps, and leaves its core to whoever reads and writes the files.
fn finish(stream: &CudaStream, bytes: usize) -> Result<()> {
    let sleeps = (bytes > 32 << 20).then_some(sys::CUevent_flags::CU_EVENT_BLOCKING_SYNC);
    let waited = sleeps.map_or(Ok(()), |flag| stream.record_event(Some(flag))?.synchronize());
    waited.and(stream.synchronize()).map_err(failed)
}
