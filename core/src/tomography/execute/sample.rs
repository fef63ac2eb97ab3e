//! A fixed sample of a scan's rows, from which a device chooses what holds for all of them.

use std::ops::Range;

use cubelens_io::keep_rows;
use ndarray::{ArrayView3, s};
use rayon::prelude::*;

use super::{Executor, Product, Source};
use crate::tomography::examine::rows;
use crate::tomography::geometry::Beam;
use crate::tomography::geometry::slabs::Slabs;
use crate::tomography::iterative::coupled;
use crate::tomography::options::Options;
use crate::tomography::plan::ReconPlan;
use crate::tomography::preprocess::HalfAcquisition;
use crate::tomography::volume::Window;
use crate::{Device, Job, Result};

/// The pairs of rows in it; fewer where each needs over as many rows beside it.
const PAIRS: [usize; 2] = [8, 3];
/// So much of a compressed scan may be kept, to sample it in one decoding.
const KEPT_BYTES: u64 = 1 << 30;
/// The search for a weight seldom tries more.
const USUAL_WEIGHTS: usize = 6;
/// This share of a sampled slice may lie beyond either end of the window.
const OUTLIERS: f64 = 1e-4;
/// The window is wider than the sample's values by this share of their range, at either end.
const MARGIN: f64 = 0.05;

/// The pairs in the middles of `count` even parts of the rows.
fn spread_pairs(height: usize, count: usize) -> Vec<Range<usize>> {
    if height <= 2 * count {
        return std::iter::once(0..height).collect();
    }
    let pair = |part: usize| (2 * part + 1) * height / (4 * count) * 2;
    (0..count).map(pair).map(|first| first..height.min(first + 2)).collect()
}

/// What makes the sample and the slices of `more` rows, whatever the plan's own rows are.
fn sampler(
    job: &Job,
    device: &Device,
    source: &Source,
    plan: &ReconPlan,
    product: Product,
    more: &[usize],
) -> Result<Executor> {
    let rows = plan.acquisition.shape[1] / plan.corrections.bin[0];
    let height = if product == Product::Sinograms { rows } else { plan.slice_count() };
    let [many, few] = PAIRS.map(|count| spread_pairs(height, count));
    let is_parallel = plan.geometry.beam == Beam::Parallel;
    let mut executor = Executor::new(device, source, plan, many.clone(), product, job.plans())?;
    let margin = executor.reader.workload.margin_rows();
    let mut runs = if (is_parallel || product == Product::Sinograms) && margin <= PAIRS[0] {
        many
    } else {
        few
    };
    for first in more.iter().map(|row| row / plan.slice_step() / 2 * 2) {
        if first < height && !runs.iter().any(|run| run.contains(&first)) {
            runs.push(first..height.min(first + 2));
        }
    }
    runs.sort_by_key(|run| run.start);
    executor.runs.clone_from(&runs);

    let workload = &executor.reader.workload;
    let raw = |run: &Range<usize>| {
        run.start.saturating_sub(margin) * workload.bin[0]
            ..height.min(run.end + margin) * workload.bin[0]
    };
    let read = Vec::from_iter(runs.iter().map(raw));
    let [angles, _, columns] = workload.raw;
    let bytes = read.iter().map(Range::len).sum::<usize>() as u64
        * (columns * workload.sample_bytes) as u64
        * angles as u64;
    let room = cubelens_backends::host_room().map_or(KEPT_BYTES, |room| KEPT_BYTES.min(room / 4));
    let has_room = plan.settings.memory.is_none() && bytes <= room;
    if has_room && is_parallel && workload.grain[1] >= workload.raw[1] && read.len() > 1 {
        let projections = &mut executor.reader.source.scan.projections;
        *projections = keep_rows(projections, read);
    }
    Ok(executor)
}

/// The row nearest to the source's, among the sampled `rows` that show much. Its rays cross the fewest slices.
fn telling_row(sample: ArrayView3<f32>, rows: &[usize], center_row: f64) -> usize {
    let finite = |value: &f32| if value.is_finite() { f64::from(*value) } else { 0.0 };
    let energies = Vec::from_iter(
        sample
            .axis_iter(ndarray::Axis(1))
            .map(|row| row.iter().map(|it| finite(it).powi(2)).sum::<f64>()),
    );
    let most = energies.iter().copied().fold(0.0, f64::max);
    let telling =
        rows.iter().zip(energies).filter(|(_, energy)| *energy >= most / 2.0).map(|(&row, _)| row);
    telling.min_by_key(|row| row.abs_diff(center_row as usize)).unwrap_or(0)
}

/// The plan's method, with all that an iterative one leaves to the data.
pub async fn choose_method(
    job: &Job,
    device: &Device,
    source: &Source,
    plan: &ReconPlan,
) -> Result<Options> {
    let mut executor = sampler(job, device, source, plan, Product::Sinograms, &[])?;
    let (mut sample, rows) =
        (executor.sinograms().await?, Vec::from_iter(executor.runs.iter().cloned().flatten()));
    drop(executor);
    let mut geometry = plan.binned_geometry();
    let mut progress = |tried: usize| job.progress("weights", tried, USUAL_WEIGHTS.max(tried + 1));
    if plan.is_coupled() {
        let mut options = plan.slices.clone();
        options.choose_bounds(
            sample.view(),
            geometry.is_half_acquisition.then_some(geometry.center()),
        );
        if !options.is_resolved() {
            let slabs = Slabs::new(geometry.trajectory(), options.extend == Some(true));
            let slice = slabs.slice_at(telling_row(sample.view(), &rows, geometry.center_row));
            let slab = slabs.slab(&(slice..slice + 1));
            let runs = [slab.rows.clone()];
            let scan = Executor::new(device, source, plan, runs, Product::Sinograms, job.plans())?
                .sinograms()
                .await?;
            let first = slab.rows.start % 2;
            let scan = scan.slice(s![slab.views.clone(), first..first + slab.rows.len(), ..]);
            options.weight = Some(
                coupled::choose_weight(
                    device,
                    &slabs.trajectory(&slab),
                    &options,
                    scan,
                    &mut progress,
                )
                .await?,
            );
        }
        return Ok(options);
    }
    if geometry.is_half_acquisition {
        let half = HalfAcquisition::new(device, &geometry)?;
        let pairs = sample.axis_chunks_iter(ndarray::Axis(1), 2);
        let mut wide = ndarray::Array3::zeros((sample.dim().0, 0, half.geometry().columns()));
        for pair in pairs {
            let pair = half.run(&device.upload(pair)?)?.download_async().await?;
            wide.append(ndarray::Axis(1), pair.view()).expect("they are alike");
        }
        (sample, geometry) = (wide, half.geometry().clone());
    }
    plan.slices.clone().resolve(device, &geometry, sample.view(), &mut progress).await
}

/// The least and the greatest value of a slice, but for its outliers.
fn extent(slice: &[f32]) -> [f32; 2] {
    // An odd step meets all columns of a slice whose side is a power of two.
    let some = slice.iter().step_by((slice.len() >> 20) | 1);
    let mut values = Vec::from_iter(some.copied().filter(|value| value.is_finite()));
    let Some(last) = values.len().checked_sub(1) else { return [0.0; 2] };
    let outliers = (OUTLIERS * last as f64) as usize;
    [outliers, last - outliers].map(|rank| *values.select_nth_unstable_by(rank, f32::total_cmp).1)
}

/// A window of round numbers about some values. Devices whose last bits differ then agree on it too.
fn window_about([least, greatest]: [f64; 2]) -> Result<Window> {
    let range = (greatest - least).max(1e-3 * least.abs().max(greatest.abs()));
    let range = if range > 1e-20 { range } else { 1.0 };
    let power = range.log10().floor() as i32 - 1;
    let step = 10f64.powi(power);
    let decimal = |steps: f64| format!("{steps}e{power}").parse().expect("it is a number");
    Window::new(
        decimal(((least - MARGIN * range) / step).floor()),
        decimal(((greatest + MARGIN * range) / step).ceil()),
    )
}

/// The window for whole numbers that holds the sample's slices.
pub async fn choose_window(
    job: &Job,
    device: &Device,
    source: &Source,
    plan: &ReconPlan,
) -> Result<Window> {
    let mut ends = [f64::MAX, f64::MIN];
    for step in plan.sampled_steps() {
        let [least, greatest] = sampled_extent(job, device, source, &plan.of_step(step)?).await?;
        ends = [ends[0].min(least), ends[1].max(greatest)];
    }
    window_about(ends)
}

async fn sampled_extent(
    job: &Job,
    device: &Device,
    source: &Source,
    plan: &ReconPlan,
) -> Result<[f64; 2]> {
    let dense = match (plan.settings.auto, plan.geometry.grid) {
        (false, _) => Vec::new(),
        (true, None) => rows::densest(&plan.frames_of(&source.scan)?)?,
        // No row of the detector tells a grid's densest slices, so more of those are sampled.
        (true, Some(_)) => {
            spread_pairs(plan.slice_count(), PAIRS[0]).iter().map(|pair| pair.start).collect()
        }
    };
    let mut executor = sampler(job, device, source, plan, Product::Floats, &dense)?;
    let (pixels, total) = (executor.reader.workload.slice_pixels, executor.rows().len());
    let mut ends = [f64::MAX, f64::MIN];
    let measure = |_: &[usize], bytes: &[u8]| {
        for [least, greatest] in
            bytemuck::cast_slice(bytes).par_chunks(pixels).map(extent).collect::<Vec<_>>()
        {
            ends = [ends[0].min(least.into()), ends[1].max(greatest.into())];
        }
        Ok(())
    };
    executor.deliver(measure, &mut |done| job.progress("samples", done, total)).await?;
    Ok(ends)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn sampled_rows_rise_and_are_on_the_detector(height in 1..200usize, count in 1..9usize) {
            let runs = spread_pairs(height, count);
            prop_assert!(runs.iter().all(|run| run.start % 2 == 0 && !run.is_empty() && run.end <= height));
            prop_assert!(runs.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }

        #[test]
        fn a_window_holds_its_values_and_little_more(least in -1.0..1.0f64, range in 0.01..2.0f64, power in -12..12) {
            let scale = 10f64.powi(power);
            let [low, high] = window_about([least * scale, (least + range) * scale]).unwrap().ends();
            prop_assert!(low < least * scale && (least + range) * scale < high);
            prop_assert!(high - low < 1.31 * range * scale);
        }
    }
}
