//! `cubelens match`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::matching::{self, FileOptions};
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens match first.jpg second.jpg -o matches.png
  cubelens match first.jpg second.jpg --warp warped.png --matches matches.csv")]
pub struct Arguments {
    /// The picture that the homography maps from
    a: PathBuf,
    /// The picture that it maps to
    b: PathBuf,
    #[command(flatten)]
    options: FileOptions,
}

pub fn run(Arguments { a, b, options }: Arguments, job: &Job) -> Result<Report> {
    let found = matching::files(job, a, b, &options)?;
    let inliers = found.inliers().len();
    let matrix = found.homography.map(|fit| fit.normalized());
    let rows = matrix
        .map(|rows| rows.map(|[a, b, c]| format!("{a:14.6e} {b:14.6e} {c:14.6e}")).join("\n"));
    let output = options.output.as_deref().map(|path| path.to_string_lossy());
    let count = found.pairs.len();
    let rows = rows.unwrap_or("no homography".into());
    Ok(Report::answer(
        format!("{count} matches, {inliers} inliers\n{rows}"),
        json!({ "matches": count, "inliers": inliers, "homography": matrix, "output": output }),
    ))
}
