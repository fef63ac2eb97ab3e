//! Copies between the host and wgpu buffers, in pieces that bound the staging memory.

use std::collections::VecDeque;

use super::Driver;
use crate::{Error, Result, lock};

const PIECE: usize = 16 << 20;
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;
/// Pieces under way at once, so that the bus moves one while the host copies another.
const UNDER_WAY: usize = 2;

impl Driver {
    pub fn write(&self, buffer: &wgpu::Buffer, start: u64, bytes: &[u8]) -> Result<()> {
        let (words, rest) = bytes.split_at(bytes.len() / WORD * WORD);
        let mut submitted = VecDeque::new();
        for (index, piece) in words.chunks(PIECE).enumerate() {
            if submitted.len() == UNDER_WAY {
                self.wait(submitted.pop_front())?;
            }
            self.queue.write_buffer(buffer, start + (index * PIECE) as u64, piece);
            submitted.push_back(self.queue.submit([]));
        }
        if !rest.is_empty() {
            let mut word = [0; WORD];
            word[..rest.len()].copy_from_slice(rest);
            self.queue.write_buffer(buffer, start + words.len() as u64, &word);
        }
        self.check_faults()
    }

    pub async fn read(&self, buffer: &wgpu::Buffer, start: u64, bytes: &mut [u8]) -> Result<()> {
        let mut requests = bytes.chunks_mut(PIECE).enumerate().map(|(index, piece)| {
            let size = piece.len().next_multiple_of(WORD) as u64;
            let staging = self.staging();
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(
                buffer,
                start + (index * PIECE) as u64,
                &staging,
                0,
                size,
            );
            let submission = self.queue.submit([encoder.finish()]);
            let (sender, mapped) = futures_channel::oneshot::channel();
            staging.map_async(wgpu::MapMode::Read, ..size, |result| drop(sender.send(result)));
            (piece, size, staging, submission, mapped)
        });
        let mut under_way: VecDeque<_> = requests.by_ref().take(UNDER_WAY).collect();
        while let Some((piece, size, staging, submission, mapped)) = under_way.pop_front() {
            self.wait(Some(submission))?;
            let mapped = mapped.await;
            self.check_faults()?;
            mapped.map_err(Error::failed)?.map_err(Error::failed)?;
            piece.copy_from_slice(&staging.get_mapped_range(..size)[..piece.len()]);
            staging.unmap();
            lock(&self.idle_staging).push(staging);
            under_way.extend(requests.next());
        }
        Ok(())
    }

    fn staging(&self) -> wgpu::Buffer {
        let idle = lock(&self.idle_staging).pop();
        idle.unwrap_or_else(|| {
            self.device.create_buffer(&wgpu::BufferDescriptor {
                label: Some("download"),
                size: PIECE as u64,
                usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
                mapped_at_creation: false,
            })
        })
    }

    /// In a browser this returns at once, and callbacks come by themselves.
    fn wait(&self, submission_index: Option<wgpu::SubmissionIndex>) -> Result<()> {
        let until = wgpu::PollType::Wait { submission_index, timeout: None };
        self.device.poll(until).map(drop).map_err(Error::failed)
    }
}
