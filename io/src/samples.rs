//! Arrays whose element type is known only once their file is open.

use std::fmt;
use std::io::ErrorKind;

use ndarray::{Array, ArrayD, Dimension};

use crate::error::{Problem, problem};

/// The most samples that are read into memory from one file.
const MAX_SAMPLES: u64 = if cfg!(target_family = "wasm") { 1 << 27 } else { 1 << 32 };

/// The types that samples are held in. Any other stored type is read as `F32`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum SampleType {
    /// Whole numbers from 0 to 255.
    #[serde(alias = "uint8")]
    #[cfg_attr(feature = "clap", value(alias = "uint8"))]
    U8,
    /// Whole numbers from 0 to 65,535.
    #[serde(alias = "uint16")]
    #[cfg_attr(feature = "clap", value(alias = "uint16"))]
    U16,
    /// Floats of single precision.
    #[default]
    #[serde(alias = "float32")]
    #[cfg_attr(feature = "clap", value(alias = "float32"))]
    F32,
}

impl SampleType {
    /// The size of one sample.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16 => 2,
            Self::F32 => 4,
        }
    }
}

impl fmt::Display for SampleType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::U8 => "u8",
            Self::U16 => "u16",
            Self::F32 => "f32",
        })
    }
}

/// An array of any [`SampleType`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Samples {
    /// Samples of 8 bits.
    U8(ArrayD<u8>),
    /// Samples of 16 bits.
    U16(ArrayD<u16>),
    /// Samples in single precision.
    F32(ArrayD<f32>),
}

macro_rules! samples_from {
    ($($variant:ident($element:ty)),*) => {$(
        impl<D: Dimension> From<Array<$element, D>> for Samples {
            fn from(array: Array<$element, D>) -> Self {
                Self::$variant(array.into_dyn())
            }
        }
    )*};
}
samples_from!(U8(u8), U16(u16), F32(f32));

/// Memory to read samples into.
#[derive(Debug)]
#[non_exhaustive]
pub enum SamplesMut<'a> {
    /// Samples of 8 bits.
    U8(&'a mut [u8]),
    /// Samples of 16 bits.
    U16(&'a mut [u16]),
    /// Samples in single precision.
    F32(&'a mut [f32]),
}

/// Evaluates `$body` on whichever array `$samples` holds; with `=>`, wraps the result likewise.
macro_rules! each_type {
    ($samples:expr, |$array:ident| => $body:expr) => {
        match $samples {
            Samples::U8($array) => Samples::U8($body),
            Samples::U16($array) => Samples::U16($body),
            Samples::F32($array) => Samples::F32($body),
        }
    };
    ($samples:expr, |$array:ident| $body:expr) => {
        match $samples {
            Samples::U8($array) => $body,
            Samples::U16($array) => $body,
            Samples::F32($array) => $body,
        }
    };
}
pub(crate) use each_type;

/// The number of samples of a shape that a file claims, if it is within the limit.
pub(crate) fn checked_count(shape: &[usize]) -> Result<usize, Problem> {
    let count = shape.iter().try_fold(1usize, |count, &len| count.checked_mul(len.max(1)));
    match count {
        Some(count) if count as u64 <= MAX_SAMPLES => Ok(shape.iter().product()),
        _ => Err(problem(
            ErrorKind::OutOfMemory,
            format!("its shape {shape:?} is past the limit of {MAX_SAMPLES} samples"),
        )),
    }
}

/// Zeros for a shape that a file claims. The memory is not touched until it is written.
pub(crate) fn zeroed<T: bytemuck::Pod>(shape: &[usize]) -> Result<Vec<T>, Problem> {
    bytemuck::allocation::try_zeroed_vec(checked_count(shape)?).map_err(|()| {
        problem(ErrorKind::OutOfMemory, format!("there is no memory for its shape {shape:?}"))
    })
}

impl Samples {
    /// An array from [`zeroed`].
    pub(crate) fn zeros(kind: SampleType, shape: &[usize]) -> Result<Self, Problem> {
        fn array<T: bytemuck::Pod>(shape: &[usize]) -> Result<ArrayD<T>, Problem> {
            Ok(ArrayD::from_shape_vec(shape, zeroed(shape)?)?)
        }
        Ok(match kind {
            SampleType::U8 => Self::U8(array(shape)?),
            SampleType::U16 => Self::U16(array(shape)?),
            SampleType::F32 => Self::F32(array(shape)?),
        })
    }

    /// The memory of an array from [`zeros`](Self::zeros).
    pub(crate) fn as_mut(&mut self) -> SamplesMut<'_> {
        const NEW: &str = "a new array is contiguous";
        match self {
            Self::U8(array) => SamplesMut::U8(array.as_slice_mut().expect(NEW)),
            Self::U16(array) => SamplesMut::U16(array.as_slice_mut().expect(NEW)),
            Self::F32(array) => SamplesMut::F32(array.as_slice_mut().expect(NEW)),
        }
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[usize] {
        each_type!(self, |array| array.shape())
    }

    /// The type of the elements.
    pub fn sample_type(&self) -> SampleType {
        match self {
            Self::U8(_) => SampleType::U8,
            Self::U16(_) => SampleType::U16,
            Self::F32(_) => SampleType::F32,
        }
    }

    /// The same values as floats, unscaled.
    pub fn into_f32(self) -> ArrayD<f32> {
        match self {
            Self::U8(array) => array.mapv(f32::from),
            Self::U16(array) => array.mapv(f32::from),
            Self::F32(array) => array,
        }
    }
}

/// `bytes` are aligned for the type, and a whole number of samples.
pub fn samples_in(kind: SampleType, bytes: &mut [u8]) -> SamplesMut<'_> {
    match kind {
        SampleType::U8 => SamplesMut::U8(bytes),
        SampleType::U16 => SamplesMut::U16(bytemuck::cast_slice_mut(bytes)),
        SampleType::F32 => SamplesMut::F32(bytemuck::cast_slice_mut(bytes)),
    }
}

/// The values of such bytes.
#[cfg(not(target_family = "wasm"))]
pub fn values_in(kind: SampleType, bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.chunks_exact(kind.bytes()).map(move |sample| match kind {
        SampleType::U8 => sample[0].into(),
        SampleType::U16 => bytemuck::pod_read_unaligned::<u16>(sample).into(),
        SampleType::F32 => bytemuck::pod_read_unaligned(sample),
    })
}

impl SamplesMut<'_> {
    /// The type of the elements.
    pub fn sample_type(&self) -> SampleType {
        match self {
            Self::U8(_) => SampleType::U8,
            Self::U16(_) => SampleType::U16,
            Self::F32(_) => SampleType::F32,
        }
    }

    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        match self {
            Self::U8(values) => values,
            Self::U16(values) => bytemuck::cast_slice_mut(values),
            Self::F32(values) => bytemuck::cast_slice_mut(values),
        }
    }
}
