//! `cubelens match`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::matching::{Homography, Matcher, Options, RansacOptions};
use cubelens::sift::Keypoint;
use serde_json::json;

use super::sift::Extraction;
use crate::context::{Context, Report};

#[derive(Args)]
#[command(after_help = "Example: cubelens match first.jpg second.jpg --json")]
pub struct Arguments {
    /// The picture that the homography maps from
    a: PathBuf,
    /// The picture that it maps to
    b: PathBuf,
    /// A match must be nearer than this share of the runner-up's distance
    #[arg(long, default_value_t = 0.8)]
    ratio: f64,
    #[command(flatten)]
    extraction: Extraction,
}

pub fn run(Arguments { a, b, ratio, extraction }: Arguments, context: &Context) -> Result<Report> {
    let (first, second) =
        (extraction.features(&a, None, context)?, extraction.features(&b, None, context)?);
    let device = context.device()?;
    let descriptors =
        (device.upload(first.descriptors.view())?, device.upload(second.descriptors.view())?);
    let matches = Matcher::new(device, Options::default().ratio(ratio))?
        .matches(&descriptors.0, &descriptors.1)?;
    let point = |keypoint: Keypoint| [keypoint.x, keypoint.y].map(f64::from);
    let pairs: Vec<_> = matches
        .iter()
        .map(|it| [point(first.keypoints[it[0]]), point(second.keypoints[it[1]])])
        .collect();
    let fit = Homography::fit(&pairs, RansacOptions::default())?;

    let inliers = fit.as_ref().map_or(0, |it| it.inliers.len());
    let matrix = fit.map(|it| it.matrix.map(|row| row.map(|value| value / it.matrix[2][2])));
    let rows = matrix
        .map(|rows| rows.map(|[a, b, c]| format!("{a:14.6e} {b:14.6e} {c:14.6e}")).join("\n"));
    let (count, rows) = (matches.len(), rows.unwrap_or("no homography".into()));
    Ok(Report::answer(
        format!("{count} matches, {inliers} inliers\n{rows}"),
        json!({ "matches": count, "inliers": inliers, "homography": matrix }),
    ))
}
