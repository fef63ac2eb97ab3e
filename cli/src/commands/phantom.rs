//! `cubelens phantom`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use cubelens::Job;
use cubelens::tomography::{Geometry, Phantom};
use cubelens_io::format::{is_hdf5, shows_one_slice};
use cubelens_io::{
    PHANTOM_DARK as DARK, PHANTOM_FLAT as FLAT, SliceSink, VolumeFile, write_dxchange,
};
use ndarray::{Array1, Array2, ArrayView2, Axis};
use serde_json::json;

use crate::report::Report;

const MAX_ROWS: usize = 65_536;
/// The most samples of a sinogram, or of a projection, which are held in memory.
const MAX_SAMPLES: usize = 1 << 30;

#[derive(Args)]
#[command(after_help = "Example: cubelens phantom -o scan.h5 --size 1024 --rows 16")]
pub struct Arguments {
    /// .h5 for raw counts in DXchange; .npy or .tif for line integrals; .png to look at
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Columns of the detector
    #[arg(long, value_name = "N", default_value_t = 512)]
    size: usize,
    /// Projections over the half turn [default: π/2 times the size]
    #[arg(long, value_name = "A")]
    angles: Option<usize>,
    /// Rows of the detector, which all see the same slice
    #[arg(long, value_name = "R", default_value_t = 1)]
    rows: usize,
}

pub fn run(Arguments { output, size, angles, rows }: Arguments, job: &Job) -> Result<Report> {
    let angles = angles.unwrap_or((size as f64 * std::f64::consts::FRAC_PI_2).round() as usize);
    Geometry::check_size(size, angles)?;
    ensure!((1..=MAX_ROWS).contains(&rows), "--rows: {rows} is not from 1 to {MAX_ROWS}");
    ensure!(
        angles.max(rows) * size <= MAX_SAMPLES,
        "--size: {size} columns by {} angles or rows are past the limit of {MAX_SAMPLES} samples",
        angles.max(rows)
    );
    job.guard().check(&output)?;
    let geometry = Geometry::half_turn(size, angles);
    let sinogram = Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry);

    let is_raw = is_hdf5(&output);
    let is_flat = !is_raw && (rows == 1 || shows_one_slice(&output));
    let shape = if is_flat { vec![angles, size] } else { vec![angles, rows, size] };
    // The densest ray then lets about a tenth of the beam through.
    let attenuation = if is_raw { 8.0 / size as f32 } else { 1.0 };
    if is_raw {
        let degrees: Vec<f64> = geometry.radians().iter().map(|it| it.to_degrees()).collect();
        let [flat, dark] = [FLAT, DARK].map(|value| Array2::from_elem((rows, size), value));
        let count = |integral: f32| {
            DARK + (f32::from(FLAT - DARK) * (-attenuation * integral).exp()).round() as u16
        };
        let frame = |angle| repeat(sinogram.row(angle).mapv(count), rows);
        write_dxchange(&output, &degrees, flat.view(), dark.view(), frame)?;
    } else if is_flat {
        let mut file = VolumeFile::create(&output, &shape, "")?;
        file.write(&[0], sinogram.view().insert_axis(Axis(0)))?;
        file.finish()?;
    } else {
        let mut file = VolumeFile::create(&output, &shape, "")?;
        for (angle, row) in sinogram.outer_iter().enumerate() {
            file.write(&[angle], repeat(row.to_owned(), rows).view().insert_axis(Axis(0)))?;
        }
        file.finish()?;
    }
    let (output, center) = (output.to_string_lossy(), geometry.center());
    Ok(Report::summary(
        format!(
            "wrote {angles} projections of {rows} × {size} to {output}; the centre is {center}, and the skull attenuates {attenuation} per pixel"
        ),
        json!({ "output": output, "shape": shape, "center": center, "attenuation": attenuation }),
    ))
}

fn repeat<T: Clone>(row: Array1<T>, rows: usize) -> Array2<T> {
    row.broadcast((rows, row.len())).expect("a row broadcasts to any height").to_owned()
}

/// The peak signal-to-noise ratio in dB inside the slice's circle, for a peak of 1.
pub fn psnr(slice: ArrayView2<f32>, truth: ArrayView2<f32>) -> f64 {
    let middle = (slice.nrows() as f64 - 1.0) / 2.0;
    let (mut sum, mut count) = (0.0, 0.0);
    for ((row, column), value) in slice.indexed_iter() {
        if (row as f64 - middle).hypot(column as f64 - middle) <= middle - 0.5 {
            sum += f64::from(value - truth[(row, column)]).powi(2);
            count += 1.0;
        }
    }
    -10.0 * (sum / count).log10()
}
