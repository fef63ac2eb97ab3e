//! `cubelens register`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use cubelens::Job;
use cubelens::register::Plan;
use serde_json::json;

use crate::pictures::grey_page;
use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens register first.png second.png --json")]
pub struct Arguments {
    /// The picture to be moved
    a: PathBuf,
    /// The picture, of the same size, that it moves onto
    b: PathBuf,
}

pub fn run(Arguments { a, b }: Arguments, job: &Job) -> Result<Report> {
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
    let device = job.device()?;
    let mut plan = Plan::new(device, first.dim())?;
    let found = plan.run(&device.upload(first.view())?, &device.upload(second.view())?)?;
    job.warn_of(found.warning())?;
    Ok(Report::answer(
        format!("dy {:.3}  dx {:.3}  peak {:.2}", found.dy, found.dx, found.peak),
        json!({ "shift": [found.dy, found.dx], "peak": found.peak, "sure": found.is_sure }),
    ))
}
