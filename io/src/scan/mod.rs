//! Where a reconstruction's projections come from, and where its slices go.

mod angles;
mod stacks;

use std::ops::Range;
use std::path::Path;

use ndarray::{Array2, ArrayView3};

pub use angles::read_angles;
use stacks::Flat;

use crate::error::At;
use crate::format::Format;
use crate::{Error, Result, SampleType, Samples, SamplesMut};

/// A detector's frames, of which any rows can be read, from several threads at once.
pub trait Stack: Send + Sync {
    /// The file or folder, for messages.
    fn path(&self) -> &Path;

    /// Frames, rows and columns.
    fn shape(&self) -> [usize; 3];

    /// The type that [`read`](Self::read) gives.
    fn sample_type(&self) -> SampleType;

    /// Fills `target` with `(frames, rows, columns)`. The ranges lie within the stack, and
    /// `target` has exactly their size and the stack's type.
    fn read(&self, frames: Range<usize>, rows: Range<usize>, target: SamplesMut<'_>) -> Result<()>;
}

/// Takes slices in the order of their rows.
pub trait SliceSink: Send {
    /// Takes `(slices, height, width)`, of which the first is from the detector's row `first_row`.
    fn write(&mut self, first_row: usize, slices: ArrayView3<'_, f32>) -> Result<()>;

    /// Completes the output. One that is dropped without this leaves nothing that looks whole.
    fn finish(self: Box<Self>) -> Result<()>;
}

/// A flat field or a dark field.
#[non_exhaustive]
pub enum Field {
    /// The same value at every pixel.
    Constant(f32),
    /// The mean of these frames.
    Frames(Box<dyn Stack>),
}

/// A tomographic scan. Replace its fields to give what its file lacks.
#[non_exhaustive]
pub struct Scan {
    /// `(angles, rows, columns)`: raw counts if there is a flat, else line integrals.
    pub projections: Box<dyn Stack>,
    /// The detector's counts without the sample.
    pub flat: Option<Field>,
    /// Its counts without the beam.
    pub dark: Option<Field>,
    /// The angle of each projection. Without them, they are even steps from 0° up to 180°.
    pub degrees: Option<Vec<f64>>,
    /// The file held one row, as `(angles, columns)`.
    pub is_sinogram: bool,
}

impl Scan {
    /// A scan of these projections, with no flat, dark or angles.
    pub fn new(projections: Box<dyn Stack>) -> Self {
        Self { projections, flat: None, dark: None, degrees: None, is_sinogram: false }
    }

    /// A scan in memory: `(angles, rows, columns)`, or the sinogram `(angles, columns)`. Messages
    /// call it `name`.
    pub fn from_samples(name: impl AsRef<Path>, samples: Samples) -> Result<Self> {
        let is_sinogram = samples.shape().len() == 2;
        let projections = stacks::in_memory(name.as_ref(), samples, Flat::Sinogram)?;
        Ok(Self { is_sinogram, ..Self::new(projections) })
    }

    /// Opens a DXchange file, or a scan or sinogram in `.npy` or TIFF. HDF5 and row-major `.npy`
    /// are read only as their rows are asked for.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        std::fs::metadata(path).at(path)?;
        match Format::of(path) {
            #[cfg(not(target_family = "wasm"))]
            Some(Format::Hdf5) => crate::hdf5::open_scan(path),
            Some(Format::Npy | Format::Tiff) => {
                let (projections, is_sinogram) = stacks::open(path, Flat::Sinogram)?;
                Ok(Self { is_sinogram, ..Self::new(projections) })
            }
            _ => Err(Error::new(path, "a scan is read from .h5, .npy or .tif")),
        }
    }

    /// Opens the frames of a flat or a dark for this scan, in `.npy` or TIFF.
    pub fn open_field(&self, path: impl AsRef<Path>) -> Result<Field> {
        let flat = if self.is_sinogram { Flat::Sinogram } else { Flat::Frame };
        Ok(Field::Frames(stacks::open(path.as_ref(), flat)?.0))
    }
}

impl Field {
    /// The field over `rows` of a detector that is `columns` wide.
    pub fn mean(&self, rows: Range<usize>, columns: usize) -> Result<Array2<f32>> {
        let shape = (rows.len(), columns);
        let stack = match self {
            Self::Constant(value) => return Ok(Array2::from_elem(shape, *value)),
            Self::Frames(stack) => stack,
        };
        let [frames, height, width] = stack.shape();
        if frames == 0 || rows.end > height || width != columns {
            let problem =
                format!("its frames {:?} lack rows {rows:?} of {columns} columns", stack.shape());
            return Err(Error::new(stack.path(), problem));
        }
        let mut sum = Array2::<f64>::zeros(shape);
        for frame in 0..frames {
            let samples = Samples::zeros(stack.sample_type(), &[shape.0, shape.1]);
            let mut samples = samples.at(stack.path())?;
            stack.read(frame..frame + 1, rows.clone(), samples.as_mut())?;
            sum.zip_mut_with(&samples.into_f32(), |sum, &value| *sum += f64::from(value));
        }
        Ok(sum.mapv(|sum| (sum / frames as f64) as f32))
    }
}

/// Checks what [`Stack::read`] requires of its caller.
pub(crate) fn check_read(
    stack: &dyn Stack,
    frames: &Range<usize>,
    rows: &Range<usize>,
    target: &mut SamplesMut,
) -> Result<()> {
    let ([count, height, columns], kind) = (stack.shape(), stack.sample_type());
    let within = |range: &Range<usize>, len| range.start <= range.end && range.end <= len;
    let suits = within(frames, count)
        && within(rows, height)
        && target.sample_type() == kind
        && target.bytes().len() == frames.len() * rows.len() * columns * kind.bytes();
    let problem = || format!("frames {frames:?} and rows {rows:?} do not suit it or their buffer");
    suits.then_some(()).ok_or_else(|| Error::new(stack.path(), problem()))
}
