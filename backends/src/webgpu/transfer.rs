//! Copies between the host and wgpu buffers, in pieces that bound the staging memory.
//!
//! Natively a long transfer is cut into lanes.

use std::collections::VecDeque;
use std::sync::Mutex;

use futures_channel::oneshot::{Receiver, channel};
use wgpu::{BufferUsages as Usages, MapMode};

use super::Driver;
#[cfg(native)]
use crate::lanes;
use crate::{Error, Result, lock};

const PIECE: usize = if cfg!(native) { 4 << 20 } else { 16 << 20 };
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;
const DOWNLOAD: Usages = Usages::MAP_READ.union(Usages::COPY_DST);
/// A lane's pieces under way at once, so that the bus moves one while the host copies another.
const UNDER_WAY: usize = 2;
#[cfg(native)]
const LANES: usize = 4;

/// Staging buffers that are not in use. Making one takes longer than filling it.
#[derive(Default)]
pub(super) struct Idle {
    downloads: Mutex<Vec<wgpu::Buffer>>,
    /// These are mapped.
    #[cfg(native)]
    uploads: Mutex<Vec<wgpu::Buffer>>,
}

/// A staging buffer that will be mapped once a copy is done.
struct Mapping {
    staging: wgpu::Buffer,
    submission: wgpu::SubmissionIndex,
    outcome: Receiver<Result<(), wgpu::BufferAsyncError>>,
}

/// A staging buffer that holds a whole download, and stays mapped until the next.
#[cfg(native)]
pub(crate) struct Readback {
    room: u64,
    len: usize,
    /// The first download makes the buffer, and one that fails loses it.
    mapped: Option<(wgpu::BufferView, wgpu::Buffer)>,
}

#[cfg(native)]
impl Readback {
    /// `room` is whole words.
    pub fn new(room: u64) -> Self {
        Self { room, len: 0, mapped: None }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        self.mapped.as_ref().map(|(view, _)| &view[..self.len])
    }
}

impl Driver {
    pub fn write(&self, buffer: &wgpu::Buffer, start: u64, bytes: &[u8]) -> Result<()> {
        self.runner.wake();
        let (words, rest) = bytes.split_at(bytes.len() / WORD * WORD);
        if !rest.is_empty() {
            let mut word = [0; WORD];
            word[..rest.len()].copy_from_slice(rest);
            self.queue.write_buffer(buffer, start + words.len() as u64, &word);
        }
        #[cfg(native)]
        if let Some(len) = lanes::bytes_of_each(words.len(), UNDER_WAY * PIECE, LANES) {
            return lanes::run(words.chunks(len), |number, lane| {
                pollster::block_on(self.write_lane(buffer, start + (number * len) as u64, lane))
            });
        }
        for (index, piece) in words.chunks(PIECE).enumerate() {
            self.queue.write_buffer(buffer, start + (index * PIECE) as u64, piece);
            self.queue.submit([]);
        }
        self.check_faults()
    }

    /// Unlike the queue's own writing, this allocates nothing once it has run.
    #[cfg(native)]
    async fn write_lane(&self, buffer: &wgpu::Buffer, start: u64, words: &[u8]) -> Result<()> {
        let mut requests = words.chunks(PIECE).enumerate().map(|(index, piece)| {
            let staging = self.staging(&self.idle.uploads, Usages::MAP_WRITE | Usages::COPY_SRC);
            self.check_faults()?;
            let size = piece.len() as u64;
            staging.get_mapped_range_mut(..size).copy_from_slice(piece);
            staging.unmap();
            let submission =
                self.copy((&staging, 0), (buffer, start + (index * PIECE) as u64), size);
            Ok(Self::map(staging, submission, MapMode::Write, PIECE as u64))
        });
        let mut under_way: VecDeque<Result<_>> = requests.by_ref().take(UNDER_WAY).collect();
        while let Some(mapping) = under_way.pop_front() {
            let staging = self.mapped(mapping?).await?;
            lock(&self.idle.uploads).push(staging);
            under_way.extend(requests.next());
        }
        Ok(())
    }

    pub async fn read(&self, buffer: &wgpu::Buffer, start: u64, bytes: &mut [u8]) -> Result<()> {
        #[cfg(native)]
        if let Some(len) = lanes::bytes_of_each(bytes.len(), UNDER_WAY * PIECE, LANES) {
            return lanes::run(bytes.chunks_mut(len), |number, lane| {
                pollster::block_on(self.read_lane(buffer, start + (number * len) as u64, lane))
            });
        }
        self.read_lane(buffer, start, bytes).await
    }

    #[cfg(native)]
    pub async fn read_mapped(
        &self,
        buffer: &wgpu::Buffer,
        start: u64,
        len: usize,
        target: &mut Readback,
    ) -> Result<()> {
        let size = len.max(1).next_multiple_of(WORD) as u64;
        assert!(size <= target.room, "a download exceeds its room");
        let staging = match target.mapped.take() {
            Some((view, staging)) => {
                drop(view);
                staging.unmap();
                staging
            }
            None => self.new_staging(target.room, DOWNLOAD),
        };
        let submission = self.copy((buffer, start), (&staging, 0), size);
        let staging = self.mapped(Self::map(staging, submission, MapMode::Read, size)).await?;
        target.mapped = Some((staging.get_mapped_range(..size), staging));
        target.len = len;
        Ok(())
    }

    async fn read_lane(&self, buffer: &wgpu::Buffer, start: u64, bytes: &mut [u8]) -> Result<()> {
        let mut requests = bytes.chunks_mut(PIECE).enumerate().map(|(index, piece)| {
            let size = piece.len().next_multiple_of(WORD) as u64;
            let staging = self.staging(&self.idle.downloads, DOWNLOAD);
            let submission =
                self.copy((buffer, start + (index * PIECE) as u64), (&staging, 0), size);
            (piece, size, Self::map(staging, submission, MapMode::Read, size))
        });
        let mut under_way: VecDeque<_> = requests.by_ref().take(UNDER_WAY).collect();
        while let Some((piece, size, mapping)) = under_way.pop_front() {
            let staging = self.mapped(mapping).await?;
            piece.copy_from_slice(&staging.get_mapped_range(..size)[..piece.len()]);
            staging.unmap();
            lock(&self.idle.downloads).push(staging);
            under_way.extend(requests.next());
        }
        Ok(())
    }

    fn staging(&self, idle: &Mutex<Vec<wgpu::Buffer>>, usage: Usages) -> wgpu::Buffer {
        let idle = lock(idle).pop();
        idle.unwrap_or_else(|| self.new_staging(PIECE as u64, usage))
    }

    fn new_staging(&self, size: u64, usage: Usages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("staging"),
            size,
            usage,
            mapped_at_creation: usage.contains(Usages::MAP_WRITE),
        })
    }

    /// From a place in one buffer to a place in another.
    fn copy(
        &self,
        from: (&wgpu::Buffer, u64),
        to: (&wgpu::Buffer, u64),
        size: u64,
    ) -> wgpu::SubmissionIndex {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        encoder.copy_buffer_to_buffer(from.0, from.1, to.0, to.1, size);
        self.queue.submit([encoder.finish()])
    }

    fn map(
        staging: wgpu::Buffer,
        submission: wgpu::SubmissionIndex,
        mode: MapMode,
        size: u64,
    ) -> Mapping {
        let (sender, outcome) = channel();
        staging.map_async(mode, ..size, |result| drop(sender.send(result)));
        Mapping { staging, submission, outcome }
    }

    async fn mapped(
        &self,
        Mapping { staging, submission, outcome }: Mapping,
    ) -> Result<wgpu::Buffer> {
        // In a browser this returns at once, and callbacks come by themselves.
        let until = wgpu::PollType::Wait { submission_index: Some(submission), timeout: None };
        self.device.poll(until).map_err(Error::failed)?;
        let outcome = outcome.await;
        self.check_faults()?;
        outcome.map_err(Error::failed)?.map_err(Error::failed)?;
        Ok(staging)
    }
}
