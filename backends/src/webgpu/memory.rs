//! A device's buffers, under the addresses by which kernels take them.

use std::sync::{Arc, Mutex};

use wgpu::BufferUsages as Usages;

use crate::relay::Span;
use crate::{Limits, lock};

/// Each buffer has so many addresses to itself.
const ROOM: u64 = Limits::ADDRESSABLE_BYTES;

#[derive(Debug, Default)]
pub(super) struct Table {
    buffers: Vec<Option<wgpu::Buffer>>,
    vacant: Vec<usize>,
    /// The bytes that were dropped since this was last cleared. Launches may still hold them.
    pub dropped: u64,
}

/// A buffer that is in the table until this is dropped.
#[derive(Debug)]
pub(crate) struct Memory {
    pub buffer: wgpu::Buffer,
    place: usize,
    table: Arc<Mutex<Table>>,
}

impl Table {
    /// The buffer that an array lies in, and where.
    pub fn find(&self, Span { address, bytes }: Span) -> (wgpu::Buffer, Span) {
        let buffer = self.buffers[(address / ROOM) as usize].clone();
        (buffer.expect("a launch has live buffers"), Span { address: address % ROOM, bytes })
    }
}

impl Memory {
    pub(super) fn new(device: &wgpu::Device, table: &Arc<Mutex<Table>>, bytes: u64) -> Self {
        let buffer = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: bytes,
            usage: Usages::STORAGE | Usages::COPY_SRC | Usages::COPY_DST,
            mapped_at_creation: false,
        });
        let Table { buffers, vacant, .. } = &mut *lock(table);
        let place = vacant.pop().unwrap_or(buffers.len());
        buffers.resize(buffers.len().max(place + 1), None);
        buffers[place] = Some(buffer.clone());
        Self { buffer, place, table: table.clone() }
    }

    pub fn address(&self) -> u64 {
        self.place as u64 * ROOM
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        let mut table = lock(&self.table);
        table.buffers[self.place] = None;
        table.vacant.push(self.place);
        table.dropped += self.buffer.size();
    }
}
