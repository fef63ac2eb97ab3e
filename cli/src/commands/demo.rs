//! `cubelens demo`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::Result;
use clap::Args;
use cubelens::tomography::{Geometry, Options, Phantom, Plan};
use cubelens_io::VolumeFile;
use ndarray::Axis;
use serde_json::json;

use super::phantom::psnr;
use cubelens::Job;

use crate::report::Report;

const SIDE: usize = 512;
/// Enough to sample the outermost frequencies: π/2 times the side.
const ANGLES: usize = 804;

#[derive(Args)]
#[command(after_help = "Example: cubelens demo -o pictures/")]
pub struct Arguments {
    /// The folder for the pictures
    #[arg(short, long, value_name = "DIR", default_value = "cubelens-demo")]
    output: PathBuf,
}

pub fn run(Arguments { output }: Arguments, job: &Job) -> Result<Report> {
    let paths =
        ["phantom", "sinogram", "slice", "error"].map(|name| output.join(format!("{name}.png")));
    let mut guard = job.guard();
    paths.iter().try_for_each(|path| guard.check(path))?;
    let device = job.device()?;
    cubelens_io::create_folder(&output)?;
    let geometry = Geometry::half_turn(SIDE, ANGLES);
    let phantom = Phantom::shepp_logan(SIDE as f64 / 2.0);
    let sinogram = phantom.sinogram(&geometry);
    let truth = phantom.slice(SIDE);

    let mut plan = Plan::new(device, &geometry, Options::default())?;
    let projections = device.upload(sinogram.view().insert_axis(Axis(1)))?;
    // The first run compiles the kernels.
    let mut slices = plan.run(&projections)?;
    device.sync()?;
    let start = Instant::now();
    plan.run_into(&projections, &mut slices)?;
    device.sync()?;
    let milliseconds = 1e3 * start.elapsed().as_secs_f64();

    let slice = slices.download()?.index_axis_move(Axis(0), 0);
    let quality = psnr(slice.view(), truth.view());
    let error = &slice - &truth;
    for (path, picture) in paths.iter().zip([truth, sinogram, slice, error]) {
        VolumeFile::save(path, picture.view().insert_axis(Axis(0)), "")?;
    }
    let answer = format!(
        "reconstructed a {SIDE} × {SIDE} slice from {ANGLES} angles in {milliseconds:.2} ms\n\
         error against the phantom: {quality:.1} dB PSNR\n\
         wrote phantom.png, sinogram.png, slice.png and error.png to {}",
        output.display()
    );
    let output = output.to_string_lossy();
    Ok(Report::answer(
        answer,
        json!({ "psnr": quality, "milliseconds": milliseconds, "output": output }),
    ))
}
