//! `cubelens view`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use cubelens::io::Volume;
use cubelens::tomography::{PipelineOptions, SourceOptions, StorageOptions};
use cubelens::{Job, Keywords};
use cubelens_web::{Given, Remote};
use serde_json::json;

use super::info::Input;
use crate::ending;
use crate::report::Report;
use crate::server::Server;

#[derive(Args)]
#[command(mut_args = super::recon::with_common_first, after_help = "Examples:
  cubelens view scan.nxs
  cubelens view volume.zarr --port 8765 --no-open
  cubelens view cone.h5 --source-to-axis 80 --source-to-detector 400 --pixel-size 150")]
pub struct Arguments {
    #[command(flatten)]
    input: Input,
    /// Listen on this port of 127.0.0.1; by default on any that is free
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,
    /// Start from the flags in a TOML file, as for recon; the command line wins
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    options: PipelineOptions,
    #[command(flatten)]
    storage: StorageOptions,
    #[command(flatten)]
    source: SourceOptions,
}

impl Arguments {
    /// Takes its own keys of a file of settings.
    pub fn take(&mut self, keywords: &mut Keywords) -> cubelens::Result<()> {
        // The page has a field for that.
        keywords.remove("output");
        self.source = keywords.take_onto(self.source.clone())?;
        self.options = keywords.take_onto(self.options.clone())?;
        self.storage = keywords.take_onto(self.storage.clone())?;
        Ok(())
    }
}

/// On a cluster's node, opening an address would start a browser in the terminal, or none.
fn has_desktop() -> bool {
    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    !is_set("SSH_CONNECTION")
        && (!cfg!(target_os = "linux") || is_set("DISPLAY") || is_set("WAYLAND_DISPLAY"))
}

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let Arguments { input, port, no_open, config, options, storage, source } = arguments;
    let given = Given { input: Some(input.path.clone()), config, source, options, storage };
    let remote = match input.is_volume() {
        true => Remote::of_volume(job, Volume::open(&input.path)?, given)?,
        false => Remote::of_scan(job, given.source.open(&input.path)?, given)?,
    };
    let server = Server::listen(port.unwrap_or(0), remote)?;
    ending::defer();
    let port = server.port;
    job.note(format_args!("serving until Ctrl-C; from another machine, first run: ssh -L {port}:127.0.0.1:{port} THIS_HOST"));
    if !no_open
        && has_desktop()
        && let Err(cause) = open::that_detached(server.ticket())
    {
        job.note(format_args!("no browser could be started: {cause}"));
    }
    let url = server.url();
    Ok(Report::answer(url.clone(), json!({ "url": url })).followed_by(|| server.serve()))
}
