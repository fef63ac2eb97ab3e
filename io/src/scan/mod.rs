//! Where a reconstruction's projections come from, and where its slices go.

mod angles;
mod arrays;
mod choice;
mod derived;
mod fits;
#[cfg(target_family = "wasm")]
mod gather;
mod mdoc;
mod names;
mod references;
mod scanners;
mod series;
mod stack;
mod tiffs;
pub(crate) mod tilt_series;
mod turned;
mod zeiss;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{ArrayView2, ArrayView3, s};

pub use angles::{read_angles, read_table};
pub(crate) use arrays::Flat;
use arrays::RawFrames;
pub(crate) use derived::permuted;
pub use derived::{concatenate, keep_latest, keep_rows, select_frames, upside_down};
#[cfg(target_family = "wasm")]
pub use gather::{Gathered, gather};
pub use scanners::Cone;
pub use stack::{Field, Stack, fix_shapes};
pub(crate) use stack::{check_frame, check_read};
pub(crate) use tiffs::Tiffs;

use crate::error::{At, unsuitable};
use crate::folder::{beside, entries};
use crate::format::Format;
use crate::input::{Input, is_folder};
use crate::{Result, SampleType, Samples};

/// Takes slices in the order of their rows.
pub trait SliceSink: Send {
    /// Takes `(slices, height, width)`, each with the first row of the detector that it is from.
    fn write(&mut self, rows: &[usize], slices: ArrayView3<'_, f32>) -> Result<()>;

    /// Another sink for the same output, if it can take other rows at the same time and in any
    /// order. Only the first is finished.
    fn fork(&self) -> Option<Box<dyn SliceSink>> {
        None
    }

    /// Completes the output. One that is dropped without this leaves nothing that looks whole.
    fn finish(self) -> Result<()>
    where
        Self: Sized,
    {
        Ok(())
    }
}

/// A sink that hands each slice to `take`, with the first row of the detector that it is from.
pub fn sink_fn(
    take: impl FnMut(usize, ArrayView2<'_, f32>) -> Result<()> + Send,
) -> impl SliceSink {
    struct Function<F>(F);
    impl<F: FnMut(usize, ArrayView2<'_, f32>) -> Result<()> + Send> SliceSink for Function<F> {
        fn write(&mut self, rows: &[usize], slices: ArrayView3<'_, f32>) -> Result<()> {
            rows.iter().zip(slices.outer_iter()).try_for_each(|(&row, slice)| self.0(row, slice))
        }
    }
    Function(take)
}

/// What frames without the sample are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// They show the beam.
    Flat,
    /// They show the detector without it.
    Dark,
}

impl std::fmt::Display for Role {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(if *self == Self::Flat { "flat" } else { "dark" })
    }
}

/// Where a scan is in an HDF5 file, for when its structure does not tell.
#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    /// The dataset of the frames.
    pub data_path: Option<String>,
    /// The dataset that marks each frame: 0 for a projection, 1 for a flat and 2 for a dark.
    pub key_path: Option<String>,
    /// The dataset of the angles, of all frames or of the projections.
    pub angles_path: Option<String>,
    /// Leaves the file's angles unread, so that they may be missing or broken.
    pub skips_angles: bool,
    /// Opens a scanner's parameter file even if frames are missing, which [`Scan::missing`] then tells.
    pub may_lack_frames: bool,
}

/// What the files of a scan seem to lack.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Missing {
    /// The counter in the names of its frames skips some numbers.
    Frames {
        /// The last file before the first gap.
        after: PathBuf,
        /// The counter of each frame.
        numbers: Vec<usize>,
    },
    /// It has no angles, but links to these files, which a browser was not given.
    Links(Vec<String>),
    /// A scanner's parameter file lacks frames, so none can be read. The text says which.
    Projections(String),
}

/// A tomographic scan. Replace its fields to give what its file lacks. Clones share the frames.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// `(angles, rows, columns)`: raw counts, or line integrals if there is no flat.
    pub projections: Arc<dyn Stack>,
    /// The detector's counts without the sample.
    pub flat: Option<Field>,
    /// How many of the flat's first frames were taken before the projections, and how many of its
    /// last ones after them, if there are both.
    pub flats_around: Option<[usize; 2]>,
    /// Its counts without the beam.
    pub dark: Option<Field>,
    /// The angle of each projection. Without them, they are even steps over the turn that the frames show.
    pub degrees: Option<Vec<f64>>,
    /// The file held one row, as `(angles, columns)`.
    pub is_sinogram: bool,
    /// Whether the axis is near the detector's edge, if the file says that it is or the caller that it is not.
    pub half_acquisition: Option<bool>,
    /// It is an electron microscope's, whose angles have no default.
    pub is_tilt_series: bool,
    /// The file says that its frames are stored upside down.
    pub is_flipped_up_down: bool,
    /// The file says that its frames are stored as mirror images.
    pub is_flipped_left_right: bool,
    /// The width of a pixel at the sample in µm, if the file has it.
    pub pixel_size: Option<f64>,
    /// Its height, if the file has that too.
    pub pixel_height: Option<f64>,
    /// The beam's energy in keV, if the file has it.
    pub energy: Option<f64>,
    /// The millimetres from the sample to the detector, if the file has them.
    pub distance: Option<f64>,
    /// The cone beam of a laboratory scanner, or of a scan that this library has computed.
    pub cone: Option<Cone>,
    /// Where each projection was taken, in place of a beam that goes round the axis.
    pub poses: Option<Poses>,
    /// For laminography, the degrees between the beam and the slices, if the file has them.
    pub lamino_angle: Option<f64>,
    /// The row of the source's plane, or in laminography of the sample's, if the file has it.
    pub center_row: Option<f64>,
    /// The column of the axis, if the file has it.
    pub center: Option<f64>,
    /// The tilt of the axis in degrees, if the file has it. It is positive where the column grows with the row.
    pub tilt: Option<f64>,
    /// For each projection, the rows and the columns by which its frame has to be moved.
    pub shifts: Option<Vec<[f64; 2]>>,
    /// The coefficients, from the constant up, of a polynomial that each line integral has to go through.
    pub polynomial: Option<[f64; 5]>,
    /// If it is a time series, the [stored numbers](Self::projection_numbers) of the projections of each step.
    pub steps: Option<Vec<Range<usize>>>,
    /// The seconds at which each stored projection was taken, from any origin, if the file has them.
    pub times: Option<Vec<f64>>,
    /// The datasets or the files that were chosen, for a person to read. It may be empty.
    pub origin: String,
    /// The short series of files in its folder that were left out, for a person to read.
    pub other_series: Vec<String>,
    /// What its files seem to lack.
    pub missing: Option<Missing>,
    /// The options that it was opened with, by their names, for a file of settings to repeat.
    pub opened_with: serde_json::Map<String, serde_json::Value>,
    /// The files that it was opened from, beside those of its stacks. No output may replace them.
    pub files: Vec<PathBuf>,
    pub(crate) choice: choice::Choice,
}

impl Scan {
    /// A scan of these projections, with no flat, dark or angles.
    pub fn new(projections: Arc<dyn Stack>) -> Self {
        let per_step = projections.frames_per_step();
        let scan = Self {
            projections,
            flat: None,
            flats_around: None,
            dark: None,
            degrees: None,
            is_sinogram: false,
            half_acquisition: None,
            is_tilt_series: false,
            is_flipped_up_down: false,
            is_flipped_left_right: false,
            pixel_size: None,
            pixel_height: None,
            energy: None,
            distance: None,
            cone: None,
            poses: None,
            lamino_angle: None,
            center_row: None,
            center: None,
            tilt: None,
            shifts: None,
            polynomial: None,
            steps: None,
            times: None,
            origin: String::new(),
            other_series: Vec::new(),
            missing: None,
            opened_with: Default::default(),
            files: Vec::new(),
            choice: choice::Choice::default(),
        };
        per_step.into_iter().fold(scan, Self::in_steps_of)
    }

    /// A scan in memory: `(angles, rows, columns)`, the sinogram `(angles, columns)`, or a series
    /// `(steps, angles, rows, columns)`. Messages call it `name`.
    pub fn from_samples(name: impl AsRef<Path>, samples: impl Into<Samples>) -> Result<Self> {
        let samples = samples.into();
        let is_sinogram = samples.shape().len() == 2;
        let projections = arrays::in_memory(name.as_ref(), samples, Flat::Sinogram)?;
        Ok(Self { is_sinogram, ..Self::new(projections) })
    }

    /// Opens DXchange, NeXus, Zeiss's `.txrm`, Nikon's `.xtekct`, Bruker's `.log`, GE's `.pca`, a folder with
    /// one of those three or with TIFF or FITS projections, a pattern that matches such projections, or a scan or sinogram in `.npy`, TIFF, FITS
    /// or MRC. Except for column-major `.npy`,
    /// frames are read only as their rows are asked for, from the same files even if the working
    /// directory changes.
    #[cfg(not(target_family = "wasm"))]
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ScanOptions::default())
    }

    /// As `open`, with datasets named.
    pub fn open_with(path: impl AsRef<Path>, options: &ScanOptions) -> Result<Self> {
        let path = path.as_ref();
        let is_folder = is_folder(path);
        #[cfg(not(target_family = "wasm"))]
        if is_folder.is_err()
            && let Some(files) = references::matches(path)?
        {
            return match &files[..] {
                [file] => Self::open_with(&file.path, options),
                _ => Self::of_files(
                    files[0]
                        .path
                        .parent()
                        .filter(|it| it != &Path::new(""))
                        .unwrap_or(Path::new(".")),
                    files.clone(),
                    options,
                ),
            };
        }
        let is_folder = is_folder.at(path)?;
        let names_datasets = options.data_path.is_some()
            || options.key_path.is_some()
            || options.angles_path.is_some();
        if names_datasets && (is_folder || Format::of(path) != Some(Format::Hdf5)) {
            return Err(unsuitable("only an HDF5 file has datasets to name")).at(path);
        }
        if !is_folder && scanners::is_parameter_file(path) {
            return scanners::open(&Input::new(path), &beside(path)?, options);
        }
        if !is_folder {
            return Self::read(&Input::new(path), options);
        }
        Self::of_files(path, entries(path)?, options)
    }

    fn of_files(folder: &Path, files: Vec<Input>, options: &ScanOptions) -> Result<Self> {
        let scan = series::open_folder(folder, files, options)?;
        // A flat or a dark stays a part of the scan when the caller takes another.
        let fields = scan.flat.iter().chain(&scan.dark);
        let files = fields.flat_map(Field::files).chain(scan.files.clone()).collect();
        Ok(Self { files, ..scan })
    }

    fn read(input: &Input, options: &ScanOptions) -> Result<Self> {
        let path = &input.path;
        match Format::of(path) {
            Some(Format::Hdf5) => crate::hdf5::open_scan(input, options),
            Some(Format::Mrc) => Ok(Self {
                is_tilt_series: true,
                ..tilt_series::open_scan(input, !options.skips_angles)?
            }),
            Some(Format::Zeiss) => zeiss::open(input).at(path),
            Some(Format::Npy | Format::Tiff | Format::Fits) => {
                let (projections, is_sinogram) = open_file(input, Flat::Sinogram)?;
                Ok(Self { is_sinogram, ..Self::new(projections) })
            }
            _ => {
                let formats = ".h5, .nxs, .txrm, .xtekct, .log, .pca, .npy, .tif, .fits, .mrc, or a folder of .tif or .fits";
                Err(unsuitable(format!("a scan is read from {formats}"))).at(path)
            }
        }
    }

    /// Whether the projections seem to be counts or transmissions, and not line integrals: they are
    /// whole numbers, or brighter at both sides than between.
    pub fn looks_raw(&self) -> Result<bool> {
        let projections = fix_shapes(self.clone()).projections;
        let [frames, rows, columns] = projections.shape();
        if projections.sample_type() != SampleType::F32 || frames == 0 || rows == 0 || columns < 8 {
            return Ok(projections.sample_type() != SampleType::F32);
        }
        let line = projections.samples(0..1, rows / 2..rows / 2 + 1)?.into_f32();
        let mean = |from: usize, to: usize| line.slice(s![0, 0, from..to]).mean().unwrap_or(0.0);
        let whole = mean(0, columns);
        let side = columns.div_ceil(16);
        Ok(whole > 0.0 && mean(0, side).min(mean(columns - side, columns)) > 1.02 * whole)
    }
}

/// A trajectory in ASTRA's vectors, in millimetres.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Poses {
    /// For each view: the source, the detector's middle, and its steps to the next column and the next row.
    pub vectors: Vec<[f64; 12]>,
    /// The first three numbers are the direction of parallel rays instead.
    pub are_parallel: bool,
}

/// How far the angles go from the first.
pub fn span_of(angles: &[f64]) -> f64 {
    angles.iter().fold(0.0, |most, angle| most.max((angle - angles[0]).abs()))
}

/// The stack in a file, and whether that has fewer than three axes.
pub(crate) fn open_file(input: &Input, flat: Flat) -> Result<(Arc<dyn Stack>, bool)> {
    let path = &input.path;
    match Format::of(path) {
        Some(Format::Npy) => arrays::open_npy(input, flat),
        Some(Format::Fits) => {
            let array = fits::open(input)?;
            let is_flat = array.shape.len() < 3;
            Ok((RawFrames::open(path, vec![array], flat)?, is_flat))
        }
        Some(Format::Mrc) => Ok((tilt_series::open(input)?.0, false)),
        Some(Format::Tiff) => {
            let pages: Arc<dyn Stack> = Arc::new(Tiffs::open(path, vec![input.clone()])?);
            let [1, rows, _] = pages.shape() else { return Ok((pages, false)) };
            let page = pages.samples(0..1, 0..rows)?;
            let page = crate::samples::each_type!(page, |array| => array.index_axis_move(ndarray::Axis(0), 0));
            Ok((arrays::in_memory(path, page, flat)?, true))
        }
        _ => Err(unsuitable(
            "frames are read from .npy, .tif, .fits, .mrc, HDF5, or a folder of .tif or .fits",
        ))
        .at(path),
    }
}
