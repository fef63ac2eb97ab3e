//! Hands the estimators that need a device their part of a scan.

use ndarray::Array3;

use super::{Executor, Product, Source};
use crate::tomography::calibrate::hardening;
use crate::tomography::calibrate::matching::{Matched, Task};
use crate::tomography::geometry::Beam;
use crate::tomography::plan::{Aligning, ReconPlan};
use crate::tomography::preprocess::Binning;
use crate::{Device, Job, Result};

/// The views are matched on a quarter of the detector's columns, but on no fewer and no more than these. Rays that
/// cross the slices take longer, and so get the second pair.
const COLUMNS: [[usize; 2]; 2] = [[128, 512], [64, 256]];
/// The most samples and voxels of that, and the bytes that it holds for each, on the host and the device together.
const LARGEST: u64 = 1 << 26;
const BYTES_EACH: u64 = 68;

/// The finest binning at which a plan's views can be matched.
fn binning(device: &Device, plan: &ReconPlan) -> Result<[usize; 2]> {
    let [count, height, width] = plan.acquisition.shape;
    let [fewest, most] = COLUMNS[usize::from(plan.geometry.beam != Beam::Parallel)];
    let room = LARGEST
        .min(device.raw.limits().buffer_bytes / 4)
        .min(plan.settings.memory.unwrap_or(u64::MAX) / BYTES_EACH);
    let fits = |bin: &usize| {
        // The slices may have to be widened, and the rays to cross more of them.
        let [rows, side] = [height.div_ceil(*bin), 3 * plan.geometry.side().max(width) / bin / 2]
            .map(|len| len as u64);
        rows * side * side.max(2 * count as u64 / 3) <= room
    };
    let least = width.div_ceil((width / 4).clamp(fewest, most)).min(64);
    Binning::block((least..64).find(fits).unwrap_or(64).min(width), height, width)
}

/// Matches the corrected views of a plan, before they are moved or turned. In a series, the views of a step are
/// matched with each other, and moved to the axis of the first.
pub async fn align(
    job: &Job,
    device: &Device,
    source: &Source,
    plan: &ReconPlan,
    why: Aligning,
) -> Result<Matched> {
    let first = align_step(job, device, source, plan, why).await?;
    let (Matched::Moved(center, own), Some(count)) = (&first, plan.step_count()) else {
        return Ok(first);
    };
    let (scan, mut end) = (plan.whole(), plan.views()?.end);
    let mut shifts = vec![[0.0; 2]; scan.shape[0]];
    shifts[plan.views()?].copy_from_slice(own);
    for step in 1..count {
        // Where steps overlap, only enough of them to cover the views are needed.
        if step + 1 < count && scan.views_of(step + 1)?.start <= end {
            continue;
        }
        let (plan, views) = (plan.of_step(step)?, scan.views_of(step)?);
        if let Matched::Moved(axis, own) =
            align_step(job, device, source, &plan, Aligning::Needed).await?
        {
            let moved =
                own.iter().map(|[dy, dx]| [*dy, (100.0 * (dx + center - axis)).round() / 100.0]);
            shifts.splice(views.clone(), moved);
        }
        end = views.end;
    }
    Ok(Matched::Moved(*center, shifts))
}

async fn align_step(
    job: &Job,
    device: &Device,
    source: &Source,
    plan: &ReconPlan,
    why: Aligning,
) -> Result<Matched> {
    let mut plain = plan.clone();
    let corrections = &mut plain.corrections;
    let bin = binning(device, plan)?;
    let (tilt, shifts) =
        (corrections.tilt.take(), corrections.shifts.take().or(plain.geometry.shifts.take()));
    (corrections.bin, corrections.paganin, corrections.rings) = (bin, None, None);
    (plain.settings.bin, plain.rows) = (bin[1], 0..0);
    let rows = std::iter::once(0..plan.acquisition.shape[1] / bin[0]);
    let frames = Executor::new(device, source, &plain, rows, Product::Sinograms, job.plans())?
        .sinograms()
        .await?;
    let (mut geometry, lacks_center) = (plain.geometry, plan.acquisition.lacks_opposites());
    geometry.grid = None;
    if lacks_center {
        geometry = geometry.with_center((plan.acquisition.shape[2] as f64 - 1.0) / 2.0);
    }
    let task = Task {
        geometry: geometry.binned(bin),
        bin,
        tilt: tilt.map_or(0.0, |[_, degrees]| degrees),
        lacks_center,
        needs_proof: why == Aligning::Suspected,
        shifts,
    };
    let frames = frames.as_standard_layout().into_owned();
    task.run(device, frames, &mut |done, total| job.progress("alignment", done, total)).await
}

/// The coefficient for a scan whose plans differ only in having 0 and 1 for it.
pub async fn find_hardening(
    job: &Job,
    device: &Device,
    source: &Source,
    plans: [ReconPlan; 2],
) -> Result<Option<f64>> {
    let (geometry, count) = (plans[0].binned_geometry(), plans[0].slice_count());
    // Away from its source's plane, a cone beam has an unevenness of its own.
    let middles = match geometry.beam == Beam::Cone && geometry.grid.is_none() {
        true => vec![(geometry.center_row as usize).min(count - 1)],
        false => vec![count / 4, count / 2, 3 * count / 4],
    };
    let mut runs =
        Vec::from_iter(middles.iter().map(|row| row / 2 * 2..count.min(row / 2 * 2 + 2)));
    runs.dedup();
    let (_, [.., width, height]) = plans[0].region();
    let mut slices = [Vec::new(), Vec::new()];
    for (plan, values) in plans.iter().zip(&mut slices) {
        let keep = |_: &[usize], bytes: &[u8]| {
            values.extend_from_slice(bytemuck::cast_slice::<_, f32>(bytes));
            Ok(())
        };
        let mut executor =
            Executor::new(device, source, plan, runs.clone(), Product::Floats, job.plans())?;
        executor.stream(keep, &mut |done| job.progress("samples", done, 2 * runs.len())).await?;
    }
    let [plain, both] = slices.map(|values| {
        let shape = (values.len() / height / width, height, width);
        Array3::from_shape_vec(shape, values).expect("they are whole slices")
    });
    Ok(hardening::coefficient(plain.view(), (both - &plain).view()))
}
