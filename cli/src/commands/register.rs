//! `cubelens register`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use cubelens::Job;
use cubelens::io::Photo;
use cubelens::register::Plan;
use serde_json::json;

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
    let first = Photo::open(&a)?.into_grey();
    let second = Photo::open(&b)?.into_grey();
    ensure!(
        first.shape() == second.shape(),
        "{} is {:?}, but {} is {:?}; crop them alike",
        a.display(),
        first.shape(),
        b.display(),
        second.shape()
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
