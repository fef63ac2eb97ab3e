//! The shift between two volumes, which may overlap only in some of their slices.
//!
//! Small copies of both are correlated first. Of the highest peaks, the one counts at which the overlap itself agrees
//! best (Preibisch, Saalfeld and Tomancak, Bioinformatics 25, 2009). A box of that overlap is then correlated at its
//! full size. What is the same in all slices, such as a container or a ring artefact, tells nothing and is subtracted.

mod correlation;
mod moved;
mod overview;

use std::ops::Range;
use std::path::Path;

use cubelens_io::{SampleType, Volume, VolumeInfo, VolumeWriter};
use ndarray::{Array3, s};

use crate::{Device, Error, Job, Result, Warning, WarningKind, pieces};
use correlation::{Correlation, without_columns};
pub(crate) use moved::Moved;
pub(crate) use overview::Overview;

/// The most voxels of the box, along each axis.
const BOX: [usize; 3] = [96, 192, 192];
/// Unrelated volumes give a peak of up to 6 standard deviations.
const SURE_DEVIATIONS: f64 = 10.0;

/// How the first volume moves onto the second.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct VolumeRegistration {
    /// In voxels: toward later slices, down, and to the right.
    pub shift: [f64; 3],
    /// The height of the correlation's peak: 1 for an equal overlap, and near 0 for an unrelated one.
    pub peak: f64,
    /// It is false where the volumes may not overlap at all.
    pub is_sure: bool,
}

/// The voxels of a first volume that a second one has too, whose corner lies at `corner` in it.
fn overlap(shapes: [[usize; 3]; 2], corner: [isize; 3]) -> [Range<usize>; 3] {
    [0, 1, 2].map(|axis| {
        let within = |place: isize| place.clamp(0, shapes[0][axis] as isize) as usize;
        within(corner[axis])..within(corner[axis] + shapes[1][axis] as isize)
    })
}

/// The same voxels in that second volume.
fn in_second(voxels: &[Range<usize>; 3], corner: [isize; 3]) -> [Range<usize>; 3] {
    [0, 1, 2].map(|axis| {
        let first = voxels[axis].start.saturating_add_signed(-corner[axis]);
        first..first + voxels[axis].len()
    })
}

/// Values that are not finite count as zero.
fn read_box(volume: &Volume, [slices, rows, columns]: [Range<usize>; 3]) -> Result<Array3<f32>> {
    let mut values = Array3::zeros((slices.len(), rows.len(), columns.len()));
    for some in pieces(slices.clone(), 16) {
        let own = some.start - slices.start..some.end - slices.start;
        let read = volume.read(0, some, rows.clone())?;
        values.slice_mut(s![own, .., ..]).assign(&read.slice(s![.., .., columns.clone()]));
    }
    Ok(values.mapv_into(|value| if value.is_finite() { value } else { 0.0 }))
}

/// Registers two volumes whose overviews have one binning.
pub(crate) fn locate(device: &Device, overviews: [&Overview; 2]) -> Result<VolumeRegistration> {
    let [first, second] = overviews;
    let mut found = VolumeRegistration { shift: [0.0; 3], peak: 0.0, is_sure: false };
    let Some((rough, liveliest)) = first.find(device, second)? else { return Ok(found) };
    let (mut corner, shapes) = (rough, overviews.map(|it| it.volume.info().shape));
    for _ in 0..3 {
        let common = overlap(shapes, corner);
        let chosen = [0, 1, 2].map(|axis| {
            let len = common[axis].len().min(BOX[axis].max(6 * first.bin[axis]));
            let start = liveliest[axis].saturating_sub(len / 2);
            let start = start.clamp(common[axis].start, common[axis].end - len);
            start..start + len
        });
        if chosen.iter().any(|range| range.len() < 4) {
            break;
        }
        let other = read_box(&second.volume, in_second(&chosen, corner))?;
        let boxes = [read_box(&first.volume, chosen)?, other].map(without_columns);
        let shape = boxes[0].dim().into();
        let peak = Correlation::of(device, boxes.each_ref(), shape, [0.5; 3])?.next_peak();
        let exact = [0, 1, 2].map(|axis| corner[axis] as f64 - peak.shift[axis]);
        let is_near = |axis: usize| {
            (exact[axis] - rough[axis] as f64).abs() <= 1.0 + 1.5 * first.bin[axis] as f64
        };
        found = VolumeRegistration {
            shift: exact.map(|voxels| (-1e3 * voxels).round() / 1e3 + 0.0),
            peak: peak.height.min(1.0),
            is_sure: peak.deviations > SURE_DEVIATIONS && (0..3).all(is_near),
        };
        let before = std::mem::replace(&mut corner, exact.map(|voxels| voxels.round() as isize));
        if before == corner || !found.is_sure {
            break;
        }
    }
    Ok(found)
}

/// Finds the shift by which one volume moves onto another, and warns unless that is sure. They may differ in size,
/// and are read a few slices at a time.
///
/// ```
/// use cubelens::io::{Scan, Volume};
/// use cubelens::{Job, JobOptions, register};
///
/// let speckle = |(z, y, x): (usize, usize, usize)| ((z * z * 31 + y * 91 + x * 57 + z * y * x * x) % 101) as f32;
/// let rock = ndarray::Array3::from_shape_fn((60, 32, 36), speckle);
/// let part = |z: usize, x: usize| {
///     let voxels = rock.slice(ndarray::s![z..z + 40, .., x..x + 32]).to_owned();
///     Volume::from_stack(Scan::from_samples("part", voxels)?.projections)
/// };
/// let found = register::volumes(&Job::new(JobOptions::default()), &part(20, 0)?, &part(0, 3)?)?;
/// assert!(found.is_sure && found.shift.map(f64::round) == [20.0, 0.0, -3.0]);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn volumes(job: &Job, first: &Volume, second: &Volume) -> Result<VolumeRegistration> {
    let overviews = Overview::of_all(job, &[first.clone(), second.clone()])?;
    let found = locate(job.device()?, [&overviews[0], &overviews[1]])?;
    if !found.is_sure {
        let message = "the peak is weak: the volumes may not show the same part of a sample";
        job.warn(Warning::new(WarningKind::RegisterUnsure, message))?;
    }
    Ok(found)
}

/// As [`volumes`], and writes the first to any `output` as floats, moved into the second's frame. It gives nothing
/// if either file is a single picture.
pub fn volume_files(
    job: &Job,
    paths: [&Path; 2],
    output: Option<&Path>,
) -> Result<Option<VolumeRegistration>> {
    let has_slices = |path: &Path| match cubelens_io::PictureFile::open(path) {
        Ok(file) => file.shape()[0] > 1,
        Err(_) => path.is_dir() || cubelens_io::format::is_hdf5(path),
    };
    if !paths.into_iter().all(has_slices) {
        return Ok(None);
    }
    let [first, second] = [Volume::open(paths[0])?, Volume::open(paths[1])?];
    if let Some(output) = output {
        VolumeWriter::check_name(output)?;
        job.guard().reads_volume(&first).reads_volume(&second).check(output)?;
    }
    let found = volumes(job, &first, &second)?;
    let Some(output) = output else { return Ok(Some(found)) };
    let VolumeInfo { shape: shape @ [depth, height, width], voxel_size, .. } = *second.info();
    let offsets = serde_json::json!({ "checksum": "", "offsets": [found.shift] });
    let (sample_type, parameters) = (SampleType::F32, offsets.to_string());
    let info = VolumeInfo { shape, voxel_size, sample_type, parameters, ..VolumeInfo::default() };
    let (file, mut moved) = (VolumeWriter::create(output, info)?, Moved::new(first, found.shift));
    for z in 0..depth {
        job.progress("slices", z, depth)?;
        let slice = moved.slice(z as f64, (height, width))?;
        let values = slice.iter().flatten().map(|&value| if value.is_nan() { 0.0 } else { value });
        let values = Vec::from_iter(values.chain(std::iter::repeat(0.0)).take(height * width));
        file.put(z, 1, bytemuck::cast_slice(&values))?;
    }
    Ok(file.finish().map(|()| Some(found))?)
}

/// Refuses volumes that cannot be parts of one.
fn check_alike(volumes: &[Volume]) -> Result<()> {
    let sized =
        volumes.iter().filter_map(|it| Some((it.path().display(), it.info().voxel_size?[2])));
    let problem = match volumes.iter().find(|it| it.info().steps.is_some_and(|steps| steps > 1)) {
        Some(series) => {
            Some(format!("{} is a time series, not one volume", series.path().display()))
        }
        None => sized.clone().zip(sized.skip(1)).find_map(|((a, own), (b, other))| {
            ((own / other - 1.0).abs() > 1e-3)
                .then(|| format!("{a} has voxels of {own} µm, but {b} of {other} µm"))
        }),
    };
    problem.map_or(Ok(()), |problem| Err(Error::Input(problem)))
}
