//! `cubelens match`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::matching::{Homography, Matcher, Options, RansacOptions};
use cubelens::sift::Keypoint;
use cubelens_io::drawing;
use serde_json::json;

use crate::extraction::{Extraction, Photo};
use crate::report::Report;

/// More lines than this would hide the pictures.
const DRAWN: usize = 200;

/// The tests that a match must pass.
#[derive(Args)]
pub struct Matching {
    /// A match must be nearer than this share of the runner-up's distance
    #[arg(long, default_value_t = 0.8)]
    ratio: f64,
    /// Also keep matches that are not each other's nearest
    #[arg(long)]
    no_cross_check: bool,
}

impl Matching {
    pub fn matcher(&self, job: &Job) -> Result<Matcher> {
        let options = Options::default().ratio(self.ratio).cross_check(!self.no_cross_check);
        Ok(Matcher::new(job.device()?, options)?)
    }
}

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
    tests: Matching,
    #[command(flatten)]
    extraction: Extraction,
}

pub fn run(Arguments { a, b, output, tests, extraction }: Arguments, job: &Job) -> Result<Report> {
    output.iter().try_for_each(|path| job.guard().reads([&a, &b]).check(path))?;
    let photos = [Photo::open(&a, true)?, Photo::open(&b, true)?];
    let (mut matcher, mut extractor) = (tests.matcher(job)?, extraction.extractor(None, job)?);
    let (first, second) = (extractor.features(&photos[0])?, extractor.features(&photos[1])?);
    let device = job.device()?;
    let matches = matcher.matches(
        &device.upload(first.descriptors.view())?,
        &device.upload(second.descriptors.view())?,
    )?;
    let point = |keypoint: Keypoint| [keypoint.x, keypoint.y].map(f64::from);
    let pairs: Vec<_> = matches
        .iter()
        .map(|it| [point(first.keypoints[it[0]]), point(second.keypoints[it[1]])])
        .collect();
    let fit = Homography::fit(&pairs, RansacOptions::default())?;
    if let Some(output) = &output {
        let shown = fit
            .as_ref()
            .map_or(pairs.clone(), |fit| fit.inliers.iter().map(|&it| pairs[it]).collect());
        let shown: Vec<_> =
            shown.iter().copied().step_by(shown.len().div_ceil(DRAWN).max(1)).collect();
        let [a, b] = photos.map(Photo::into_grey);
        drawing::matches([a.view(), b.view()], &shown).save(output)?;
    }

    let inliers = fit.as_ref().map_or(0, |it| it.inliers.len());
    let matrix = fit.map(|it| it.normalized());
    let rows = matrix
        .map(|rows| rows.map(|[a, b, c]| format!("{a:14.6e} {b:14.6e} {c:14.6e}")).join("\n"));
    let output = output.as_deref().map(|it| it.to_string_lossy());
    let (count, rows) = (matches.len(), rows.unwrap_or("no homography".into()));
    Ok(Report::answer(
        format!("{count} matches, {inliers} inliers\n{rows}"),
        json!({ "matches": count, "inliers": inliers, "homography": matrix, "output": output }),
    ))
}
