//! A database of a folder's features and matches, from which COLMAP's mapper starts (Schönberger and
//! Frahm, CVPR 2016).

use std::collections::BTreeMap;
use std::path::Path;

use cubelens_io::colmap::{Camera, Database};
use cubelens_io::format::names_folder;
use ndarray::{Array2, Axis};
use serde::{Deserialize, Serialize};

use super::Matcher;
use crate::sift::Features;
use crate::sift::extractor::photos_in;
use crate::{Error, Job, Result, sift};

/// The photos whose descriptors stay on the device while the later ones pass by.
const RESIDENT: usize = 32;
/// These three defaults are COLMAP's own.
const OVERLAP: usize = 10;
const CONTRAST: f64 = 0.02;
const MAX_FEATURES: usize = 8192;
#[cfg(feature = "clap")]
const LIMIT_HELP: &str =
    "Keep only so many places, those of the coarsest scales; each may have several angles";

/// Which pairs of photos are matched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum Pairing {
    /// Each photo with every other.
    #[default]
    Exhaustive,
    /// Each photo with the next few by name, and with those 1, 2, 4 and so on after it, as for a video's frames.
    Sequential,
}

/// The settings of [`write_database`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
#[non_exhaustive]
#[cfg_attr(feature = "clap", command(
    mut_arg("contrast", |flag| flag.default_value(CONTRAST.to_string())),
    mut_arg("max_features", |flag| flag.default_value(MAX_FEATURES.to_string()).help(LIMIT_HELP)),
))]
pub struct Options {
    /// Which pairs of photos to match
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true))]
    pub matching: Pairing,
    /// Match each photo with this number of next ones, and with as many that are powers of two ahead; by default 10
    #[cfg_attr(feature = "clap", arg(long, value_name = "N"))]
    pub overlap: Option<usize>,
    /// The tests that a match must pass.
    #[cfg_attr(feature = "clap", command(flatten))]
    pub matcher: super::Options,
    /// How the features are found. The default has COLMAP's contrast, and its limit on their
    /// number, which here keeps the places of the coarsest scales.
    #[cfg_attr(feature = "clap", command(flatten))]
    pub sift: sift::Options,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            matching: Pairing::default(),
            overlap: None,
            matcher: super::Options::default(),
            sift: sift::Options {
                contrast: CONTRAST,
                max_features: Some(MAX_FEATURES),
                ..Default::default()
            },
        }
    }
}

/// What [`write_database`] has written.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The photos that were read.
    pub pictures: usize,
    /// The total over all images.
    pub features: usize,
    /// The pairs of photos that were matched.
    pub pairs: usize,
    /// The total over all images.
    pub matches: usize,
    /// The paths of the photos that could not be read.
    pub skipped: Vec<String>,
}

/// Finds and matches the features of the photos in and below a folder.
pub fn write_database(
    job: &Job,
    folder: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &Options,
) -> Result<Report> {
    let folder = folder.as_ref();
    let output = output.as_ref();
    let reach = match (options.matching, options.overlap) {
        (Pairing::Sequential, overlap) => overlap.unwrap_or(OVERLAP),
        (Pairing::Exhaustive, None) => usize::MAX,
        (_, Some(_)) => return Err(Error::option("overlap", "it needs `matching` sequential")),
    };
    let photos = photos_in(folder)?;
    let is_database = output.extension().is_none_or(|extension| {
        ["db", "sqlite", "sqlite3"].iter().any(|name| extension.eq_ignore_ascii_case(name))
    });
    if names_folder(output) || !is_database {
        return Err(Error::Input("a database's name ends in .db".into()).about(output));
    }
    job.guard().reads(&photos).check(output)?;
    let mut database = Database::create(output)?;
    let mut matcher = Matcher::new(job.device()?, options.matcher.clone())?;

    let mut descriptors = Vec::new();
    let mut unknown = 0;
    let mut unlimited = options.sift.clone();
    let limit = unlimited.max_features.take().unwrap_or(usize::MAX);
    let skipped = sift::Extractor::new(job, unlimited).for_each(
        &photos,
        false,
        |path, photo, features| {
            let features = coarsest(features, limit);
            let parts = path.strip_prefix(folder).unwrap_or(path).iter().map(|part| part.to_str());
            let parts = parts.collect::<Option<Vec<_>>>();
            let name = parts
                .ok_or(Error::Input("COLMAP needs names in UTF-8".into()).about(path))?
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
        },
    )?;
    if unknown > 0 {
        job.note(format_args!(
            "the focal length is unknown for {unknown} of the photos; COLMAP will start from a guess"
        ));
    }
    let report =
        match_pairs(job, &descriptors, reach.min(descriptors.len()), &mut matcher, &mut database)?;
    database.finish()?;
    Ok(Report { skipped, ..report })
}

/// The features of the `limit` places with the largest scales, in their order. Like COLMAP, it counts a place
/// once for all its angles. The strongest are mostly tiny, and seldom found again from another side.
fn coarsest(features: Features, limit: usize) -> Features {
    let mut places = Vec::from_iter(
        features.keypoints.iter().map(|point| [point.sigma, point.y, point.x].map(f32::to_bits)),
    );
    let own = places.clone();
    places.sort_unstable_by(|a, b| b.cmp(a));
    places.dedup();
    let Some(dropped) = places.get(limit) else { return features };
    let kept = Vec::from_iter((0..own.len()).filter(|&number| own[number] > *dropped));
    Features {
        keypoints: kept.iter().map(|&number| features.keypoints[number]).collect(),
        descriptors: features.descriptors.select(Axis(0), &kept),
    }
}

/// Matches each photo with the `reach` after it, and with those as many powers of two after it, which
/// COLMAP's sequential matcher verifies.
fn match_pairs(
    job: &Job,
    descriptors: &[Array2<u8>],
    reach: usize,
    matcher: &mut Matcher,
    database: &mut Database,
) -> Result<Report> {
    let device = job.device()?;
    let pictures = descriptors.len();
    let is_step =
        |step: &usize| *step <= reach || step.is_power_of_two() && (step.ilog2() as usize) < reach;
    let steps = Vec::from_iter((1..pictures).filter(is_step));
    let all_pairs = steps.iter().map(|step| pictures - step).sum();
    let mut report = Report {
        pictures,
        features: descriptors.iter().map(|rows| rows.nrows()).sum(),
        ..Report::default()
    };
    for (block, start) in descriptors.chunks(RESIDENT).zip((0..).step_by(RESIDENT)) {
        let resident: Vec<_> =
            block.iter().map(|rows| device.upload(rows.view())).collect::<Result<_>>()?;
        let mut partners = BTreeMap::<usize, Vec<usize>>::new();
        for first in start..start + block.len() {
            for second in steps.iter().map(|step| first + step).filter(|&second| second < pictures)
            {
                partners.entry(second).or_default().push(first);
            }
        }
        for (second, firsts) in partners {
            let candidates = device.upload(descriptors[second].view())?;
            for first in firsts {
                let matches = matcher.matches(&resident[first - start], &candidates)?;
                database.add_matches([first, second], &matches)?;
                report.matches += matches.len();
                report.pairs += 1;
                job.progress("pairs", report.pairs, all_pairs)?;
            }
        }
    }
    Ok(report)
}
