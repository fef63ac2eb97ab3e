//! Opens a scan, with what its files lack given beside them.

use std::convert::Infallible;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use cubelens_io::{Field, Role, Scan, ScanOptions, concatenate, read_angles, span_of};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{VectorOptions, Vectors};
use crate::options::text;
use crate::tomography::geometry::Geometry;
use crate::{Error, Keywords, Result, Span};

/// The angles of a scan's projections. As text they are a range, or else a path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "expected a range, a file or a list of angles")]
#[non_exhaustive]
pub enum Angles {
    /// One for each projection.
    List(Vec<f64>),
    /// Even steps over a range.
    #[serde(deserialize_with = "text::span")]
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
#[serde(untagged, expecting = "expected a number or a path")]
#[non_exhaustive]
pub enum Reference {
    /// The same counts at every pixel.
    Level(f32),
    /// Whatever [`Scan::open_reference`] opens.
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
pub struct SourceOptions {
    /// The angles in degrees: a range such as 0..180 or 0..=360, or a text file or .npy; by default the scan's own, else
    /// the turn that its frames show
    #[cfg_attr(feature = "clap", arg(long, value_name = "RANGE|FILE", allow_hyphen_values = true))]
    pub angles: Option<Angles>,
    /// The angles, whether given or the scan's own, are radians and not degrees
    #[cfg_attr(feature = "clap", arg(long))]
    pub radians: bool,
    /// A pose for each view, in place of angles.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub vectors: VectorOptions,
    /// A text file or .npy with the rows and the columns by which each frame is moved; by default the
    /// scan's own
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub shifts: Option<Vectors>,
    /// Leave the frames where they are, although the file gives shifts for them
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "shifts"))]
    pub no_shifts: bool,
    /// The flat field, taken without the sample: a number, a file, FILE.h5:/dataset, a folder or a quoted
    /// pattern. It may be repeated; if there are two, the first was taken before the projections
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)
    )]
    pub flat: Vec<Reference>,
    /// The dark field, taken without the beam, in the same forms
    #[cfg_attr(
        feature = "clap",
        arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)
    )]
    pub dark: Vec<Reference>,
    /// Take only these projections, counted from 0
    #[cfg_attr(feature = "clap", arg(long, value_name = "A..B", value_parser = text::range))]
    #[serde(deserialize_with = "text::range_field")]
    pub projections: Option<Range<usize>>,
    /// Leave out these projections, counted from 0, as in 3,7..9
    #[cfg_attr(feature = "clap", arg(long, value_name = "LIST", value_delimiter = ',', value_parser = text::range))]
    #[serde(deserialize_with = "text::ranges_field")]
    pub skip: Vec<Range<usize>>,
    /// Make a time series, with a volume from each run of so many projections; a run begins every
    /// STRIDE projections, by default where the last one ends
    #[cfg_attr(feature = "clap", arg(long, value_name = "VIEWS[,STRIDE]", value_parser = text::windows))]
    #[serde(deserialize_with = "text::windows_field")]
    pub split: Option<[usize; 2]>,
    /// Take only these columns; the centre still counts all the detector's
    #[cfg_attr(feature = "clap", arg(long, value_name = "A..B", value_parser = text::range))]
    #[serde(deserialize_with = "text::range_field")]
    pub columns: Option<Range<usize>>,
    /// The HDF5 dataset of the frames, if it is not found
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATASET"))]
    pub data_path: Option<String>,
    /// The dataset that marks projections 0, flats 1 and darks 2
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATASET"))]
    pub key_path: Option<String>,
    /// The dataset of the angles
    #[cfg_attr(feature = "clap", arg(long, value_name = "DATASET", conflicts_with = "angles"))]
    pub angles_path: Option<String>,
    /// Take the frames as they are stored, although the file says that they are flipped
    #[cfg_attr(feature = "clap", arg(long))]
    pub no_flip: bool,
    /// Take the field of view as full, although the file or the frames say that it is half
    #[cfg_attr(feature = "clap", arg(long))]
    pub no_half_acquisition: bool,
}

impl SourceOptions {
    /// Refuses a choice that is empty, or that reaches past these numbers of projections and columns.
    pub(super) fn check(&self, count: usize, width: usize) -> Result<()> {
        let projections = self.projections.iter().map(|range| ("projections", range, count));
        let skipped = self.skip.iter().map(|range| ("skip", range, count));
        let columns = self.columns.iter().map(|range| ("columns", range, width));
        for (name, range, end) in projections.chain(skipped).chain(columns) {
            let problem = match range.len() {
                0 => format!("{range:?} is empty"),
                _ if range.end <= end => continue,
                1 => format!("{} is outside the scan's 0..{end}", range.start),
                _ => format!("{range:?} is outside the scan's 0..{end}"),
            };
            return Err(Error::option(name, problem));
        }
        Ok(())
    }

    fn choose(&self, scan: &mut Scan) -> Result<()> {
        let [count, _, width] = scan.projections.shape();
        self.check(count, width)?;
        if self.projections.is_some() || !self.skip.is_empty() || self.split.is_some() {
            self.choose_projections(scan, count)?;
        }
        Ok(self.columns.clone().map_or(Ok(()), |columns| scan.choose_columns(columns))?)
    }

    fn choose_projections(&self, scan: &mut Scan, count: usize) -> Result<()> {
        Geometry::check_size(1, count)?;
        let (numbers, taken) =
            (scan.projection_numbers().0, self.projections.clone().unwrap_or(0..count));
        let taken = numbers.get(taken.start).zip(numbers.get(taken.end.wrapping_sub(1)));
        let taken = taken.map_or(0..0, |(&first, &last)| first..last + 1);
        if let Some(split) = self.split {
            scan.steps = Some(steps_over(taken, split)?);
        } else if let Some(steps) = scan.steps.as_mut().filter(|_| self.projections.is_some()) {
            steps.retain(|step| step.start < taken.end && taken.start < step.end);
        }
        if self.projections.is_some() || !self.skip.is_empty() {
            let mut is_kept = vec![true; count];
            self.skip.iter().for_each(|range| is_kept[range.clone()].fill(false));
            let all = self.projections.clone().unwrap_or(0..count);
            let chosen = Vec::from_iter(all.filter(|&frame| is_kept[frame]));
            if chosen.is_empty() {
                return Err(Error::option("skip", "it leaves no projection"));
            }
            scan.choose_projections(&chosen)?;
        }
        Ok(())
    }
}

/// The whole runs of `views` among some projections, one every `stride`.
fn steps_over(all: Range<usize>, [views, stride]: [usize; 2]) -> Result<Vec<Range<usize>>> {
    if !(2..=all.len()).contains(&views) || stride == 0 {
        let problem = format!(
            "a step takes from 2 to the scan's {} projections, and a stride 1 or more",
            all.len()
        );
        return Err(Error::option("split", problem));
    }
    Ok((all.start..=all.end - views).step_by(stride).map(|first| first..first + views).collect())
}

/// As [`Scan::open`], with the flat, the dark and the angles of `options` in place of its own, and only
/// the projections and the columns that they choose.
pub fn open_scan(path: impl AsRef<Path>, options: &SourceOptions) -> Result<Scan> {
    options.apply(options.open(path)?)
}

impl SourceOptions {
    /// The first half of [`open_scan`]: the scan as its file has it, in the datasets that these name.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<Scan> {
        Ok(Scan::open_with(path, &self.datasets())?)
    }

    pub(super) fn datasets(&self) -> ScanOptions {
        let Self { data_path, key_path, angles_path, angles, .. } = self.clone();
        ScanOptions {
            data_path,
            key_path,
            angles_path,
            skips_angles: angles.is_some() || self.vectors != VectorOptions::default(),
            may_lack_frames: false,
        }
    }

    /// The first half for a browser's files. Flats, darks and angles among them fill what these leave open.
    #[cfg(target_family = "wasm")]
    #[doc(hidden)]
    pub fn gather(&mut self, paths: &[PathBuf]) -> Result<cubelens_io::Gathered> {
        let mut found = cubelens_io::gather(paths, &self.datasets())?;
        for (given, files) in
            [(&mut self.flat, &mut found.flats), (&mut self.dark, &mut found.darks)]
        {
            match given.is_empty() {
                true => given.extend(files.iter().cloned().map(Reference::File)),
                false => found.unused.append(files),
            }
        }
        self.angles = self.angles.take().or(found.angles.clone().map(Angles::File));
        Ok(found)
    }

    /// The second half, which also takes a scan in memory.
    pub fn apply(&self, mut scan: Scan) -> Result<Scan> {
        if let Some((flat, counts)) = open_field(&mut scan, &self.flat, Role::Flat)? {
            scan.flat = Some(flat);
            scan.flats_around =
                counts.split_first().and_then(|(&first, others)| Some([first, *others.last()?]));
        }
        if let Some((dark, _)) = open_field(&mut scan, &self.dark, Role::Dark)? {
            scan.dark = Some(dark);
        }
        scan.is_flipped_up_down &= !self.no_flip;
        scan.is_flipped_left_right &= !self.no_flip;
        scan.half_acquisition = self.no_half_acquisition.then_some(false).or(scan.half_acquisition);
        if let Some(angles) = given_angles(&scan, self)? {
            let degrees = |angle: f64| if self.radians { angle.to_degrees() } else { angle };
            scan.degrees = Some(scan.repeat_for_steps(angles.into_iter().map(degrees).collect()));
        }
        if let Some(Angles::File(path)) = &self.angles {
            scan.files.push(lasting(path));
        }
        let count = scan.views_per_step().is_none().then_some(scan.projections.shape()[0]);
        if let Some(mut poses) = self.vectors.read(count)? {
            poses.vectors = scan.repeat_for_steps(poses.vectors);
            if self.angles.is_some() {
                return Err(Error::option(
                    "angles",
                    "the vectors say where each view is; leave them out",
                ));
            }
            (scan.poses, scan.degrees) = (Some(poses), None);
            scan.files.extend(self.vectors.clone().paths().map(|path| lasting(path)));
        }
        scan.shifts.take_if(|_| self.no_shifts);
        if let Some(table) = &self.shifts {
            let pair = |(view, row): (usize, Vec<f64>)| {
                let problem = format!("view {view} has {} numbers, not dy and dx", row.len());
                row.try_into().map_err(|_| Error::option("shifts", problem))
            };
            let shifts: Vec<_> =
                table.rows(2)?.into_iter().enumerate().map(pair).collect::<Result<_>>()?;
            let (own, count) = (shifts.len(), scan.projections.shape()[0]);
            if own != count {
                return Err(Error::option(
                    "shifts",
                    format!("there are {own}, but {count} projections"),
                ));
            }
            scan.shifts = Some(shifts);
            scan.files.extend(table.clone().path().map(|path| lasting(path)));
        }
        scan.opened_with = self.lasting()?;
        self.choose(&mut scan).map(|()| scan)
    }

    /// The options that differ from their defaults, with paths that hold in any folder.
    fn lasting(&self) -> Result<Map<String, Value>> {
        let mut options = self.clone();
        options.paths().for_each(|path| *path = lasting(path).to_string_lossy().as_ref().into());
        Keywords::changes(&options)
    }

    /// The files of its flats, darks, angles, vectors and shifts.
    pub(super) fn paths(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let references = self.flat.iter_mut().chain(&mut self.dark);
        let frames = references
            .filter_map(|it| if let Reference::File(path) = it { Some(path) } else { None });
        frames
            .chain(self.vectors.paths())
            .chain(self.shifts.iter_mut().filter_map(Vectors::path))
            .chain(
                self.angles
                    .iter_mut()
                    .filter_map(|it| if let Angles::File(path) = it { Some(path) } else { None }),
            )
    }
}

/// A path that still leads to its file after the working directory changes.
fn lasting(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or(path.into())
}

/// The field that some references make together, with the frames of each.
fn open_field(
    scan: &mut Scan,
    references: &[Reference],
    role: Role,
) -> Result<Option<(Field, Vec<usize>)>> {
    let mut stacks = Vec::new();
    for reference in references {
        match reference {
            Reference::Level(counts) if references.len() == 1 => {
                return Ok(Some((Field::Constant(*counts), Vec::new())));
            }
            Reference::Level(_) => {
                return Err(Error::option(
                    if role == Role::Flat { "flat" } else { "dark" },
                    "a number must be the only one",
                ));
            }
            Reference::File(path) => {
                stacks.push(scan.open_reference(path, role)?);
                scan.files.extend(stacks.last().map(|stack| lasting(stack.path())));
            }
        }
    }
    let counts = Vec::from_iter(stacks.iter().map(|stack| stack.shape()[0]));
    Ok((!stacks.is_empty())
        .then(|| concatenate(stacks))
        .transpose()?
        .map(|stack| (Field::Frames(stack), counts)))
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
        (None, Some(angles)) => Ok(Some(angles.clone())),
        (Some(angles), _) => {
            angles.values(columns, scan.views_per_step().unwrap_or(count)).map(Some)
        }
    }
}

impl Angles {
    /// A range has `count` of them, for a detector of so many columns.
    pub(super) fn values(&self, columns: usize, count: usize) -> Result<Vec<f64>> {
        match self {
            Self::List(angles) => Ok(angles.clone()),
            Self::Range(span) => Geometry::check_size(columns, count).map(|()| span.steps(count)),
            Self::File(path) => read_angles(path).map_err(|error| match error.kind() {
                std::io::ErrorKind::NotFound => {
                    let problem =
                        format!("{} is no file, and no range such as 0..180", path.display());
                    Error::option("angles", problem)
                }
                _ => error.into(),
            }),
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
