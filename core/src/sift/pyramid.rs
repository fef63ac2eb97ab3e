//! The sizes and the blurs of the Gaussian pyramid, as plain data.
//!
//! Each level is blurred from the one before, and no launch may read and write one buffer, so the
//! even levels of all octaves lie in one buffer and the odd levels in another.

use super::{CELL_SIGMAS, MARGIN};
use crate::blur::gaussian_taps;
use crate::separable::Taps;
use crate::{Border, Result};

/// The blur of each octave's first level.
pub const SIGMA: f64 = 1.6;
/// The blur that a picture is taken to have already.
const ASSUMED_SIGMA: f64 = 0.5;

#[derive(Clone, Copy, Debug)]
pub struct Octave {
    pub height: usize,
    pub width: usize,
    /// Where its levels begin in either buffer.
    pub start: usize,
}

impl Octave {
    pub fn pixels(&self) -> usize {
        self.height * self.width
    }

    /// Where a level begins in the buffer `level % 2`.
    pub fn offset(&self, level: usize) -> usize {
        self.start + level / 2 * self.pixels()
    }
}

/// What a pyramid is built from.
#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    Picture,
    Doubled,
    /// A first level, which has its blur already.
    Level,
}

impl Source {
    /// The first octave's pixels for each of the source's, along an axis.
    pub fn zoom(self) -> usize {
        if self == Self::Doubled { 2 } else { 1 }
    }
}

pub struct Pyramid {
    /// The source's height and width.
    pub shape: (usize, usize),
    pub source: Source,
    pub layers: usize,
    pub octaves: Vec<Octave>,
    /// The length of either buffer.
    pub len: usize,
    /// The shape of the octave after the last, if its first level is wanted.
    pub rest: Option<(usize, usize)>,
}

impl Pyramid {
    pub fn new(shape: (usize, usize), source: Source, layers: usize, most_octaves: usize) -> Self {
        let (mut height, mut width) = (shape.0 * source.zoom(), shape.1 * source.zoom());
        let mut octaves = Vec::new();
        let mut len = 0usize;
        while height.min(width) > 2 * MARGIN && octaves.len() < most_octaves {
            octaves.push(Octave { height, width, start: len });
            len = len.saturating_add(
                (layers + 3).div_ceil(2).saturating_mul(height.saturating_mul(width)),
            );
            (height, width) = (height / 2, width / 2);
        }
        Self { shape, source, layers, octaves, len, rest: None }
    }

    /// The levels of an octave: extrema need a difference above and below each layer.
    pub fn levels(&self) -> usize {
        self.layers + 3
    }

    fn sigma(&self, level: f64) -> f64 {
        SIGMA * (level / self.layers as f64).exp2()
    }

    /// What makes a level from the one before it, or the very first from the source.
    fn taps(&self, level: usize) -> Vec<f64> {
        let before = match level {
            0 if self.source == Source::Level => return vec![1.0],
            0 => ASSUMED_SIGMA * self.source.zoom() as f64,
            _ => self.sigma(level as f64 - 1.0),
        };
        // With one layer, the widest blur is cut near 3σ, to the taps that one launch takes.
        let taps = gaussian_taps((self.sigma(level as f64).powi(2) - before * before).sqrt());
        let cut = taps.len().saturating_sub(crate::separable::MAX_TAPS) / 2;
        let kept = &taps[cut..taps.len() - cut];
        kept.iter().map(|tap| tap / kept.iter().sum::<f64>()).collect()
    }

    /// The blur that makes a level, down and across.
    pub fn blur(&self, octave: &Octave, level: usize) -> Result<[Taps; 2]> {
        let taps = self.taps(level);
        Ok([
            Taps::new(&taps, octave.height, Border::Mirror)?,
            Taps::new(&taps, octave.width, Border::Mirror)?,
        ])
    }

    /// What makes a level from the first, without the taps past `reach` or too small to matter.
    pub fn taps_from_first(&self, level: usize, reach: usize) -> Vec<f64> {
        let convolve = |first: Vec<f64>, second: Vec<f64>| {
            let mut product = vec![0.0; first.len() + second.len() - 1];
            for (start, a) in first.iter().enumerate() {
                product[start..].iter_mut().zip(&second).for_each(|(sum, b)| *sum += a * b);
            }
            product
        };
        let taps = (1..=level).map(|level| self.taps(level)).fold(vec![1.0], convolve);
        let faint = taps.iter().take_while(|&&tap| tap < 1e-7).count();
        let cut = faint.max((taps.len() / 2).saturating_sub(reach));
        taps[cut..taps.len() - cut].to_vec()
    }

    /// How far from a feature of the first `octaves` the source still matters, in pixels of the
    /// first octave.
    pub fn reach(&self, octaves: usize) -> usize {
        let blurred =
            |last: usize| (1..=last).map(|level| self.taps(level).len() / 2).sum::<usize>();
        let descriptor =
            2.5 * f64::from(CELL_SIGMAS) * 2f64.sqrt() * self.sigma(self.layers as f64 + 0.5);
        let within = (blurred(self.layers) + descriptor as usize).max(blurred(self.levels() - 1));
        let last = 1 << (octaves - 1);
        2 + self.taps(0).len() / 2 + blurred(self.layers) * (last - 1) + (within + MARGIN) * last
    }
}
