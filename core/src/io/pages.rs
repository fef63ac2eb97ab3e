//! Takes pictures and arrays from file to file, a few pages at a time.

use std::path::Path;

use cubelens_io::format::holds_numbers;
use cubelens_io::{Guard, Numbers, NumbersFile, PageWriter, Picture, PictureFile};

use super::edits::{ELSEWHERE, count_holes, holes_warning};
use crate::{Error, Job, Result, Warning, WarningKind};

/// Pages are read together up to this many samples, which is enough to keep a GPU busy.
const PART_SAMPLES: usize = 4 << 20;
/// A part is held as floats, and so is its result.
const LEAST_BYTES: u64 = 8;

/// Checks an output that may replace the command's first input, but none of the others.
pub fn guard_output<'a>(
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
pub(crate) fn part_len(path: &Path, item: &[usize]) -> Result<usize> {
    let samples = item.iter().fold(1usize, |count, &len| count.saturating_mul(len));
    let room = cubelens_backends::check_host_room((samples as u64).saturating_mul(LEAST_BYTES));
    room.map_err(|error| Error::from(error).about(path))?;
    Ok((PART_SAMPLES / samples.max(1)).max(1))
}

/// Hands `take` a picture's pages in parts, each with the number of all pages.
pub(crate) fn for_each_part(
    job: &Job,
    path: &Path,
    mut take: impl FnMut(Picture, usize) -> Result<()>,
) -> Result<()> {
    let mut file = PictureFile::open(path)?;
    let [pages, page @ ..] = file.shape();
    let step = part_len(path, &page)?;
    let mut holes = 0;
    for done in (0..pages).step_by(step) {
        if pages > step {
            job.progress("pages", done, pages)?;
        }
        let part = file.read(step)?;
        holes += count_holes(&part, ..);
        take(part, pages)?;
    }
    job.warn_of(holes_warning(path, holes, ELSEWHERE))
}

/// A picture's file, which is begun as its first pages come.
pub(crate) struct PictureOutput<'a> {
    job: &'a Job,
    path: &'a Path,
    writer: Option<PageWriter>,
}

impl<'a> PictureOutput<'a> {
    pub fn new(job: &'a Job, path: &'a Path) -> Self {
        Self { job, path, writer: None }
    }

    /// Adds some of so many pages.
    pub fn write(&mut self, part: &Picture, pages: usize) -> Result<()> {
        let begun = self
            .writer
            .take()
            .map_or_else(|| PageWriter::for_picture(self.path, part, pages), Ok)?;
        warn_of_pages(self.job, pages, self.path)?;
        Ok(self.writer.insert(begun).write_picture(part)?)
    }

    /// Gives its shape.
    pub fn finish(self) -> Result<Vec<usize>> {
        finish(self.writer)
    }
}

/// Writes what `map` makes of a picture's pages, a few at a time, and gives the output's shape.
///
/// The output may replace the input. The job is warned of values that are not finite, and of a format
/// that cannot hold all the pages.
pub fn map_pages(
    job: &Job,
    input: impl AsRef<Path>,
    output: impl AsRef<Path>,
    mut map: impl FnMut(Picture) -> Result<Picture>,
) -> Result<Vec<usize>> {
    let output = output.as_ref();
    guard_output(job, input.as_ref(), [], output)?;
    let mut file = PictureOutput::new(job, output);
    for_each_part(job, input.as_ref(), |part, pages| file.write(&map(part)?, pages))?;
    file.finish()
}

/// Writes what `map` makes of an array, in parts along its first axis if that is a batch. `map` is
/// also told how many items it is given, for a second array.
pub fn map_numbers<E: From<Error>>(
    job: &Job,
    (mut file, input): (NumbersFile, &Path),
    is_batch: bool,
    output: &Path,
    mut map: impl FnMut(Numbers, usize) -> Result<Numbers, E>,
) -> Result<Vec<usize>, E> {
    let shape = file.shape().to_vec();
    let (items, step) = match shape.split_first() {
        Some((&items @ 1.., item)) if is_batch && file.has_parts() => {
            (Some(items), part_len(input, item)?)
        }
        _ => (None, part_len(input, &shape).map(|_| usize::MAX)?),
    };
    let mut writer = None;
    for _ in (0..items.unwrap_or(1)).step_by(step) {
        let result = map(file.read(step).map_err(Error::from)?, step)?;
        let mut whole = result.shape().to_vec();
        whole.iter_mut().zip(items).for_each(|(len, items)| *len = items);
        let begun = writer
            .take()
            .map_or_else(|| PageWriter::for_numbers(output, &result, &whole), Ok)
            .map_err(Error::from)?;
        warn_of_pages(job, whole.iter().rev().skip(2).product(), output)?;
        writer.insert(begun).write_numbers(&result).map_err(Error::from)?;
    }
    Ok(finish(writer)?)
}

fn finish(writer: Option<PageWriter>) -> Result<Vec<usize>> {
    let writer = writer.expect("every file has a part");
    let shape = writer.shape().to_vec();
    writer.finish()?;
    Ok(shape)
}

pub(crate) fn warn_of_pages(job: &Job, pages: usize, path: &Path) -> Result<()> {
    if pages > 1 && !holds_numbers(path) {
        let message = format!(
            "{} shows the middle one of {pages} planes; .npy and .tif hold all",
            path.display()
        );
        job.warn(Warning::new(WarningKind::PagesLeftOut, message))?;
    }
    Ok(())
}
