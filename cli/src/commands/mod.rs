//! One module for each command.

mod bench;
mod blur;
mod center;
mod colmap;
mod completions;
mod complex;
mod demo;
mod devices;
mod fft;
mod filter;
mod info;
mod kernel;
mod matching;
mod phantom;
mod pictures;
mod project;
mod recon;
mod register;
mod sift;
mod spectrum;
mod stitch;
mod view;

use std::path::PathBuf;

use anyhow::Result;
use clap::Subcommand;
use cubelens::{Job, Keywords};

use crate::report::Report;

#[derive(Subcommand)]
pub enum Command {
    /// List the devices, and why a backend is unavailable
    #[command(after_help = "Example: cubelens devices --json")]
    Devices,
    /// Reconstruct a generated scan, and write pictures of it
    Demo(demo::Arguments),
    /// Write the scan of an analytic phantom
    Phantom(phantom::Arguments),
    /// Reconstruct slices from a scan, or from many
    Recon(Box<recon::Arguments>),
    /// Join the volumes of a tall sample
    Stitch(stitch::Arguments),
    /// Write the line integrals of a slice or a volume
    Project(project::Arguments),
    /// Show what a scan or a volume holds
    Info(Box<info::Arguments>),
    /// Look at a scan or a volume in a browser, with this machine's device
    View(Box<view::Arguments>),
    /// Find a scan's rotation axis, or try several
    Center(Box<center::Arguments>),
    /// Fourier transform an array of any size
    Fft(fft::Arguments),
    /// Do arithmetic on complex arrays
    Complex(complex::Arguments),
    /// Show a picture's centred log power spectrum
    Spectrum(spectrum::Arguments),
    /// Blur a picture
    Blur(blur::Arguments),
    /// Take a picture minus its blur
    #[command(after_help = "Example: cubelens edges photo.png --sigma 3 -o detail.png")]
    Edges(blur::Arguments),
    /// Find the shift between two pictures or two volumes, or correct the drift of a stack
    Register(register::Arguments),
    /// Generate a filter's taps
    Kernel(kernel::Arguments),
    /// Convolve a picture with a filter or a bank
    Filter(filter::Arguments),
    /// Find pictures' SIFT features
    Sift(sift::Arguments),
    /// Match two pictures' features, and fit a homography
    Match(matching::Arguments),
    /// Make a COLMAP database of a folder's features and matches
    Colmap(colmap::Arguments),
    /// Check the operations on this device, then time them
    Bench(bench::Arguments),
    /// Print a script that completes commands and flags in a shell
    Completions(completions::Arguments),
}

impl Command {
    /// The file of settings, if it has one.
    pub fn config(&self) -> Option<PathBuf> {
        match self {
            Self::Recon(arguments) => arguments.config.clone(),
            Self::View(arguments) => arguments.config.clone(),
            _ => None,
        }
    }

    /// Takes its own keys of that file.
    pub fn take(&mut self, keywords: &mut Keywords) -> cubelens::Result<()> {
        match self {
            Self::Recon(arguments) => arguments.take(keywords),
            Self::View(arguments) => arguments.take(keywords),
            _ => Ok(()),
        }
    }

    pub fn run(self, job: &Job) -> Result<Report> {
        match self {
            Self::Devices => devices::run(job),
            Self::Demo(arguments) => demo::run(arguments, job),
            Self::Phantom(arguments) => phantom::run(arguments, job),
            Self::Recon(arguments) => recon::run(*arguments, job),
            Self::Stitch(arguments) => stitch::run(arguments, job),
            Self::Project(arguments) => project::run(arguments, job),
            Self::Info(arguments) => info::run(*arguments, job),
            Self::View(arguments) => view::run(*arguments, job),
            Self::Center(arguments) => center::run(*arguments, job),
            Self::Fft(arguments) => fft::run(arguments, job),
            Self::Complex(arguments) => complex::run(arguments, job),
            Self::Spectrum(arguments) => spectrum::run(arguments, job),
            Self::Blur(arguments) => blur::run(arguments, false, job),
            Self::Edges(arguments) => blur::run(arguments, true, job),
            Self::Register(arguments) => register::run(arguments, job),
            Self::Kernel(arguments) => kernel::run(arguments, job),
            Self::Filter(arguments) => filter::run(arguments, job),
            Self::Sift(arguments) => sift::run(arguments, job),
            Self::Match(arguments) => matching::run(arguments, job),
            Self::Colmap(arguments) => colmap::run(arguments, job),
            Self::Bench(arguments) => bench::run(arguments, job),
            Self::Completions(arguments) => completions::run(arguments),
        }
    }
}
