//! From photos to files of features.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cubelens_io::format::names_folder;
use cubelens_io::{FeatureFormat, drawing};
use serde::{Deserialize, Serialize};

use super::extractor::photos_in;
use super::{Extractor, Options};
use crate::io::Photo;
use crate::{Error, Job, Result};

/// The settings of [`files`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct FileOptions {
    /// The format of the features; by default that of the extension, or npz in a folder
    #[cfg_attr(feature = "clap", arg(long, value_enum, ignore_case = true))]
    pub format: Option<FeatureFormat>,
    /// Also draw one picture's keypoints into this file
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub draw: Option<PathBuf>,
    /// A picture of the same size; features are kept where it is not zero
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub mask: Option<PathBuf>,
    /// How the features are found.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub plan: Options,
}

/// What [`files`] has done.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FileReport {
    /// The number of images that were read.
    pub pictures: usize,
    /// The total over all images.
    pub features: usize,
    /// The paths of those that could not be read.
    pub skipped: Vec<String>,
}

impl FileOptions {
    /// The format of the features and the file of the drawing, as far as either is written.
    fn outputs(&self, output: &Path) -> Result<(Option<FeatureFormat>, Option<PathBuf>)> {
        let is_drawing = output.extension().is_some_and(|extension| {
            ["png", "jpg", "jpeg"].iter().any(|name| extension.eq_ignore_ascii_case(name))
        });
        let format = match (self.format, FeatureFormat::of(output)) {
            (given, _) if names_folder(output) => given.unwrap_or(FeatureFormat::Npz),
            (Some(given), Ok(named)) if given != named => {
                let problem = format!(
                    "such a file ends in .{}, not .{}",
                    given.extension(),
                    named.extension()
                );
                return Err(Error::option("format", problem));
            }
            (Some(given), _) => given,
            (None, _) if is_drawing && self.draw.is_none() => {
                return Ok((None, Some(output.into())));
            }
            (None, named) => named?,
        };
        Ok((Some(format), self.draw.clone()))
    }
}

/// Writes the features of pictures, or of all in and below some folders.
///
/// An `output` that ends with a slash or is a folder gets a file for each picture. One that names a
/// PNG or a JPEG gets only a drawing.
pub fn files(
    job: &Job,
    inputs: &[PathBuf],
    output: impl AsRef<Path>,
    options: &FileOptions,
) -> Result<FileReport> {
    let output = output.as_ref();
    let is_folder = names_folder(output);
    let (format, draw) = options.outputs(output)?;
    let named = name_photos(inputs)?;
    let photos: Vec<_> = named.iter().map(|(photo, _)| photo.clone()).collect();
    let count = photos.len();
    if count != 1 && !is_folder {
        return Err(Error::Input(format!(
            "{count} pictures need a folder: end `output` with a slash"
        )));
    }
    if count != 1 && draw.is_some() {
        return Err(Error::option("draw", format!("it takes one picture, not {count}")));
    }
    let files = match format {
        Some(format) if is_folder => name_files(named, output, format)?,
        _ => HashMap::from([(photos[0].clone(), output.into())]),
    };
    let mut guard = job.guard().reads(photos.iter().chain(&options.mask));
    files
        .values()
        .filter(|_| format.is_some())
        .chain(&draw)
        .try_for_each(|path| guard.check(path))?;

    let mut settings = options.plan.clone();
    if let Some(mask) = &options.mask {
        settings.mask = Some(Photo::open(mask)?.into_grey().mapv(|value| value != 0.0));
    }
    let mut written = Vec::new();
    let mut total = 0;
    // COLMAP reads a photo as it is stored.
    let applies_orientation = format != Some(FeatureFormat::Colmap);
    let skipped = Extractor::new(job, settings).for_each(
        &photos,
        applies_orientation,
        |path, photo, features| {
            total += features.keypoints.len();
            if let Some(draw) = &draw {
                let circles: Vec<_> = features
                    .keypoints
                    .iter()
                    .map(|point| [point.x, point.y, point.sigma, point.angle])
                    .collect();
                drawing::keypoints(photo.into_grey().view(), &circles).save(draw)?;
            }
            if let Some(folder) = files[path].parent().filter(|_| is_folder) {
                cubelens_io::create_folder(folder)?;
            }
            if let Some(format) = format {
                format.save(&files[path], features.table().view(), features.descriptors.view())?;
            }
            written.push(&files[path]);
            Ok(())
        },
    );
    if let Err(Error::Warning(_)) = skipped {
        for path in written {
            std::fs::remove_file(path)
                .map_err(|error| cubelens_io::Error::of_kind(error.kind(), path, error))?;
        }
    }
    skipped.map(|skipped| FileReport { pictures: count - skipped.len(), features: total, skipped })
}

/// Each photo, with its path from the folder that it was found in.
fn name_photos(inputs: &[PathBuf]) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut named = Vec::new();
    for input in inputs {
        if !input.is_dir() {
            named.push((input.clone(), input.file_name().unwrap_or_default().into()));
            continue;
        }
        for photo in photos_in(input)? {
            named.push((photo.clone(), photo.strip_prefix(input).unwrap_or(&photo).into()));
        }
    }
    Ok(named)
}

/// The file in `folder` for each photo.
fn name_files(
    named: Vec<(PathBuf, PathBuf)>,
    folder: &Path,
    format: FeatureFormat,
) -> Result<HashMap<PathBuf, PathBuf>> {
    let mut owners = HashMap::new();
    for (photo, name) in named {
        let file = folder.join(match format {
            FeatureFormat::Colmap => name.with_added_extension(format.extension()),
            _ => name.with_extension(format.extension()),
        });
        if let Some(other) = owners.insert(file.clone(), photo.clone()) {
            let [other, photo, file] = [&other, &photo, &file].map(|path| path.display());
            return Err(Error::Input(format!(
                "{other} and {photo} would both be written to {file}"
            )));
        }
    }
    Ok(owners.into_iter().map(|(file, photo)| (photo, file)).collect())
}
