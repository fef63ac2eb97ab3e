//! The flags of `recon`, and the options that they stand for.

use std::path::PathBuf;

use clap::{Args, ValueEnum};
use cubelens::tomography::{self, Geometry, Options, PipelineOptions};
use cubelens_io::{Field, Scan};
use serde_json::json;

use super::shard::Shard;
use crate::scans::Source;
use crate::values::{OrAuto, Span, bytes, rectangle};

#[derive(Clone, Copy, Default, ValueEnum)]
enum Method {
    /// Equals filtered back-projection, for any angles
    #[default]
    Gridding,
    /// The classic interpolation with a windowed sinc
    Sinc,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Filter {
    #[default]
    Ramp,
    Shepp,
    Cosine,
    Hann,
    Hamming,
    Parzen,
}

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens recon scan.nxs -o slices/
  cubelens recon scan.h5 --center 295 --filter hann --remove-rings --rows 100..101 -o slice.png
  cubelens recon tiffs/ --flat flats/ --dark darks/ --angles angles.txt -o volume.h5
  cubelens recon scan.nxs --paganin 200 --energy 25 --distance 50 --pixel-size 1.3 -o slices/")]
pub struct Arguments {
    /// DIR/ for a TIFF for each slice; .tif, .h5 or .npy for the volume; .png for its middle slice
    #[arg(short, long, value_name = "FILE")]
    pub output: PathBuf,
    /// The column of the rotation axis, from 0
    #[arg(long, value_name = "auto|C", default_value = "auto", allow_negative_numbers = true)]
    pub center: OrAuto<f64>,
    /// How the spectra are interpolated
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    method: Method,
    /// The window on the ramp filter
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    filter: Filter,
    /// Reconstruct only these rows of the detector
    #[arg(long, value_name = "A..B")]
    pub rows: Option<Span<usize>>,
    /// Keep only this rectangle of each slice
    #[arg(long, value_name = "X,Y,W,H", value_parser = rectangle)]
    roi: Option<[usize; 4]>,
    /// The size of a pixel in micrometres, for values in cm⁻¹
    #[arg(long, value_name = "UM", allow_negative_numbers = true)]
    pixel_size: Option<f64>,

    /// Average blocks of K × K pixels; the other flags still speak of the detector's
    #[arg(long, value_name = "K", default_value_t = 1, help_heading = CORRECTIONS)]
    pub bin: usize,
    /// Remove dead, wide and narrow stripes from each sinogram
    #[arg(long, help_heading = CORRECTIONS)]
    remove_rings: bool,
    /// The columns of the median that removes rings, which this turns on [default: 21, less on a narrow detector]
    #[arg(long, value_name = "N", help_heading = CORRECTIONS)]
    ring_size: Option<usize>,
    /// Retrieve the phase by Paganin's method, for this δ/β
    #[arg(long, value_name = "DELTA_BETA", requires_all = ["energy", "distance", "pixel_size"], allow_negative_numbers = true, help_heading = CORRECTIONS)]
    paganin: Option<f64>,
    /// The beam's energy
    #[arg(long, value_name = "KEV", requires = "paganin", allow_negative_numbers = true, help_heading = CORRECTIONS)]
    energy: Option<f64>,
    /// From the sample to the detector
    #[arg(long, value_name = "MM", requires = "paganin", allow_negative_numbers = true, help_heading = CORRECTIONS)]
    distance: Option<f64>,
    /// The scan is a full turn about an axis near the detector's edge
    #[arg(long, help_heading = CORRECTIONS)]
    pub half_acquisition: bool,

    /// Bound the buffers of the host and the device together, as in 4G or 500M
    #[arg(long, value_name = "SIZE", value_parser = bytes, help_heading = LARGE)]
    memory: Option<u64>,
    /// Make only the slices that the folder lacks
    #[arg(long, help_heading = LARGE)]
    pub resume: bool,
    /// Add part K, from 0, of N to the folder; auto asks MPI or Slurm, and picks a local GPU
    #[arg(long, value_name = "K/N|auto", help_heading = LARGE)]
    pub shard: Option<OrAuto<Shard>>,

    #[command(flatten)]
    pub source: Source,
}

const CORRECTIONS: &str = "Corrections";
const LARGE: &str = "Large scans";

impl Arguments {
    /// All but the centre, the rows and the shard.
    pub fn options(&self) -> PipelineOptions {
        let mut options = PipelineOptions::default()
            .plan(self.plan_options())
            .bin(self.bin)
            .remove_rings(self.remove_rings)
            .half_acquisition(self.half_acquisition);
        if let Some(size) = self.ring_size {
            options = options.remove_rings(true).ring_size(size);
        }
        if let (Some(delta_beta), Some(energy), Some(distance)) =
            (self.paganin, self.energy, self.distance)
        {
            options = options.paganin(delta_beta, energy, distance);
        }
        if let Some(bytes) = self.memory {
            options = options.memory(bytes);
        }
        options
    }

    /// What decides a slice's values, as JSON. A key that is added later must be null by default,
    /// so that older folders can still be resumed.
    pub fn parameters(&self, scan: &Scan, geometry: &Geometry) -> anyhow::Result<String> {
        let input = self.source.input.canonicalize().unwrap_or_default();
        let degrees = |angle: Option<&f64>| angle.map(|it| (1e6 * it.to_degrees()).round() / 1e6);
        let names = [self.method.to_possible_value(), self.filter.to_possible_value()];
        let [method, filter] = names.map(|it| it.map(|it| it.get_name().to_owned()));
        let field = |field: &Option<Field>| match field {
            Some(Field::Frames(stack)) => json!({ "frames": stack.shape()[0] }),
            Some(Field::Constant(value)) => json!({ "constant": value }),
            _ => json!(null),
        };
        let parameters = json!({
            "input": input.file_name().unwrap_or_default().to_string_lossy(),
            // tifffile would take a key "shape" for the shape of the file itself.
            "frames": scan.projections.shape(),
            "checksum": super::record::checksum(scan, geometry)?,
            "flats": field(&scan.flat),
            "darks": field(&scan.dark),
            "angles": [degrees(geometry.radians().first()), degrees(geometry.radians().last())],
            "center": geometry.center(),
            "method": method,
            "filter": filter,
            "roi": self.roi,
            "pixel_size": self.pixel_size,
            "bin": self.bin,
            "remove_rings": self.remove_rings || self.ring_size.is_some(),
            "ring_size": self.ring_size,
            "paganin": self.paganin,
            "energy": self.energy,
            "distance": self.distance,
            "half_acquisition": self.half_acquisition,
        });
        Ok(parameters.to_string())
    }

    fn plan_options(&self) -> Options {
        let mut options = Options::default()
            .method(match self.method {
                Method::Gridding => tomography::Method::Gridding,
                Method::Sinc => tomography::Method::Sinc,
            })
            .filter(match self.filter {
                Filter::Ramp => tomography::Filter::Ramp,
                Filter::Shepp => tomography::Filter::Shepp,
                Filter::Cosine => tomography::Filter::Cosine,
                Filter::Hann => tomography::Filter::Hann,
                Filter::Hamming => tomography::Filter::Hamming,
                Filter::Parzen => tomography::Filter::Parzen,
            });
        if let Some([x, y, width, height]) = self.roi {
            options = options.roi(x, y, width, height);
        }
        if let Some(size) = self.pixel_size {
            options = options.pixel_size(size);
        }
        options
    }
}
