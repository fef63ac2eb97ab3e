//! The levels of a volume's pyramid, and the means that make each from the one before.

use rayon::prelude::*;

use super::BLOCK;

/// Levels are added while a side is longer.
const COARSEST: usize = 256;
/// A chunk's slices, which wait in memory until the last has come, and its side.
pub(super) const CHUNK: [usize; 2] = [8, 512];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Level {
    pub shape: [usize; 3],
    /// The volume's voxels along each axis of one of its own.
    pub factors: [usize; 3],
}

impl Level {
    /// No chunk reaches into a second block.
    pub fn chunk(&self) -> [usize; 3] {
        let [depth, height, width] = self.shape;
        [
            CHUNK[0].min(BLOCK / self.factors[0]).min(depth),
            CHUNK[1].min(height),
            CHUNK[1].min(width),
        ]
    }

    /// The slices that are compressed together. The finest level's are two chunks deep, since one
    /// would leave many cores idle.
    pub fn held(&self) -> usize {
        (self.chunk()[0] * if self.factors == [1; 3] { 2 } else { 1 }).min(self.shape[0])
    }

    /// No voxel reaches into a second block, so past that only the slices shrink.
    fn coarser(&self) -> Option<Self> {
        let halves = |axis: usize| self.shape[axis] > 1 && (axis > 0 || self.factors[0] < BLOCK);
        let step = |axis: usize| 1 + usize::from(halves(axis));
        (0..3).any(|axis| halves(axis) && self.shape[axis] > COARSEST).then(|| Self {
            shape: std::array::from_fn(|axis| self.shape[axis].div_ceil(step(axis))),
            factors: std::array::from_fn(|axis| self.factors[axis] * step(axis)),
        })
    }
}

pub(super) fn levels(shape: [usize; 3]) -> Vec<Level> {
    std::iter::successors(Some(Level { shape, factors: [1; 3] }), Level::coarser).collect()
}

/// A type that a volume is stored in.
pub(super) trait Voxel: bytemuck::Pod + Into<f32> + Send + Sync {
    fn nearest(value: f32) -> Self;
}

/// Adding this leaves a float no fraction, and so rounds it to even without a library call.
const ROUNDER: f32 = (1 << 23) as f32;

impl Voxel for u8 {
    fn nearest(value: f32) -> Self {
        (value + ROUNDER).to_bits() as Self
    }
}

impl Voxel for u16 {
    fn nearest(value: f32) -> Self {
        (value + ROUNDER).to_bits() as Self
    }
}

impl Voxel for f32 {
    fn nearest(value: f32) -> Self {
        value
    }
}

/// Fills whole slices of `coarse` from those of `fine`. At an odd side's end, a voxel has the mean of
/// what there is.
pub(super) fn shrink<T: Voxel>(fine: &Level, values: &[T], coarse: &Level, means: &mut [T]) {
    let [_, height, width] = fine.shape;
    let depth = values.len() / (height * width);
    let deep = coarse.factors[0] / fine.factors[0];
    means.par_chunks_mut(coarse.shape[2]).enumerate().with_min_len(16).for_each(
        |(number, line)| {
            let z = number / coarse.shape[1] * deep;
            let y = number % coarse.shape[1] * 2;
            let row = |z: usize, y: usize| {
                &values[(z.min(depth - 1) * height + y.min(height - 1)) * width..][..width]
            };
            let [a, b, c, d] =
                [row(z, y), row(z, y + 1), row(z + deep - 1, y), row(z + deep - 1, y + 1)];
            let column =
                |x: usize| 0.125 * ((a[x].into() + b[x].into()) + (c[x].into() + d[x].into()));
            for (pair, mean) in line[..width / 2].iter_mut().enumerate() {
                *mean = T::nearest(column(2 * pair) + column(2 * pair + 1));
            }
            if width % 2 == 1 {
                line[width / 2] = T::nearest(2.0 * column(width - 1));
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_owns_its_chunks_at_every_level() {
        for shape in [
            [1, 2560, 2560],
            [136, 272, 272],
            [40_000, 300, 9],
            [3000, 40_000, 40_000],
            [7, 1, 600],
        ] {
            let levels = levels(shape);
            for level in &levels {
                let spanned = level.chunk()[0] * level.factors[0];
                assert!(BLOCK.is_multiple_of(spanned) || shape[0] <= BLOCK, "{level:?}");
            }
            let [depth, height, width] = levels[levels.len() - 1].shape;
            assert!(
                height.max(width) <= COARSEST && depth <= COARSEST.max(shape[0].div_ceil(BLOCK))
            );
        }
    }
}
