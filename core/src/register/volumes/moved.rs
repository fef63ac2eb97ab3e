//! A volume in another one's frame, a slice at a time.

use std::collections::VecDeque;

use cubelens_io::Volume;
use ndarray::Array2;
use rayon::prelude::*;

use crate::Result;

/// A smaller fraction of a voxel is the registration's own error, and is not worth an interpolation.
const LEAST_FRACTION: f64 = 0.05;
const SLICES_AT_ONCE: usize = 8;

/// It is interpolated on the host, as it is read, by Keys's cubic (IEEE Transactions on Acoustics, Speech and Signal
/// Processing 29, 1981).
pub struct Moved {
    volume: Volume,
    /// Where its corner is in that frame.
    corner: [f64; 3],
    /// Some neighbouring slices, and the number of the first.
    held: VecDeque<Array2<f32>>,
    first: usize,
}

/// The voxels of an axis that make the value at a place, with their weights. There are none outside it.
fn taps(place: f64, len: usize) -> Vec<(usize, f32)> {
    if !(-0.5..len as f64 - 0.5).contains(&place) {
        return Vec::new();
    }
    if (place - place.round()).abs() < LEAST_FRACTION {
        return vec![(place.round() as usize, 1.0)];
    }
    let tap = |step: i32| {
        let at = place.floor() + f64::from(step);
        let weight = match (at - place).abs() {
            near @ ..1.0 => (1.5 * near - 2.5) * near * near + 1.0,
            far => ((2.5 - 0.5 * far) * far - 4.0) * far + 2.0,
        };
        ((at.max(0.0) as usize).min(len - 1), weight as f32)
    };
    (-1..3).map(tap).collect()
}

impl Moved {
    pub fn new(volume: Volume, corner: [f64; 3]) -> Self {
        Self { volume, corner, held: VecDeque::new(), first: 0 }
    }

    /// How many slices a place along the axis lies within its nearer end.
    pub fn depth_at(&self, z: f64) -> f64 {
        let place = z - self.corner[0] + 0.5;
        place.min(self.volume.info().shape[0] as f64 - place)
    }

    /// Its slice at a place, with NaN where it has no voxel, or nothing past its ends. Places must rise from one call
    /// to the next.
    pub fn slice(
        &mut self,
        z: f64,
        (rows, columns): (usize, usize),
    ) -> Result<Option<Array2<f32>>> {
        let [depth, height, width] = self.volume.info().shape;
        let deep = taps(z - self.corner[0], depth);
        let (Some(&(lowest, _)), Some(&(highest, _))) = (deep.first(), deep.last()) else {
            self.held.clear();
            return Ok(None);
        };
        self.held.drain(..self.held.len().min(lowest - self.first));
        self.first = lowest;
        while let next = self.first + self.held.len()
            && next <= highest
        {
            let slices = next..depth.min((next + 1).next_multiple_of(SLICES_AT_ONCE));
            let read = self.volume.read(0, slices, 0..height)?;
            self.held.extend(read.outer_iter().map(|slice| slice.to_owned()));
        }
        let across = Vec::from_iter((0..columns).map(|x| taps(x as f64 - self.corner[2], width)));
        let mut slice = Array2::from_elem((rows, columns), f32::NAN);
        let lines = slice.as_slice_mut().expect("it is new").par_chunks_mut(columns);
        lines.enumerate().for_each(|(y, line)| {
            let down = taps(y as f64 - self.corner[1], height);
            let mut sum = ndarray::Array1::zeros(width);
            for (&(z, first), &(y, second)) in
                deep.iter().flat_map(|z| down.iter().map(move |y| (z, y)))
            {
                sum.scaled_add(first * second, &self.held[z - self.first].row(y));
            }
            for (value, taps) in
                line.iter_mut().zip(&across).filter(|it| !down.is_empty() && !it.1.is_empty())
            {
                *value = taps.iter().map(|&(x, weight)| weight * sum[x]).sum();
            }
        });
        Ok(Some(slice))
    }
}
