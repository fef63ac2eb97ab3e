//! A picture's features on the host.

use bytemuck::{Pod, Zeroable};
use cubelens_backends::{Device, HostBuffer};

use super::LENGTH;
use crate::Result;

/// A keypoint in its octave's pixels, with its direction in turns from +x toward the top.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Found {
    pub x: f32,
    pub y: f32,
    pub sigma: f32,
    pub turns: f32,
    pub response: f32,
    pub octave: u32,
}

/// A tile's features come as one *batch* of words: the counts of its keypoints and of its places,
/// then each keypoint's [`Found`], then each one's descriptor.
pub const COUNTS: usize = 2;
pub const FOUND_WORDS: usize = size_of::<Found>() / 4;
pub const DESCRIPTOR_WORDS: usize = LENGTH / 4;

/// The words of a batch of `count` features.
pub fn batch_len(count: usize) -> usize {
    COUNTS + count * (FOUND_WORDS + DESCRIPTOR_WORDS)
}

/// It keeps its memory from one picture to the next.
pub struct Harvest {
    device: Device,
    /// Downloads land here, one batch after another.
    words: HostBuffer<u32>,
    used: usize,
    /// Each with the word at which its descriptor begins.
    found: Vec<(Found, usize)>,
}

impl Harvest {
    pub fn new(device: &crate::Device) -> Result<Self> {
        let (device, found) = (device.raw.clone(), Vec::new());
        Ok(Self { words: HostBuffer::new(&device, 0)?, device, used: 0, found })
    }

    /// Each keypoint, with its descriptor.
    pub fn features(&self) -> impl Iterator<Item = (&Found, &[u8; LENGTH])> {
        let words = &*self.words;
        self.found.iter().map(|(found, start)| {
            let bytes: &[u8] = bytemuck::cast_slice(&words[*start..]);
            (found, bytes.first_chunk().expect("its batch is whole"))
        })
    }

    pub fn clear(&mut self) {
        self.used = 0;
        self.found.clear();
    }

    /// Room for the next batch, of `count` features.
    pub fn next_batch(&mut self, count: usize) -> Result<&mut [u32]> {
        let end = self.used + batch_len(count);
        if end > self.words.len() {
            let mut grown = HostBuffer::new(&self.device, end / 2 * 3)?;
            grown[..self.used].copy_from_slice(&self.words[..self.used]);
            self.words = grown;
        }
        Ok(&mut self.words[self.used..end])
    }

    /// Of the batch that has been written, keeps the features that `accepts`, as it leaves them.
    pub fn keep(&mut self, mut accepts: impl FnMut(&mut Found) -> bool) {
        let (count, first) = (self.words[self.used] as usize, self.used + COUNTS);
        let end = first + count * FOUND_WORDS;
        let keypoints: &[Found] = bytemuck::cast_slice(&self.words[first..end]);
        for (mut found, start) in keypoints.iter().copied().zip((end..).step_by(DESCRIPTOR_WORDS)) {
            if accepts(&mut found) {
                self.found.push((found, start));
            }
        }
        self.used += batch_len(count);
    }
}
