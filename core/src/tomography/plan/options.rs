//! What a whole scan's reconstruction can be asked for.

use std::ops::Range;
use std::path::PathBuf;

use cubelens_io::SampleType;
use serde::{Deserialize, Serialize};

use super::{Place, Shard};
#[cfg(feature = "clap")]
use crate::options::headings::{CORRECTIONS, LARGE, STORAGE};
use crate::options::{OrAuto, text};
use crate::tomography::calibrate::CenterOptions;
use crate::tomography::geometry::{BeamOptions, GridOptions};
use crate::tomography::options::Options;
use crate::tomography::preprocess::{BeamHardening, Binning, FlatMethod, RingOptions};
use crate::tomography::volume::{CircleMask, Window};
use crate::{Error, Result};

/// The tilt of the axis. As text it is a number or `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tilt {
    /// It is found with the centre.
    Auto,
    /// Positive where the axis's column grows with the row. Past 45°, the rows and the columns change roles.
    #[serde(untagged)]
    Degrees(f64),
}

impl std::str::FromStr for Tilt {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let auto = text.eq_ignore_ascii_case("auto").then_some(Self::Auto);
        auto.or(text.parse().ok().map(Self::Degrees)).ok_or("expected degrees, or auto")
    }
}

/// The C with which each line integral p becomes p + C·p². As text it is a number or `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Hardening {
    /// The one that makes the sample's materials most even.
    Auto,
    /// This one.
    #[serde(untagged)]
    Coefficient(f64),
}

impl std::str::FromStr for Hardening {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text::number_or_auto(text)?.map_or(Self::Auto, Self::Coefficient))
    }
}

/// The settings of a [`Pipeline`](crate::tomography::Pipeline). Rows, columns and the pixel size are the
/// detector's, before any binning. A correction that is `None` is made if the scan needs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None, args = denials()))]
pub struct PipelineOptions {
    /// The column of the rotation axis, from 0; by default it is found
    #[cfg_attr(feature = "clap", arg(long, value_name = "auto|C", default_value = "auto", allow_negative_numbers = true, value_parser = text::number_or_auto))]
    #[serde(deserialize_with = "text::number_or_auto_field")]
    pub center: OrAuto<f64>,
    /// The method, filter, region and unit.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub plan: Options,
    /// Reconstruct only these rows of the detector, or this one
    #[cfg_attr(feature = "clap", arg(long, value_name = "A..B", value_parser = text::range))]
    #[serde(deserialize_with = "text::range_field")]
    pub rows: Option<Range<usize>>,
    /// Set to zero what lies outside the inscribed circle, or one of this ratio to it
    #[cfg_attr(feature = "clap", arg(long, value_name = "RATIO", num_args = 0..=1, default_missing_value = "1", allow_negative_numbers = true))]
    #[serde(deserialize_with = "text::ratio_field")]
    pub circle: Option<f64>,
    /// A cone beam or laminography.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub beam: BeamOptions,
    /// A helix, or another grid of voxels.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub grid: GridOptions,

    /// Make no correction unasked; by default each fault that the scan shows is corrected
    #[cfg_attr(feature = "clap", arg(long = "no-auto", action = clap::ArgAction::SetFalse, help_heading = CORRECTIONS))]
    pub auto: bool,
    /// How several flats are combined
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true, help_heading = CORRECTIONS))]
    pub flat_method: FlatMethod,
    /// Replace bright specks in the projections, flats and darks by their neighbours' median; by
    /// default where the scan has some
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true", default_value_if("no_remove_zingers", "true", "false"), help_heading = CORRECTIONS))]
    pub remove_zingers: Option<bool>,
    /// Scale each projection so that the air at the detector's sides transmits 1; by default where
    /// it does not
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true", default_value_if("no_normalize_dose", "true", "false"), help_heading = CORRECTIONS))]
    pub normalize_dose: Option<bool>,
    /// Turn the projections for an axis of this tilt, positive where its column grows with the
    /// row, up to ±180; by default where the scan surely shows one
    #[cfg_attr(feature = "clap", arg(long, value_name = "DEG|auto", allow_negative_numbers = true, help_heading = CORRECTIONS))]
    #[serde(deserialize_with = "text::parsed_field")]
    pub tilt: Option<Tilt>,
    /// Find a shift for each view by matching it with the volume's projection; by default where the
    /// views jump or drift, and in a tilt series whose centre is not given
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true", default_value_if("no_align", "true", "false"), help_heading = CORRECTIONS))]
    pub align: Option<bool>,
    /// Make each line integral p into p + C·p²; auto finds the C that makes the materials most even
    #[cfg_attr(feature = "clap", arg(long, value_name = "C|auto", allow_negative_numbers = true, help_heading = CORRECTIONS))]
    #[serde(deserialize_with = "text::parsed_field")]
    pub beam_hardening: Option<Hardening>,
    /// Average blocks of K × K pixels; the other options still speak of the detector's
    #[cfg_attr(feature = "clap", arg(long, value_name = "K", default_value_t = Self::default().bin, help_heading = CORRECTIONS))]
    pub bin: usize,
    /// Filter all stripes out of each sinogram; by default only pixels that stand out are repaired
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true", default_value_if("no_remove_rings", "true", "false"), help_heading = CORRECTIONS))]
    pub remove_rings: Option<bool>,
    /// How they are removed. Giving any of these turns `remove_rings` on.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub rings: RingOptions,
    /// Retrieve the phase by Paganin's method, for this δ/β; what else it needs may come from the scan
    #[cfg_attr(feature = "clap", arg(long, value_name = "DELTA_BETA", allow_negative_numbers = true, help_heading = CORRECTIONS))]
    pub paganin: Option<f64>,
    /// The beam's energy in keV
    #[cfg_attr(feature = "clap", arg(long, value_name = "KEV", allow_negative_numbers = true, help_heading = CORRECTIONS))]
    pub energy: Option<f64>,
    /// Millimetres from the sample to the detector
    #[cfg_attr(feature = "clap", arg(long, value_name = "MM", allow_negative_numbers = true, help_heading = CORRECTIONS))]
    pub distance: Option<f64>,
    /// The scan is a full turn about an axis near the detector's edge; by default where the sample
    /// leaves the detector on that side
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true", help_heading = CORRECTIONS))]
    pub half_acquisition: Option<bool>,
    /// Negate the angles; by default where the frames of a cone beam fit that sense of rotation
    #[cfg_attr(feature = "clap", arg(long, num_args = 0, default_missing_value = "true", default_value_if("no_reverse", "true", "false"), help_heading = CORRECTIONS))]
    pub reverse: Option<bool>,

    /// Bound the buffers of the host and the device together, as in 4G or 500M
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE", value_parser = text::bytes, help_heading = LARGE))]
    #[serde(deserialize_with = "text::bytes_field")]
    pub memory: Option<u64>,
    /// Make part K, from 0, of N parts of the rows; auto asks MPI or Slurm, and picks a local GPU
    #[cfg_attr(feature = "clap", arg(long, value_name = "K/N|auto", help_heading = LARGE))]
    #[serde(deserialize_with = "text::parsed_field")]
    pub shard: Option<Shard>,
}

/// The flags that set an option to false.
#[cfg(feature = "clap")]
fn denials() -> [clap::Arg; 5] {
    let denial = |id: &'static str, long: &'static str, help: &'static str| {
        let flag = clap::Arg::new(id).long(long).action(clap::ArgAction::SetTrue);
        flag.conflicts_with(&id["no_".len()..]).help(help).help_heading(CORRECTIONS)
    };
    [
        denial("no_remove_zingers", "no-remove-zingers", "Leave zingers as they are"),
        denial("no_normalize_dose", "no-normalize-dose", "Leave the dose as it is"),
        denial("no_remove_rings", "no-remove-rings", "Leave stuck pixels and stripes as they are"),
        denial("no_align", "no-align", "Search for no shifts of the views"),
        denial("no_reverse", "no-reverse", "Keep the angles' sense of rotation"),
    ]
}

impl Default for PipelineOptions {
    fn default() -> Self {
        Self {
            center: None,
            plan: Options::default(),
            rows: None,
            circle: None,
            beam: BeamOptions::default(),
            grid: GridOptions::default(),
            auto: true,
            flat_method: FlatMethod::default(),
            remove_zingers: None,
            normalize_dose: None,
            tilt: None,
            align: None,
            beam_hardening: None,
            bin: 1,
            remove_rings: None,
            rings: RingOptions::default(),
            paganin: None,
            energy: None,
            distance: None,
            half_acquisition: None,
            reverse: None,
            memory: None,
            shard: None,
        }
    }
}

impl PipelineOptions {
    /// For a scan that a search has these options for.
    pub(crate) fn of_search(search: &CenterOptions) -> Self {
        let plan = Options { pixel_size: search.pixel_size, ..Options::default() };
        Self {
            plan,
            beam: search.beam,
            half_acquisition: search.half_acquisition,
            auto: search.auto,
            ..Self::default()
        }
    }

    /// The coefficient of beam hardening, if it is given.
    pub(crate) fn hardening(&self) -> Option<f64> {
        if let Some(Hardening::Coefficient(it)) = self.beam_hardening { Some(it) } else { None }
    }

    /// Refuses what would suit no scan.
    pub(crate) fn check(&self) -> Result<()> {
        for (name, value) in [("energy", self.energy), ("distance", self.distance)] {
            if value.is_some() && self.paganin.is_none() {
                return Err(Error::option(name, "it is only for `paganin`"));
            }
        }
        if self.remove_rings == Some(false) && self.rings != RingOptions::default() {
            return Err(Error::option(
                "no-remove-rings",
                "it takes no `ring-size` or `ring-method`",
            ));
        }
        self.plan.check()?;
        self.beam.check()?;
        Binning::check(self.bin)?;
        self.rings.check()?;
        if let Some(Tilt::Degrees(degrees)) = self.tilt
            && !(-180.0..=180.0).contains(&degrees)
        {
            return Err(Error::option("tilt", format!("{degrees} is not from -180 to 180")));
        }
        if let Some(Hardening::Coefficient(coefficient)) = self.beam_hardening {
            BeamHardening::check(coefficient)?;
        }
        Place::of(self.shard)?;
        self.circle.map_or(Ok(()), CircleMask::check)
    }
}

/// How a reconstruction's values are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct StorageOptions {
    /// The type of the stored values
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true, help_heading = STORAGE))]
    pub dtype: SampleType,
    /// The values that 0 and the greatest u8 or u16 stand for; by default they come from the data
    #[cfg_attr(feature = "clap", arg(long, value_name = "LOW..HIGH", allow_hyphen_values = true, value_parser = text::interval, help_heading = STORAGE))]
    #[serde(deserialize_with = "text::interval_field")]
    pub window: Option<[f64; 2]>,
    /// For a .zarr: 2 writes OME-Zarr 0.4, and 3 writes 0.5
    #[cfg_attr(feature = "clap", arg(long, value_name = "2|3", default_value_t = Self::default().zarr_format, help_heading = STORAGE))]
    pub zarr_format: u8,
}

impl Default for StorageOptions {
    fn default() -> Self {
        Self { dtype: SampleType::F32, window: None, zarr_format: 2 }
    }
}

impl StorageOptions {
    pub(crate) fn check(&self) -> Result<()> {
        if !matches!(self.zarr_format, 2 | 3) {
            return Err(Error::option(
                "zarr-format",
                format!("{} is not 2 or 3", self.zarr_format),
            ));
        }
        let window = self.window.map(|[low, high]| Window::new(low, high)).transpose()?;
        if window.is_some() && self.dtype == SampleType::F32 {
            return Err(Error::option("window", "it is for whole numbers; give `dtype` u16 or u8"));
        }
        Ok(())
    }
}

/// The settings of a reconstruction.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct ReconOptions {
    /// How the slices are made.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub pipeline: PipelineOptions,
    /// How they are stored.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub storage: StorageOptions,
    /// Make only the slices that the folder or the .zarr lacks
    #[cfg_attr(feature = "clap", arg(long, help_heading = LARGE))]
    pub resume: bool,
    /// Examine the scan and report all that a run would, but make no slice
    #[cfg_attr(feature = "clap", arg(long))]
    pub dry_run: bool,
    /// Write the settings, with all that was found or chosen, to a TOML file that repeats the volume
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE"))]
    pub save_config: Option<PathBuf>,
    /// Write the rows and the columns by which each view is moved, as text or .npy
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE", help_heading = CORRECTIONS))]
    pub save_shifts: Option<PathBuf>,
}
