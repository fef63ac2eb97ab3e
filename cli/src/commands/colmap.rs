//! `cubelens colmap`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::Job;
use cubelens::matching::colmap::{self, Options, write_database};

use crate::report::Report;

#[derive(Args)]
#[command(after_help = "Example: cubelens colmap photos/ -o database.db")]
pub struct Arguments {
    /// The photos; folders below it are searched too
    folder: PathBuf,
    /// A new database, in place of any older one
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    #[command(flatten)]
    options: Options,
}

pub fn run(Arguments { folder, output, options }: Arguments, job: &Job) -> Result<Report> {
    let report = write_database(job, folder, &output, &options)?;
    let colmap::Report { pictures, features, pairs, matches, .. } = report;
    let summary = format!(
        "wrote {pictures} photos, {features} features and {matches} matches of {pairs} pairs to {}",
        output.display()
    );
    Ok(Report::of_output(summary, &output, &report))
}
