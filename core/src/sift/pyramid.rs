//! The sizes and the blurs of the Gaussian pyramid, as plain data.
//!
//! Each level is blurred from the one before, and no launch may read and write one buffer, so the
//! even levels of all octaves lie in one buffer and the odd levels in another.

use super::{MARGIN, Options};
use crate::blur::gaussian_taps;
use crate::separable::Taps;
use crate::{Border, Device, Result};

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

pub struct Pyramid {
    /// The picture's height and width.
    pub shape: (usize, usize),
    pub doubles: bool,
    pub layers: usize,
    pub octaves: Vec<Octave>,
    /// The length of either buffer.
    pub len: usize,
}

impl Pyramid {
    pub fn new(device: &Device, shape: (usize, usize), options: &Options) -> Result<Self> {
        // This also keeps the products below from overflowing.
        device.check_floats(&[shape.0, shape.1])?;
        let zoom = if options.doubles { 2 } else { 1 };
        let (mut height, mut width) = (shape.0.saturating_mul(zoom), shape.1.saturating_mul(zoom));
        let (mut octaves, mut len) = (Vec::new(), 0usize);
        while height.min(width) > 2 * MARGIN && octaves.len() < options.octaves {
            octaves.push(Octave { height, width, start: len });
            len =
                len.saturating_add((options.layers + 3).div_ceil(2).saturating_mul(height * width));
            (height, width) = (height / 2, width / 2);
        }
        device.raw.check_room(&[4 * len as u64; 2])?;
        Ok(Self { shape, doubles: options.doubles, layers: options.layers, octaves, len })
    }

    /// The levels of an octave: extrema need a difference above and below each layer.
    pub fn levels(&self) -> usize {
        self.layers + 3
    }

    /// The blur that makes a level from the one before it, or the very first from the picture.
    pub fn blur(&self, octave: &Octave, level: usize) -> Result<[Taps; 2]> {
        let sigma = |level: usize| SIGMA * (level as f64 / self.layers as f64).exp2();
        let before = level
            .checked_sub(1)
            .map_or(ASSUMED_SIGMA * if self.doubles { 2.0 } else { 1.0 }, sigma);
        // With one layer, the widest blur is cut near 3σ, to the taps that one launch takes.
        let taps = gaussian_taps((sigma(level).powi(2) - before * before).sqrt());
        let cut = taps.len().saturating_sub(crate::separable::MAX_TAPS) / 2;
        let kept = &taps[cut..taps.len() - cut];
        let kept: Vec<f64> = kept.iter().map(|tap| tap / kept.iter().sum::<f64>()).collect();
        Ok([
            Taps::new(&kept, octave.height, Border::Mirror)?,
            Taps::new(&kept, octave.width, Border::Mirror)?,
        ])
    }
}
