//! What slices and volumes say of how they were made.

use std::hash::Hasher;

use cubelens_io::{Scan, VolumeInfo};
use fnv::FnvHasher;

use crate::Result;
use crate::tomography::plan::ReconPlan;
use crate::tomography::plan::stored::Stored;

/// FNV-1a of the angles, and of the middle row of the flat, the dark and the first and last
/// projections. It tells apart scans of one name and shape, wherever they have been moved.
fn checksum(scan: &Scan, plan: &ReconPlan) -> Result<String> {
    let (geometry, whole) = (&plan.geometry, plan.whole());
    let [angles, rows, columns] = scan.projections.shape();
    let middle = rows / 2..rows / 2 + 1;
    let mut values = Vec::from_iter(geometry.radians().iter().map(|&angle| angle as f32));
    values
        .extend(geometry.poses.iter().flatten().flat_map(|pose| pose.vector().map(|it| it as f32)));
    if !whole.steps.is_empty() {
        let vectors = whole.poses.iter().flat_map(|poses| poses.vectors.as_flattened());
        values.extend(whole.degrees.iter().flatten().chain(vectors).map(|&it| it as f32));
    }
    for frame in [0, angles - 1] {
        values.extend(scan.projections.samples(frame..frame + 1, middle.clone())?.into_f32());
    }
    for field in scan.flat.iter().chain(&scan.dark) {
        values.extend(field.mean(middle.clone(), columns)?);
    }
    let mut hasher = FnvHasher::default();
    values.iter().for_each(|value| hasher.write(&value.to_le_bytes()));
    Ok(format!("{:016x}", hasher.finish()))
}

/// The rows that [`frames_checksum`] reads. There are several, since a detector may have a gap at one.
#[cfg(not(target_family = "wasm"))]
pub fn checked_rows(height: usize) -> [std::ops::Range<usize>; 3] {
    [1, 2, 3].map(|quarters| quarters * height / 4).map(|row| row..row + 1)
}

/// FNV-1a of a few stored rows of every frame: the projections, the flats and the darks.
#[cfg(not(target_family = "wasm"))]
pub fn frames_checksum(scan: &Scan) -> Result<String> {
    use cubelens_io::{Field, keep_rows};
    use rayon::prelude::*;

    let fields = scan.flat.iter().chain(&scan.dark).filter_map(|field| match field {
        Field::Frames(stack) => Some(stack),
        _ => None,
    });
    let mut hasher = FnvHasher::default();
    for stack in [&scan.projections].into_iter().chain(fields) {
        let [count, height, _] = stack.shape();
        let [step, tall] = stack.grain();
        let rows = checked_rows(height);
        // Rows that are compressed together are decoded once.
        let stack = if tall >= height { keep_rows(stack, rows.to_vec()) } else { stack.clone() };
        let of_run = |first: usize| -> Result<Vec<u64>> {
            let frames = first..count.min(first + step);
            let mut hashers = Vec::from_iter(frames.clone().map(|_| FnvHasher::default()));
            for row in rows.clone() {
                let values = stack.samples(frames.clone(), row)?.into_f32();
                for (hasher, line) in hashers.iter_mut().zip(values.outer_iter()) {
                    line.iter().for_each(|value| hasher.write(&value.to_le_bytes()));
                }
            }
            Ok(hashers.iter().map(Hasher::finish).collect())
        };
        let runs: Vec<_> =
            (0..count).into_par_iter().step_by(step).map(of_run).collect::<Result<_>>()?;
        runs.iter().flatten().for_each(|hash| hasher.write(&hash.to_le_bytes()));
    }
    Ok(format!("{:016x}", hasher.finish()))
}

/// The plan's parameters, with the checksum of its scan.
pub fn of(plan: &ReconPlan, scan: &Scan) -> Result<Stored> {
    Ok(Stored::of(plan).with("checksum", checksum(&plan.frames_of(scan)?, plan)?))
}

/// All that a file says of so many of the plan's slices.
pub fn describe(plan: &ReconPlan, slices: usize, record: &Stored) -> VolumeInfo {
    let mut info = VolumeInfo { parameters: record.text(), ..plan.volume_info() };
    info.shape[0] = slices;
    info
}

impl ReconPlan {
    /// All of the TIFF file of its volume but the slices, which follow.
    #[doc(hidden)]
    pub fn tiff_header(&self, scan: &Scan) -> Result<Vec<u8>> {
        Ok(describe(self, self.rows.len(), &of(self, scan)?).tiff_header()?)
    }
}
