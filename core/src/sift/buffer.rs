//! A picture's features on the host.

use bytemuck::{Pod, Zeroable};
use cubelens_backends::{Device, HostBuffer};

use super::LENGTH;
use crate::Result;

/// A keypoint in its octave's pixels, with its direction in turns from +x toward the top.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct OctaveKeypoint {
    pub x: f32,
    pub y: f32,
    pub sigma: f32,
    pub turns: f32,
    pub response: f32,
    pub octave: u32,
}

/// A tile's features come as one *batch* of words: the counts of its keypoints and of its places,
/// then each keypoint's [`OctaveKeypoint`], then each one's descriptor.
pub const COUNTS: usize = 2;
pub const KEYPOINT_WORDS: usize = size_of::<OctaveKeypoint>() / 4;
pub const DESCRIPTOR_WORDS: usize = LENGTH / 4;

/// The words of a batch of `count` features.
pub fn batch_len(count: usize) -> usize {
    COUNTS + count * (KEYPOINT_WORDS + DESCRIPTOR_WORDS)
}

/// Downloaded features. The buffer is reused for each picture.
pub struct FeatureBuffer {
    device: Device,
    /// Downloads land here, one batch after another.
    words: HostBuffer<u32>,
    used: usize,
    /// Each with the word at which its descriptor begins.
    found: Vec<(OctaveKeypoint, usize)>,
}

impl FeatureBuffer {
    pub fn new(device: &crate::Device) -> Result<Self> {
        let words = HostBuffer::new(&device.raw, 0)?;
        Ok(Self { device: device.raw.clone(), words, used: 0, found: Vec::new() })
    }

    /// Each keypoint, with its descriptor.
    pub fn features(&self) -> impl Iterator<Item = (&OctaveKeypoint, &[u8; LENGTH])> {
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
    pub fn keep(&mut self, mut accepts: impl FnMut(&mut OctaveKeypoint) -> bool) {
        let count = self.words[self.used] as usize;
        let first = self.used + COUNTS;
        let end = first + count * KEYPOINT_WORDS;
        let keypoints: &[OctaveKeypoint] = bytemuck::cast_slice(&self.words[first..end]);
        for (mut found, start) in keypoints.iter().copied().zip((end..).step_by(DESCRIPTOR_WORDS)) {
            if accepts(&mut found) {
                self.found.push((found, start));
            }
        }
        self.used += batch_len(count);
    }
}
