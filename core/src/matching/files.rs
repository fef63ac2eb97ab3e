//! Matches the pictures of two files, and writes what they have in common.

use std::path::{Path, PathBuf};

use cubelens_io::Picture;
use cubelens_io::format::is_picture;
use serde::{Deserialize, Serialize};

use super::{Correspondence, Matcher, Options};
use crate::io::{Photo, edits};
use crate::{Error, Job, Result, sift};

/// The settings of [`files`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct FileOptions {
    /// Draw up to 200 of the inliers, or of the matches if there is no homography
    #[cfg_attr(feature = "clap", arg(short, long, value_name = "FILE"))]
    pub output: Option<PathBuf>,
    /// Write the first picture warped onto the second
    #[cfg_attr(feature = "clap", arg(long, value_name = "PICTURE"))]
    pub warp: Option<PathBuf>,
    /// Write x1,y1,x2,y2,inlier for each match
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE.csv"))]
    pub matches: Option<PathBuf>,
    /// The tests that a match must pass.
    #[cfg_attr(feature = "clap", command(flatten))]
    pub matcher: Options,
    /// How the features are found.
    #[cfg_attr(feature = "clap", command(flatten))]
    pub sift: sift::Options,
}

/// Finds and matches the features of two pictures, fits a homography from the first to the second, and
/// writes the files that the options name.
pub fn files(
    job: &Job,
    first: impl AsRef<Path>,
    second: impl AsRef<Path>,
    options: &FileOptions,
) -> Result<Correspondence> {
    let (first, second) = (first.as_ref(), second.as_ref());
    if let Some(path) = options.output.as_ref().filter(|path| !is_picture(path)) {
        let problem = "`output` is a drawing, such as a .png; `matches` writes the numbers";
        return Err(Error::Input(problem.into()).about(path));
    }
    let mut guard = job.guard().reads([first, second]);
    [&options.output, &options.warp, &options.matches]
        .into_iter()
        .flatten()
        .try_for_each(|path| guard.check(path))?;
    let picture = Picture::open(first)?;
    let photos = [Photo::new(first, &picture)?, Photo::open(second)?];
    let picture = options.warp.as_ref().map(|path| (path, picture));
    let mut matcher = Matcher::new(job.device()?, options.matcher.clone())?;
    let mut extractor = sift::Extractor::new(job, options.sift.clone());
    let found =
        matcher.correspond(&extractor.features(&photos[0])?, &extractor.features(&photos[1])?)?;

    if let Some((path, picture)) = picture {
        let problem = format!("the {} matches agree on no homography", found.pairs.len());
        let matrix = found.homography.as_ref().ok_or(Error::option("warp", problem))?.normalized();
        let warped = edits::warped(job.device()?, &picture, matrix, photos[1].shape());
        pollster::block_on(warped)?.save(path)?;
    }
    if let Some(path) = &options.matches {
        cubelens_io::write_text(path, &found.to_csv())?;
    }
    if let Some(path) = &options.output {
        let [a, b] = photos.map(Photo::into_grey);
        found.draw([a.view(), b.view()]).save(path)?;
    }
    Ok(found)
}
