//! A folder with a file for each frame.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::arrays::{Flat, RawFrames};
use super::names::{Series, misfits, take_short_series};
use super::tiffs::Tiffs;
use super::{Role, fits, scanners};
use crate::error::At;
use crate::format::Format;
use crate::input::{Input, absolute, is_folder};
use crate::{Error, Field, Result, Scan, ScanOptions, Stack};

/// The TIFF files among a folder's entries, or else its FITS files.
pub(super) fn among(folder: &Path, entries: Vec<Input>) -> Result<Vec<Input>> {
    let of_format = |format| {
        let is_frame = |file: &&Input| {
            Format::of(&file.path) == Some(format) && !is_folder(&file.path).unwrap_or(false)
        };
        Vec::from_iter(entries.iter().filter(is_frame).cloned())
    };
    [Format::Tiff, Format::Fits]
        .into_iter()
        .map(of_format)
        .find(|files| !files.is_empty())
        .ok_or_else(|| {
            Error::of_kind(ErrorKind::NotFound, folder, "it holds no .tif, .tiff or .fits file")
        })
}

fn is_fits(file: &Input) -> bool {
    Format::of(&file.path) == Some(Format::Fits)
}

/// The frames of at least one file from [`among`].
pub(super) fn open_frames(folder: &Path, files: Vec<Input>) -> Result<Arc<dyn Stack>> {
    // Its path also tells where no output may go.
    let folder = &absolute(folder);
    if is_fits(&files[0]) {
        return RawFrames::open(
            folder,
            files.par_iter().map(fits::open).collect::<Result<_>>()?,
            Flat::Frame,
        );
    }
    Ok(Arc::new(Tiffs::open(folder, files)?))
}

/// Files whose names differ in more than their numbers are different series. Beside the
/// projections there may be flats and darks, which are told by their names.
pub(super) fn open_folder(
    folder: &Path,
    entries: Vec<Input>,
    options: &ScanOptions,
) -> Result<Scan> {
    if let Some(scan) = scanners::open_among(folder, &entries, options)? {
        return Ok(scan);
    }
    let mut files = among(folder, entries)?;
    let mut take = |role: Role| -> Result<Option<Field>> {
        let taken = role.take(&mut files);
        (!taken.is_empty()).then(|| open_frames(folder, taken).map(Field::Frames)).transpose()
    };
    let dark = take(Role::Dark)?;
    let flat = take(Role::Flat)?;
    let other_series = Vec::from_iter(take_short_series(&mut files).iter().map(|series| {
        let name = series[0].path.file_name().unwrap_or_default().display();
        if series.len() == 1 {
            name.to_string()
        } else {
            format!("{name} and {} more", series.len() - 1)
        }
    }));
    let Series { files, degrees, gap } = Series::new(files);
    let first = files.first().ok_or("it holds no projections").at(folder)?;
    if let Some(pair) = misfits(&files) {
        let [first, other] = pair.map(|input| input.path.file_name().unwrap_or_default().display());
        return Err(Error::of_kind(
            ErrorKind::InvalidData,
            folder,
            format!(
                "{first} and {other} are not of one series; give a quoted pattern that matches only the projections"
            ),
        ));
    }
    let origin = format!(
        "{} {} files, from {}{}{}",
        files.len(),
        if is_fits(first) { "FITS" } else { "TIFF" },
        first.path.file_name().unwrap_or_default().display(),
        if degrees.is_some() { ", with the angles in their names" } else { "" },
        other_series.iter().map(|series| format!(", without {series}")).collect::<String>()
    );
    let projections = open_frames(folder, files)?;
    let degrees = degrees.filter(|degrees| degrees.len() == projections.shape()[0]);
    Ok(Scan { flat, dark, degrees, origin, other_series, missing: gap, ..Scan::new(projections) })
}
