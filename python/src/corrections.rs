//! A scan's corrections, one at a time, on floats `(angles, rows, columns)`.

use cubelens::tomography::Geometry;
use cubelens::tomography::correct::{
    BeamHardening, Correction, Paganin, Propagation, RingOptions, RingRemoval, ZingerRemoval,
    mean_frame,
};
use pyo3::prelude::*;

use crate::array::Array;
use crate::call::{Outcome, PLANS, Warnings, call, spelled};
use crate::keywords::keywords_of;

fn with_warnings(result: Array, correction: &Correction) -> Outcome<(Array, Warnings)> {
    let samples = result.shape.iter().product::<usize>() as u64;
    Ok((result, spelled(pollster::block_on(correction.warning_async(samples))?)))
}

/// The flats and the darks are `(frames, rows, columns)`.
#[pyfunction]
pub fn normalize(
    py: Python,
    counts: &Array,
    flats: &Array,
    darks: &Array,
) -> PyResult<(Array, Warnings)> {
    call(py, || {
        let mut correction = Correction::new(counts.on())?;
        let flat = mean_frame(&*flats.stack()?)?;
        let dark = mean_frame(&*darks.stack()?)?;
        with_warnings(
            Array::new(correction.transmission(&*counts.stack()?, &flat, &dark)?)?,
            &correction,
        )
    })
}

#[pyfunction]
pub fn minus_log(py: Python, light: &Array) -> PyResult<(Array, Warnings)> {
    call(py, || {
        let mut correction = Correction::new(light.on())?;
        with_warnings(Array::new(correction.minus_log(&*light.stack()?)?)?, &correction)
    })
}

#[pyfunction]
pub fn remove_zingers(py: Python, frames: &Array) -> PyResult<Array> {
    call(py, || Array::new(ZingerRemoval::new(frames.on()).run(&*frames.stack()?)?))
}

#[pyfunction]
pub fn remove_beam_hardening(py: Python, integrals: &Array, coefficient: f64) -> PyResult<Array> {
    call(py, || {
        let mut linear = integrals.stack()?.try_clone()?;
        BeamHardening::new(integrals.on(), coefficient)?.run_in_place(&mut linear)?;
        Array::new(linear)
    })
}

#[pyfunction]
pub fn remove_rings(
    py: Python,
    integrals: &Array,
    degrees: Option<Vec<f64>>,
    keywords: &str,
) -> PyResult<(Array, Warnings)> {
    call(py, || {
        let options: RingOptions = keywords_of(keywords)?.beside(["angles"]).read()?;
        let (angles, _, columns) = integrals.stack_shape()?;
        let geometry = match &degrees {
            Some(degrees) => Geometry::from_degrees(columns, degrees.iter().copied()),
            None => Geometry::half_turn(columns, angles),
        };
        let warnings = spelled(options.warning(columns));
        let device = integrals.on();
        let mut plan = PLANS.lend(device, (geometry, options), |(geometry, options)| {
            RingRemoval::new(device, geometry, options.clone())
        })?;
        let mut repaired = device.zeros(integrals.stack_shape()?)?;
        Correction::new(device)?.repair_into(&*integrals.stack()?, &mut repaired)?;
        plan.run_in_place(&mut repaired)?;
        Ok((Array::new(repaired)?, warnings))
    })
}

#[pyfunction]
pub fn paganin(
    py: Python,
    light: &Array,
    delta_beta: f64,
    energy: f64,
    distance: f64,
    pixel_size: f64,
) -> PyResult<Array> {
    call(py, || {
        let key = (light.plane_shape()?, Propagation { delta_beta, energy, distance, pixel_size });
        let mut plan = PLANS.lend(light.on(), key, |&(shape, propagation)| {
            Paganin::new(light.on(), shape, propagation)
        })?;
        Array::new(plan.run(&*light.stack()?)?)
    })
}
