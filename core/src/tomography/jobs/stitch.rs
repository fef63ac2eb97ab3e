//! Joins the volumes of a tall sample that was scanned in parts.

use std::hash::Hasher;
use std::path::Path;

use cubelens_io::{self as io, SampleType, Volume, VolumeInfo, VolumeWriter};
use ndarray::{Array2, Zip};
use serde::Serialize;

use super::recon::Destination;
use crate::register::volumes::{Moved, Overview, locate};
use crate::tomography::output::{Contents, Made, Maker, Wanted, folder, write_file, zarr};
use crate::tomography::plan::stored::Stored;
use crate::{Error, Job, Result};

const MAX_PARTS: usize = 256;

/// What [`stitch`] has done. The lists follow the parts as they were given.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct StitchReport {
    /// The shape of the whole volume, whose first slice is the first of any part.
    pub shape: [usize; 3],
    /// Each part's corner in the first part's frame, in voxels: slices, rows and columns.
    pub offsets: Vec<[f64; 3]>,
    /// A part's value v has become the first of these plus the second times v.
    pub levels: Vec<[f64; 2]>,
}

/// A part's corner in the first one's frame, and its levels.
type Placement = ([f64; 3], [f64; 2]);

/// Places each part by one that is placed already. Those that were named beside it are tried first.
fn place(job: &Job, parts: &[Overview]) -> Result<Vec<Placement>> {
    let count = parts.len();
    let mut placed = vec![None; count];
    placed[0] = Some(([0.0; 3], [0.0, 1.0]));
    let mut untried = Vec::from_iter((0..count).flat_map(|a| (0..count).map(move |b| (a, b))));
    untried.sort_by_key(|(a, b)| a.abs_diff(*b));
    while let Some(next) =
        untried.iter().position(|&(a, b)| placed[a].is_some() && placed[b].is_none())
    {
        job.progress("parts", placed.iter().flatten().count(), count)?;
        let (known, new) = untried.remove(next);
        let found = locate(job.device()?, [&parts[known], &parts[new]])?;
        let Some((corner, [offset, factor])) = placed[known].filter(|_| found.is_sure) else {
            continue;
        };
        let own = parts[known].levels_of(&parts[new], found.shift.map(|it| -it));
        let corner = [0, 1, 2].map(|axis| (1e3 * (corner[axis] - found.shift[axis])).round() / 1e3);
        let round = |value: f64| format!("{value:.4e}").parse().unwrap_or(value);
        placed[new] = Some((corner, [offset + factor * own[0], factor * own[1]].map(round)));
    }
    let names = |is_placed: bool| {
        let some = parts.iter().zip(&placed).filter(|(_, it)| it.is_some() == is_placed);
        Vec::from_iter(some.map(|(part, _)| part.volume.path().display().to_string()))
    };
    Option::from_iter(placed.iter().copied()).ok_or_else(|| {
        let (lone, others) = (names(false).join(", "), names(true).join(" or "));
        Error::Input(format!("no overlap was found of {lone} with {others}; parts must share some slices that show detail"))
    })
}

/// The parts in their places.
struct Whole<'a> {
    job: &'a Job,
    parts: Vec<(Moved, [f64; 2])>,
    /// Where its first slice is in the first part's frame.
    top: f64,
    info: &'a VolumeInfo,
}

impl Whole<'_> {
    /// Each part fades out toward its ends, where a cone beam's slices are worst.
    fn slice(&mut self, number: usize) -> Result<Array2<f32>> {
        let (z, [_, height, width]) = (self.top + number as f64, self.info.shape);
        let [mut sums, mut weights] = [0; 2].map(|_| Array2::<f32>::zeros((height, width)));
        for (part, levels) in &mut self.parts {
            let Some(slice) = part.slice(z, (height, width))? else { continue };
            let (own, [offset, factor]) =
                (part.depth_at(z).max(1e-3) as f32, levels.map(|it| it as f32));
            Zip::from(&mut sums).and(&mut weights).and(&slice).for_each(|sum, weight, &value| {
                if !value.is_nan() {
                    *weight += own;
                    *sum += (offset + factor * value - *sum) * (own / *weight);
                }
            });
        }
        Ok(sums)
    }
}

impl Maker for Whole<'_> {
    fn stream(
        mut self,
        _: &Wanted,
        mut write: impl FnMut(usize, &[u8]) -> io::Result<()> + Send,
    ) -> Result<Made> {
        let VolumeInfo { shape: [depth, ..], sample_type, window, .. } = *self.info;
        let most = if sample_type == SampleType::U8 { 255.0 } else { 65535.0 };
        let [low, high] = window.map_or([0.0, most], |ends| ends.map(|it| it as f32));
        let whole = |value: f32| ((value - low) * (most / (high - low))).round();
        for number in 0..depth {
            self.job.progress("slices", number, depth)?;
            let (values, _) = self.slice(number)?.into_raw_vec_and_offset();
            match sample_type {
                SampleType::U8 => {
                    write(number, &Vec::from_iter(values.iter().map(|&it| whole(it) as u8)))
                }
                SampleType::U16 => {
                    let words = Vec::from_iter(values.iter().map(|&it| whole(it) as u16));
                    write(number, bytemuck::cast_slice(&words))
                }
                _ => write(number, bytemuck::cast_slice(&values)),
            }?;
        }
        Ok(Made { written: depth, ..Made::default() })
    }
}

/// The parts' type if they all have one, and a window that holds all of theirs. Whole numbers without a window could
/// not hold what the levels make of them, and become floats.
fn storage(parts: &[Volume], placed: &[Placement]) -> (SampleType, Option<[f64; 2]>) {
    let kind = parts[0].info().sample_type;
    let of_part = |(part, (_, [offset, factor])): (&Volume, &Placement)| {
        let window = part.info().window.filter(|_| part.info().sample_type == kind)?;
        Some(window.map(|end| offset + factor * end))
    };
    let windows = Option::<Vec<_>>::from_iter(parts.iter().zip(placed).map(of_part));
    let window = windows.into_iter().flatten().reduce(|a, b| [a[0].min(b[0]), a[1].max(b[1])]);
    (window.map_or(SampleType::F32, |_| kind), window)
}

/// Joins volumes that overlap along their first axis, in any order, into any output of
/// [`reconstruct`](super::reconstruct). The whole has the first part's rows, columns and levels. Only a few slices of
/// the parts that overlap are in memory at a time, beside a small copy of each part.
pub fn stitch(
    job: &Job,
    parts: &[impl AsRef<Path>],
    output: impl AsRef<Path>,
) -> Result<StitchReport> {
    let output = output.as_ref();
    if !(2..=MAX_PARTS).contains(&parts.len()) {
        return Err(Error::Input(format!(
            "there are {} volumes, not 2 to {MAX_PARTS}",
            parts.len()
        )));
    }
    let parts = parts.iter().map(Volume::open).collect::<Result<Vec<_>, _>>()?;
    let mut guard = parts.iter().fold(job.guard(), io::Guard::reads_volume);
    let destination = Destination::of(output);
    match destination {
        Destination::Zarr => drop(zarr::check_place(job, &mut guard, output)?),
        Destination::Folder => guard.check_folder(output)?,
        _ => VolumeWriter::check_name(output).and_then(|()| guard.check(output))?,
    }
    let overviews = Overview::of_all(job, &parts)?;
    let placed = place(job, &overviews)?;
    let mut hasher = fnv::FnvHasher::default();
    overviews.into_iter().for_each(|overview| hasher.write(overview.bytes()));

    let ends = |(part, (corner, _)): (&Volume, &Placement)| {
        [-0.5, part.info().shape[0] as f64 - 0.5].map(|end| (corner[0] + end).ceil())
    };
    let [top, end] =
        parts.iter().zip(&placed).map(ends).fold([0.0; 2], |a, b| [b[0].min(a[0]), b[1].max(a[1])]);
    let (first, (sample_type, window)) = (parts[0].info(), storage(&parts, &placed));
    let shape = [(end - top) as usize, first.shape[1], first.shape[2]];
    let (offsets, levels): (Vec<_>, Vec<_>) = placed.iter().copied().unzip();
    let record = Stored::empty().with("checksum", format!("{:016x}", hasher.finish()));
    let record = record.with("offsets", &offsets).with("levels", &levels).with("window", window);
    let (voxel_size, parameters) = (first.voxel_size, record.text());
    let volume =
        VolumeInfo { shape, sample_type, window, voxel_size, parameters, ..VolumeInfo::default() };
    let (rows, own) = ((0..shape[0]).collect(), 0..shape[0]);
    let contents = Contents { record, volume, rows, own, resumes: false, is_dry_run: false };

    let moved = parts
        .into_iter()
        .zip(placed)
        .map(|(part, (corner, levels))| (Moved::new(part, corner), levels));
    let whole = Whole { job, parts: moved.collect(), top, info: &contents.volume };
    match destination {
        Destination::Zarr => zarr::write(job, output, 2, &contents, || Ok(whole)),
        Destination::Folder => folder::write(job, &mut guard, output, &contents, || Ok(whole)),
        _ => write_file(job, output, contents.volume.clone(), whole),
    }?;
    Ok(StitchReport { shape, offsets, levels })
}
