//! Blurs, spectra, registration and filters. The `tiles` forms take a picture on the host, of any size.

use std::sync::{Mutex, PoisonError};

use cubelens::filter::{Bank, BankPlan, FileOptions, KernelKind, KernelOptions, c1, dominant};
use cubelens::io::{Picture, edits};
use cubelens::{blur as blurs, fft, register as registration};
use ndarray::{Array3, ArrayView3, Ix3, Ix4};
use numpy::{
    IntoPyArray, PyArray3, PyArray4, PyArrayDyn, PyReadonlyArray, PyReadonlyArray2,
    PyReadonlyArray3,
};
use pollster::block_on;
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::{Outcome, PLANS, Warnings, bad_input, bad_option, call, spelled};
use crate::device::Device;
use crate::keywords::{keywords_of, parse};

fn blur_options(keywords: &str, keeps_edges: bool) -> Outcome<blurs::Options> {
    let keywords = keywords_of(keywords)?;
    let given = ["sigma", "profile", "border", "edges"].map(|name| keywords.has(name));
    let options: blurs::Options = keywords.read()?;
    match given {
        [.., true] => bad_option("edges", "it is a function of its own"),
        [false, false, ..] => bad_option("sigma", "a blur needs it"),
        [true, true, ..] | [_, true, true, _] => {
            bad_option("profile", "it has its own sigma and border")
        }
        _ => Ok(blurs::Options { edges: keeps_edges, ..options }),
    }
}

/// It takes planes `(…, height, width)`.
#[pyfunction]
pub fn blur(py: Python, planes: &Array, keywords: &str, keeps_edges: bool) -> PyResult<Array> {
    call(py, || {
        let (shape, options) = (planes.plane_shape()?, blur_options(keywords, keeps_edges)?);
        let build = |(shape, options): &(_, blurs::Options)| {
            blurs::Plan::new(planes.on(), *shape, options.clone())
        };
        Array::new(PLANS.lend(planes.on(), (shape, options), build)?.run(&*planes.any_floats()?)?)
    })
}

/// It takes `(pages, height, width, channels)`.
#[pyfunction]
pub fn blur_tiles<'py>(
    py: Python<'py>,
    device: &Device,
    picture: PyReadonlyArray<f32, Ix4>,
    keywords: &str,
    keeps_edges: bool,
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    if keeps_edges {
        return edit(py, picture, |picture| {
            let options = blur_options(keywords, true)?;
            Ok(block_on(edits::blurred(&device.open()?, picture, 1, &options))?)
        });
    }
    let picture = picture.as_array();
    Ok(call(py, || Ok(blurs::picture(&device.open()?, picture, blur_options(keywords, false)?)?))?
        .into_pyarray(py))
}

/// What `change` makes of `(pages, height, width, channels)`.
fn edit<'py>(
    py: Python<'py>,
    picture: PyReadonlyArray<f32, Ix4>,
    change: impl Fn(Picture) -> Outcome<Picture> + Sync,
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    let picture = picture.as_array();
    let values = call(py, || Ok(change(Picture::from_values(picture.to_owned()))?.into_values()));
    Ok(values?.into_pyarray(py))
}

/// One filter `(1, h, w)` on a picture with several channels.
#[pyfunction]
pub fn filter_channels<'py>(
    py: Python<'py>,
    device: &Device,
    picture: PyReadonlyArray<f32, Ix4>,
    taps: PyReadonlyArray3<f32>,
    keywords: &str,
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    let taps = taps.as_array();
    edit(py, picture, |picture| {
        let options = Request::new(Some(taps), keywords)?.options.plan;
        Ok(block_on(edits::convolved(&device.open()?, &picture, taps.to_owned(), &options))?)
    })
}

#[pyfunction]
pub fn shift_channels<'py>(
    py: Python<'py>,
    device: &Device,
    picture: PyReadonlyArray<f32, Ix4>,
    by: [f64; 2],
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    edit(py, picture, |picture| Ok(block_on(edits::moved(&device.open()?, &picture, by))?))
}

#[pyfunction]
pub fn warp_channels<'py>(
    py: Python<'py>,
    device: &Device,
    picture: PyReadonlyArray<f32, Ix4>,
    matrix: [[f64; 3]; 3],
    shape: (usize, usize),
) -> PyResult<Bound<'py, PyArray4<f32>>> {
    edit(py, picture, |picture| {
        Ok(block_on(edits::warped(&device.open()?, &picture, matrix, shape))?)
    })
}

/// How an array of this shape is a picture: the axes of its pages, its height, width and channels, and
/// whether the last of those is alpha.
#[pyfunction]
pub fn picture_axes(py: Python, shape: Vec<usize>) -> PyResult<(Vec<usize>, [usize; 3], bool)> {
    call(py, || match Picture::axes_of_array(&shape) {
        Some((leading, page, has_alpha)) => Ok((leading.into(), page, has_alpha)),
        None => bad_input(format!(
            "a picture's shape is {shape:?}, not ([pages,] height, width[, channels])"
        )),
    })
}

/// It takes `(pages, height, width, channels)`.
#[pyfunction]
pub fn grey<'py>(
    py: Python<'py>,
    picture: PyReadonlyArray<f32, Ix4>,
) -> PyResult<Bound<'py, PyArray3<f32>>> {
    let picture = picture.as_array();
    Ok(call(py, || Ok(Picture::from_values(picture.to_owned()).grey()))?.into_pyarray(py))
}

#[pyfunction]
pub fn spectrum(py: Python, planes: &Array) -> PyResult<Array> {
    call(py, || {
        let device = planes.on();
        let build =
            |shape: &Vec<usize>| fft::RealPlan::new(device, shape, fft::Options { dims: Some(2) });
        Array::new(
            PLANS
                .lend(device, planes.shape.clone(), build)?
                .log_power_spectrum(&*planes.any_floats()?)?,
        )
    })
}

/// The shift, the peak, whether that is sure, and the warnings.
type Found = ((f64, f64), f64, bool, Warnings);

fn found(found: registration::Registration) -> Found {
    ((found.dy, found.dx), found.peak, found.is_sure, spelled(found.warning()))
}

#[pyfunction]
pub fn register(py: Python, first: &Array, second: &Array) -> PyResult<Found> {
    call(py, || {
        let mut plan = PLANS.lend(first.on(), first.plane_shape()?, |&shape| {
            registration::Plan::new(first.on(), shape)
        })?;
        Ok(found(plan.run(&*first.plane()?, &*second.plane()?)?))
    })
}

/// It takes planes `(…, height, width)`.
#[pyfunction]
pub fn shift(py: Python, planes: &Array, by: [f64; 2]) -> PyResult<Array> {
    call(py, || Array::new(registration::shift(&*planes.any_floats()?, by)?))
}

#[pyfunction]
pub fn warp(
    py: Python,
    plane: &Array,
    matrix: [[f64; 3]; 3],
    shape: (usize, usize),
) -> PyResult<Array> {
    call(py, || Array::new(cubelens::matching::warp(&*plane.plane()?, matrix, shape, 0.0)?))
}

/// Follows the pages of one stack.
#[pyclass(frozen, module = "cubelens._native")]
pub struct Drift(Mutex<registration::Drift>);

#[pymethods]
impl Drift {
    #[new]
    fn new(py: Python, device: &Device, shape: (usize, usize), keywords: &str) -> PyResult<Self> {
        call(py, || {
            Ok(Self(registration::Drift::new(&device.open()?, shape, parse(keywords)?)?.into()))
        })
    }

    /// Registers one of the grey planes `(pages, height, width)`.
    fn next_page(&self, py: Python, planes: &Array, page: usize) -> PyResult<Found> {
        call(py, || {
            let floats = planes.floats(planes.stack_shape()?)?;
            let plane = floats.view(page..page + 1)?;
            let mut drift = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            Ok(found(drift.next_page(&*plane.reshaped(planes.plane_shape()?)?)?))
        })
    }
}

#[pyfunction]
pub fn kernel<'py>(
    py: Python<'py>,
    device: &Device,
    kind: &str,
    keywords: &str,
) -> PyResult<Bound<'py, PyArrayDyn<f32>>> {
    let taps = call(py, || {
        let kind: KernelKind = serde_json::from_value(kind.to_lowercase().into())
            .or_else(|cause| bad_option("kind", cause))?;
        let options: KernelOptions = parse(keywords)?;
        options.check_unused(kind)?;
        Ok(block_on(options.taps_async(&device.open()?, kind))?)
    });
    Ok(taps?.into_pyarray(py))
}

/// What `filter` is asked for.
#[derive(PartialEq)]
struct Request {
    options: FileOptions,
    taps: Option<Array3<f32>>,
}

impl Request {
    fn new(taps: Option<ArrayView3<f32>>, keywords: &str) -> Outcome<Self> {
        let keywords = keywords_of(keywords)?;
        let of_banks = ["bank", "orientations", "scales", "phase", "orientation_map", "c1"];
        if let Some(name) = of_banks.into_iter().find(|name| keywords.has(name) && taps.is_some()) {
            return bad_option(name, "it is for a ready bank, not for a `kernel`");
        }
        if keywords.has("c1") && (keywords.has("scales") || keywords.has("orientation_map")) {
            return bad_option("c1", "it excludes `scales` and `orientation_map`");
        }
        if keywords.has("save_kernels") {
            return bad_option(
                "save_kernels",
                "only the command writes files; `kernel()` gives taps",
            );
        }
        Ok(Self { options: keywords.read()?, taps: taps.map(|taps| taps.to_owned()) })
    }

    /// With the side of C1's windows.
    fn bank(&self) -> Outcome<(Bank, Option<usize>)> {
        match (&self.taps, self.options.bank) {
            (Some(taps), _) => Ok((Bank::from_kernels(taps.clone())?, None)),
            (None, Some(kind)) => Ok(self.options.ready_bank(kind)?),
            (None, None) => bad_option("bank", "give either it or `kernel`"),
        }
    }

    fn orientations(&self) -> usize {
        self.options.bank.map_or(1, |kind| self.options.ready.orientations_of(kind))
    }
}

/// The responses `(outputs, height, width)` to one plane.
#[pyfunction]
pub fn filter(
    py: Python,
    plane: &Array,
    taps: Option<PyReadonlyArray3<f32>>,
    keywords: &str,
) -> PyResult<Array> {
    let taps = taps.as_ref().map(PyReadonlyArray::as_array);
    call(py, || {
        let request = Request::new(taps, keywords)?;
        let (bank, pool) = request.bank()?;
        let orientations = request.orientations();
        let is_map = request.options.orientation_map;
        let build = |(shape, request): &(_, Request)| {
            BankPlan::new(plane.on(), *shape, &bank, request.options.plan.clone())
        };
        let responses = PLANS
            .lend(plane.on(), (plane.plane_shape()?, request), build)?
            .run(&*plane.plane()?)?;
        Array::new::<f32, Ix3>(match pool {
            Some(side) => c1(&responses, bank.outputs() / orientations, side)?,
            None if is_map => dominant(&responses, orientations)?,
            None => responses,
        })
    })
}

#[pyfunction]
pub fn filter_tiles<'py>(
    py: Python<'py>,
    device: &Device,
    plane: PyReadonlyArray2<f32>,
    taps: Option<PyReadonlyArray3<f32>>,
    keywords: &str,
) -> PyResult<Bound<'py, PyArray3<f32>>> {
    let plane = plane.as_array();
    let taps = taps.as_ref().map(PyReadonlyArray::as_array);
    let responses = call(py, || {
        let device = &device.open()?;
        let request = Request::new(taps, keywords)?;
        let (bank, pool) = request.bank()?;
        let responses = bank.apply(device, plane, request.options.plan)?;
        Ok(match pool {
            Some(side) => bank.pool(device, responses.view(), side)?,
            None if request.options.orientation_map => {
                bank.orientation_map(device, responses.view())?
            }
            None => responses,
        })
    });
    Ok(responses?.into_pyarray(py))
}
