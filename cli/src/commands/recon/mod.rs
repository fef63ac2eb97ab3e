//! `cubelens recon`

mod arguments;
mod record;
mod shard;

use std::ops::{ControlFlow, Range};
use std::time::Instant;

use anyhow::{Result, ensure};
use cubelens::tomography::{CenterOptions, Pipeline, Progress, find_center};
use cubelens_io::format::{is_hdf5, shows_one_slice};
use cubelens_io::{Scan, SliceFolder, VolumeFile};
use serde_json::json;

pub use arguments::Arguments;

use crate::context::{Context, Report};
use crate::interrupt;
use crate::scans::{warn_if_unsure, warn_of_counts, warn_of_gap, warn_of_half_acquisition};
use crate::values::{OrAuto, Span, names_folder, same_file};
use shard::Shard;

pub fn run(arguments: Arguments, context: &Context) -> Result<Report> {
    let (start, output) = (Instant::now(), &arguments.output);
    let is_folder = names_folder(output);
    ensure!(
        is_folder || !arguments.resume,
        "--resume: only a folder can be resumed; end -o with a slash"
    );
    ensure!(
        is_folder || arguments.shard.is_none(),
        "--shard: shards add to a folder; end -o with a slash"
    );
    let shard = match arguments.shard {
        Some(OrAuto::Auto) => Shard::from_variables(|name| std::env::var(name).ok())?,
        Some(OrAuto::Value(shard)) => shard,
        None => Shard { index: 0, count: 1, local: 0 },
    };
    let scan = arguments.source.open_for(arguments.half_acquisition, context)?;
    ensure!(
        !arguments.source.paths().any(|it| same_file(it, output)),
        "{}: the volume would replace its own scan, or mix with it",
        output.display()
    );
    let is_raw = |other: Scan| other.flat.is_some() || other.degrees.is_some();
    ensure!(
        !(is_hdf5(output) && output.is_file() && Scan::open(output).is_ok_and(is_raw)),
        "{}: it holds a scan, which the volume would replace",
        output.display()
    );

    let height = scan.projections.shape()[1];
    // CUDA takes longer to start than the search does.
    let (device, center) = std::thread::scope(|scope| {
        let search = scope.spawn(|| match arguments.center {
            OrAuto::Value(center) => Ok((center, None)),
            OrAuto::Auto => {
                let options = CenterOptions::default().half_acquisition(arguments.half_acquisition);
                find_center(&scan, options).map(|it| (it.column, Some(it)))
            }
        });
        (context.local_device(shard.local), search.join())
    });
    let (center, found) = center.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
    let options = arguments.options().center(center).rows(rows(&arguments, height));
    let mut pipeline =
        Pipeline::new(device?, scan.clone(), options.shard(shard.index, shard.count))?;
    // All shards would say the same.
    if shard.index == 0 {
        warn_of_counts(&scan, context)?;
        warn_of_gap(pipeline.geometry(), context);
        if !arguments.half_acquisition {
            warn_of_half_acquisition(pipeline.geometry(), context);
        }
        found.into_iter().for_each(|found| warn_if_unsure(found, context));
    }

    let (rows, parameters) = (pipeline.rows(), arguments.parameters(&scan, pipeline.geometry())?);
    let shape = &pipeline.volume_shape()[usize::from(scan.is_sinogram && !is_folder)..];
    interrupt::defer()?;
    let progress = |slices: usize| {
        let bar = context.progress(slices, "slices");
        move |progress: Progress| {
            bar.set_position(progress.written as u64);
            if interrupt::is_pending() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    };
    if is_folder {
        let folder = SliceFolder::create(output, &parameters)?;
        if arguments.resume {
            let finished = record::finished(&folder, output, &parameters)?;
            pipeline.retain(|row| !finished.contains(&row));
        } else if shard.count == 1
            && let count @ 1.. = record::strangers(&folder, &rows, &parameters)?
        {
            context.warn(format_args!(
                "{} also holds {count} slices with other parameters",
                output.display()
            ));
        }
        folder.tidy(&rows)?;
        pipeline.run(folder, progress(pipeline.rows().len()))?;
    } else {
        pipeline.run(VolumeFile::create(output, shape, &parameters)?, progress(rows.len()))?;
    }

    let [slices, height, width] = pipeline.volume_shape();
    let (repaired, [angles, detector_rows, columns]) =
        (pipeline.repaired()?, scan.projections.shape());
    if repaired > 0 {
        let is_hopeless =
            repaired as f64 > 0.1 * (slices * arguments.bin) as f64 * (angles * columns) as f64;
        let advice = if is_hopeless {
            "; so many cannot be repaired, so check the flat and the dark"
        } else {
            ""
        };
        context.warn(format_args!(
            "{repaired} bad pixels were replaced from their neighbours{advice}"
        ));
    }
    let (output, seconds) = (output.to_string_lossy(), start.elapsed().as_secs_f64());
    let span = rows
        .first()
        .zip(rows.last())
        .map_or(0..0, |(&first, last)| first..detector_rows.min(last + arguments.bin));
    let what = match span.len() {
        0 => "no rows".into(),
        1 => format!("row {}", span.start),
        _ => format!("rows {span:?}"),
    };
    let what = if slices < rows.len() { format!("the {slices} missing of {what}") } else { what };
    Ok(Report::summary(
        format!(
            "wrote {what} as {width} × {height} about the centre {center} to {output} in {seconds:.2} s"
        ),
        json!({
            "output": output,
            "shape": shape,
            "rows": [span.start, span.end],
            "written": slices,
            "center": center,
            "sure": found.map(|it| it.is_sure),
            "bad_pixels": repaired,
            "seconds": seconds,
        }),
    ))
}

/// For a picture, only the middle one of those asked for.
fn rows(arguments: &Arguments, height: usize) -> Range<usize> {
    let rows = arguments.rows.map_or(0..height, Span::range);
    let is_picture = shows_one_slice(&arguments.output) && !names_folder(&arguments.output);
    if is_picture && !rows.is_empty() && rows.end <= height {
        let middle = rows.start + rows.len() / 2;
        return middle..middle + 1;
    }
    rows
}
