//! Copies between the host and wgpu buffers, in pieces that bound the staging memory.

use cubecl::server::Handle;

use super::Driver;
use crate::{Error, Result};

const PIECE: usize = 64 << 20;
const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

impl Driver {
    pub fn write(&self, handle: &Handle, bytes: &[u8]) -> Result<()> {
        let (buffer, start) = self.flushed_buffer(handle)?;
        let (words, rest) = bytes.split_at(bytes.len() / WORD * WORD);
        for (index, piece) in words.chunks(PIECE).enumerate() {
            if index > 0 {
                self.wait()?;
            }
            self.queue.write_buffer(&buffer, start + (index * PIECE) as u64, piece);
            self.queue.submit([]);
        }
        if !rest.is_empty() {
            let mut word = [0; WORD];
            word[..rest.len()].copy_from_slice(rest);
            self.queue.write_buffer(&buffer, start + words.len() as u64, &word);
        }
        self.check_faults()
    }

    pub async fn read(&self, handle: &Handle, bytes: &mut [u8]) -> Result<()> {
        let (buffer, start) = self.flushed_buffer(handle)?;
        let staging = self.device.create_buffer(&wgpu::BufferDescriptor {
            label: Some("download"),
            size: bytes.len().min(PIECE).next_multiple_of(WORD) as u64,
            usage: wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        for (index, piece) in bytes.chunks_mut(PIECE).enumerate() {
            let size = piece.len().next_multiple_of(WORD) as u64;
            let mut encoder = self.device.create_command_encoder(&Default::default());
            encoder.copy_buffer_to_buffer(
                &buffer,
                start + (index * PIECE) as u64,
                &staging,
                0,
                size,
            );
            self.queue.submit([encoder.finish()]);

            let (sender, receiver) = futures_channel::oneshot::channel();
            staging.map_async(wgpu::MapMode::Read, ..size, |result| drop(sender.send(result)));
            self.wait()?;
            let mapped = receiver.await;
            self.check_faults()?;
            mapped.map_err(Error::failed)?.map_err(Error::failed)?;
            piece.copy_from_slice(&staging.get_mapped_range(..size)[..piece.len()]);
            staging.unmap();
        }
        staging.destroy();
        Ok(())
    }

    /// Our own commands would overtake the launches that CubeCL has not submitted yet.
    fn flushed_buffer(&self, handle: &Handle) -> Result<(wgpu::Buffer, u64)> {
        self.client.flush().map_err(Error::failed)?;
        self.check_faults()?;
        let resource = self.client.get_resource(handle.clone()).map_err(Error::failed)?;
        Ok((resource.resource().buffer.clone(), resource.resource().offset))
    }

    /// Waits for the queue. In a browser this returns at once, and callbacks come by themselves.
    fn wait(&self) -> Result<()> {
        self.device.poll(wgpu::PollType::wait_indefinitely()).map(drop).map_err(Error::failed)
    }
}
