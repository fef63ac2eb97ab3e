//! `cubelens info`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::tomography::{SourceOptions, describe_scan, diagnose};
use cubelens_io::Field;
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens info scan.nxs")]
pub struct Arguments {
    #[arg(help = super::recon::SCAN_HELP)]
    input: PathBuf,
    #[command(flatten)]
    source: SourceOptions,
}

/// The frames of a field, and the words for it.
fn describe_field(field: &Option<Field>) -> (usize, String) {
    match field {
        Some(Field::Frames(stack)) => {
            (stack.shape()[0], format!("{} of {}", stack.shape()[0], stack.sample_type()))
        }
        Some(Field::Constant(value)) => (0, format!("{value} at every pixel")),
        _ => (0, "none".into()),
    }
}

pub fn run(Arguments { input, source }: Arguments, job: &Job) -> Result<Report> {
    let scan = describe_scan(input, &source)?;
    let shape @ [count, rows, columns] = scan.projections.shape();
    let kind = scan.projections.sample_type();
    let flats = describe_field(&scan.flat);
    let darks = describe_field(&scan.dark);
    let ends = scan
        .degrees
        .as_ref()
        .and_then(|angles| Some((angles.len(), *angles.first()?, *angles.last()?)));
    let angles = ends
        .map_or("none, so recon finds them from the frames".into(), |(count, first, last)| {
            format!("{count}, from {first:.3}° to {last:.3}°")
        });
    job.warn_of(diagnose(&scan)?)?;
    let origin = if scan.origin.is_empty() {
        String::new()
    } else {
        format!("found        {}", scan.origin)
    };
    let known = |value: Option<f64>, unit| {
        value.map_or("unknown".into(), |value| format!("{value} {unit}"))
    };
    let cone = scan.cone.map_or(String::new(), |cone| {
        format!(
            "cone beam    {} mm to the axis, {} mm to the detector\n",
            cone.source_to_axis, cone.source_to_detector
        )
    });
    let lamino =
        scan.lamino_angle.map_or(String::new(), |angle| format!("laminography {angle}°\n"));
    let tilt = scan.tilt.map_or(String::new(), |angle| format!("tilt         {angle:.3}°\n"));
    Ok(Report::answer(
        format!(
            "projections  {count} of {kind}, each {rows} rows by {columns} columns\n\
             angles       {angles}\n\
             flats        {}\n\
             darks        {}\n\
             pixel size   {}\n\
             energy       {}\n\
             distance     {}\n{cone}{lamino}{tilt}{origin}",
            flats.1,
            darks.1,
            match scan.pixel_size {
                Some(size) if size < 0.1 => format!("{} nm", (1e3 * size) as f32),
                size => known(size, "µm"),
            },
            known(scan.energy, "keV"),
            known(scan.distance, "mm")
        ),
        json!({
            "shape": shape,
            "type": kind.to_string(),
            "angles": ends.map(|(count, first, last)| json!({ "count": count, "first": first, "last": last })),
            "flats": flats.0,
            "darks": darks.0,
            "pixel_size": scan.pixel_size,
            "energy": scan.energy,
            "distance": scan.distance,
            "source_to_axis": scan.cone.map(|cone| cone.source_to_axis),
            "source_to_detector": scan.cone.map(|cone| cone.source_to_detector),
            "lamino_angle": scan.lamino_angle,
            "tilt": scan.tilt,
        }),
    ))
}
