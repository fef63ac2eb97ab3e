//! The steps of `cubelens.fft`, each on an array's last axes.

use cubelens::complex::Operation;
use cubelens::layout::{self, Float};
use cubelens::{Border, Complex32, DeviceArray, fft};
use ndarray::IxDyn;
use pyo3::prelude::*;

use crate::array::{Array, Elements, Held};
use crate::call::{Outcome, PLANS, call};

type Bins = DeviceArray<Complex32, IxDyn>;

/// Cuts the last axes to these lengths, or fills them up with zeros.
#[pyfunction]
pub fn resize(py: Python, array: &Array, lens: Vec<usize>) -> PyResult<Array> {
    fn of<T: Float + Held>(values: &DeviceArray<T, IxDyn>, lens: &[usize]) -> Outcome<Array> {
        let own = &values.shape()[values.shape().len().saturating_sub(lens.len())..];
        let kept = Vec::from_iter(own.iter().zip(lens).map(|(own, len)| 0..*own.min(len)));
        let added =
            Vec::from_iter(own.iter().zip(lens).map(|(&own, len)| (0, len.saturating_sub(own))));
        Array::new(layout::pad(&layout::crop(values, &kept)?, &added, Border::Constant)?)
    }
    call(py, || match array.elements() {
        _ if array.shape.ends_with(&lens) => Ok(array.clone()),
        Elements::C64(values) => of(&*values.reshaped(&array.shape[..])?, &lens),
        _ => of(&*array.to_floats()?.any_floats()?, &lens),
    })
}

fn scaled(mut bins: Bins, factor: f32) -> Outcome<Array> {
    if factor != 1.0 {
        Operation::Scale(factor).run_in_place(&mut bins)?;
    }
    Array::new(bins)
}

/// Transforms the last `dims` axes, with NumPy's default scale times `factor`. With a `length`, one side
/// is real, and has so many samples along the last axis.
#[pyfunction]
pub fn transform(
    py: Python,
    array: &Array,
    dims: usize,
    is_inverse: bool,
    length: Option<usize>,
    factor: f32,
) -> PyResult<Array> {
    call(py, || {
        let device = array.on();
        let options = fft::Options { dims: Some(dims) };
        let mut shape = array.shape.clone();
        shape.last_mut().into_iter().zip(length).for_each(|(last, length)| *last = length);
        let key = (shape.clone(), dims, is_inverse);
        if length.is_some() && !is_inverse {
            let mut plan =
                PLANS.lend(device, key, |_| fft::RealPlan::new(device, &shape, options))?;
            return scaled(plan.run(&*array.to_floats()?.any_floats()?)?, factor);
        }
        let (view, promoted);
        let bins: &Bins = match array.elements() {
            Elements::C64(values) => {
                view = values.reshaped(&array.shape[..])?;
                &view
            }
            _ => {
                promoted = layout::to_complex(&*array.to_floats()?.any_floats()?)?;
                &promoted
            }
        };
        if length.is_some() {
            let mut plan =
                PLANS.lend(device, key, |_| fft::RealInversePlan::new(device, &shape, options))?;
            let rescaled =
                (factor != 1.0).then(|| Operation::Scale(factor).run(bins)).transpose()?;
            return Array::new(plan.run(rescaled.as_ref().unwrap_or(bins))?);
        }
        let build = if is_inverse { fft::Plan::inverse } else { fft::Plan::new };
        scaled(PLANS.lend(device, key, |_| build(device, &shape, options))?.run(bins)?, factor)
    })
}
