//! A picture's features on the host, in the order that they were found in.

use cubelens_backends::{Device, HostBuffer};

use super::LENGTH;
use crate::Result;

/// A keypoint in its octave's pixels, with its direction in turns from +x toward the top.
#[derive(Clone, Copy, Debug)]
pub struct Found {
    pub octave: usize,
    pub x: f32,
    pub y: f32,
    pub sigma: f32,
    pub turns: f32,
    pub response: f32,
}

/// It keeps its memory from one picture to the next.
pub struct Harvest {
    device: Device,
    found: Vec<Found>,
    /// Downloads land here. Those past the length of `found` are spare.
    descriptors: HostBuffer<[u8; LENGTH]>,
}

impl Harvest {
    pub fn new(device: &crate::Device) -> Result<Self> {
        let descriptors = HostBuffer::new(&device.raw, 0)?;
        Ok(Self { device: device.raw.clone(), found: Vec::new(), descriptors })
    }

    pub fn found(&self) -> &[Found] {
        &self.found
    }

    pub fn descriptors(&self) -> &[[u8; LENGTH]] {
        &self.descriptors[..self.found.len()]
    }

    pub fn clear(&mut self) {
        self.found.clear();
    }

    /// Adds keypoints, and gives the room for their descriptors.
    pub fn extend(
        &mut self,
        found: impl ExactSizeIterator<Item = Found>,
    ) -> Result<&mut [[u8; LENGTH]]> {
        let (first, end) = (self.found.len(), self.found.len() + found.len());
        if end > self.descriptors.len() {
            let mut grown = HostBuffer::new(&self.device, end / 2 * 3 + 1)?;
            grown[..first].copy_from_slice(self.descriptors());
            self.descriptors = grown;
        }
        self.found.extend(found);
        Ok(&mut self.descriptors[first..end])
    }

    /// Of the features from `first` on, keeps those that `keep` accepts, as it leaves them.
    pub fn retain_from(&mut self, first: usize, mut keep: impl FnMut(&mut Found) -> bool) {
        for index in (first..self.found.len()).rev() {
            if !keep(&mut self.found[index]) {
                self.found.swap_remove(index);
                self.descriptors[index] = self.descriptors[self.found.len()];
            }
        }
    }
}
