//! Arrays that lie uncompressed behind a header, as in `.npy`, FITS and MRC files.

use std::io::{Seek, SeekFrom};
use std::ops::Range;

use crate::error::{At, Problem};
use crate::input::{Handle, Input, read_whole};
use crate::runs::name_frames;
use crate::{Result, SampleType, Samples, SamplesMut};

/// How a number is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Element {
    /// NumPy's letter: `b`, `u`, `i` or `f`.
    pub kind: u8,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Element {
    fn to_little_endian(self, bytes: &mut [u8]) {
        match self.bytes {
            _ if !self.big_endian => {}
            // With a constant size, this is several times faster.
            2 => bytes.chunks_exact_mut(2).for_each(|pair| pair.swap(0, 1)),
            size => bytes.chunks_exact_mut(size).for_each(<[u8]>::reverse),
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

/// What FITS makes of a stored number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Scaling {
    pub factor: f64,
    pub offset: f64,
    /// The stored number that means no value.
    pub blank: Option<f64>,
}

impl Scaling {
    pub const NONE: Self = Self { factor: 1.0, offset: 0.0, blank: None };
    /// FITS has no unsigned type of 16 bits, and shifts the signed one.
    const UNSIGNED: Self = Self { offset: 32_768.0, ..Self::NONE };

    fn apply(self, stored: f64) -> f64 {
        match self.blank {
            _ if self == Self::NONE => stored,
            Some(blank) if blank == stored => f64::NAN,
            _ => self.offset + self.factor * stored,
        }
    }
}

/// An array whose header has been read.
pub(crate) struct RawArray {
    pub input: Input,
    pub shape: Vec<usize>,
    pub element: Element,
    pub scaling: Scaling,
    /// Where its first element is.
    pub start: u64,
}

impl RawArray {
    /// Refuses a file that is too short. If it `has_frames` along its first axis, names those that it lacks.
    pub fn check_length(&self, has_frames: bool) -> Result<(), Problem> {
        let shape = &self.shape;
        let needed = shape
            .iter()
            .fold(self.element.bytes as u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let held = self.input.len()?.saturating_sub(self.start);
        if held >= needed {
            return Ok(());
        }
        let lacking = match shape[..] {
            [frames, _, ..] if has_frames => {
                let whole = held / (needed / frames as u64).max(1);
                format!(", and lacks {}", name_frames(&(whole as usize..frames)))
            }
            _ => String::new(),
        };
        Err(format!("it is cut short{lacking}: {shape:?} needs {needed} bytes, not {held}").into())
    }

    pub fn sample_type(&self) -> SampleType {
        match (self.element.kind, self.element.bytes, self.scaling) {
            (b'u' | b'b', 1, Scaling::NONE) => SampleType::U8,
            (b'u', 2, Scaling::NONE) | (b'i', 2, Scaling::UNSIGNED) => SampleType::U16,
            _ => SampleType::F32,
        }
    }

    /// The stored elements from `first` on, in a row-major array.
    pub fn samples_from(&self, first: usize, shape: &[usize]) -> Result<Samples> {
        let mut samples = Samples::zeros(self.sample_type(), shape).at(&self.input.path)?;
        let run = first..first + shape.iter().product::<usize>();
        self.read_runs(std::iter::once(run), samples.as_mut()).at(&self.input.path)?;
        Ok(samples)
    }

    /// The whole array at full precision, in its stored order.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        let read = || -> Result<_, Problem> {
            let mut file = self.input.open()?;
            let mut numbers = crate::samples::zeroed(&self.shape)?;
            file.seek(SeekFrom::Start(self.start))?;
            self.convert(&mut file, &mut numbers, |value| value)?;
            Ok(numbers)
        };
        read().at(&self.input.path)
    }

    /// Fills `target`, which has this array's sample type, with these runs of stored elements.
    pub fn read_runs(
        &self,
        runs: impl Iterator<Item = Range<usize>>,
        mut target: SamplesMut,
    ) -> Result<(), Problem> {
        let mut file = self.input.open()?;
        let size = self.element.bytes;
        let is_plain_float = (self.element.kind, size, self.scaling) == (b'f', 4, Scaling::NONE);
        let mut done = 0;
        for run in runs {
            file.seek(SeekFrom::Start(self.start + run.start as u64 * size as u64))?;
            match &mut target {
                SamplesMut::F32(values) if !is_plain_float => {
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
        if let (SamplesMut::U16(values), Scaling::UNSIGNED) = (target, self.scaling) {
            values.iter_mut().for_each(|value| *value ^= 0x8000);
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
                *value = cast(self.scaling.apply(self.element.value(bytes)));
            }
        }
        Ok(())
    }
}
