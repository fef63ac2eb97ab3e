//! A picture's features on the host.

use bytemuck::{Pod, Zeroable};
use cubelens_backends::{Device, HostBuffer};
use ndarray::Array2;

use super::{Features, Keypoint, LENGTH, Options};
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

impl OctaveKeypoint {
    /// In the pixels of the picture, which may have been doubled for the first octave.
    pub fn in_picture(&self, is_doubled: bool) -> Keypoint {
        // Doubling keeps the picture's edges in place, so its first pixel is a quarter before ours.
        let (unit, origin) = if is_doubled { (0.5, -0.25) } else { (1.0, 0.0) };
        let scale = unit * (1u32 << self.octave) as f32;
        let turns = 1.0 - self.turns;
        Keypoint {
            x: origin + scale * self.x,
            y: origin + scale * self.y,
            sigma: scale * self.sigma,
            angle: std::f32::consts::TAU * if turns < 1.0 { turns } else { turns - 1.0 },
            response: self.response,
        }
    }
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
    found: Vec<(Keypoint, usize)>,
}

impl FeatureBuffer {
    pub fn new(device: &crate::Device) -> Result<Self> {
        let words = HostBuffer::new(&device.raw, 0)?;
        Ok(Self { device: device.raw.clone(), words, used: 0, found: Vec::new() })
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

    /// Keeps the features of the batch that has been written that `place` gives a keypoint for.
    pub fn keep(&mut self, place: impl Fn(OctaveKeypoint) -> Option<Keypoint>) {
        let count = self.words[self.used] as usize;
        let first = self.used + COUNTS;
        let end = first + count * KEYPOINT_WORDS;
        let keypoints: &[OctaveKeypoint] = bytemuck::cast_slice(&self.words[first..end]);
        let all = keypoints.iter().zip((end..).step_by(DESCRIPTOR_WORDS));
        self.found.extend(all.filter_map(|(&found, start)| Some((place(found)?, start))));
        self.used += batch_len(count);
    }

    /// The features that the options ask for, in a total order. A GPU leaves each tile's nearly so,
    /// which makes that a merge of a few runs.
    pub fn select(&mut self, options: &Options) -> Features {
        let found = &mut self.found;
        // No field is negative, so the bits order as the values do.
        let rest = |keypoint: &Keypoint| {
            [keypoint.y, keypoint.x, keypoint.sigma, keypoint.angle].map(f32::to_bits)
        };
        found.sort_by(|(a, _), (b, _)| {
            b.response.total_cmp(&a.response).then_with(|| rest(a).cmp(&rest(b)))
        });
        // Two extrema may have moved to one place.
        found.dedup_by_key(|feature| feature.0);
        if let Some(mask) = &options.mask {
            found.retain(|(keypoint, _)| {
                mask[(keypoint.y.round() as usize, keypoint.x.round() as usize)]
            });
        }
        found.truncate(options.max_features.unwrap_or(usize::MAX));
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        let rows = Vec::from_iter(found.iter().map(|&(_, start)| {
            *bytes[4 * start..].first_chunk::<LENGTH>().expect("its batch is whole")
        }));
        Features {
            keypoints: found.iter().map(|feature| feature.0).collect(),
            descriptors: Array2::from_shape_vec((rows.len(), LENGTH), rows.into_flattened())
                .expect("it is sized so"),
        }
    }
}
