//! `cubelens colmap`

use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum};
use cubelens::matching::Matcher;
use cubelens_io::colmap::{Camera, Database};
use cubelens_io::format::names_folder;
use ndarray::Array2;
use serde_json::json;

use super::matching::Matching;
use cubelens::Job;

use crate::extraction::{Extraction, photos_in};
use crate::report::Report;

/// The photos whose descriptors stay on the device while the later ones pass by.
const RESIDENT: usize = 32;

#[derive(Clone, Copy, Default, ValueEnum)]
enum Pairing {
    /// Each photo with every other
    #[default]
    Exhaustive,
    /// Each photo with the next few by name, as for a video's frames
    Sequential,
}

#[derive(Args)]
#[command(
    after_help = "Example: cubelens colmap photos/ -o database.db",
    mut_arg("contrast", |it| it.default_value("0.02")),
    mut_arg("max_features", |it| it.default_value("8192"))
)]
pub struct Arguments {
    /// The photos; folders below it are searched too
    folder: PathBuf,
    /// A new database, in place of any older one
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Which pairs of photos to match
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    matching: Pairing,
    /// The later photos that a sequential match takes [default: 10]
    #[arg(long, value_name = "N")]
    overlap: Option<usize>,
    #[command(flatten)]
    tests: Matching,
    #[command(flatten)]
    extraction: Extraction,
}

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let Arguments { folder, output, matching, overlap, tests, extraction } = arguments;
    ensure!(
        overlap.is_none() || matches!(matching, Pairing::Sequential),
        "--overlap: it needs --matching sequential"
    );
    let photos = photos_in(&folder)?;
    ensure!(
        !names_folder(&output)
            && output.extension().is_none_or(|it| ["db", "sqlite", "sqlite3"]
                .iter()
                .any(|name| it.eq_ignore_ascii_case(name))),
        "{}: a database's name ends in .db",
        output.display()
    );
    job.guard().reads(&photos).check(&output)?;
    let (mut database, mut matcher) = (Database::create(&output)?, tests.matcher(job)?);

    let (mut descriptors, mut unknown) = (Vec::new(), 0);
    let skipped =
        extraction.extractor(None, job)?.each(&photos, false, |path, photo, features| {
            let parts: Option<Vec<_>> =
                path.strip_prefix(&folder)?.iter().map(|it| it.to_str()).collect();
            let name = parts
                .with_context(|| format!("{}: COLMAP needs names in UTF-8", path.display()))?
                .join("/");
            let camera = Camera::of(path, photo.shape());
            unknown += usize::from(camera.focal_length().is_none());
            database.add_image(
                &name,
                &camera,
                features.table().view(),
                features.descriptors.view(),
            )?;
            descriptors.push(features.descriptors);
            Ok(())
        })?;
    if unknown > 0 {
        job.note(format_args!(
            "the focal length is unknown for {unknown} of the photos; COLMAP will start from a guess"
        ));
    }

    let reach = match matching {
        Pairing::Exhaustive => descriptors.len(),
        Pairing::Sequential => overlap.unwrap_or(10).min(descriptors.len()),
    };
    let (pairs, matches) = match_pairs(&descriptors, reach, &mut matcher, &mut database, job)?;
    database.finish()?;

    let (output, images) = (output.to_string_lossy(), descriptors.len());
    let features: usize = descriptors.iter().map(|it| it.nrows()).sum();
    Ok(Report::summary(
        format!(
            "wrote {images} photos, {features} features and {matches} matches of {pairs} pairs to {output}"
        ),
        json!({ "output": output, "pictures": images, "features": features, "pairs": pairs, "matches": matches, "skipped": skipped }),
    ))
}

/// Matches each photo with the `reach` after it, and counts the pairs and their matches.
fn match_pairs(
    descriptors: &[Array2<u8>],
    reach: usize,
    matcher: &mut Matcher,
    database: &mut Database,
    job: &Job,
) -> Result<(usize, usize)> {
    let (device, count) = (job.device()?, descriptors.len());
    let pairs = (0..count).map(|later| later.min(reach)).sum();
    let mut total = 0;
    let mut done = 0;
    for (block, start) in descriptors.chunks(RESIDENT).zip((0..).step_by(RESIDENT)) {
        let resident: Vec<_> =
            block.iter().map(|it| device.upload(it.view())).collect::<Result<_, _>>()?;
        let end = start + block.len();
        for (second, candidates) in descriptors.iter().enumerate().take(end + reach).skip(start + 1)
        {
            let candidates = device.upload(candidates.view())?;
            for first in second.saturating_sub(reach).max(start)..second.min(end) {
                let matches = matcher.matches(&resident[first - start], &candidates)?;
                database.add_matches([first, second], &matches)?;
                total += matches.len();
                done += 1;
                job.progress("pairs", done, pairs)?;
            }
        }
    }
    Ok((pairs, total))
}
