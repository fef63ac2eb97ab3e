//! The scan of a phantom, as a file.

use std::path::Path;

use cubelens_io::format::{is_hdf5, shows_one_slice};
use cubelens_io::{
    PHANTOM_DARK as DARK, PHANTOM_FLAT as FLAT, SliceSink, VolumeFile, write_dxchange,
};
use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use crate::tomography::{Geometry, Phantom};
use crate::{Error, Job, Result};

const MAX_ROWS: usize = 65_536;
/// The most samples of a sinogram, or of a projection, which are held in memory.
const MAX_SAMPLES: usize = 1 << 30;

/// The settings of [`write_phantom`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
#[non_exhaustive]
pub struct PhantomOptions {
    /// Columns of the detector
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", default_value_t = Self::default().size))]
    pub size: usize,
    /// Projections over the half turn; by default π/2 times the size
    #[cfg_attr(feature = "clap", arg(long, value_name = "A"))]
    pub angles: Option<usize>,
    /// Rows of the detector, which all see the same slice
    #[cfg_attr(feature = "clap", arg(long, value_name = "R", default_value_t = Self::default().rows))]
    pub rows: usize,
}

impl Default for PhantomOptions {
    fn default() -> Self {
        Self { size: 512, angles: None, rows: 1 }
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
    /// Of the skull, per pixel.
    pub attenuation: f32,
}

/// Writes a scan of the Shepp–Logan head: raw counts to an HDF5 file, or line integrals to any other.
pub fn write_phantom(
    job: &Job,
    options: &PhantomOptions,
    output: impl AsRef<Path>,
) -> Result<PhantomReport> {
    let output = output.as_ref();
    let &PhantomOptions { size, angles, rows } = options;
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
    job.guard().check(output)?;
    let sinogram = Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry);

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
        let frame = |angle| repeat(sinogram.row(angle).mapv(count), rows);
        write_dxchange(output, &degrees, flat.view(), dark.view(), frame)?;
    } else {
        let mut file = VolumeFile::create(output, &shape, "")?;
        if is_sinogram {
            file.write(&[0], sinogram.view().insert_axis(Axis(0)))?;
        } else {
            for (angle, row) in sinogram.outer_iter().enumerate() {
                file.write(&[angle], repeat(row.to_owned(), rows).view().insert_axis(Axis(0)))?;
            }
        }
        file.finish()?;
    }
    Ok(PhantomReport { shape, center: geometry.center(), attenuation })
}

fn repeat<T: Clone>(row: Array1<T>, rows: usize) -> Array2<T> {
    row.broadcast((rows, row.len())).expect("a row broadcasts to any height").to_owned()
}
