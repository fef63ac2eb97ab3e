//! What a whole scan's reconstruction can be asked for.

use std::ops::Range;

use cubelens_io::Scan;
use serde::{Deserialize, Serialize};

use super::Shard;
use crate::options::OrAuto;
#[cfg(feature = "clap")]
use crate::options::flags::{self, CORRECTIONS, LARGE};
use crate::tomography::correct::{Binning, Propagation, RingMethod, RingOptions};
use crate::tomography::volume::CircleMask;
use crate::tomography::{
    BackProjection, BeamGeometry, BeamOptions, CenterOptions, Geometry, Options, PixelSize,
};
use crate::{Error, Result};

/// How several flats become the one that a projection is divided by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FlatMethod {
    /// Their mean.
    #[default]
    Mean,
    /// Their median, and that of the darks too.
    Median,
    /// Linearly from the mean of those before the projections to that of those after.
    Interpolate,
}

/// The tilt of the axis. As text it is a number or `auto`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Tilt {
    /// It is found with the centre.
    Auto,
    /// Positive where the axis's column grows with the row.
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

/// The settings of a [`Pipeline`](super::Pipeline). Rows, columns and the pixel size are the
/// detector's, before any binning.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
#[non_exhaustive]
pub struct PipelineOptions {
    /// The column of the rotation axis, from 0; by default it is found
    #[cfg_attr(feature = "clap", arg(long, value_name = "auto|C", default_value = "auto", allow_negative_numbers = true, value_parser = flags::auto_or::<f64>))]
    pub center: OrAuto<f64>,
    /// The method, filter, region and unit.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub plan: Options,
    /// Reconstruct only these rows of the detector
    #[cfg_attr(feature = "clap", arg(long, value_name = "A..B", value_parser = flags::range))]
    pub rows: Option<Range<usize>>,
    /// Set to zero what lies outside the inscribed circle, or one of this ratio to it
    #[cfg_attr(feature = "clap", arg(long, value_name = "RATIO", num_args = 0..=1, default_missing_value = "1", allow_negative_numbers = true))]
    pub circle: Option<f64>,
    /// A cone beam or laminography.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub beam: BeamOptions,

    /// How several flats are combined
    #[cfg_attr(feature = "clap", arg(long, value_enum, default_value_t, ignore_case = true, help_heading = CORRECTIONS))]
    pub flat_method: FlatMethod,
    /// Replace bright specks in the projections, flats and darks by their neighbours' median
    #[cfg_attr(feature = "clap", arg(long, help_heading = CORRECTIONS))]
    pub remove_zingers: bool,
    /// Scale each projection so that the air at the detector's sides transmits 1
    #[cfg_attr(feature = "clap", arg(long, help_heading = CORRECTIONS))]
    pub normalize_dose: bool,
    /// Turn the projections for an axis of this tilt, positive where its column grows with the row
    #[cfg_attr(feature = "clap", arg(long, value_name = "DEG|auto", allow_negative_numbers = true, help_heading = CORRECTIONS))]
    pub tilt: Option<Tilt>,
    /// Average blocks of K × K pixels; the other options still speak of the detector's
    #[cfg_attr(feature = "clap", arg(long, value_name = "K", default_value_t = Self::default().bin, help_heading = CORRECTIONS))]
    pub bin: usize,
    /// Remove dead, wide and narrow stripes from each sinogram
    #[cfg_attr(feature = "clap", arg(long, help_heading = CORRECTIONS))]
    pub remove_rings: bool,
    /// How they are removed.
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
    /// The scan is a full turn about an axis near the detector's edge
    #[cfg_attr(feature = "clap", arg(long, help_heading = CORRECTIONS))]
    pub half_acquisition: bool,

    /// Bound the buffers of the host and the device together, as in 4G or 500M
    #[cfg_attr(feature = "clap", arg(long, value_name = "SIZE", value_parser = flags::bytes, help_heading = LARGE))]
    pub memory: Option<u64>,
    /// Make part K, from 0, of N parts of the rows; auto asks MPI or Slurm, and picks a local GPU
    #[cfg_attr(feature = "clap", arg(long, value_name = "K/N|auto", help_heading = LARGE))]
    pub shard: Option<Shard>,
}

impl Default for PipelineOptions {
    fn default() -> Self {
        Self {
            center: None,
            plan: Options::default(),
            rows: None,
            circle: None,
            beam: BeamOptions::default(),
            flat_method: FlatMethod::default(),
            remove_zingers: false,
            normalize_dose: false,
            tilt: None,
            bin: 1,
            remove_rings: false,
            rings: RingOptions::default(),
            paganin: None,
            energy: None,
            distance: None,
            half_acquisition: false,
            memory: None,
            shard: None,
        }
    }
}

impl PipelineOptions {
    /// The method, filter, region and unit.
    pub fn plan(mut self, options: Options) -> Self {
        self.plan = options;
        self
    }

    /// A cone beam or laminography. A scan without angles is then taken to span 360°, and `rows` picks
    /// slices. A scanner's own file tells its cone beam by itself.
    pub fn beam(mut self, options: BeamOptions) -> Self {
        self.beam = options;
        self
    }

    /// The column of the rotation axis. By default it is [found](crate::tomography::find_center)
    /// from all the detector's rows.
    pub fn center(mut self, center: f64) -> Self {
        self.center = Some(center);
        self
    }

    /// Reconstructs only these rows. A slice has the same bits whichever rows are asked for with
    /// it, except for the rounding of [`paganin`](Self::paganin).
    pub fn rows(mut self, rows: Range<usize>) -> Self {
        self.rows = Some(rows);
        self
    }

    /// Averages blocks of `factor × factor` pixels, from the top left. Rows and columns that fill
    /// no block are dropped. Without a pixel size, values are per binned pixel.
    pub fn bin(mut self, factor: usize) -> Self {
        self.bin = factor;
        self
    }

    /// Removes dead, wide and narrow stripes from each sinogram, the last by Vo's sorting method.
    pub fn remove_rings(mut self, removes: bool) -> Self {
        self.remove_rings = removes;
        self
    }

    /// The columns of the median across sorted sinograms, after binning: from 3 to 101, rounded up
    /// to odd. The default is 21, or a fortieth of a narrow detector's width.
    pub fn ring_size(mut self, columns: usize) -> Self {
        self.rings.ring_size = Some(columns);
        self
    }

    /// Retrieves the phase by Paganin's method, for the material's δ/β, the energy in keV and the
    /// distance from the sample to the detector in millimetres. It needs a pixel size, the
    /// plan's or the scan's.
    pub fn paganin(mut self, delta_beta: f64, kev: f64, millimetres: f64) -> Self {
        self.paganin = Some(delta_beta);
        self.energy = Some(kev);
        self.distance = Some(millimetres);
        self
    }

    /// The scan is a full turn about an axis near the detector's edge. The slice then reaches as
    /// far as the detector's other edge, and a scan without angles is taken to span 360°.
    pub fn half_acquisition(mut self, is_half: bool) -> Self {
        self.half_acquisition = is_half;
        self
    }

    /// Makes only part `index`, from 0, of `count` even parts of the rows. A part may be empty.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.shard = Some(Shard::Part { index, count });
        self
    }

    /// Bounds the bytes of all buffers together, on the host and on the device. By default the
    /// bound is what a GPU has free, or half of the CPU's budget.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }

    /// For a scan that a search has these options for.
    pub(crate) fn of_search(search: &CenterOptions) -> Self {
        let plan = Options { pixel_size: search.pixel_size, ..Options::default() };
        Self {
            plan,
            beam: search.beam,
            half_acquisition: search.half_acquisition,
            ..Self::default()
        }
    }

    /// Those of them that the centre depends on.
    pub(super) fn search(&self) -> CenterOptions {
        CenterOptions {
            rows: None,
            half_acquisition: self.half_acquisition,
            pixel_size: self.plan.pixel_size.filter(|_| self.beam.is_cone()),
            beam: self.beam,
        }
    }

    /// Refuses what would suit no scan.
    pub(super) fn check(&self) -> Result<()> {
        for (name, value) in [("energy", self.energy), ("distance", self.distance)] {
            if value.is_some() && self.paganin.is_none() {
                return Err(Error::option(name, "it is only for `paganin`"));
            }
        }
        self.plan.check()?;
        self.beam.check()?;
        if !self.beam.is_parallel() {
            BackProjection::check(&self.plan)?;
        }
        Binning::check(self.bin)?;
        super::shard::Place::of(self.shard)?;
        self.circle.map_or(Ok(()), CircleMask::check)
    }

    /// With what they leave to the scan. It refuses what does not suit that, as far as shows before
    /// it is read.
    pub(crate) fn completed(mut self, scan: &Scan) -> Result<Self> {
        if let Some(cone) = scan.cone {
            self.beam.source_to_axis.get_or_insert(cone.source_to_axis);
            self.beam.source_to_detector.get_or_insert(cone.source_to_detector);
            self.plan.pixel_size.get_or_insert(PixelSize::Auto);
        }
        self.beam.lamino_angle = self.beam.lamino_angle.or(scan.lamino_angle);
        self.beam.center_row = self.beam.center_row.or(scan.center_row);
        self.check()?;
        super::checks::geometry(scan, self.center)?;
        let height = scan.projections.shape()[1];
        crate::tomography::align::check_rows(self.rows.as_ref().unwrap_or(&(0..height)), height)?;
        if self.paganin.is_some() {
            self.energy = self.energy.or(scan.energy);
            let behind = self
                .beam
                .source_to_detector
                .zip(self.beam.source_to_axis)
                .map(|(far, near)| far - near);
            self.distance = self.distance.or(behind).or(scan.distance);
            self.plan.pixel_size.get_or_insert(PixelSize::Auto);
        }
        if let (Some(PixelSize::Auto), Some(size)) = (self.plan.pixel_size, scan.pixel_size) {
            let magnification =
                scan.cone.map_or(1.0, |cone| cone.source_to_detector / cone.source_to_axis);
            self.plan = self.plan.pixel_size(size * magnification);
        }
        self.beam_geometry(scan, Geometry::half_turn(scan.projections.shape()[2], 1))?;
        let aspect = scan.pixel_height.zip(scan.pixel_size).map_or(1.0, |(tall, wide)| tall / wide);
        if self.beam.lamino_angle.is_some() && (aspect - 1.0).abs() > 1e-3 {
            let problem = format!(
                "it needs square pixels, but the scan's are {aspect:.3} times as tall as wide"
            );
            return Err(Error::option("lamino-angle", problem));
        }
        self.propagation()?.map(|known| known.margin()).transpose()?;
        self.plan.micrometres().map(|_| self)
    }

    /// Completed, as a volume's file stores them. A `ring_size` or a `ring_method` turns `remove_rings` on.
    pub(super) fn for_file(&self, scan: &Scan) -> Result<Self> {
        let mut options = self.clone().completed(scan)?;
        options.remove_rings |= options.rings != RingOptions::default();
        // The default has one stored form, so that a run can be resumed with either.
        options.rings.ring_method.take_if(|method| *method == RingMethod::Sort);
        Ok(options)
    }

    /// Of the frames as they are stored, unless the beam is parallel.
    pub(super) fn beam_geometry(
        &self,
        scan: &Scan,
        plane: Geometry,
    ) -> Result<Option<BeamGeometry>> {
        let geometry =
            self.beam.geometry(plane, scan.projections.shape()[1], self.plan.micrometres()?)?;
        Ok(geometry.map(
            |geometry| if scan.is_flipped_left_right { geometry.mirrored() } else { geometry },
        ))
    }

    /// The plan's, with the size of a voxel as its pixel's.
    pub(super) fn plan_at_axis(&self) -> Result<Options> {
        let voxel = self.plan.micrometres()?.map(|size| size / self.beam.magnification());
        Ok(voxel.into_iter().fold(self.plan.clone(), Options::pixel_size))
    }

    /// A cone beam's is that of a plane wave over a shorter way, by the Fresnel scaling theorem.
    pub(super) fn propagation(&self) -> Result<Option<Propagation>> {
        let needed = |name, value: Option<f64>| {
            value.ok_or_else(|| {
                Error::option(
                    name,
                    "phase retrieval needs it, and the scan does not say what it is",
                )
            })
        };
        let Some(delta_beta) = self.paganin else { return Ok(None) };
        Ok(Some(Propagation {
            delta_beta,
            energy: needed("energy", self.energy)?,
            distance: needed("distance", self.distance)? / self.beam.magnification(),
            pixel_size: needed("pixel-size", self.plan_at_axis()?.binned_pixel_size(self.bin)?)?,
        }))
    }
}
