//! A small copy of a volume, which tells roughly where another one overlaps it, and at what levels.

use cubelens_io::Volume;
use ndarray::{Array3, ArrayView3, Axis, Zip, s};
use rayon::prelude::*;

use super::correlation::{Correlation, without_columns};
use super::{BOX, check_alike, in_second, overlap};
use crate::{Device, Error, Job, Result, pieces};

/// Its most voxels along each axis. An overlap may be thin, so it keeps many slices.
const SHAPE: [usize; 3] = [384, 96, 96];
/// The peaks at which the overlap is compared.
const PEAKS: usize = 6;
/// The overlaps must correlate by this much, and by the second number over the root of their voxels.
const LEAST_AGREEMENT: [f64; 2] = [0.2, 12.0];

pub struct Overview {
    pub volume: Volume,
    /// The volume's voxels in one of its own.
    pub(super) bin: [usize; 3],
    values: Array3<f32>,
}

/// What fills no block is dropped, and values that are not finite count as zero.
fn binned(values: ArrayView3<f32>, bin: [usize; 3]) -> Array3<f32> {
    let mean = |block: ArrayView3<f32>| {
        block.fold(0.0, |sum, &it| sum + if it.is_finite() { it } else { 0.0 }) / block.len() as f32
    };
    Zip::from(values.exact_chunks(bin)).map_collect(mean)
}

/// The parts of two arrays that overlap, if the second has its corner there.
fn common<'a>(
    [first, second]: [&'a Array3<f32>; 2],
    corner: [isize; 3],
) -> [ArrayView3<'a, f32>; 2] {
    let own = overlap([first, second].map(|it| it.dim().into()), corner);
    let part = |values: &'a Array3<f32>, ranges: [std::ops::Range<usize>; 3]| {
        let [z, y, x] =
            if own.iter().any(|it| it.is_empty()) { [0..0, 0..0, 0..0] } else { ranges };
        values.slice(s![z, y, x])
    };
    [part(first, own.clone()), part(second, in_second(&own, corner))]
}

fn dot(first: ArrayView3<f32>, second: ArrayView3<f32>) -> f64 {
    Zip::from(first).and(second).fold(0.0, |sum, &a, &b| sum + f64::from(a) * f64::from(b))
}

impl Overview {
    /// Reads volumes that could be parts of one, and bins them alike.
    pub fn of_all(job: &Job, volumes: &[Volume]) -> Result<Vec<Self>> {
        check_alike(volumes)?;
        let lens = |axis: usize| volumes.iter().map(move |volume| volume.info().shape[axis]);
        let bin = [0, 1, 2].map(|axis| lens(axis).max().unwrap_or(1).div_ceil(SHAPE[axis]));
        let (total, mut done) = (lens(0).sum(), 0);
        let of_volume = |volume: &Volume| {
            let own @ [depth, height, _] = volume.info().shape;
            let shape = [0, 1, 2].map(|axis| own[axis] / bin[axis]);
            if shape.iter().any(|&len| len < 4) {
                let name = volume.path().display();
                return Err(Error::Input(format!("{name} is too small to be registered: {own:?}")));
            }
            let mut values = Array3::zeros((0, shape[1], shape[2]));
            for slices in pieces(0..shape[0] * bin[0], 8usize.next_multiple_of(bin[0])) {
                job.progress("slices read", done + slices.start, total)?;
                let read = volume.read(0, slices, 0..height)?;
                let layers = Vec::from_iter(read.axis_chunks_iter(Axis(0), bin[0]));
                for layer in layers.into_par_iter().map(|it| binned(it, bin)).collect::<Vec<_>>() {
                    values.append(Axis(0), layer.view()).expect("they are alike");
                }
            }
            done += depth;
            Ok(Self { volume: volume.clone(), bin, values })
        };
        volumes.iter().map(of_volume).collect()
    }

    /// Its values, for a checksum.
    pub fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self.values.as_slice_memory_order().expect("it is contiguous"))
    }

    /// How it changes from slice to slice. A slow trend would fit any other part.
    fn details(&self) -> Array3<f32> {
        without_columns(&self.values.slice(s![2.., .., ..]) - &self.values.slice(s![..-2, .., ..]))
    }

    /// Where another volume's corner is in this one, and a voxel about which their overlap shows the most.
    pub(super) fn find(
        &self,
        device: &Device,
        other: &Self,
    ) -> Result<Option<([isize; 3], [usize; 3])>> {
        let [first, second] = [self, other].map(Self::details);
        let longer = |axis: usize| first.shape()[axis].max(second.shape()[axis]);
        let depth = (first.dim().0 + second.dim().0).next_multiple_of(32);
        let shape = [depth, longer(1).next_multiple_of(8), longer(2).next_multiple_of(8)];
        let mut correlation = Correlation::of(device, [&first, &second], shape, [0.0, 0.15, 0.15])?;
        let candidates = (0..PEAKS).map(|_| correlation.next_peak()).map(|peak| {
            let mut corner = peak.shift.map(|voxels| -voxels.round() as isize);
            // Along the axis, the padding tells a shift from the one that is a period off.
            let z = peak.place[0] as isize;
            corner[0] = if peak.place[0] < second.dim().0 { -z } else { depth as isize - z };
            let [a, b] = common([&first, &second], corner);
            let agreement = dot(a, b) / (dot(a, a) * dot(b, b)).sqrt();
            let least = LEAST_AGREEMENT[0].max(LEAST_AGREEMENT[1] / (a.len() as f64).sqrt());
            (corner, agreement, agreement > least && a.dim().0 >= 2)
        });
        let best = candidates.filter(|it| it.2).max_by(|a, b| a.1.total_cmp(&b.1));
        let Some((corner, ..)) = best else { return Ok(None) };

        let [a, b] = common([&first, &second], corner);
        let block =
            [0, 1, 2].map(|axis| (BOX[axis] / self.bin[axis] / 2).clamp(1, a.shape()[axis]));
        let energies = binned((&a * &b).view(), block);
        let most = energies.indexed_iter().max_by(|a, b| a.1.total_cmp(b.1));
        let most: [usize; 3] = most.expect("it has a block").0.into();
        let liveliest = [0, 1, 2].map(|axis| {
            (corner[axis].max(0) as usize + most[axis] * block[axis] + block[axis] / 2)
                * self.bin[axis]
        });
        Ok(Some(([0, 1, 2].map(|axis| corner[axis] * self.bin[axis] as isize), liveliest)))
    }

    /// The offset and the factor that give another volume's values the mean and the contrast of this one's, where
    /// they overlap. Both are measured on blocks, in which the noise counts for little.
    pub fn levels_of(&self, other: &Self, corner: [f64; 3]) -> [f64; 2] {
        let corner = [0, 1, 2].map(|axis| (corner[axis] / self.bin[axis] as f64).round() as isize);
        let [ours, theirs] = common([&self.values, &other.values], corner).map(|part| {
            let blocks =
                binned(part, [0, 1, 2].map(|axis| part.shape()[axis].clamp(1, 3))).mapv(f64::from);
            blocks.mean().map_or([0.0, 1.0], |mean| [mean, blocks.std(0.0)])
        });
        let factor = Some(ours[1] / theirs[1]).filter(|factor| factor.is_normal()).unwrap_or(1.0);
        [ours[0] - factor * theirs[0], factor]
    }
}
