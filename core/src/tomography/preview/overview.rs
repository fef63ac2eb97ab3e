//! A small copy of a volume, made of the means of its blocks as its slices arrive.

use ndarray::{Array3, ArrayView2, Axis};

pub struct Overview {
    shape: [usize; 3],
    /// The side of a block. The last one along an axis may be shorter.
    bin: usize,
    sums: Array3<f32>,
}

impl Overview {
    /// For a volume of this shape. No axis of the copy is longer than `side`.
    pub fn new(shape: [usize; 3], side: usize) -> Self {
        let bin = shape.into_iter().max().unwrap_or(1).div_ceil(side).max(1);
        Self { shape, bin, sums: Array3::zeros(shape.map(|len| len.div_ceil(bin))) }
    }

    /// Values that are not finite count as zero.
    pub fn add(&mut self, number: usize, slice: ArrayView2<f32>) {
        let bin = self.bin;
        let mut layer = self.sums.index_axis_mut(Axis(0), number / bin);
        for (y, row) in slice.outer_iter().enumerate() {
            let blocks = row.to_slice().expect("a row is contiguous").chunks(bin);
            for (sum, block) in layer.row_mut(y / bin).iter_mut().zip(blocks) {
                *sum += block.iter().filter(|value| value.is_finite()).sum::<f32>();
            }
        }
    }

    pub fn finish(mut self) -> Array3<f32> {
        let (shape, bin) = (self.shape, self.bin);
        for ((z, y, x), sum) in self.sums.indexed_iter_mut() {
            let lens = [z, y, x].into_iter().zip(shape).map(|(at, len)| bin.min(len - at * bin));
            *sum /= lens.product::<usize>() as f32;
        }
        self.sums
    }
}
