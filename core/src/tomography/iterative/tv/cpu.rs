//! The steps of one iteration on the CPU, row by row.

use rayon::prelude::*;

use crate::simd;

/// The rows of one task, which computes one more.
const BAND: usize = 32;

/// Turns AᵀWA·y into y after a step down the misfit's gradient.
pub fn descend(values: &mut [f32], ahead: &[f32], target: &[f32], step: f32) {
    let all = values.par_iter_mut().zip(ahead).zip(target).with_min_len(1 << 14);
    all.for_each(|((value, ahead), target)| *value = ahead + step * (target - *value));
}

/// The last two duals `(slices, 2, side, side)`, read with a share of their difference added.
pub struct Dual<'a> {
    pub newer: &'a [f32],
    pub older: &'a [f32],
    pub share: f32,
    pub floor: f32,
    pub side: usize,
}

/// One row of the dual, and of the primal that it gives.
struct Row {
    /// After a zero, for the column left of the slice.
    across: Vec<f32>,
    down: Vec<f32>,
    primal: Vec<f32>,
}

impl Dual<'_> {
    #[inline(always)]
    fn read(&self, slice: usize, component: usize, y: usize, values: &mut [f32]) {
        let start = ((2 * slice + component) * self.side + y) * self.side;
        for ((value, newer), older) in
            values.iter_mut().zip(&self.newer[start..]).zip(&self.older[start..])
        {
            *value = newer + self.share * (newer - older);
        }
    }

    /// Stands for the row above `y`, of which only the downward component matters.
    fn row_above(&self, slice: usize, y: usize) -> Row {
        let zeros = |len| vec![0.0; len];
        let mut row =
            Row { across: zeros(self.side + 1), down: zeros(self.side), primal: zeros(self.side) };
        if y > 0 {
            self.read(slice, 1, y - 1, &mut row.down);
        }
        row
    }

    #[inline(always)]
    fn fill(&self, values: &[f32], slice: usize, y: usize, above: &Row, row: &mut Row) {
        self.read(slice, 0, y, &mut row.across[1..]);
        self.read(slice, 1, y, &mut row.down);
        let values = &values[(slice * self.side + y) * self.side..][..self.side];
        let across = row.across[1..].iter().zip(&row.across).map(|(own, left)| own - left);
        let down = row.down.iter().zip(&above.down).map(|(own, above)| own - above);
        for (((primal, value), across), down) in
            row.primal.iter_mut().zip(values).zip(across).zip(down)
        {
            *primal = (value + across + down).max(self.floor);
        }
    }

    /// One step of the dual, up the primal's gradient and back into its disc. `radius` has been multiplied by
    /// `scale`.
    pub fn ascend(&self, values: &[f32], radius: f32, scale: f32, next: &mut [f32]) {
        let side = self.side;
        for (slice, both) in next.chunks_mut(2 * side * side).enumerate() {
            let (across, down) = both.split_at_mut(side * side);
            let bands = across.par_chunks_mut(BAND * side).zip(down.par_chunks_mut(BAND * side));
            bands.enumerate().for_each(|(band, (across, down))| {
                simd::widest(
                    #[inline(always)]
                    || {
                        let mut below = self.row_above(slice, band * BAND);
                        let mut row = self.row_above(slice, 0);
                        let mut right = vec![0.0; side];
                        self.fill(values, slice, band * BAND, &below, &mut row);
                        for ((across, down), y) in
                            across.chunks_mut(side).zip(down.chunks_mut(side)).zip(band * BAND..)
                        {
                            match y + 1 < side {
                                true => self.fill(values, slice, y + 1, &row, &mut below),
                                false => below.primal.copy_from_slice(&row.primal),
                            }
                            right[..side - 1].copy_from_slice(&row.primal[1..]);
                            right[side - 1] = row.primal[side - 1];
                            let [own, lower, of_across, of_down] =
                                [&row.primal[..], &below.primal, &row.across[1..], &row.down]
                                    .map(|line| &line[..side]);
                            for (x, (across, down)) in
                                across[..side].iter_mut().zip(down).enumerate()
                            {
                                let first = of_across[x] + 0.125 * (right[x] - own[x]);
                                let second = of_down[x] + 0.125 * (lower[x] - own[x]);
                                let length =
                                    ((scale * first).powi(2) + (scale * second).powi(2)).sqrt();
                                let shrinking = if length > radius { radius / length } else { 1.0 };
                                *across = first * shrinking;
                                *down = second * shrinking;
                            }
                            std::mem::swap(&mut row, &mut below);
                        }
                    },
                )
            });
        }
    }

    /// Writes the iteration's slices, and where their momentum leads.
    pub fn take_primal(
        &self,
        values: &[f32],
        momentum: f32,
        slices: &mut [f32],
        ahead: &mut [f32],
    ) {
        let side = self.side;
        let rows = slices.par_chunks_mut(side).zip(ahead.par_chunks_mut(side)).enumerate();
        rows.for_each(|(number, (slice, ahead))| {
            let mut row = self.row_above(0, 0);
            self.fill(
                values,
                number / side,
                number % side,
                &self.row_above(number / side, number % side),
                &mut row,
            );
            for ((old, ahead), value) in slice.iter_mut().zip(ahead).zip(row.primal) {
                *ahead = value + momentum * (value - *old);
                *old = value;
            }
        });
    }
}
