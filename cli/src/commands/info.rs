//! `cubelens info`

use std::path::PathBuf;

use anyhow::{Result, bail};
use clap::Args;
use cubelens::tomography::{
    SourceOptions, describe_scan, diagnose, write_scan_sheet, write_volume_sheet,
};
use cubelens::{Job, Keywords};
use cubelens_io::{Field, Scan, Volume};
use serde_json::{Value, json};

use crate::report::{Report, sides};

/// A scan or a volume.
#[derive(Args)]
pub struct Input {
    /// A scan, as for recon, or a volume that cubelens has written
    #[arg(value_name = "INPUT")]
    pub path: PathBuf,
    /// The input is a volume, although it is a .npy or another program has written it
    #[arg(long)]
    as_volume: bool,
}

impl Input {
    pub fn is_volume(&self) -> bool {
        self.as_volume || Volume::is_at(&self.path)
    }
}

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens info scan.nxs
  cubelens info volume.zarr -o sheet.png")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Draw a scan's projection, sinogram and flat, or a volume's three cuts, to a .png
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    source: SourceOptions,
}

pub fn run(Arguments { input, output, source }: Arguments, job: &Job) -> Result<Report> {
    let (text, mut fields) = if input.is_volume() {
        if let Some(name) = Keywords::changes(&source)?.keys().next() {
            bail!(
                "{} is a volume, and `{}` is for a scan",
                input.path.display(),
                name.replace('_', "-")
            );
        }
        let volume = Volume::open(&input.path)?;
        output.iter().try_for_each(|output| write_volume_sheet(job, &volume, output))?;
        of_volume(&volume)
    } else {
        let scan = describe_scan(&input.path, &source)?;
        job.warn_of(diagnose(&scan)?)?;
        output.iter().try_for_each(|output| write_scan_sheet(job, &scan, output))?;
        of_scan(&scan)
    };
    fields["output"] = json!(output.as_ref().map(|path| path.to_string_lossy()));
    Ok(Report::answer(text, fields))
}

fn length(micrometres: f64) -> String {
    match micrometres {
        ..0.1 => format!("{} nm", (1e3 * micrometres) as f32),
        _ => format!("{} µm", micrometres as f32),
    }
}

fn of_volume(volume: &Volume) -> (String, Value) {
    let info = volume.info();
    let voxel = match info.voxel_size {
        None => "unknown".into(),
        Some([depth, _, width]) if (depth / width - 1.0).abs() < 1e-4 => length(width),
        Some([depth, _, width]) => format!("{} wide and {} deep", length(width), length(depth)),
    };
    let parameters = info.parameters.parse::<Value>().ok();
    let stored = |key: &str| parameters.as_ref()?.get(key).filter(|value| !value.is_null());
    let word = |key: &str| {
        stored(key).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
    };
    let lines = [
        ("volume", Some(format!("{} of {}", sides(&info.shape), info.sample_type))),
        ("time steps", info.steps.map(|steps| steps.to_string())),
        ("voxel size", Some(voxel)),
        ("window", info.window.map(|[low, high]| format!("{low}..{high}"))),
        (
            "levels",
            Some(volume.levels().len()).filter(|&count| count > 1).map(|count| count.to_string()),
        ),
        ("scan", word("input")),
        ("method", word("method")),
        ("centre", word("center")),
    ];
    let lines = lines.into_iter().filter_map(|(name, text)| Some(format!("{name:13}{}\n", text?)));
    let fields = json!({
        "kind": "volume",
        "shape": info.axes(),
        "type": info.sample_type.to_string(),
        "voxel_size": info.voxel_size.map(|[.., width]| width),
        "window": info.window,
        "parameters": parameters,
    });
    (lines.collect(), fields)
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

fn of_scan(scan: &Scan) -> (String, Value) {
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
    (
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
            scan.pixel_size.map_or("unknown".into(), length),
            known(scan.energy, "keV"),
            known(scan.distance, "mm")
        ),
        json!({
            "kind": "scan",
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
    )
}
