//! NumPy's `.npy` files.

use std::io::{BufReader, Seek};

#[cfg(not(target_family = "wasm"))]
use ndarray::{ArrayD, IxDyn, ShapeBuilder};
use ndarray_npy::npy::header::Header;
#[cfg(not(target_family = "wasm"))]
use num_complex::Complex32;

use crate::error::{At, Problem, within};
use crate::input::Input;
use crate::raw::{Element, RawArray, Scaling};
use crate::samples::each_type;
use crate::{Result, Samples};

/// From NumPy's description, such as `<f4`.
fn parse_element(description: &str) -> Option<Element> {
    let [order, kind, digits @ ..] = description.as_bytes() else { return None };
    let bytes = std::str::from_utf8(digits).ok()?.parse().ok()?;
    let known = matches!(
        (kind, bytes),
        (b'b', 1) | (b'u' | b'i', 1 | 2 | 4 | 8) | (b'f', 2 | 4 | 8) | (b'c', 8 | 16)
    );
    (known && b"<>|".contains(order)).then_some(Element {
        kind: *kind,
        bytes,
        big_endian: *order == b'>',
    })
}

/// A file whose header has been read, and which is as long as that says.
pub(crate) struct NpyFile {
    pub array: RawArray,
    /// The first axis varies fastest.
    pub fortran: bool,
    /// Each value is two elements, along a last stored axis that the shape leaves out.
    pub is_complex: bool,
}

impl std::ops::Deref for NpyFile {
    type Target = RawArray;

    fn deref(&self) -> &RawArray {
        &self.array
    }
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
            let element = description.as_string().and_then(|text| parse_element(text));
            let element = element.ok_or(format!(
                "its elements are {description}; save them as float32 or float64"
            ))?;
            let fortran = header.layout.is_fortran();
            let mut array = RawArray {
                input: input.clone(),
                shape: header.shape,
                element,
                scaling: Scaling::NONE,
                start: file.stream_position()?,
            };
            array.check_length(!fortran)?;
            let is_complex = element.kind == b'c';
            if is_complex {
                array.element = Element { kind: b'f', bytes: element.bytes / 2, ..element };
            }
            Ok(Self { array, fortran, is_complex })
        };
        open().at(&input.path)
    }

    /// The whole array.
    pub fn samples(&self) -> Result<Samples> {
        if !self.fortran {
            return self.samples_from(0, &self.shape);
        }
        let stored: Vec<_> = self.shape.iter().rev().copied().collect();
        Ok(each_type!(self.samples_from(0, &stored)?, |array| => array.reversed_axes()))
    }

    /// The stored complex values from `first` on, in an array of the file's own order.
    #[cfg(not(target_family = "wasm"))]
    pub fn complex_from(&self, first: usize, shape: &[usize]) -> Result<ArrayD<Complex32>> {
        let mut values = crate::samples::zeroed::<Complex32>(shape).at(&self.input.path)?;
        let parts: &mut [f32] = bytemuck::cast_slice_mut(&mut values);
        let run = 2 * first..2 * first + parts.len();
        self.read_runs(std::iter::once(run), crate::SamplesMut::F32(parts)).at(&self.input.path)?;
        ArrayD::from_shape_vec(IxDyn(shape).set_f(self.fortran), values).at(&self.input.path)
    }
}

/// The header of a row-major array of `T`.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn header<T: ndarray_npy::WritableElement>(shape: &[usize]) -> Result<Vec<u8>, Problem> {
    let layout = ndarray_npy::npy::header::Layout::Standard;
    Ok(Header { type_descriptor: T::type_descriptor(), layout, shape: shape.into() }.to_bytes()?)
}
