//! Opens a scan, with what its files lack given beside them.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cubelens_io::{Field, Scan, ScanOptions, read_angles, span_of};
use serde::{Deserialize, Serialize};

use crate::tomography::Geometry;
use crate::{Error, Result, Span};

/// The angles of a scan's projections. As text they are a range, or else a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Angles {
    /// One for each projection.
    List(Vec<f64>),
    /// Even steps over a range.
    Range(Span<f64>),
    /// A text file or a `.npy`.
    File(PathBuf),
}

impl FromStr for Angles {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::File(text.into()), Self::Range))
    }
}

/// A flat or a dark. As text it is a number, or else a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Reference {
    /// The same counts at every pixel.
    Level(f32),
    /// A `.npy`, a TIFF file, or a folder of those.
    File(PathBuf),
}

impl FromStr for Reference {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::File(text.into()), Self::Level))
    }
}

/// The settings of [`open_scan`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(next_help_heading = "The scan", about = None, long_about = None))]
#[non_exhaustive]
pub struct SourceOptions {
    /// A range such as 0..180 or 0..=360, or a text file or .npy; by default the scan's own, else 0..180
    #[cfg_attr(feature = "clap", arg(long, value_name = "RANGE|FILE", allow_hyphen_values = true))]
    pub angles: Option<Angles>,
    /// The angles, whether given or the scan's own, are radians and not degrees
    #[cfg_attr(feature = "clap", arg(long))]
    pub radians: bool,
    /// The counts without the sample; with a flat the input is normalised and its −log taken
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)
    )]
    pub flat: Option<Reference>,
    /// The counts without the beam
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)
    )]
    pub dark: Option<Reference>,
    /// The HDF5 dataset of the frames, if it is not found
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATASET"))]
    pub data_path: Option<String>,
    /// The dataset that marks projections 0, flats 1 and darks 2
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATASET"))]
    pub key_path: Option<String>,
    /// The dataset of the angles
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATASET", conflicts_with = "angles"))]
    pub angles_path: Option<String>,
}

/// As [`Scan::open`], with the flat, the dark and the angles of `options` in place of its own.
pub fn open_scan(path: impl AsRef<Path>, options: &SourceOptions) -> Result<Scan> {
    let datasets = ScanOptions::default().skip_angles(options.angles.is_some());
    let datasets = options.data_path.iter().fold(datasets, ScanOptions::data_path);
    let datasets = options.key_path.iter().fold(datasets, ScanOptions::key_path);
    let datasets = options.angles_path.iter().fold(datasets, ScanOptions::angles_path);
    let mut scan = Scan::open_with(path, &datasets)?;

    let field = |reference: &Reference| match reference {
        Reference::Level(counts) => Ok(Field::Constant(*counts)),
        Reference::File(path) => scan.open_field(path),
    };
    let flat = options.flat.as_ref().map(field).transpose()?;
    let dark = options.dark.as_ref().map(field).transpose()?;
    scan.flat = flat.or(scan.flat);
    scan.dark = dark.or(scan.dark);
    if let Some(angles) = given_angles(&scan, options)? {
        let degrees = |angle: f64| if options.radians { angle.to_degrees() } else { angle };
        scan.degrees = Some(angles.into_iter().map(degrees).collect());
    }
    if let Some(Angles::File(path)) = &options.angles {
        scan.files.push(path.clone());
    }
    Ok(scan)
}

/// What the options make the angles, in the unit that they name.
fn given_angles(scan: &Scan, options: &SourceOptions) -> Result<Option<Vec<f64>>> {
    let [count, _, columns] = scan.projections.shape();
    match (&options.angles, &scan.degrees) {
        (None, _) if !options.radians => Ok(None),
        (None, None) => Err(Error::option("radians", "the scan has no angles; give `angles`")),
        (None, Some(own)) if span_of(own) >= 90.0 => {
            let problem = format!("the scan's angles span {:.0}° as they are", span_of(own));
            Err(Error::option("radians", problem))
        }
        (None, Some(angles)) | (Some(Angles::List(angles)), _) => Ok(Some(angles.clone())),
        (Some(Angles::Range(span)), _) => {
            Geometry::check_size(columns, count).map(|()| Some(span.steps(count)))
        }
        (Some(Angles::File(path)), _) if path.exists() => Ok(Some(read_angles(path)?)),
        (Some(Angles::File(path)), _) => {
            let problem = format!("{} is no file, and no range such as 0..180", path.display());
            Err(Error::option("angles", problem))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Angles;

    #[test]
    fn a_path_that_goes_up_a_folder_is_no_range() {
        assert_eq!("../angles.npy".parse(), Ok(Angles::File("../angles.npy".into())));
    }
}
