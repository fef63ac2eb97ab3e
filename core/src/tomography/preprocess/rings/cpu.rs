//! Ring removal, a sinogram at a time.

use ndarray::{ArrayViewMut3, Axis};
use rayon::prelude::*;

use super::{FLUCTUATING_RATIO, NOISE_RATIO, Reach, Shape, UNRESPONSIVE_RATIO, WIDE_STRIPE_RATIO};

/// The median of the window around each value. The ends are repeated.
fn medians(values: &[f32], reach: usize) -> Vec<f32> {
    let at = |place: usize| values[place.saturating_sub(reach).min(values.len() - 1)];
    let mut window: Vec<f32> = (0..=2 * reach).map(at).collect();
    window.sort_by(f32::total_cmp);
    let slide = |place: usize| {
        let median = window[reach];
        let leaving = at(place);
        let entering = at(place + 2 * reach + 1);
        window.remove(window.partition_point(|value| value.total_cmp(&leaving).is_lt()));
        window.insert(window.partition_point(|value| value.total_cmp(&entering).is_lt()), entering);
        median
    };
    (0..values.len()).map(slide).collect()
}

fn differences(values: &[f32]) -> Vec<f32> {
    values.iter().enumerate().map(|(at, value)| value - values[at.saturating_sub(1)]).collect()
}

fn bridge_dead(columns: &mut [Vec<f32>], order: &[u32], reach: usize) {
    let variation = |column: &Vec<f32>| {
        let first =
            differences(&order.iter().map(|&angle| column[angle as usize]).collect::<Vec<_>>());
        let [second, first] = [differences(&first), first]
            .map(|changes| changes.iter().map(|change| change.abs()).sum::<f32>());
        (first, second)
    };
    let (firsts, seconds): (Vec<f32>, Vec<f32>) = columns.par_iter().map(variation).unzip();
    let usual = medians(&firsts, reach);
    let is_dead = |at: usize| {
        usual[at] > UNRESPONSIVE_RATIO * firsts[at]
            || (FLUCTUATING_RATIO * usual[at] < firsts[at]
                && seconds[at] > NOISE_RATIO * firsts[at])
    };
    for dead in (0..columns.len()).filter(|&column| is_dead(column)) {
        let left = (0..dead).rev().take(reach).find(|&column| !is_dead(column));
        let right = (dead + 1..columns.len()).take(reach).find(|&column| !is_dead(column));
        if let (Some(left), Some(right)) = (left.or(right), right.or(left)) {
            let share = dead.abs_diff(left) as f32 / (right - left).max(1) as f32;
            columns[dead] = columns[left]
                .iter()
                .zip(&columns[right])
                .map(|(a, b)| a + share * (b - a))
                .collect();
        }
    }
}

fn subtract_wide(columns: &mut [Vec<f32>], reach: Reach) {
    let mean = |column: &Vec<f32>| {
        (column.iter().map(|&value| f64::from(value)).sum::<f64>() / column.len() as f64) as f32
    };
    let slopes = differences(&columns.par_iter().map(mean).collect::<Vec<_>>());
    let steps: Vec<f32> = slopes
        .iter()
        .zip(medians(&slopes, reach.slope))
        .map(|(slope, usual)| slope - usual)
        .collect();
    let usual = medians(&steps.iter().map(|step| step.abs()).collect::<Vec<_>>(), reach.wide);
    let add = |sum: &mut f32, step: f32| {
        *sum += step;
        Some(*sum)
    };
    let sums: Vec<f32> = steps.into_iter().scan(0.0, add).collect();
    let offsets = sums.iter().zip(medians(&sums, reach.wide)).map(|(sum, kept)| sum - kept);
    for ((column, offset), usual) in columns.iter_mut().zip(offsets).zip(usual) {
        if WIDE_STRIPE_RATIO * usual < offset.abs() {
            column.iter_mut().for_each(|value| *value -= offset);
        }
    }
}

pub fn filter(
    sinograms: &mut [f32],
    Shape { angles, rows, columns }: Shape,
    order: &[u32],
    reach: Reach,
) {
    let all = ArrayViewMut3::from_shape(
        (angles, rows, columns),
        &mut sinograms[..angles * rows * columns],
    );
    for mut sinogram in all.expect("it is cut to size").axis_iter_mut(Axis(1)) {
        let mut lines: Vec<Vec<f32>> =
            (0..columns).into_par_iter().map(|column| sinogram.column(column).to_vec()).collect();
        bridge_dead(&mut lines, order, reach.wide);
        subtract_wide(&mut lines, reach);
        let sort = |line: Vec<f32>| {
            let mut entries: Vec<(f32, u32)> = line.into_iter().zip(0..).collect();
            entries.sort_by(|a, b| a.0.total_cmp(&b.0));
            entries
        };
        let sorted: Vec<_> = lines.into_par_iter().map(sort).collect();
        let across = |rank: usize| {
            medians(
                &sorted.iter().map(|sorted_column| sorted_column[rank].0).collect::<Vec<_>>(),
                reach.narrow,
            )
        };
        let smooth: Vec<_> = (0..angles).into_par_iter().map(across).collect();
        for (column, entries) in sorted.iter().enumerate() {
            for (&(_, angle), values) in entries.iter().zip(&smooth) {
                sinogram[(angle as usize, column)] = values[column];
            }
        }
    }
}
