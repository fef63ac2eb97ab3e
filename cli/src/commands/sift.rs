//! `cubelens sift`

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use cubelens::Job;
use cubelens_io::format::names_folder;
use cubelens_io::{FeatureFormat, drawing};
use serde_json::json;

use crate::extraction::{Extraction, photos_in};
use crate::report::Report;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    /// NumPy's archive, as photo.npz
    Npz,
    /// Text for COLMAP's feature_importer, as photo.jpg.txt
    Colmap,
    /// Lowe's text, as photo.key
    Lowe,
}

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens sift photo.jpg --max-features 2000 -o features.npz --draw keypoints.png
  cubelens sift photos/ -o features/ --format colmap")]
pub struct Arguments {
    /// Pictures, or folders of them; colours become grey
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// .npz, .txt (COLMAP) or .key (Lowe); DIR/ for a file for each picture; .png only draws
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The format of the features [default: by the extension, or npz in a folder]
    #[arg(long, value_enum, ignore_case = true)]
    format: Option<Format>,
    /// Also draw one picture's keypoints into this file
    #[arg(long, value_name = "FILE")]
    draw: Option<PathBuf>,
    /// A picture of the same size; features are kept where it is not zero
    #[arg(long, value_name = "FILE")]
    mask: Option<PathBuf>,
    #[command(flatten)]
    extraction: Extraction,
}

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let Arguments { inputs, output, format, mut draw, mask, extraction } = arguments;
    let is_folder = names_folder(&output);
    let only_draws = output
        .extension()
        .is_some_and(|it| ["png", "jpg", "jpeg"].iter().any(|name| it.eq_ignore_ascii_case(name)));
    let format = match format {
        Some(Format::Npz) => Some(FeatureFormat::Npz),
        Some(Format::Colmap) => Some(FeatureFormat::Colmap),
        Some(Format::Lowe) => Some(FeatureFormat::Lowe),
        None if is_folder => Some(FeatureFormat::Npz),
        None if only_draws && draw.is_none() => {
            draw = Some(output.clone());
            None
        }
        None => Some(FeatureFormat::of(&output)?),
    };
    if let (Some(asked), Ok(named), false) = (format, FeatureFormat::of(&output), is_folder) {
        ensure!(
            asked == named,
            "--format: such a file ends in .{}, not .{}",
            asked.extension(),
            named.extension()
        );
    }
    let named = name_photos(&inputs)?;
    let photos: Vec<_> = named.iter().map(|(photo, _)| photo.clone()).collect();
    if photos.len() > 1 {
        ensure!(is_folder, "{} pictures need a folder: end -o with a slash", photos.len());
        ensure!(draw.is_none(), "--draw takes one picture, not {}", photos.len());
    }
    let files = match format {
        Some(format) if is_folder => name_files(named, &output, format)?,
        _ => HashMap::from([(photos[0].clone(), output.clone())]),
    };

    let mut guard = job.guard().reads(photos.iter().chain(&mask));
    files
        .values()
        .filter(|_| format.is_some())
        .chain(&draw)
        .try_for_each(|path| guard.check(path))?;

    let mut written = Vec::new();
    let (extractor, mut count) = (extraction.extractor(mask.as_deref(), job)?, 0);
    let turns = format != Some(FeatureFormat::Colmap);
    let skipped = extractor.each(&photos, turns, |path, photo, features| {
        count += features.keypoints.len();
        if let Some(draw) = &draw {
            let circles: Vec<_> =
                features.keypoints.iter().map(|it| [it.x, it.y, it.sigma, it.angle]).collect();
            drawing::keypoints(photo.into_grey().view(), &circles).save(draw)?;
        }
        if let Some(folder) = files[path].parent().filter(|_| is_folder) {
            cubelens_io::create_folder(folder)?;
        }
        let save = |format: FeatureFormat| {
            format.save(&files[path], features.table().view(), features.descriptors.view())
        };
        format.map_or(Ok(()), save)?;
        written.push(&files[path]);
        Ok(())
    });
    if let Some(cubelens::Error::Warning(_)) =
        skipped.as_ref().err().and_then(|error| error.downcast_ref())
    {
        written.into_iter().try_for_each(std::fs::remove_file)?;
    }
    let skipped = skipped?;
    let (output, pictures) = (output.to_string_lossy(), photos.len() - skipped.len());
    let source = if photos.len() > 1 { format!(" of {pictures} pictures") } else { String::new() };
    Ok(Report::summary(
        format!("wrote {count} features{source} to {output}"),
        json!({ "output": output, "features": count, "pictures": pictures, "skipped": skipped }),
    ))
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
            named.push((photo.clone(), photo.strip_prefix(input)?.into()));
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
            bail!(
                "{} and {} would both be written to {}",
                other.display(),
                photo.display(),
                file.display()
            );
        }
    }
    Ok(owners.into_iter().map(|(file, photo)| (photo, file)).collect())
}
