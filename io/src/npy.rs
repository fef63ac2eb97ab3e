//! NumPy's `.npy` files, read whole or by rows.

use std::io::{BufReader, Seek, SeekFrom};
use std::ops::Range;

#[cfg(not(target_family = "wasm"))]
use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use ndarray_npy::npy::header::Header;
#[cfg(not(target_family = "wasm"))]
use num_complex::Complex32;

use crate::error::{At, Problem, within};
use crate::input::{Handle, Input, read_whole};
use crate::runs::name_frames;
use crate::samples::each_type;
#[cfg(not(target_family = "wasm"))]
use crate::samples::zeroed;
use crate::{Result, SampleType, Samples, SamplesMut};

/// NumPy's description of an element, such as `<f4`.
#[derive(Clone, Copy, Debug)]
struct Element {
    kind: u8,
    bytes: usize,
    big_endian: bool,
}

impl Element {
    fn parse(description: &str) -> Option<Self> {
        let [order, kind, digits @ ..] = description.as_bytes() else { return None };
        let bytes = std::str::from_utf8(digits).ok()?.parse().ok()?;
        let known = matches!(
            (kind, bytes),
            (b'b', 1) | (b'u' | b'i', 1 | 2 | 4 | 8) | (b'f', 2 | 4 | 8) | (b'c', 8 | 16)
        );
        (known && b"<>|".contains(order)).then_some(Self {
            kind: *kind,
            bytes,
            big_endian: *order == b'>',
        })
    }

    fn sample_type(self) -> SampleType {
        match (self.kind, self.bytes) {
            (b'u' | b'b', 1) => SampleType::U8,
            (b'u', 2) => SampleType::U16,
            _ => SampleType::F32,
        }
    }

    /// Whether the stored bytes are a sample already, but for their order.
    fn is_sample(self) -> bool {
        self.sample_type() != SampleType::F32 || (self.kind, self.bytes) == (b'f', 4)
    }

    fn to_little_endian(self, bytes: &mut [u8]) {
        if self.big_endian {
            bytes.chunks_exact_mut(self.bytes).for_each(<[u8]>::reverse);
        }
    }

    /// The value of one little-endian element.
    fn value(self, bytes: &[u8]) -> f64 {
        let mut word = [0; 8];
        word[..self.bytes].copy_from_slice(bytes);
        let bits = u64::from_le_bytes(word);
        let unused = 64 - 8 * self.bytes;
        match (self.kind, self.bytes) {
            (b'f', 2) => half::f16::from_bits(bits as u16).into(),
            (b'f', 4) => f32::from_bits(bits as u32).into(),
            (b'f', _) => f64::from_bits(bits),
            (b'i', _) => ((bits << unused) as i64 >> unused) as f64,
            _ => bits as f64,
        }
    }
}

/// A file whose header has been read, and which is as long as that says.
pub(crate) struct NpyFile {
    pub input: Input,
    pub shape: Vec<usize>,
    /// The first axis varies fastest.
    pub fortran: bool,
    element: Element,
    start: u64,
    /// Each value is two elements, along a last stored axis that `shape` leaves out.
    pub is_complex: bool,
}

impl NpyFile {
    /// Opens an array of real numbers.
    pub fn open(input: &Input) -> Result<Self> {
        match Self::open_any(input)? {
            file if file.is_complex => Err("its values are complex, not real").at(&input.path),
            file => Ok(file),
        }
    }

    pub fn open_any(input: &Input) -> Result<Self> {
        let open = || -> Result<Self, Problem> {
            let mut file = BufReader::new(input.open()?);
            let header = Header::from_reader(&mut file)
                .map_err(|cause| within("it is not a whole .npy file", cause))?;
            let description = &header.type_descriptor;
            let element = description.as_string().and_then(|text| Element::parse(text));
            let element = element.ok_or(format!(
                "its elements are {description}; save them as float32 or float64"
            ))?;
            let start = file.stream_position()?;
            let shape = header.shape;
            let needed = shape
                .iter()
                .fold(element.bytes as u64, |bytes, &len| bytes.saturating_mul(len as u64));
            let held = input.len()?.saturating_sub(start);
            if held < needed {
                let lacking = match shape[..] {
                    [frames, _, ..] if !header.layout.is_fortran() => {
                        let whole = held / (needed / frames as u64).max(1);
                        format!(", and lacks {}", name_frames(&(whole as usize..frames)))
                    }
                    _ => String::new(),
                };
                return Err(format!(
                    "it is cut short{lacking}: {shape:?} needs {needed} bytes, not {held}"
                )
                .into());
            }
            let is_complex = element.kind == b'c';
            let part = Element { kind: b'f', bytes: element.bytes / 2, ..element };
            let element = if is_complex { part } else { element };
            let fortran = header.layout.is_fortran();
            Ok(Self { input: input.clone(), shape, fortran, element, start, is_complex })
        };
        open().at(&input.path)
    }

    pub fn sample_type(&self) -> SampleType {
        self.element.sample_type()
    }

    /// The whole array.
    pub fn samples(&self) -> Result<Samples> {
        if !self.fortran {
            return self.samples_from(0, &self.shape);
        }
        let stored: Vec<_> = self.shape.iter().rev().copied().collect();
        Ok(each_type!(self.samples_from(0, &stored)?, |array| => array.reversed_axes()))
    }

    /// The stored elements from `first` on, in a row-major array.
    pub fn samples_from(&self, first: usize, shape: &[usize]) -> Result<Samples> {
        let mut samples = Samples::zeros(self.sample_type(), shape).at(&self.input.path)?;
        let run = first..first + shape.iter().product::<usize>();
        self.read_runs(std::iter::once(run), samples.as_mut()).at(&self.input.path)?;
        Ok(samples)
    }

    /// The stored complex values from `first` on, in an array of the file's own order.
    #[cfg(not(target_family = "wasm"))]
    pub fn complex_from(&self, first: usize, shape: &[usize]) -> Result<ArrayD<Complex32>> {
        let mut values = zeroed::<Complex32>(shape).at(&self.input.path)?;
        let parts: &mut [f32] = bytemuck::cast_slice_mut(&mut values);
        let run = 2 * first..2 * first + parts.len();
        self.read_runs(std::iter::once(run), SamplesMut::F32(parts)).at(&self.input.path)?;
        ArrayD::from_shape_vec(IxDyn(shape).set_f(self.fortran), values).at(&self.input.path)
    }

    /// The whole array at full precision, in its stored order.
    #[cfg(not(target_family = "wasm"))]
    pub fn numbers(&self) -> Result<Vec<f64>> {
        let read = || -> Result<_, Problem> {
            let mut file = self.input.open()?;
            let mut numbers = zeroed(&self.shape)?;
            file.seek(SeekFrom::Start(self.start))?;
            self.convert(&mut file, &mut numbers, |value| value)?;
            Ok(numbers)
        };
        read().at(&self.input.path)
    }

    /// Fills `target`, which has this file's sample type, with these runs of stored elements.
    pub fn read_runs(
        &self,
        runs: impl Iterator<Item = Range<usize>>,
        mut target: SamplesMut,
    ) -> Result<(), Problem> {
        let mut file = self.input.open()?;
        let size = self.element.bytes;
        let mut done = 0;
        for run in runs {
            file.seek(SeekFrom::Start(self.start + run.start as u64 * size as u64))?;
            match &mut target {
                SamplesMut::F32(values) if !self.element.is_sample() => {
                    self.convert(&mut file, &mut values[done..][..run.len()], |value| {
                        value as f32
                    })?;
                }
                target => {
                    let bytes = &mut target.bytes()[done * size..][..run.len() * size];
                    read_whole(&mut file, bytes)?;
                    self.element.to_little_endian(bytes);
                }
            }
            done += run.len();
        }
        Ok(())
    }

    fn convert<T>(
        &self,
        file: &mut Handle,
        values: &mut [T],
        cast: fn(f64) -> T,
    ) -> Result<(), Problem> {
        let size = self.element.bytes;
        let mut bytes = Vec::new();
        for piece in values.chunks_mut(1 << 16) {
            bytes.resize(piece.len() * size, 0);
            read_whole(file, &mut bytes)?;
            self.element.to_little_endian(&mut bytes);
            for (value, bytes) in piece.iter_mut().zip(bytes.chunks_exact(size)) {
                *value = cast(self.element.value(bytes));
            }
        }
        Ok(())
    }
}

/// The header of a row-major array of `T`.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn header<T: ndarray_npy::WritableElement>(shape: &[usize]) -> Result<Vec<u8>, Problem> {
    let layout = ndarray_npy::npy::header::Layout::Standard;
    Ok(Header { type_descriptor: T::type_descriptor(), layout, shape: shape.into() }.to_bytes()?)
}
