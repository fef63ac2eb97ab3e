//! Volumes that are registered or joined.

use std::path::PathBuf;

use cubelens::io::Volume;
use cubelens::{register, tomography};
use pyo3::prelude::*;
use serde_json::json;

use crate::call::Warnings;
use crate::frames::HostFrames;
use crate::watch::Watch;

/// A shift, its peak, and whether it is sure.
type Found = ([f64; 3], f64, bool);

#[pyfunction]
pub fn register_volumes(
    watch: Watch,
    first: HostFrames,
    second: HostFrames,
) -> PyResult<(Found, Warnings)> {
    let [first, second] = [first.stack("the first volume"), second.stack("the second volume")];
    watch.run_job(|job, _| {
        let [first, second] =
            [Volume::from_stack(first.clone())?, Volume::from_stack(second.clone())?];
        let found = register::volumes(job, &first, &second)?;
        Ok((found.shift, found.peak, found.is_sure))
    })
}

/// The report as JSON.
#[pyfunction]
pub fn stitch(watch: Watch, parts: Vec<PathBuf>, output: PathBuf) -> PyResult<(String, Warnings)> {
    watch.run_job(|job, _| Ok(json!(tomography::stitch(job, &parts, &output)?).to_string()))
}
