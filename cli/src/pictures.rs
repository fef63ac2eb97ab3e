//! Takes pictures and arrays from file to file, a few pages at a time.

use std::path::Path;

use anyhow::{Context as _, Result, ensure};
use cubelens::io::Guard;
use cubelens::{Job, Warning, WarningKind};
use cubelens_io::format::holds_numbers;
use cubelens_io::{Numbers, NumbersFile, PageWriter, Picture, PictureFile, Samples};
use ndarray::{Array2, Axis};

use crate::report::Report;

/// Pages are read together up to this many samples, which is enough to keep a GPU busy.
const PART_SAMPLES: usize = 4 << 20;
/// A part is held as floats, and so is its result.
const LEAST_BYTES: u64 = 8;

/// Checks an output that may replace the command's first input, but none of the others.
pub fn check_output<'a>(
    job: &Job,
    first: &Path,
    others: impl IntoIterator<Item = &'a std::path::PathBuf>,
    output: &Path,
) -> Result<Guard> {
    let mut guard = job.guard().reads(others);
    guard.may_replace(first);
    guard.check(output)?;
    Ok(guard.reads([first]))
}

/// How many items of the first axis to read at once. It refuses one that cannot fit the memory.
fn part_len(path: &Path, item: &[usize]) -> Result<usize> {
    let samples = item.iter().fold(1usize, |count, &len| count.saturating_mul(len));
    let room = cubelens_backends::check_host_room((samples as u64).saturating_mul(LEAST_BYTES));
    room.with_context(|| path.display().to_string())?;
    Ok((PART_SAMPLES / samples.max(1)).max(1))
}

/// Hands `take` a picture's pages in parts, each with the number of all pages.
pub fn each_part(
    path: &Path,
    job: &Job,
    mut take: impl FnMut(Picture, usize) -> Result<()>,
) -> Result<()> {
    let mut file = PictureFile::open(path)?;
    let [pages, page @ ..] = file.shape();
    let step = part_len(path, &page)?;
    let mut not_finite = 0;
    for done in (0..pages).step_by(step) {
        if pages > step {
            job.progress("pages", done, pages)?;
        }
        let part = file.read(step)?;
        if let Samples::F32(values) = part.samples() {
            not_finite += values.iter().filter(|value| !value.is_finite()).count();
        }
        take(part, pages)?;
    }
    if not_finite > 0 {
        let message = format!(
            "{}: {not_finite} of its values are not finite, and may spoil the whole result",
            path.display()
        );
        job.warn(Warning::new(WarningKind::NotFinite, message))?;
    }
    Ok(())
}

/// Writes what `map` makes of each part of a picture.
pub fn map_pages(
    input: &Path,
    output: &Path,
    job: &Job,
    mut map: impl FnMut(Picture) -> Result<Picture>,
) -> Result<Report> {
    let mut writer = None;
    each_part(input, job, |part, pages| {
        let result = map(part)?;
        let begun =
            writer.take().map_or_else(|| PageWriter::for_picture(output, &result, pages), Ok)?;
        warn_of_pages(pages, output, job)?;
        Ok(writer.insert(begun).write_picture(&result)?)
    })?;
    finish(writer, output)
}

/// Writes what `map` makes of an array, in parts along its first axis if that is a batch. `map` is
/// also told how many items it is given, for a second array.
pub fn map_numbers(
    (mut file, input): (NumbersFile, &Path),
    is_batch: bool,
    output: &Path,
    job: &Job,
    mut map: impl FnMut(Numbers, usize) -> Result<Numbers>,
) -> Result<Report> {
    let shape = file.shape().to_vec();
    let (items, step) = match shape.split_first() {
        Some((&items @ 1.., item)) if is_batch && file.has_parts() => {
            (Some(items), part_len(input, item)?)
        }
        _ => (None, part_len(input, &shape).map(|_| usize::MAX)?),
    };
    let mut writer = None;
    for _ in (0..items.unwrap_or(1)).step_by(step) {
        let result = map(file.read(step)?, step)?;
        let mut whole = result.shape().to_vec();
        whole.iter_mut().zip(items).for_each(|(len, items)| *len = items);
        let begun =
            writer.take().map_or_else(|| PageWriter::for_numbers(output, &result, &whole), Ok)?;
        warn_of_pages(whole.iter().rev().skip(2).product(), output, job)?;
        writer.insert(begun).write_numbers(&result)?;
    }
    finish(writer, output)
}

fn finish(writer: Option<PageWriter>, output: &Path) -> Result<Report> {
    let writer = writer.expect("every file has a part");
    let report = Report::wrote(output, writer.shape());
    writer.finish()?;
    Ok(report)
}

pub fn warn_of_pages(pages: usize, path: &Path, job: &Job) -> Result<()> {
    if pages > 1 && !holds_numbers(path) {
        let message = format!(
            "{} shows the middle one of {pages} planes; .npy and .tif hold all",
            path.display()
        );
        job.warn(Warning::new(WarningKind::PagesLeftOut, message))?;
    }
    Ok(())
}

/// The height, width and channels of a picture that must have one page.
pub fn single_page(picture: &Picture, path: &Path) -> Result<[usize; 3]> {
    let shape = picture.samples().shape();
    ensure!(shape[0] == 1, "{}: it has {} pages, not one", path.display(), shape[0]);
    Ok([shape[1], shape[2], shape[3]])
}

/// The one page of a picture, in grey.
pub fn grey_page(path: &Path) -> Result<Array2<f32>> {
    let picture = Picture::open(path)?;
    single_page(&picture, path)?;
    Ok(picture.grey().index_axis_move(Axis(0), 0))
}
