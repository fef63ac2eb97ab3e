//! One module for each command.

mod bench;
mod demo;
mod devices;
mod phantom;
mod recon;

use anyhow::Result;
use clap::Subcommand;

use crate::context::{Context, Report};

#[derive(Subcommand)]
pub enum Command {
    /// List the devices, and why a backend is unavailable
    Devices,
    /// Reconstruct a generated scan, and write pictures of it
    Demo(demo::Arguments),
    /// Write the scan of an analytic phantom
    Phantom(phantom::Arguments),
    /// Reconstruct slices from a scan
    Recon(Box<recon::Arguments>),
    /// Check the operations on this device, then time them
    Bench(bench::Arguments),
}

impl Command {
    pub fn run(self, context: &Context) -> Result<Report> {
        match self {
            Self::Devices => devices::run(context),
            Self::Demo(arguments) => demo::run(arguments, context),
            Self::Phantom(arguments) => phantom::run(arguments),
            Self::Recon(arguments) => recon::run(*arguments, context),
            Self::Bench(arguments) => bench::run(arguments, context),
        }
    }
}
