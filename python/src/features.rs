//! SIFT, and the matches between two pictures' features.

use cubelens::matching::{self, Matcher};
use cubelens::sift::{Features, Options, Plan};
use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::array::{Array, Elements};
use crate::call::{PLANS, bad_input, call};
use crate::device::Device;
use crate::keywords::{Keywords, names_of};

/// The table of keypoints, and the descriptors.
type Found<'py> = (Bound<'py, PyArray2<f32>>, Bound<'py, PyArray2<u8>>);
type Given<'py> = (PyReadonlyArray2<'py, f32>, PyReadonlyArray2<'py, u8>);
/// The pairs, the numbers of the inliers among them, and the homography.
type Matches<'py> = (Bound<'py, PyArray2<i64>>, Vec<usize>, Option<[[f64; 3]; 3]>);

/// With `is_for_match`, it passes over the keywords of matching.
#[pyfunction]
pub fn sift<'py>(
    py: Python<'py>,
    plane: &Array,
    mask: Option<PyReadonlyArray2<bool>>,
    keywords: &str,
    is_for_match: bool,
) -> PyResult<Found<'py>> {
    let mask = mask.as_ref().map(PyReadonlyArray::as_array);
    let features = call(py, || {
        let mut keywords = Keywords::new(keywords)?.beside(["device", "mask"]);
        if is_for_match {
            keywords.take::<matching::Options>()?;
        }
        let options = mask
            .into_iter()
            .fold(keywords.finish::<Options>()?, |options, mask| options.mask(mask.to_owned()));
        let shape = plane.plane_shape()?;
        let mut plan = PLANS.lend(plane.on(), (shape, options), |(_, options)| {
            Plan::new(plane.on(), shape, options.clone())
        })?;
        Ok(match plane.elements() {
            Elements::U8(samples) => plan.run_on_device(&*samples.reshaped(shape)?)?,
            Elements::U16(samples) => plan.run_on_device(&*samples.reshaped(shape)?)?,
            Elements::F32(samples) => plan.run_on_device(&*samples.reshaped(shape)?)?,
            Elements::C64(_) => return bad_input("the picture is complex, not real"),
        })
    })?;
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
        let mut keywords = Keywords::new(keywords)?.beside(["device"]);
        if has_extracted {
            keywords = keywords.beside(names_of::<Options>());
            keywords.take::<Options>()?;
        }
        let [first, second] =
            given.map(|(table, descriptors)| Features::from_table(table, descriptors.to_owned()));
        let device = device.open()?;
        let build = |options: &matching::Options| Matcher::new(&device, options.clone());
        Ok(PLANS.lend(&device, keywords.finish()?, build)?.correspond(&first?, &second?)?)
    })?;
    let pairs = Array2::from(found.pairs.clone()).mapv(|number| number as i64);
    Ok((
        pairs.into_pyarray(py),
        found.inliers().into(),
        found.homography.as_ref().map(|fit| fit.normalized()),
    ))
}
