//! How a picture whose pyramid is too large is cut up, as plain data.
//!
//! A pass searches [`OCTAVES`] octaves in overlapping tiles of one size, and puts together the
//! first level of the next octave, which is the next pass's picture. A pass whose whole pyramid
//! fits is the last.

use std::ops::Range;

use super::pyramid::{Pyramid, Source};
use super::{MARGIN, Options};

/// With more, the overlap would outgrow a small tile.
pub const OCTAVES: usize = 2;
/// Tiles start at multiples of this, so that halving keeps the same pixels in all of them.
pub const STEP: usize = 1 << OCTAVES;

/// Where a tile lies along one axis, in pixels of the pass's first octave.
#[derive(Clone, Debug, PartialEq)]
pub struct Cut {
    pub start: usize,
    /// The part that it answers for. Its neighbours' parts meet it exactly.
    pub core: Range<usize>,
}

pub struct Tiling {
    /// The pyramid of one tile.
    pub pyramid: Pyramid,
    /// Down, and across.
    pub cuts: [Vec<Cut>; 2],
}

impl Tiling {
    /// For buffers of at most `room` floats, or as near to that as the overlap allows.
    pub fn new(
        shape: (usize, usize),
        source: Source,
        octaves: usize,
        options: &Options,
        room: usize,
    ) -> Self {
        let whole = Pyramid::new(shape, source, options.layers, octaves);
        let (height, width) = (shape.0 * source.zoom(), shape.1 * source.zoom());
        if whole.len <= room {
            let cuts = [height, width].map(|len| vec![Cut { start: 0, core: 0..len }]);
            return Self { pyramid: whole, cuts };
        }
        let overlap = whole.reach(OCTAVES).next_multiple_of(STEP);
        let area = room / (whole.levels().div_ceil(2) * 5) * 4;
        let least = 3 * overlap + 2 * STEP;
        let (tile_height, down) = cut(height, area.isqrt().max(area / width).max(least), overlap);
        let (tile_width, across) = cut(width, (area / tile_height).max(least), overlap);
        let tile = (tile_height / source.zoom(), tile_width / source.zoom());
        let mut pyramid = Pyramid::new(tile, source, options.layers, octaves.min(OCTAVES));
        let goes_on = octaves > OCTAVES && height.min(width) / STEP > 2 * MARGIN;
        pyramid.rest = goes_on.then_some((tile_height / STEP, tile_width / STEP));
        Self { pyramid, cuts: [down, across] }
    }
}

/// The length of the fewest equal tiles of at most `most` that cover `len`, and their places.
fn cut(len: usize, most: usize, overlap: usize) -> (usize, Vec<Cut>) {
    if len <= most {
        return (len, vec![Cut { start: 0, core: 0..len }]);
    }
    let odd = len % STEP;
    let inner = len / STEP * STEP - 2 * overlap;
    let longest = (most - odd - 2 * overlap) / STEP * STEP;
    let stride = inner.div_ceil(inner.div_ceil(longest)).next_multiple_of(STEP);
    let tile = stride + 2 * overlap + odd;
    let count = inner.div_ceil(stride);
    let border = |index: usize| match index {
        0 => 0,
        _ if index == count => len,
        _ => index * stride + overlap,
    };
    let place = |index: usize| Cut {
        start: (index * stride).min(len - tile),
        core: border(index)..border(index + 1),
    };
    (tile, (0..count).map(place).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_cover_the_axis_and_keep_away_from_cut_edges() {
        for (len, most) in (1..700).flat_map(|len| [(len, 128), (len, 203)]) {
            let (tile, cuts) = cut(len, most, 40);
            assert!(tile <= most && cuts.iter().flat_map(|cut| cut.core.clone()).eq(0..len));
            for Cut { start, core } in cuts {
                assert!(start % STEP == 0 && start + tile <= len);
                assert!(start == 0 || core.start >= start + 40);
                assert!(start + tile == len || core.end + 40 <= start + tile);
            }
        }
    }

    #[test]
    fn fifty_megapixels_fit_buffers_of_128_mib() {
        let tiling = Tiling::new((6144, 8192), Source::Doubled, 99, &Options::default(), 32 << 20);
        let tiles = tiling.cuts[0].len() * tiling.cuts[1].len();
        assert!(tiling.pyramid.len <= 32 << 20);
        assert!(tiles * tiling.pyramid.octaves[0].pixels() < 4 * 6144 * 8192 * 13 / 10);
    }
}
