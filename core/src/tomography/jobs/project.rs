//! The scan of a volume, from file to file.

use std::ops::Range;
use std::path::Path;

use cubelens_io::{Scan, ScanOptions, VolumeInfo, VolumeWriter};
use ndarray::{Array3, Ix3};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Angles, VectorOptions};
use crate::options::text;
use crate::tomography::geometry::{Beam, BeamOptions, Geometry, GridOptions, of_vectors};
use crate::tomography::options::{Options, PixelSize};
use crate::tomography::project::{Projector, RayProjector};
use crate::{DeviceArray, Error, Job, Result, Span, Warning, WarningKind, pieces};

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
    /// The angles in degrees: a range such as 0..=360, or a text file or .npy; by default 0..180, or 0..360 for a cone beam or laminography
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
    /// A helix, or voxels of another size.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub grid: GridOptions,
    /// A pose for each view, in place of angles and a beam.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub vectors: VectorOptions,
    /// The detector's size, where the rays cross the slices; by default the volume's slices and width
    #[cfg_attr(feature = "clap", arg(long, value_name = "ROWS,COLUMNS", value_parser = text::detector))]
    #[serde(deserialize_with = "text::detector_field")]
    pub detector: Option<[usize; 2]>,
}

/// A geometry with its units.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Setup {
    /// Its lengths are in voxels.
    pub geometry: Geometry,
    /// The side of a voxel in µm, if it is known.
    pub voxel_size: Option<f64>,
    /// The shape of its scan: views, rows and columns.
    pub scan_shape: [usize; 3],
    /// The shape of its volume.
    pub volume_shape: [usize; 3],
    /// Each view's twelve numbers, in millimetres or else in voxels.
    pub vectors: Vec<[f64; 12]>,
    /// The angle of each view, unless it has vectors of its own.
    pub degrees: Vec<f64>,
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
    /// The scan that they describe. It needs a `detector`, a `volume` or both.
    pub fn setup(&self) -> Result<Setup> {
        let of_volume = self.grid.volume.map(|[slices, _, width]| [slices, width]);
        let detector @ [rows, columns] = self
            .detector
            .or(of_volume)
            .ok_or_else(|| Error::option("detector", "give it, or a `volume`"))?;
        let units = Options {
            pixel_size: self.pixel_size.map(PixelSize::Micrometres),
            ..Options::default()
        };
        let (geometry, pixel, degrees) = match self.vectors.read(self.views)? {
            Some(poses) => {
                let others = (self.angles.is_some(), self.center, self.pixel_size, self.beam);
                if others != Default::default() {
                    let problem = "vectors say where each ray is, and take no `angles`, `center`, `pixel-size` or beam";
                    return Err(Error::Input(problem.into()));
                }
                let (geometry, pixel) = of_vectors(detector, &poses);
                (geometry, Some(pixel), Vec::new())
            }
            None => {
                let degrees = self.degrees(columns)?;
                let plane = Geometry::from_degrees(columns, degrees.iter().copied());
                let plane = self.center.into_iter().fold(plane, Geometry::with_center);
                let pixel = units.micrometres()?;
                (
                    self.beam.geometry(plane, rows, pixel)?,
                    pixel.map(|it| it / self.beam.magnification()),
                    degrees,
                )
            }
        };
        let volume = self.grid.volume.filter(|&shape| {
            shape != [rows, columns, columns]
                || self.grid.voxel_size.is_some()
                || self.grid.pitch.is_some()
        });
        if let Some([slices, height, width]) =
            volume.filter(|_| geometry.beam == Beam::Parallel && self.grid.pitch.is_none())
        {
            let problem = format!(
                "its {slices} slices are {height} × {width}, but a parallel beam needs square ones that match the detector"
            );
            return Err(Error::Input(problem));
        }
        let geometry = GridOptions { volume, ..self.grid }.apply(geometry, pixel, 1)?;
        geometry.validate()?;
        let voxel_size = self.grid.voxel_size.or(pixel);
        let trajectory = geometry.trajectory();
        let real = |pose: &crate::tomography::geometry::trajectory::Pose| {
            let magnified =
                if pose.is_parallel { *pose } else { pose.magnified(self.beam.magnification()) };
            magnified.mapped(voxel_size.map_or(1.0, |size| size / 1e3), [0.0; 3]).vector()
        };
        Ok(Setup {
            voxel_size,
            scan_shape: [trajectory.poses.len(), rows, columns],
            volume_shape: geometry.grid.map_or([rows, columns, columns], |grid| grid.shape),
            vectors: trajectory.poses.iter().map(real).collect(),
            degrees,
            geometry,
        })
    }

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
    let [frames, height, width] = volume.projections.shape();
    let given @ [slices, height, _] =
        if volume.is_sinogram { [1, frames, width] } else { [frames, height, width] };
    if given.contains(&0) || options.grid.volume.is_some_and(|shape| shape != given) {
        return Err(Error::Input(format!("its shape {given:?} is empty, or is not the `volume`"))
            .about(input));
    }
    let options = &mut ProjectOptions {
        grid: GridOptions { volume: Some(given), ..options.grid },
        ..options.clone()
    };
    let Setup { geometry, voxel_size, scan_shape: [views, rows, side], degrees, .. } =
        options.setup()?;
    let list = options
        .angles
        .iter()
        .filter_map(|angles| if let Angles::File(path) = angles { Some(path) } else { None });
    job.guard()
        .reads_scan(&volume)
        .reads(list)
        .reads(options.vectors.paths().map(|path| &*path))
        .check(output)?;
    let center = geometry.center();
    let per_voxel = voxel_size.map_or(1.0, |size| size / 1e4) as f32;
    let device = job.device()?;

    // Only HDF5 has angles, and there a sinogram has three axes.
    let is_lone_slice = volume.is_sinogram && rows == 1 && !cubelens_io::format::is_hdf5(output);
    if (geometry.poses.is_some() || geometry.pitch != 0.0) && cubelens_io::format::is_hdf5(output) {
        return Err(Error::option(
            "output",
            "HDF5 would not hold this trajectory; write .npy or .tif",
        ));
    }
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
        let (frames, lines) =
            if volume.is_sinogram { (0..height, 0..1) } else { (rows, 0..height) };
        let slices = volume.projections.samples(frames, lines)?.into_f32();
        if slices.iter().any(|value| !value.is_finite()) {
            job.warn(Warning::new(
                WarningKind::NotFinite,
                "values that are not finite were taken as zero",
            ))?;
        }
        Ok(slices.into_shape_with_order(Ix3(count, height, width)).expect("it has so many values")
            * per_voxel)
    };
    let file = VolumeWriter::create(output, info)?;
    if geometry.beam != Beam::Parallel {
        geometry.validate_trajectory()?;
        device.check_floats(&given)?;
        let mut projector = RayProjector::new(device, &geometry.trajectory())?;
        let volume = device.upload(read(0..slices)?.view())?;
        for angles in pieces(
            0..views,
            if is_lone_slice { views } else { PART_VALUES.div_ceil(4 * rows * side) },
        ) {
            job.progress("views", angles.start, views)?;
            let mut scan = DeviceArray::unwritten(device, Ix3(angles.len(), rows, side))?;
            projector.forward_views(&volume.buffer, angles.clone(), &mut scan.buffer)?;
            let scan = scan.download()?;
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
