//! The scan of a phantom, as a file.

use std::path::Path;

use cubelens_io::format::{is_hdf5, shows_one_slice};
use cubelens_io::{
    PHANTOM_DARK as DARK, PHANTOM_FLAT as FLAT, SliceSink, VolumeFile, write_dxchange,
};
use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::project::stored_geometry;
use crate::tomography::geometry::{Beam, BeamOptions, Geometry};
use crate::tomography::options::{Options, PixelSize};
use crate::tomography::phantom::Phantom;
use crate::{Error, Job, Result};

const MAX_ROWS: usize = 65_536;
/// The most samples of a sinogram, or of a projection, which are held in memory.
const MAX_SAMPLES: usize = 1 << 30;

/// The settings of [`write_phantom`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct PhantomOptions {
    /// The number of the detector's columns
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().size))]
    pub size: usize,
    /// The number of projections over a half turn, or over a full turn in a cone beam or laminography; by default π/2 times the size
    #[cfg_attr(feature = "clap", arg(long, value_name = "A"))]
    pub angles: Option<usize>,
    /// The number of the detector's rows, which in a parallel beam all see the same slice
    #[cfg_attr(feature = "clap", arg(long, value_name = "R", default_value_t = Self::default().rows))]
    pub rows: usize,
    /// The size of the detector's pixel in micrometres, for a cone beam
    #[cfg_attr(feature = "clap", arg(long, value_name = "UM", allow_negative_numbers = true))]
    pub pixel_size: Option<f64>,
    /// A cone beam or laminography, which see a solid head.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub beam: BeamOptions,
}

impl Default for PhantomOptions {
    fn default() -> Self {
        Self { size: 512, angles: None, rows: 1, pixel_size: None, beam: BeamOptions::default() }
    }
}

/// What [`write_phantom`] has written.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct PhantomReport {
    /// Angles, rows and columns; a sinogram has no rows.
    pub shape: Vec<usize>,
    /// The column of the axis.
    pub center: f64,
    /// The attenuation of the skull, per pixel.
    pub attenuation: f32,
}

/// Writes a scan of the Shepp–Logan head: raw counts and their geometry to an HDF5 file, or line
/// integrals to any other.
pub fn write_phantom(
    job: &Job,
    options: &PhantomOptions,
    output: impl AsRef<Path>,
) -> Result<PhantomReport> {
    let output = output.as_ref();
    let &PhantomOptions { size, angles, rows, pixel_size, beam } = options;
    let geometry = match angles {
        Some(count) => Geometry::check_size(size, count).map(|()| Geometry::half_turn(size, count)),
        None => Geometry::fully_sampled(size),
    }?;
    let angles = geometry.radians().len();
    if !(1..=MAX_ROWS).contains(&rows) {
        return Err(Error::option("rows", format!("{rows} is not from 1 to {MAX_ROWS}")));
    }
    let lines = angles.max(rows);
    if lines * size > MAX_SAMPLES {
        let problem = format!(
            "{size} columns by {lines} angles or rows are past the limit of {MAX_SAMPLES} samples"
        );
        return Err(Error::option("size", problem));
    }
    let pixel_size =
        Options { pixel_size: pixel_size.map(PixelSize::Micrometres), ..Options::default() }
            .micrometres()?;
    let geometry = match beam.is_parallel() {
        true => geometry,
        false => Geometry::from_radians(size, geometry.radians().iter().map(|angle| 2.0 * angle)),
    };
    let geometry = &beam.geometry(geometry, rows, pixel_size)?;
    job.guard().check(output)?;
    let frame: Box<dyn Fn(usize) -> Array2<f32>> = match geometry.beam {
        Beam::Cone | Beam::Laminography => {
            let (head, half_height) = solid_head(geometry)?;
            let trajectory = geometry.trajectory();
            Box::new(move |angle| head.view(geometry, &trajectory, half_height, angle))
        }
        Beam::Parallel => {
            let sinogram = Phantom::shepp_logan(size as f64 / 2.0).sinogram(geometry);
            Box::new(move |angle| repeat(sinogram.row(angle).to_owned(), rows))
        }
    };

    let is_raw = is_hdf5(output);
    let is_sinogram = !is_raw && (rows == 1 || shows_one_slice(output));
    let shape = if is_sinogram { vec![angles, size] } else { vec![angles, rows, size] };
    // The densest ray then lets about a tenth of the beam through.
    let attenuation = if is_raw { 8.0 / size as f32 } else { 1.0 };
    if is_raw {
        let degrees: Vec<f64> = geometry.radians().iter().map(|angle| angle.to_degrees()).collect();
        let [flat, dark] = [FLAT, DARK].map(|value| Array2::from_elem((rows, size), value));
        let count = |integral: f32| {
            DARK + (f32::from(FLAT - DARK) * (-attenuation * integral).exp()).round() as u16
        };
        let counts = |angle| match frame(angle) {
            frame if options.beam.is_parallel() => repeat(frame.row(0).mapv(count), rows),
            frame => frame.mapv(count),
        };
        let parameters = stored_geometry(geometry, options.beam, pixel_size);
        write_dxchange(output, &degrees, &parameters, flat.view(), dark.view(), counts)?;
    } else {
        let mut file = VolumeFile::create(output, &shape, "")?;
        if is_sinogram {
            let mut sinogram = Array2::zeros((angles, size));
            for (angle, mut line) in sinogram.outer_iter_mut().enumerate() {
                line.assign(&frame(angle).row(rows / 2));
            }
            file.write(&[0], sinogram.view().insert_axis(Axis(0)))?;
        } else {
            for angle in 0..angles {
                file.write(&[angle], frame(angle).view().insert_axis(Axis(0)))?;
            }
        }
        file.finish()?;
    }
    Ok(PhantomReport { shape, center: geometry.center(), attenuation })
}

/// A head that every view shows whole, and half its height. For laminography it is flat.
fn solid_head(geometry: &Geometry) -> Result<(Phantom, f64)> {
    let half_width = geometry.columns() as f64 / 2.0;
    let room = (geometry.rows as f64 - 0.5 - geometry.center_row).min(geometry.center_row + 0.5);
    geometry.footprint(Options::default().region(geometry.side())?)?;
    if geometry.rows == 1 && geometry.beam == Beam::Cone {
        return Ok((
            Phantom::shepp_logan(half_width * geometry.rays.fan_angle(half_width).cos()),
            1e9,
        ));
    }
    if room < 2.0 {
        return Err(Error::option(
            "rows",
            "a solid head needs at least 2 to either side of the `center-row`",
        ));
    }
    let (radius, half_height) = if geometry.is_circular() && geometry.beam == Beam::Cone {
        let radius = half_width * geometry.rays.fan_angle(half_width).cos();
        (
            radius,
            radius.min(
                room * geometry.rays.fan_angle(room).cos()
                    * (1.0 - radius * geometry.rays.divergence / 2.0),
            ),
        )
    } else {
        let radius = half_width.min(0.9 * room / geometry.rays.radians.sin().abs());
        let radius = radius / (1.0 + radius * geometry.rays.divergence);
        (radius, radius.min(room) / 3.0)
    };
    Ok((Phantom::shepp_logan(radius), half_height))
}

fn repeat<T: Clone>(row: Array1<T>, rows: usize) -> Array2<T> {
    row.broadcast((rows, row.len())).expect("a row broadcasts to any height").to_owned()
}
