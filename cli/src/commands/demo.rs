//! `cubelens demo`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result};
use clap::Args;
use cubelens::tomography::{Geometry, Options, Phantom, Plan};
use cubelens_io::VolumeFile;
use ndarray::Axis;
use serde_json::json;

use super::phantom::psnr;
use crate::context::{Context, Report};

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

pub fn run(Arguments { output }: Arguments, context: &Context) -> Result<Report> {
    let device = context.device()?;
    std::fs::create_dir_all(&output).with_context(|| output.display().to_string())?;
    let geometry = Geometry::half_turn(SIDE, ANGLES);
    let phantom = Phantom::shepp_logan(SIDE as f64 / 2.0);
    let (sinogram, truth) = (phantom.sinogram(&geometry), phantom.slice(SIDE));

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
    let pictures = [("phantom", truth), ("sinogram", sinogram), ("slice", slice), ("error", error)];
    for (name, picture) in &pictures {
        let path = output.join(format!("{name}.png"));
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
