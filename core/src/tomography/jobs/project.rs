//! The scan of a volume, from file to file.

use std::ops::Range;
use std::path::Path;

use cubelens_io::{Scan, ScanOptions, VolumeInfo, VolumeWriter};
use ndarray::{Array3, Ix3};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Angles;
use crate::tomography::geometry::{Beam, BeamOptions, Geometry};
use crate::tomography::options::{Options, PixelSize};
use crate::tomography::project::{Projector, RayProjector};
use crate::{Error, Job, Result, Span, Warning, WarningKind, pieces};

/// The slices that are read at once, and their projections, have about so many values.
const PART_VALUES: usize = 16 << 20;

/// The settings of [`project`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct ProjectOptions {
    /// The number of projections; a file of angles tells it too
    #[cfg_attr(feature = "clap", arg(long, value_name = "A"))]
    pub views: Option<usize>,
    /// In degrees: a range such as 0..=360, or a text file or .npy; by default 0..180, or 0..360 for a cone beam or laminography
    #[cfg_attr(feature = "clap", arg(long, value_name = "RANGE|FILE", allow_hyphen_values = true))]
    pub angles: Option<Angles>,
    /// The column of the rotation axis; by default the middle
    #[cfg_attr(feature = "clap", arg(long, value_name = "C", allow_negative_numbers = true))]
    pub center: Option<f64>,
    /// The size of the detector's pixel in micrometres; the volume's values are then cm⁻¹
    #[cfg_attr(feature = "clap", arg(long, value_name = "UM", allow_negative_numbers = true))]
    pub pixel_size: Option<f64>,
    /// A cone beam or laminography.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub beam: BeamOptions,
}

/// What [`project`] has written.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct ProjectReport {
    /// Angles, rows and columns; a slice's sinogram has no rows.
    pub shape: Vec<usize>,
    /// The column of the axis.
    pub center: f64,
}

impl ProjectOptions {
    fn degrees(&self, columns: usize) -> Result<Vec<f64>> {
        let end = if self.beam.is_parallel() { 180.0 } else { 360.0 };
        let usual = Angles::Range(Span { start: 0.0, end, inclusive: false });
        let angles = self.angles.as_ref().unwrap_or(&usual);
        let degrees = match (angles, self.views) {
            (Angles::Range(_), None) => {
                return Err(Error::option("views", "give it, or a file of `angles`"));
            }
            (_, Some(0)) => return Err(Error::option("views", "0 is not 1 or more")),
            (_, views) => angles.values(columns, views.unwrap_or(0))?,
        };
        match self.views.filter(|&views| views != degrees.len()) {
            Some(views) => Err(Error::option(
                "views",
                format!("it is {views}, but there are {} angles", degrees.len()),
            )),
            None => Ok(degrees),
        }
    }
}

/// Writes the line integrals of a slice `(N, N)` or a volume `(rows, N, N)`, as `(angles, N)` or
/// `(angles, rows, N)`. The input is any file or folder that a [`Scan`] opens. HDF5 gets the
/// angles and the geometry too.
///
/// For a cone beam or laminography the device holds the whole volume.
pub fn project(
    job: &Job,
    input: impl AsRef<Path>,
    options: &ProjectOptions,
    output: impl AsRef<Path>,
) -> Result<ProjectReport> {
    let input = input.as_ref();
    let output = output.as_ref();
    let volume = cubelens_io::fix_shapes(Scan::open_with(
        input,
        &ScanOptions { skips_angles: true, ..Default::default() },
    )?);
    let stored @ [frames, height, side] = volume.projections.shape();
    let (rows, height) = if volume.is_sinogram { (1, frames) } else { (frames, height) };
    if height != side || stored.contains(&0) {
        return Err(Error::Input(format!(
            "its {rows} slices are {height} × {side}, not square, or none"
        ))
        .about(input));
    }
    let degrees = options.degrees(side)?;
    let list = options
        .angles
        .iter()
        .filter_map(|angles| if let Angles::File(path) = angles { Some(path) } else { None });
    job.guard().reads_scan(&volume).reads(list).check(output)?;
    let geometry = Geometry::from_degrees(side, degrees.iter().copied());
    let center = options.center.unwrap_or(geometry.center());
    let geometry = geometry.with_center(center);
    let units = Options {
        pixel_size: options.pixel_size.map(PixelSize::Micrometres),
        ..Options::default()
    };
    let geometry = options.beam.geometry(geometry, rows, units.micrometres()?)?;
    let per_voxel = (1.0 / units.unit()? / options.beam.magnification()) as f32;
    let device = job.device()?;

    let views = degrees.len();
    // Only HDF5 has angles, and there a sinogram has three axes.
    let is_lone_slice = volume.is_sinogram && !cubelens_io::format::is_hdf5(output);
    let info = VolumeInfo {
        shape: if is_lone_slice { [1, views, side] } else { [views, rows, side] },
        is_lone_slice,
        parameters: stored_geometry(&geometry, options.beam, options.pixel_size),
        degrees,
        ..VolumeInfo::default()
    };
    let shape = info.shape[usize::from(is_lone_slice)..].into();
    let read = |rows: Range<usize>| -> Result<Array3<f32>> {
        let count = rows.len();
        let (frames, lines) = if volume.is_sinogram { (0..side, 0..1) } else { (rows, 0..side) };
        let slices = volume.projections.samples(frames, lines)?.into_f32();
        if slices.iter().any(|value| !value.is_finite()) {
            job.warn(Warning::new(
                WarningKind::NotFinite,
                "values that are not finite were taken as zero",
            ))?;
        }
        Ok(slices.into_shape_with_order(Ix3(count, side, side)).expect("it has so many values")
            * per_voxel)
    };
    let file = VolumeWriter::create(output, info)?;
    if geometry.beam != Beam::Parallel {
        let projector = RayProjector::new(device, &geometry)?;
        device.check_floats(&[rows, side, side])?;
        let volume = device.upload(read(0..rows)?.view())?;
        for angles in pieces(
            0..views,
            if is_lone_slice { views } else { PART_VALUES.div_ceil(4 * rows * side) },
        ) {
            job.progress("views", angles.start, views)?;
            let scan = projector.forward_views(&volume, angles.clone())?.download()?;
            file.put(angles.start, if is_lone_slice { 1 } else { angles.len() }, bytes_of(&scan))?;
        }
    } else {
        let mut projector = Projector::new(device, &geometry)?;
        for some in pieces(0..rows, (PART_VALUES / (side * side.max(views)) / 2).max(1) * 2) {
            job.progress("rows", some.start, rows)?;
            let scan =
                projector.forward(&device.upload(read(some.clone())?.view())?)?.download()?;
            match some.len() == rows {
                true => file.put(0, file.info().shape[0], bytes_of(&scan)),
                false => file.put_rows(some, bytes_of(&scan)),
            }?;
        }
    }
    file.finish()?;
    Ok(ProjectReport { shape, center })
}

/// The parameters of a computed scan. A [`Scan`] in HDF5 takes its beam and its pixel size from them.
pub(super) fn stored_geometry(
    plane: &Geometry,
    beam: BeamOptions,
    pixel_size: Option<f64>,
) -> String {
    let mut fields = json!(beam);
    fields["pixel_size"] = json!(pixel_size);
    fields["center"] = json!(plane.center());
    fields["views"] = json!(plane.radians().len());
    fields.as_object_mut().expect("options have named fields").retain(|_, value| !value.is_null());
    fields.to_string()
}

fn bytes_of(scan: &Array3<f32>) -> &[u8] {
    bytemuck::cast_slice(scan.as_slice().expect("it is new"))
}
