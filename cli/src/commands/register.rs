//! `cubelens register`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::register::{
    Options, Registration, VolumeRegistration, pair_files, stack_file, volume_files,
};
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens register first.png second.png --json
  cubelens register stack.tif --to mean -o aligned.tif")]
pub struct Arguments {
    /// The picture or the volume to be moved, or a stack whose drift is corrected
    a: PathBuf,
    /// The picture of the same size, or the volume, that it moves onto
    #[arg(conflicts_with = "to")]
    b: Option<PathBuf>,
    /// Write the moved picture or volume, or the aligned stack
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

fn line(found: &Registration) -> String {
    format!("dy {:.3}  dx {:.3}  peak {:.2}", found.dy, found.dx, found.peak)
}

pub fn run(Arguments { a, b, output, options }: Arguments, job: &Job) -> Result<Report> {
    let output = output.as_deref();
    let (answer, mut fields) = match b {
        Some(b) => match volume_files(job, [&a, &b], output)? {
            Some(VolumeRegistration { shift: shift @ [dz, dy, dx], peak, is_sure, .. }) => (
                format!("dz {dz:.3}  dy {dy:.3}  dx {dx:.3}  peak {peak:.2}"),
                json!({ "shift": shift, "peak": peak, "sure": is_sure }),
            ),
            None => {
                let found = pair_files(job, a, b, output)?;
                let shift = [found.dy, found.dx];
                (line(&found), json!({ "shift": shift, "peak": found.peak, "sure": found.is_sure }))
            }
        },
        None => {
            let pages = stack_file(job, a, output, &options)?;
            let fields = json!({
                "shifts": Vec::from_iter(pages.iter().map(|found| [found.dy, found.dx])),
                "peaks": Vec::from_iter(pages.iter().map(|found| found.peak)),
                "sure": pages.iter().all(|found| found.is_sure),
            });
            (Vec::from_iter(pages.iter().map(line)).join("\n"), fields)
        }
    };
    fields["output"] = json!(output.map(|path| path.to_string_lossy()));
    Ok(Report::answer(answer, fields))
}
