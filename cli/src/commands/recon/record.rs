//! What a folder's slices say of how they were made.

use std::collections::HashSet;
use std::hash::Hasher;
use std::path::Path;

use anyhow::{Result, bail};
use cubelens::tomography::Geometry;
use cubelens_io::{Scan, SliceFolder};
use fnv::FnvHasher;
use serde_json::{Map, Value};

/// FNV-1a of the angles, and of the middle row of the flat, the dark and the first and last
/// projections. It tells apart scans of one name and shape, wherever they have been moved.
pub fn checksum(scan: &Scan, geometry: &Geometry) -> Result<String> {
    let [angles, rows, columns] = scan.projections.shape();
    let (middle, mut values) =
        (rows / 2..rows / 2 + 1, Vec::from_iter(geometry.radians().iter().map(|&it| it as f32)));
    for frame in [0, angles - 1] {
        values.extend(scan.projections.samples(frame..frame + 1, middle.clone())?.into_f32());
    }
    for field in scan.flat.iter().chain(&scan.dark) {
        values.extend(field.mean(middle.clone(), columns)?);
    }
    let mut hasher = FnvHasher::default();
    values.iter().for_each(|it| hasher.write(&it.to_le_bytes()));
    Ok(format!("{:016x}", hasher.finish()))
}

/// The first way in which a slice's parameters are not ours. A key that is absent has its default.
fn difference(theirs: &str, ours: &str) -> Option<String> {
    let [theirs, ours] =
        [theirs, ours].map(|it| it.parse::<Map<String, Value>>().unwrap_or_default());
    let value = |map: &Map<String, Value>, key: &str| map.get(key).cloned().unwrap_or_default();
    let key =
        ours.keys().chain(theirs.keys()).find(|key| value(&theirs, key) != value(&ours, key))?;
    Some(match key.as_str() {
        "checksum" => "another scan, flat, dark or list of angles".into(),
        key => format!("{key} {}, not {}", value(&theirs, key), value(&ours, key)),
    })
}

/// The rows that need not be made again. All the folder's slices must have our parameters.
pub fn finished(folder: &SliceFolder, path: &Path, parameters: &str) -> Result<HashSet<usize>> {
    let slices = folder.slices()?;
    if let Some((row, how)) =
        slices.iter().find_map(|(row, theirs)| Some((row, difference(theirs, parameters)?)))
    {
        bail!(
            "--resume: slice {row} in {} has other parameters: {how}; give the same, or use another folder",
            path.display()
        );
    }
    Ok(slices.into_keys().collect())
}

/// The slices that an earlier run with other parameters has left, and that `rows` do not replace.
pub fn strangers(folder: &SliceFolder, rows: &[usize], parameters: &str) -> Result<usize> {
    let is_strange = |(row, theirs): &(usize, String)| {
        rows.binary_search(row).is_err() && difference(theirs, parameters).is_some()
    };
    Ok(folder.slices()?.into_iter().filter(is_strange).count())
}
