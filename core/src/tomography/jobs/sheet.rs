//! One image that shows what a scan or a volume holds.

use std::path::Path;

use cubelens_io::format::shows_one_slice;
use cubelens_io::panels::{self, Panel};
use cubelens_io::{Guard, Scan, Volume};
use ndarray::s;

use crate::tomography::preview::VolumePreview;
use crate::{Error, Job, Result};

fn check(mut guard: Guard, output: &Path) -> Result<()> {
    match shows_one_slice(output) {
        true => Ok(guard.check(output)?),
        false => Err(Error::option("output", "a sheet is written as .png or .jpg")),
    }
}

/// Draws a scan's first projection with its histogram, the sinogram of its middle row, and its flat, all as they are stored.
pub fn write_scan_sheet(job: &Job, scan: &Scan, output: impl AsRef<Path>) -> Result<()> {
    check(job.guard().reads_scan(scan), output.as_ref())?;
    let [count, height, width] = scan.projections.shape();
    let (row, views) = (height / 2, scan.views_per_step().unwrap_or(count));
    let frame = scan.projections.samples(0..1, 0..height)?.into_f32().slice_move(s![0, .., ..]);
    let sinogram =
        scan.projections.samples(0..views, row..row + 1)?.into_f32().slice_move(s![.., 0, ..]);
    let flat = scan.flat.as_ref().map(|flat| flat.mean(0..height, width)).transpose()?;
    let panel = |label: String, values, rows: usize| {
        let pixel = scan.pixel_size.unwrap_or(1.0);
        Panel { label, values, size: [rows, width].map(|len| pixel * len as f64) }
    };
    let shown = [
        (height > 1).then(|| panel("projection 0".into(), frame, height)),
        Some(panel(format!("sinogram of row {row}"), sinogram, width)),
        flat.map(|flat| panel("flat".into(), flat, height)),
    ];
    let shown = Vec::from_iter(shown.into_iter().flatten());
    Ok(panels::draw(&shown, scan.pixel_size.is_some(), false).save(output)?)
}

/// Draws the three cuts through the middle of a volume, or of its first step, with their histogram.
pub fn write_volume_sheet(job: &Job, volume: &Volume, output: impl AsRef<Path>) -> Result<()> {
    check(job.guard().reads_volume(volume), output.as_ref())?;
    let (info, preview) = (volume.info(), VolumePreview::new(volume.clone()));
    let length =
        |axis: usize| info.shape[axis] as f64 * info.voxel_size.map_or(1.0, |size| size[axis]);
    let panel = |(axis, (name, others)): (usize, (&str, [usize; 2]))| {
        let place = info.shape[axis] / 2;
        let values = preview.cut(job, axis, place)?;
        Ok(Panel { label: format!("{name} = {place}"), values, size: others.map(length) })
    };
    let axes = [("z", [1, 2]), ("y", [0, 2]), ("x", [0, 1])].into_iter().enumerate();
    let shown =
        axes.take(if info.shape[0] > 1 { 3 } else { 1 }).map(panel).collect::<Result<Vec<_>>>()?;
    Ok(panels::draw(&shown, info.voxel_size.is_some(), true).save(output)?)
}
