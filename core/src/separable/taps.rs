//! One axis of a separable convolution, as plain data.

use crate::{Border, Error, Result};

/// Result `i` of a line is the sum of `weights[t]` times sample `i + first + t`.
#[derive(Clone, Debug)]
pub struct Taps {
    pub weights: Vec<f64>,
    pub first: isize,
    /// Samples in a line.
    pub len: usize,
    pub border: Border,
}

impl Taps {
    /// Taps that reach the same sample from every position are added up, which leaves at most
    /// `2·len` of them.
    pub fn new(taps: &[f64], len: usize, border: Border) -> Result<Self> {
        if taps.is_empty() || taps.iter().any(|&tap| !(tap as f32).is_finite()) {
            return Err(Error::option("taps", "they must be finite, and at least one"));
        }
        let reach = len as isize - 1;
        let fold = |offset: isize| match border.period(len).map(|period| period as isize) {
            Some(period) => Some((offset + period / 2).rem_euclid(period) - period / 2),
            None if border == Border::Constant && offset.abs() > reach => None,
            None => Some(offset.clamp(-reach, reach)),
        };
        let origin = taps.len() as isize / 2;
        let folded =
            || taps.iter().zip(0..).filter_map(|(&tap, index)| Some((fold(origin - index)?, tap)));
        let (first, last) =
            folded().fold((0, 0), |(low, high), (at, _)| (at.min(low), at.max(high)));
        let mut weights = vec![0.0; (last - first + 1) as usize];
        folded().for_each(|(offset, tap)| weights[(offset - first) as usize] += tap);
        Ok(Self { weights, first, len, border })
    }

    /// The taps that change nothing, along a line of `len`.
    pub fn identity(len: usize) -> Self {
        Self { weights: vec![1.0], first: 0, len, border: Border::Nearest }
    }

    pub fn is_identity(&self) -> bool {
        self.weights == [1.0] && self.first == 0
    }

    pub fn floats(&self) -> Vec<f32> {
        self.weights.iter().map(|&weight| weight as f32).collect()
    }

    /// The sample at each of `count` positions, from the first that a tap reaches.
    pub fn sources(&self, count: usize) -> Vec<u32> {
        self.border.sources((self.first..).take(count), self.len)
    }

    /// The positions that the taps reach.
    pub fn extent(&self) -> usize {
        self.len + self.weights.len() - 1
    }
}
