//! Registers the pictures of files, and writes them moved.

use std::path::Path;

use cubelens_io::{PageAxis, Picture, PictureFile, name_runs};
use ndarray::{Array2, Axis};

use super::{Drift, Options, Plan, Registration};
use crate::io::pages::{PictureOutput, part_len};
use crate::io::{Photo, edits};
use crate::{Error, Job, Result, Warning, WarningKind};

fn moved(job: &Job, picture: &Picture, by: &Registration) -> Result<Picture> {
    pollster::block_on(edits::moved(job.device()?, picture, [by.dy, by.dx]))
}

/// How one picture moves onto another of its size. It warns unless that is sure, and writes the first so
/// moved to any `output`.
pub fn pair_files(
    job: &Job,
    first: impl AsRef<Path>,
    second: impl AsRef<Path>,
    output: Option<&Path>,
) -> Result<Registration> {
    let (first, second) = (first.as_ref(), second.as_ref());
    output.map_or(Ok(()), |output| job.guard().reads([first, second]).check(output))?;
    let picture = Picture::open(first)?;
    let [a, b] = [Photo::new(first, &picture)?, Photo::open(second)?].map(Photo::into_grey);
    if a.dim() != b.dim() {
        let [first, second] = [first, second].map(Path::display);
        return Err(Error::Input(format!(
            "{first} is {:?}, but {second} is {:?}; crop them alike",
            a.shape(),
            b.shape()
        )));
    }
    let device = job.device()?;
    let found =
        Plan::new(device, a.dim())?.run(&device.upload(a.view())?, &device.upload(b.view())?)?;
    job.warn_of(found.warning())?;
    if let Some(output) = output {
        moved(job, &picture, &found)?.save(output)?;
    }
    Ok(found)
}

/// How each page of a file moves onto the first, as a [`Drift`] finds it. It warns of those that are
/// unsure, and writes the aligned stack to any `output`, a page at a time.
///
/// In a hyperstack, the pages of one time move together, or with no times those of one slice.
pub fn stack_file(
    job: &Job,
    input: impl AsRef<Path>,
    output: Option<&Path>,
    options: &Options,
) -> Result<Vec<Registration>> {
    let input = input.as_ref();
    output.map_or(Ok(()), |output| job.guard().reads([input]).check(output))?;
    let mut file = PictureFile::open(input)?;
    let [pages, height, width, channels] = file.shape();
    if file.images() > 1 {
        let problem = format!("it holds {} separate images; save each by itself", file.images());
        return Err(Error::Input(problem).about(input));
    }
    // The pages of one step come in so many runs of `group`.
    let [runs, steps, group] = file.pages_along([PageAxis::Time, PageAxis::Slice]);
    if steps == 1 {
        return Err(Error::Input(
            "it is one picture, not a stack; name a second one to move it onto".into(),
        )
        .about(input));
    }
    part_len(input, &[group, height, width, channels])?;
    let device = job.device()?;
    let mut drift = Drift::new(device, (height, width), options.clone())?;
    let mut found = Vec::new();
    for step in 0..steps {
        job.progress("pages", step * runs * group, pages)?;
        let mut sum = Array2::zeros((height, width));
        for run in 0..runs {
            let first = (run * steps + step) * group;
            sum += &file.read_pages(first..first + group)?.grey().sum_axis(Axis(0));
        }
        found.push(drift.next_page(&device.upload(sum.view())?)?);
    }
    let all = Vec::from_iter((0..pages).map(|page| found[page / group % steps]));
    let unsure = Vec::from_iter((0..pages).filter(|&page| !all[page].is_sure));
    if let Some(reason) = unsure.first().and_then(|&page| all[page].warning()) {
        let message = format!("the shift of {} is unsure: {reason}", name_runs("page", &unsure));
        job.warn(Warning::new(WarningKind::RegisterUnsure, message))?;
    }
    if let Some(output) = output {
        let mut written = PictureOutput::new(job, output);
        for first in (0..pages).step_by(group) {
            job.progress("aligned pages", first, pages)?;
            let part = file.read_pages(first..first + group)?;
            written.write(&moved(job, &part, &all[first])?, pages)?;
        }
        written.finish()?;
    }
    Ok(all)
}
