//! The pyramid as the kernels see it, and those that begin its octaves.

use cubecl::prelude::*;

use super::RECORD;
use crate::kernel::{ReadOnly, is_finite, thread_index, unpack_sample};
use crate::sift::BRIGHTEST;

#[derive(CubeType, CubeLaunch)]
pub struct Levels {
    pub even: ReadOnly<f32>,
    pub odd: ReadOnly<f32>,
    /// For each octave: its start, height, width, and the tiles up to its end.
    pub octaves: ReadOnly<u32>,
}

#[derive(CubeType)]
pub struct Octave {
    pub start: usize,
    pub height: usize,
    pub width: usize,
}

#[cube]
impl Levels {
    pub fn octave(&self, number: usize) -> Octave {
        Octave {
            start: self.octaves[4 * number] as usize,
            height: self.octaves[4 * number + 1] as usize,
            width: self.octaves[4 * number + 2] as usize,
        }
    }

    pub fn at(&self, octave: &Octave, level: usize, pixel: usize) -> f32 {
        let position = octave.start + level / 2 * octave.height * octave.width + pixel;
        if level % 2 == 1 { self.odd[position] } else { self.even[position] }
    }

    /// The level above a layer less its own. One is in each buffer, so this needs no branch.
    pub fn difference(&self, octave: &Octave, layer: usize, pixel: usize) -> f32 {
        let start = octave.start + pixel;
        let pixels = octave.height * octave.width;
        let rise =
            self.odd[start + layer / 2 * pixels] - self.even[start + layer.div_ceil(2) * pixels];
        select(layer % 2 == 1, -rise, rise)
    }
}

/// Counts a record of a list, and writes it if there is room. It gives the record's index.
#[cube]
pub fn append(list: &mut Array<Atomic<u32>>, room: usize, record: &Array<u32>) -> usize {
    let index = list[0].fetch_add(1) as usize;
    if index < room {
        #[unroll]
        for word in 0..comptime!(RECORD - 1) {
            list[(index + 1) * RECORD + word].store(record[word]);
        }
    }
    index
}

/// The raw samples, and what brings the base level to 0 and white to 1.
#[derive(CubeType, CubeLaunch)]
pub struct Picture {
    words: ReadOnly<u32>,
    height: usize,
    width: usize,
    base: f32,
    gain: f32,
    #[cube(comptime)]
    sample_bytes: usize,
}

#[cube]
impl Picture {
    fn value(&self, row: usize, column: usize) -> f32 {
        let sample = unpack_sample(&self.words, row * self.width + column, self.sample_bytes);
        select(
            is_finite(sample),
            ((sample - self.base) * self.gain).clamp(-BRIGHTEST, BRIGHTEST),
            0.0,
        )
    }
}

/// The pixel after or before another. The edge is repeated.
#[cube]
fn beside(at: usize, len: usize, #[comptime] is_after: bool) -> usize {
    if is_after { (at + 1).min(len - 1) } else { at.max(1) - 1 }
}

#[cube]
fn mix(near: f32, far: f32) -> f32 {
    near + 0.25 * (far - near)
}

/// The first octave, before its blur. A thread owns a pixel of the picture, and the four that it becomes.
#[cube(launch_unchecked)]
pub fn enlarge(picture: &Picture, output: &mut Array<f32>, #[comptime] doubles: bool) {
    let index = thread_index();
    let (y, x) = (index / picture.width, index % picture.width);
    if y < picture.height {
        if doubles {
            #[unroll]
            for corner in 0..4usize {
                let row = beside(y, picture.height, comptime!(corner / 2 == 1));
                let column = beside(x, picture.width, comptime!(corner % 2 == 1));
                let near = mix(picture.value(y, x), picture.value(y, column));
                let far = mix(picture.value(row, x), picture.value(row, column));
                let line = 2 * y + comptime!(corner / 2);
                output[2 * (line * picture.width + x) + comptime!(corner % 2)] = mix(near, far);
            }
        } else {
            output[index] = picture.value(y, x);
        }
    }
}

/// Where a level starts and its width, then the same and the height of the next octave's first.
#[derive(CubeType, CubeLaunch)]
pub struct Halving {
    from: usize,
    from_width: usize,
    to: usize,
    height: usize,
    width: usize,
}

/// A thread owns a pixel of an octave's first level, which is every other one of an earlier level.
#[cube(launch_unchecked)]
pub fn halve(
    input: &ReadOnly<f32>,
    output: &mut Array<f32>,
    step: &Halving,
    #[comptime] in_place: bool,
) {
    let index = thread_index();
    if index < step.height * step.width {
        let source = step.from + 2 * (index / step.width * step.from_width + index % step.width);
        let value = if in_place { output[source] } else { input[source] };
        output[step.to + index] = value;
    }
}

/// Copies a tile that begins at `first` of a picture's samples. A thread owns a pixel of it.
#[cube(launch_unchecked)]
pub fn crop(
    words: &ReadOnly<u32>,
    tile: &mut Array<f32>,
    first: usize,
    pitch: usize,
    height: usize,
    width: usize,
    #[comptime] sample_bytes: usize,
) {
    let index = thread_index();
    if index < height * width {
        tile[index] =
            unpack_sample(words, first + index / width * pitch + index % width, sample_bytes);
    }
}
