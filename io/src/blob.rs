//! Reads any part of a browser's file, which only a worker may do without waiting.

use std::io::{self, Read, Seek, SeekFrom};
use std::sync::{Arc, OnceLock};

use web_sys::js_sys::Uint8Array;
use web_sys::{Blob, FileReaderSync};

/// Each request to the browser takes about a millisecond, so a lone file of up to this size is
/// kept in memory.
const KEPT_BYTES: u64 = 128 << 20;

#[derive(Clone)]
pub(crate) struct Handle {
    blob: Blob,
    kept: Arc<OnceLock<Vec<u8>>>,
    pub len: u64,
    position: u64,
}

impl Handle {
    pub fn new(blob: &Blob) -> Self {
        Self { blob: blob.clone(), kept: Arc::default(), len: blob.size() as u64, position: 0 }
    }

    /// Keeps the file in memory from now on, if it is small.
    pub fn keep(&self) -> io::Result<()> {
        if self.len <= KEPT_BYTES && self.kept.get().is_none() {
            let mut bytes = vec![0; self.len as usize];
            self.read_at(0, &mut bytes)?;
            self.kept.get_or_init(|| bytes);
        }
        Ok(())
    }

    pub fn read_at(&self, start: u64, bytes: &mut [u8]) -> io::Result<()> {
        let end = start
            .checked_add(bytes.len() as u64)
            .filter(|&end| end <= self.len)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        if let Some(kept) = self.kept.get() {
            bytes.copy_from_slice(&kept[start as usize..end as usize]);
            return Ok(());
        }
        let part = self.blob.slice_with_f64_and_f64(start as f64, end as f64);
        let buffer = part.and_then(|part| FileReaderSync::new()?.read_as_array_buffer(&part));
        let read = buffer
            .ok()
            .map(|bytes| Uint8Array::new(&bytes))
            .filter(|array| array.length() as usize == bytes.len());
        read.ok_or_else(|| io::Error::other("the browser cannot read it; it may have changed"))?
            .copy_to(bytes);
        Ok(())
    }
}

impl Read for Handle {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let count = self.len.saturating_sub(self.position).min(bytes.len() as u64) as usize;
        if count > 0 {
            self.read_at(self.position, &mut bytes[..count])?;
        }
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Handle {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(step) => self.len.checked_add_signed(step),
            SeekFrom::Current(step) => self.position.checked_add_signed(step),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
