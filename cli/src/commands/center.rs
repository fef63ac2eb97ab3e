//! `cubelens center`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::tomography::{
    CenterOptions, SourceOptions, TrialOptions, examine_center, open_scan, write_trials,
};
use serde_json::json;

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  cubelens center scan.nxs
  cubelens center scan.nxs --try 1015..=1030 --step 0.5 -o trials/")]
pub struct Arguments {
    #[arg(help = super::recon::SCAN_HELP)]
    input: PathBuf,
    #[command(flatten)]
    search: CenterOptions,
    /// Write trial slices and a contact sheet to this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    trials: TrialOptions,
    #[command(flatten)]
    source: SourceOptions,
}

pub fn run(
    Arguments { input, search, output, trials, source }: Arguments,
    job: &Job,
) -> Result<Report> {
    let scan = open_scan(input, &source)?;
    let found = examine_center(job, &scan, &search)?;
    let mut fields = json!({ "center": found.column, "sure": found.is_sure, "tilt": found.tilt, "center_row": found.row });
    if let Some(folder) = &output {
        fields["trials"] = json!(write_trials(job, &scan, &search, found, &trials, folder)?);
        fields["output"] = json!(folder.to_string_lossy());
    }
    Ok(Report::answer(found.column.to_string(), fields))
}
