//! SIFT, and the matches between two pictures' features.

use cubelens::matching::{self, Matcher};
use cubelens::sift::{Features, Options, Plan};
use cubelens::{Lent, Sample};
use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::array::{Array, Elements};
use crate::call::{Outcome, PLANS, bad_input, call};
use crate::device::Device;
use crate::keywords::keywords_of;

/// The table of keypoints, and the descriptors.
type Found<'py> = (Bound<'py, PyArray2<f32>>, Bound<'py, PyArray2<u8>>);
type Given<'py> = (PyReadonlyArray2<'py, f32>, PyReadonlyArray2<'py, u8>);
/// The pairs, the numbers of the inliers among them, and the homography.
type Matches<'py> = (Bound<'py, PyArray2<i64>>, Vec<usize>, Option<[[f64; 3]; 3]>);

/// A grey picture. A plan takes one from the host faster than a new array would.
#[derive(FromPyObject)]
pub enum Plane<'py> {
    OnDevice(Bound<'py, Array>),
    U8(PyReadonlyArray2<'py, u8>),
    U16(PyReadonlyArray2<'py, u16>),
    F32(PyReadonlyArray2<'py, f32>),
}

/// With `is_for_match`, it passes over the keywords of matching.
#[pyfunction]
pub fn sift<'py>(
    py: Python<'py>,
    device: &Device,
    plane: Plane,
    mask: Option<PyReadonlyArray2<bool>>,
    keywords: &str,
    is_for_match: bool,
) -> PyResult<Found<'py>> {
    let mask = mask.as_ref().map(PyReadonlyArray::as_array);
    let lend = |shape: (usize, usize)| -> Outcome<Lent<Plan>> {
        let mut keywords = keywords_of(keywords)?.beside(["mask"]);
        if is_for_match {
            keywords.take::<matching::Options>()?;
        }
        let options = Options { mask: mask.map(|mask| mask.to_owned()), ..keywords.read()? };
        let device = device.open()?;
        Ok(PLANS.lend(&device, (shape, options), |(_, options)| {
            Plan::new(&device, shape, options.clone())
        })?)
    };
    fn of_host<T: Sample + numpy::Element>(
        plane: &PyReadonlyArray2<T>,
        lend: impl Fn((usize, usize)) -> Outcome<Lent<Plan>> + Sync,
    ) -> PyResult<Features> {
        let samples = plane.as_array();
        call(plane.py(), || Ok(lend(samples.dim())?.run(samples)?))
    }
    let features = match &plane {
        Plane::U8(plane) => of_host(plane, lend),
        Plane::U16(plane) => of_host(plane, lend),
        Plane::F32(plane) => of_host(plane, lend),
        Plane::OnDevice(plane) => {
            let plane: &Array = &plane.borrow();
            call(py, || {
                let shape = plane.plane_shape()?;
                let mut plan = lend(shape)?;
                Ok(match plane.elements() {
                    Elements::U8(samples) => plan.run_on_device(&*samples.reshaped(shape)?)?,
                    Elements::U16(samples) => plan.run_on_device(&*samples.reshaped(shape)?)?,
                    Elements::F32(samples) => plan.run_on_device(&*samples.reshaped(shape)?)?,
                    Elements::C64(_) => return bad_input("the picture is complex, not real"),
                })
            })
        }
    }?;
    Ok((features.table().into_pyarray(py), features.descriptors.into_pyarray(py)))
}

/// With `has_extracted`, it passes over the keywords of `sift`.
#[pyfunction]
pub fn correspond<'py>(
    py: Python<'py>,
    device: &Device,
    first: Given,
    second: Given,
    keywords: &str,
    has_extracted: bool,
) -> PyResult<Matches<'py>> {
    let given =
        [&first, &second].map(|(table, descriptors)| (table.as_array(), descriptors.as_array()));
    let found = call(py, || {
        let mut keywords = keywords_of(keywords)?;
        if has_extracted {
            keywords.take::<Options>()?;
        }
        let [first, second] =
            given.map(|(table, descriptors)| Features::from_table(table, descriptors.to_owned()));
        let device = device.open()?;
        let build = |options: &matching::Options| Matcher::new(&device, options.clone());
        Ok(PLANS.lend(&device, keywords.read()?, build)?.correspond(&first?, &second?)?)
    })?;
    let pairs = Array2::from(found.pairs.clone()).mapv(|number| number as i64);
    Ok((
        pairs.into_pyarray(py),
        found.inliers().into(),
        found.homography.as_ref().map(|fit| fit.normalized()),
    ))
}
