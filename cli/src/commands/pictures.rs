//! What the commands share that make a file of each picture.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cubelens::{Job, for_each_file, is_batch};
use serde_json::json;

use crate::report::{Report, sides};

/// `work` writes one output, and gives its shape.
pub fn run(
    job: &Job,
    inputs: &[PathBuf],
    output: &Path,
    work: impl Fn(&Job, &Path, &Path) -> cubelens::Result<Vec<usize>>,
) -> Result<Report> {
    if !is_batch(inputs, output) {
        return Ok(Report::wrote(output, &work(job, &inputs[0], output)?));
    }
    let outcomes = for_each_file(job, inputs, output, work)?;
    Ok(Report::of_batch(job, "pictures", &outcomes, &["shape"], |shape| {
        (json!({ "shape": shape }), vec![sides(shape)])
    }))
}
