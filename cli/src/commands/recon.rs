//! `cubelens recon`

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use clap::{Args, ValueEnum};
use cubelens::tomography::{self, Geometry, Options, Pipeline, PipelineOptions, check_size};
use cubelens_io::{Field, SampleType, Scan, VolumeFile, read_angles};
use serde_json::json;

use crate::context::{Context, Report};
use crate::values::{OrFile, Span, rectangle, same_file};

#[derive(Clone, Copy, Default, ValueEnum)]
enum Method {
    /// Equals filtered back-projection, for any angles
    #[default]
    Gridding,
    /// The classic interpolation with a windowed sinc
    Sinc,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Filter {
    #[default]
    Ramp,
    Shepp,
    Cosine,
    Hann,
    Hamming,
    Parzen,
}

#[derive(Args)]
#[command(after_help = "Example: cubelens recon scan.h5 --center 295 --filter hann -o volume.tif")]
pub struct Arguments {
    /// A DXchange .h5, or .npy or .tif: a scan (angles, rows, columns) or a sinogram
    input: PathBuf,
    /// .npy or .tif for the volume; .png for its middle slice
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The column of the rotation axis, from 0 [default: the middle]
    #[arg(long, value_name = "C", allow_negative_numbers = true)]
    center: Option<f64>,
    /// How the spectra are interpolated
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    method: Method,
    /// The window on the ramp filter
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    filter: Filter,
    /// A range such as 0..180 or 0..=360, or a .npy [default: the scan's own, else 0..180]
    #[arg(long, value_name = "RANGE|FILE", allow_hyphen_values = true)]
    angles: Option<OrFile<Span<f64>>>,
    /// The angles, of --angles or else of the scan, are radians and not degrees
    #[arg(long)]
    radians: bool,
    /// The counts without the sample; with a flat the input is normalised and its −log taken
    #[arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)]
    flat: Option<OrFile<f32>>,
    /// The counts without the beam
    #[arg(long, value_name = "FILE|NUMBER", allow_negative_numbers = true)]
    dark: Option<OrFile<f32>>,
    /// Reconstruct only these rows of the detector
    #[arg(long, value_name = "A..B")]
    rows: Option<Span<usize>>,
    /// Keep only this rectangle of each slice
    #[arg(long, value_name = "X,Y,W,H", value_parser = rectangle)]
    roi: Option<[usize; 4]>,
    /// The size of a pixel in micrometres, for values in cm⁻¹
    #[arg(long, value_name = "UM", allow_negative_numbers = true)]
    pixel_size: Option<f64>,
}

impl Arguments {
    /// The scan, with what the flags replace in it.
    fn scan(&self) -> Result<Scan> {
        let mut scan = Scan::open(&self.input)?;
        let field = |flag: &Option<OrFile<f32>>| match flag {
            None => Ok(None),
            Some(OrFile::Value(value)) => Ok(Some(Field::Constant(*value))),
            Some(OrFile::File(path)) => scan.open_field(path).map(Some),
        };
        let (flat, dark) = (field(&self.flat)?, field(&self.dark)?);
        (scan.flat, scan.dark) = (flat.or(scan.flat), dark.or(scan.dark));

        let [count, _, columns] = scan.projections.shape();
        let angles = match &self.angles {
            None if self.radians => {
                let own = scan
                    .degrees
                    .take()
                    .context("--radians: the scan has no angles; give --angles")?;
                let span = own.iter().fold(0.0, |most: f64, it| most.max((it - own[0]).abs()));
                ensure!(span < 90.0, "--radians: the scan's angles span {span:.0}° as they are");
                own
            }
            None => return Ok(scan),
            Some(OrFile::Value(span)) => check_size(count, columns).map(|()| span.steps(count))?,
            Some(OrFile::File(path)) => {
                ensure!(
                    path.exists(),
                    "--angles: {} is no file, and no range such as 0..180",
                    path.display()
                );
                read_angles(path)?
            }
        };
        let degrees = |angle: f64| if self.radians { angle.to_degrees() } else { angle };
        scan.degrees = Some(angles.into_iter().map(degrees).collect());
        Ok(scan)
    }

    fn plan_options(&self) -> Options {
        let mut options = Options::default()
            .method(match self.method {
                Method::Gridding => tomography::Method::Gridding,
                Method::Sinc => tomography::Method::Sinc,
            })
            .filter(match self.filter {
                Filter::Ramp => tomography::Filter::Ramp,
                Filter::Shepp => tomography::Filter::Shepp,
                Filter::Cosine => tomography::Filter::Cosine,
                Filter::Hann => tomography::Filter::Hann,
                Filter::Hamming => tomography::Filter::Hamming,
                Filter::Parzen => tomography::Filter::Parzen,
            });
        if let Some([x, y, width, height]) = self.roi {
            options = options.roi(x, y, width, height);
        }
        if let Some(size) = self.pixel_size {
            options = options.pixel_size(size);
        }
        options
    }
}

pub fn run(arguments: Arguments, context: &Context) -> Result<Report> {
    let start = Instant::now();
    let scan = arguments.scan()?;
    ensure!(
        !same_file(&arguments.input, &arguments.output),
        "{}: the volume would replace its own scan",
        arguments.output.display()
    );
    let lacks_flat = scan.flat.is_none() && scan.projections.sample_type() != SampleType::F32;
    let (height, is_sinogram) = (scan.projections.shape()[1], scan.is_sinogram);
    let mut rows = arguments.rows.map_or(0..height, Span::range);
    if VolumeFile::shows_one_slice(&arguments.output) && !rows.is_empty() && rows.end <= height {
        let middle = rows.start + rows.len() / 2;
        rows = middle..middle + 1;
    }
    let mut options = PipelineOptions::default().plan(arguments.plan_options()).rows(rows.clone());
    if let Some(center) = arguments.center {
        options = options.center(center);
    }

    let mut pipeline = Pipeline::new(context.device()?, scan, options)?;
    let center = pipeline.geometry().center();
    if arguments.center.is_none() {
        context.warn(format_args!("without --center, the axis is taken to be at {center}"));
    }
    if lacks_flat {
        context.warn(
            "these whole numbers are taken as line integrals; if they are counts, give --flat",
        );
    }
    warn_of_gap(pipeline.geometry(), context);
    let [slices, height, width] = pipeline.volume_shape();
    let shape = &[slices, height, width][usize::from(is_sinogram)..];
    let sink = VolumeFile::create(&arguments.output, shape)?;
    let bar = context.progress(slices, "slices");
    pipeline.run(Box::new(sink), |done| bar.inc(done as u64))?;
    drop(bar);

    let repaired = pipeline.correction().repaired()?;
    if repaired > 0 {
        let pixels = slices as f64
            * pipeline.geometry().radians().len() as f64
            * pipeline.geometry().columns() as f64;
        let advice = if repaired as f64 > 0.1 * pixels {
            "; so many cannot be repaired, so check the flat and the dark"
        } else {
            ""
        };
        context.warn(format_args!(
            "{repaired} bad pixels were replaced from their neighbours{advice}"
        ));
    }
    let (output, seconds) = (arguments.output.to_string_lossy(), start.elapsed().as_secs_f64());
    let what = if slices == 1 { format!("row {}", rows.start) } else { format!("rows {rows:?}") };
    Ok(Report::summary(
        format!("wrote {what} as {width} × {height} to {output} in {seconds:.2} s"),
        json!({
            "output": output,
            "shape": shape,
            "rows": [rows.start, rows.end],
            "center": center,
            "bad_pixels": repaired,
            "seconds": seconds,
        }),
    ))
}

/// Radians taken for degrees show up here too, as a scan of about 3°.
fn warn_of_gap(geometry: &Geometry, context: &Context) {
    let (gap, step) = (geometry.widest_gap().to_degrees(), 180.0 / geometry.radians().len() as f64);
    if gap > (10.0 * step).max(10.0) {
        let hint = if gap > 170.0 { "; if they are radians, add --radians" } else { "" };
        context.warn(format_args!("the angles leave a gap of {gap:.0}°, which will streak{hint}"));
    }
}
