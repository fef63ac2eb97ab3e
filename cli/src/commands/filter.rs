//! `cubelens filter`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{ArgGroup, Args, ValueEnum};
use cubelens::filter::{Bank, Options};
use cubelens_io::format::holds_numbers;
use cubelens_io::{Numbers, Picture, sheets};
use ndarray::{Array3, ArrayView2, Axis, s};

use crate::stack::StackFile;
use cubelens::Job;

use crate::pictures;
use crate::report::Report;
use crate::values::{Border, Method};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Ready {
    /// Quadrature energy; the scales are periods [default: 4,8,16,32 and 8 orientations]
    Gabor,
    /// The S1 layer; the scales are sizes [default: 7,9,..,37 and 4 orientations]
    Hmax,
    /// Oriented second derivatives; the scales are sigmas [default: 1,2,4,8 and 8 orientations]
    Dog,
}

#[derive(Args)]
#[command(
    group = ArgGroup::new("filters").required(true),
    after_help = "Example: cubelens filter photo.jpg --bank gabor --orientation-map -o map.png"
)]
pub struct Arguments {
    /// A picture; for a bank, colours become grey
    input: PathBuf,
    /// .npy or .tif for the numbers; .png for a contact sheet
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// One filter (h, w), or a bank (F, h, w)
    #[arg(long, value_name = "FILE", group = "filters")]
    kernel: Option<PathBuf>,
    /// A ready bank
    #[arg(long, value_enum, ignore_case = true, group = "filters")]
    bank: Option<Ready>,
    /// How many, evenly over the half turn
    #[arg(long, value_name = "N", conflicts_with = "kernel")]
    orientations: Option<usize>,
    /// In pixels
    #[arg(
        long,
        value_name = "A,B,..",
        value_delimiter = ',',
        allow_hyphen_values = true,
        conflicts_with = "kernel"
    )]
    scales: Vec<f64>,
    /// Gabor's signed responses at this phase in degrees, instead of the energy
    #[arg(long, allow_negative_numbers = true, conflicts_with = "kernel")]
    phase: Option<f64>,
    /// Write the angle and the size of the strongest response; as a picture, in colour
    #[arg(long, conflicts_with = "kernel")]
    orientation_map: bool,
    /// Write this band of HMAX's C1 layer, from 1 to 8
    #[arg(long, value_name = "BAND", conflicts_with_all = ["kernel", "scales", "orientation_map"])]
    c1: Option<usize>,
    /// Also write the bank's filters
    #[arg(long, value_name = "FILE", conflicts_with = "kernel")]
    save_kernels: Option<PathBuf>,
    /// What lies past the picture's edges
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    border: Border,
    /// How the convolution is computed
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    method: Method,
}

impl Arguments {
    /// The bank, and the side of C1's windows.
    fn ready_bank(&self, kind: Ready, orientations: usize) -> Result<(Bank, Option<usize>)> {
        ensure!(
            self.phase.is_none() || kind == Ready::Gabor,
            "--phase: only the gabor bank has one"
        );
        ensure!(
            self.c1.is_none() || kind == Ready::Hmax,
            "--c1: only the hmax bank has that layer"
        );
        let scales =
            |default: &[f64]| if self.scales.is_empty() { default } else { &self.scales }.to_vec();
        let periods = || scales(&[4.0, 8.0, 16.0, 32.0]);
        let bank = match (kind, self.phase, self.c1) {
            (Ready::Gabor, None, _) => Bank::gabor(&periods(), orientations)?,
            (Ready::Gabor, Some(phase), _) => {
                Bank::gabor_at_phase(&periods(), orientations, phase)?
            }
            (Ready::Dog, ..) => Bank::dog(&scales(&[1.0, 2.0, 4.0, 8.0]), orientations)?,
            (Ready::Hmax, _, Some(band)) => {
                let (bank, side) = Bank::hmax_band(band, orientations)?;
                return Ok((bank, Some(side)));
            }
            (Ready::Hmax, _, None) => {
                let sizes = scales(&(7..=37).step_by(2).map(f64::from).collect::<Vec<_>>());
                if let Some(size) = sizes.iter().find(|size| size.fract() != 0.0 || **size < 1.0) {
                    bail!("--scales: {size} is not a whole number of pixels");
                }
                Bank::hmax(
                    &sizes.iter().map(|&size| size as usize).collect::<Vec<_>>(),
                    orientations,
                )?
            }
        };
        Ok((bank, None))
    }
}

/// The taps of a file as `(filters, rows, columns)`, and whether it holds a bank.
fn given_taps(path: &Path) -> Result<(Array3<f32>, bool)> {
    let Numbers::Real(mut taps) = Numbers::open(path)? else {
        bail!("{}: a filter's taps must be real", path.display());
    };
    let axes = taps.ndim();
    ensure!(
        axes <= 3,
        "{}: its shape {:?} is not (h, w) or (F, h, w)",
        path.display(),
        taps.shape()
    );
    (axes..3).for_each(|_| taps.insert_axis_inplace(Axis(0)));
    Ok((taps.into_dimensionality()?, axes == 3))
}

pub fn run(arguments: Arguments, job: &Job) -> Result<Report> {
    let options =
        Options::default().border(arguments.border.into()).method(arguments.method.into());
    let orientations =
        arguments.orientations.unwrap_or(if arguments.bank == Some(Ready::Hmax) { 4 } else { 8 });
    let (input, output) = (&arguments.input, &arguments.output);
    let mut guard = pictures::check_output(job, input, &arguments.kernel, output)?;
    arguments.save_kernels.iter().try_for_each(|path| guard.check(path))?;
    let (bank, pool) = match (&arguments.kernel, arguments.bank) {
        (_, Some(kind)) => arguments.ready_bank(kind, orientations)?,
        (Some(path), _) => match given_taps(path)? {
            (taps, true) => (Bank::from_kernels(taps)?, None),
            (taps, false) => {
                return pictures::map_pages(input, output, job, |picture| {
                    convolve_planes(&picture, taps.clone(), options.clone(), job)
                });
            }
        },
        (None, None) => bail!("give --kernel or --bank"),
    };

    let respond = |page: ArrayView2<f32>| -> Result<_> {
        let device = job.device()?;
        let responses = bank.apply(device, page, options.clone())?;
        Ok(match pool {
            Some(side) => bank.pool(device, responses.view(), side)?,
            None if arguments.orientation_map => bank.orientation_map(device, responses.view())?,
            None => responses,
        })
    };
    let columns = arguments.bank.map(|_| orientations);
    let report = match arguments.orientation_map && !holds_numbers(output) {
        true => write_colours(input, output, job, respond)?,
        false => write_responses(input, output, columns, job, respond)?,
    };
    if let Some(path) = &arguments.save_kernels {
        StackFile::save(path, bank.kernels(job.device()?)?.download()?.into_dyn(), columns)?;
    }
    Ok(report)
}

/// Writes the orientation map of the middle page, in colour.
fn write_colours(
    input: &Path,
    output: &Path,
    job: &Job,
    map: impl Fn(ArrayView2<f32>) -> Result<Array3<f32>>,
) -> Result<Report> {
    let mut colours = None;
    let mut done = 0;
    pictures::each_part(input, job, |part, pages| {
        pictures::warn_of_pages(pages, output, job)?;
        for page in part.grey().outer_iter() {
            if done == pages / 2 {
                let map = map(page)?;
                colours = Some(sheets::orientation_colours(
                    map.slice(s![0, .., ..]),
                    map.slice(s![1, .., ..]),
                ));
            }
            done += 1;
        }
        Ok(())
    })?;
    let colours = colours.expect("a picture has a middle page");
    colours.save(output)?;
    Ok(Report::wrote(output, &colours.shape()))
}

fn write_responses(
    input: &Path,
    output: &Path,
    columns: Option<usize>,
    job: &Job,
    respond: impl Fn(ArrayView2<f32>) -> Result<Array3<f32>>,
) -> Result<Report> {
    let mut file = None;
    pictures::each_part(input, job, |part, pages| {
        part.grey().outer_iter().try_for_each(|page| {
            let responses = respond(page)?;
            let shape = [&[pages][..usize::from(pages > 1)], responses.shape()].concat();
            let begun =
                file.take().map_or_else(|| StackFile::create(output, &shape, columns), Ok)?;
            file.insert(begun).write(responses.into_dyn())
        })
    })?;
    file.expect("a picture has a page").finish()
}

/// One filter leaves a picture its pages and its channels, and one that averages its depth too.
fn convolve_planes(
    picture: &Picture,
    taps: Array3<f32>,
    options: Options,
    job: &Job,
) -> Result<Picture> {
    let averages = taps.iter().all(|&tap| tap >= 0.0) && (taps.sum() - 1.0).abs() < 1e-3;
    let (filter, mut values) = (Bank::from_kernels(taps)?, picture.values());
    for mut page in values.outer_iter_mut() {
        for mut plane in page.axis_iter_mut(Axis(2)) {
            let response = filter.apply(job.device()?, plane.view(), options.clone())?;
            plane.assign(&response.index_axis(Axis(0), 0));
        }
    }
    let result = picture.with_values(values);
    Ok(if averages { result } else { result.unbounded() })
}
