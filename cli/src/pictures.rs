//! Opens and saves pictures and arrays, and warns of what the user might not expect.

use std::path::Path;

use anyhow::{Result, ensure};
use cubelens_io::format::holds_numbers;
use cubelens_io::{Numbers, Picture, Samples};
use ndarray::{Array2, Axis};

use crate::context::{Context, Report};

pub fn open(path: &Path, context: &Context) -> Result<Picture> {
    let picture = Picture::open(path)?;
    if let Samples::F32(values) = picture.samples()
        && let count @ 1.. = values.iter().filter(|it| !it.is_finite()).count()
    {
        let name = path.display();
        context.warn(format_args!(
            "{name}: {count} of its values are not finite, and may spoil the whole result"
        ));
    }
    Ok(picture)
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

pub fn save(picture: &Picture, path: &Path, context: &Context) -> Result<Report> {
    picture.save(path)?;
    warn_of_pages(picture.samples().shape()[0], path, context);
    Ok(Report::wrote(path, &picture.shape()))
}

pub fn save_numbers(numbers: Numbers, path: &Path, context: &Context) -> Result<Report> {
    let shape = numbers.shape().to_vec();
    numbers.save(path)?;
    warn_of_pages(shape.iter().rev().skip(2).product(), path, context);
    Ok(Report::wrote(path, &shape))
}

fn warn_of_pages(pages: usize, path: &Path, context: &Context) {
    if pages > 1 && !holds_numbers(path) {
        let name = path.display();
        context.warn(format_args!(
            "{name} shows the middle one of {pages} planes; .npy and .tif hold all"
        ));
    }
}
