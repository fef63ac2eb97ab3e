//! `cubelens match`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::io::Photo;
use cubelens::matching::{Matcher, Options};
use cubelens::{Job, sift};
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens match first.jpg second.jpg -o matches.png")]
pub struct Arguments {
    /// The picture that the homography maps from
    a: PathBuf,
    /// The picture that it maps to
    b: PathBuf,
    /// Draw up to 200 of the inliers, or of the matches if there is no homography
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    tests: Options,
    #[command(flatten)]
    extraction: sift::Options,
}

pub fn run(Arguments { a, b, output, tests, extraction }: Arguments, job: &Job) -> Result<Report> {
    output.iter().try_for_each(|path| job.guard().reads([&a, &b]).check(path))?;
    let photos = [Photo::open(&a)?, Photo::open(&b)?];
    let mut matcher = Matcher::new(job.device()?, tests)?;
    let mut extractor = sift::Extractor::new(job, extraction);
    let found =
        matcher.correspond(&extractor.features(&photos[0])?, &extractor.features(&photos[1])?)?;
    if let Some(output) = &output {
        let [a, b] = photos.map(Photo::into_grey);
        found.draw([a.view(), b.view()]).save(output)?;
    }

    let inliers = found.inliers().len();
    let matrix = found.homography.map(|fit| fit.normalized());
    let rows = matrix
        .map(|rows| rows.map(|[a, b, c]| format!("{a:14.6e} {b:14.6e} {c:14.6e}")).join("\n"));
    let output = output.as_deref().map(|path| path.to_string_lossy());
    let count = found.pairs.len();
    let rows = rows.unwrap_or("no homography".into());
    Ok(Report::answer(
        format!("{count} matches, {inliers} inliers\n{rows}"),
        json!({ "matches": count, "inliers": inliers, "homography": matrix, "output": output }),
    ))
}
