//! `cubelens register`

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use cubelens::register::Plan;
use cubelens_io::Picture;
use ndarray::{Array2, Axis};
use serde_json::json;

use crate::context::{Context, Report};

/// Unrelated pictures give a peak of about 20 over the root of their pixels.
const DOUBTFUL: f64 = 30.0;

#[derive(Args)]
#[command(after_help = "Example: cubelens register first.png second.png --json")]
pub struct Arguments {
    /// The picture to be moved
    a: PathBuf,
    /// The picture, of the same size, that it moves onto
    b: PathBuf,
}

/// The one page of a picture, in grey.
pub fn grey_page(path: &Path) -> Result<Array2<f32>> {
    let grey = Picture::open(path)?.grey();
    ensure!(grey.dim().0 == 1, "{}: it has {} pages, not one", path.display(), grey.dim().0);
    Ok(grey.index_axis_move(Axis(0), 0))
}

pub fn run(Arguments { a, b }: Arguments, context: &Context) -> Result<Report> {
    let (first, second) = (grey_page(&a)?, grey_page(&b)?);
    let (names, shapes) = ((a.display(), b.display()), (first.shape(), second.shape()));
    ensure!(
        shapes.0 == shapes.1,
        "{} is {:?}, but {} is {:?}; crop them alike",
        names.0,
        shapes.0,
        names.1,
        shapes.1
    );
    let device = context.device()?;
    let mut plan = Plan::new(device, first.dim())?;
    let found = plan.run(&device.upload(first.view())?, &device.upload(second.view())?)?;
    if found.peak < (DOUBTFUL / (first.len() as f64).sqrt()).min(0.5) {
        context.warn("the peak is weak: the pictures may not show the same scene");
    }
    let ([down, right], peak) = (found.shift, found.peak);
    Ok(Report::answer(
        format!("dy {down:.3}  dx {right:.3}  peak {peak:.2}"),
        json!({ "shift": found.shift, "peak": peak }),
    ))
}
