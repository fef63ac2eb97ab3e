//! Filters a picture's file, with a ready bank or with the taps of another file.

use std::path::{Path, PathBuf};

use cubelens_io::format::holds_numbers;
use cubelens_io::{Numbers, sheets};
use ndarray::{Array3, ArrayView2, Axis, s};
use serde::{Deserialize, Serialize};

use super::stack_file::StackFile;
use super::{Bank, BankKind, BankOptions, KernelKind, KernelOptions, Options};
use crate::io::edits::convolved;
use crate::io::pages::{for_each_part, guard_output, map_pages, warn_of_pages};
use crate::{Error, Job, Result};

/// The settings of [`file()`]. It needs either a `kernel` or a `bank`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(group = clap::ArgGroup::new("filters").required(true), about = None, long_about = None))]
pub struct FileOptions {
    /// One filter (h, w), or a bank (F, h, w)
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE", group = "filters"))]
    pub kernel: Option<PathBuf>,
    /// A ready bank
    #[cfg_attr(feature = "clap", arg(long, value_enum, ignore_case = true, group = "filters"))]
    pub bank: Option<BankKind>,
    /// Its orientations, scales and phase.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub ready: BankOptions,
    /// Write the angle and the size of the strongest response; as a picture, in colour
    #[cfg_attr(feature = "clap", arg(long, conflicts_with = "kernel"))]
    pub orientation_map: bool,
    /// Write this band of HMAX's C1 layer, from 1 to 8
    #[cfg_attr(feature = "clap", arg(long, value_name = "BAND", conflicts_with_all = ["kernel", "scales", "orientation_map"]))]
    pub c1: Option<usize>,
    /// Also write the bank's filters
    #[cfg_attr(feature = "clap", arg(long, value_name = "FILE", conflicts_with = "kernel"))]
    pub save_kernels: Option<PathBuf>,
    /// The border and the method.
    #[serde(flatten)]
    #[cfg_attr(feature = "clap", command(flatten))]
    pub plan: Options,
}

impl FileOptions {
    /// The bank that these describe, and the side of C1's windows if that layer is asked for.
    pub fn ready_bank(&self, kind: BankKind) -> Result<(Bank, Option<usize>)> {
        let bank = self.ready.bank(kind)?;
        match self.c1 {
            None => Ok((bank, None)),
            Some(band) if kind == BankKind::Hmax => {
                let (bank, side) = Bank::hmax_band(band, self.ready.orientations_of(kind))?;
                Ok((bank, Some(side)))
            }
            Some(_) => Err(Error::option("c1", "only the hmax bank has that layer")),
        }
    }
}

/// The taps of a file as `(filters, rows, columns)`, and whether it holds a bank.
fn given_taps(path: &Path) -> Result<(Array3<f32>, bool)> {
    let Numbers::Real(mut taps) = Numbers::open(path)? else {
        return Err(Error::Input("a filter's taps must be real".into()).about(path));
    };
    let shape = taps.shape().to_vec();
    (shape.len()..3).for_each(|_| taps.insert_axis_inplace(Axis(0)));
    let refusal =
        || Error::Input(format!("its shape {shape:?} is not (h, w) or (F, h, w)")).about(path);
    Ok((taps.into_dimensionality().map_err(|_| refusal())?, shape.len() == 3))
}

/// Writes the taps of a filter, or for a picture's format a contact sheet of them. It gives their
/// shape.
pub fn write_kernel(
    job: &Job,
    kind: KernelKind,
    options: &KernelOptions,
    output: impl AsRef<Path>,
) -> Result<Vec<usize>> {
    options.kernels(kind).and(options.check_unused(kind))?;
    job.guard().check(&output)?;
    StackFile::save(
        output.as_ref(),
        pollster::block_on(options.taps_async(job.device()?, kind))?,
        None,
    )
}

/// Convolves each page of a file, and gives the output's shape.
///
/// One filter leaves a picture its channels. A bank takes its grey, and writes the responses as
/// numbers or, for a picture's format, as a contact sheet.
pub fn file(
    job: &Job,
    input: impl AsRef<Path>,
    output: impl AsRef<Path>,
    options: &FileOptions,
) -> Result<Vec<usize>> {
    let input = input.as_ref();
    let output = output.as_ref();
    let mut guard = guard_output(job, input, &options.kernel, output)?;
    options.save_kernels.iter().try_for_each(|path| guard.check(path))?;
    let (bank, pool) = match (&options.kernel, options.bank) {
        (None, Some(kind)) => options.ready_bank(kind)?,
        (Some(path), None) => match given_taps(path)? {
            (taps, true) => (Bank::from_kernels(taps)?, None),
            (taps, false) => {
                let convolve = |part| {
                    pollster::block_on(convolved(job.device()?, &part, taps.clone(), &options.plan))
                };
                return map_pages(job, input, output, convolve);
            }
        },
        _ => return Err(Error::option("bank", "give either it or `kernel`")),
    };

    let respond = |page: ArrayView2<f32>| {
        let device = job.device()?;
        let responses = bank.apply(device, page, options.plan.clone())?;
        match pool {
            Some(side) => bank.pool(device, responses.view(), side),
            None if options.orientation_map => bank.orientation_map(device, responses.view()),
            None => Ok(responses),
        }
    };
    let columns = options.bank.map(|kind| options.ready.orientations_of(kind));
    let shape = match options.orientation_map && !holds_numbers(output) {
        true => write_colours(job, input, output, respond)?,
        false => write_responses(job, input, output, columns, respond)?,
    };
    if let Some(path) = &options.save_kernels {
        StackFile::save(path, bank.kernels(job.device()?)?.download()?.into_dyn(), columns)?;
    }
    Ok(shape)
}

/// Writes the orientation map of the middle page, in colour.
fn write_colours(
    job: &Job,
    input: &Path,
    output: &Path,
    map: impl Fn(ArrayView2<f32>) -> Result<Array3<f32>>,
) -> Result<Vec<usize>> {
    let mut colours = None;
    let mut done = 0;
    for_each_part(job, input, |part, pages| {
        warn_of_pages(job, pages, output)?;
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
    Ok(colours.shape())
}

fn write_responses(
    job: &Job,
    input: &Path,
    output: &Path,
    columns: Option<usize>,
    respond: impl Fn(ArrayView2<f32>) -> Result<Array3<f32>>,
) -> Result<Vec<usize>> {
    let mut file = None;
    for_each_part(job, input, |part, pages| {
        part.grey().outer_iter().try_for_each(|page| {
            let responses = respond(page)?;
            let shape = [&part.page_axes(pages), responses.shape()].concat();
            let begun =
                file.take().map_or_else(|| StackFile::create(output, &shape, columns), Ok)?;
            let file = file.insert(begun);
            if responses.shape()[1..] == *page.shape() {
                file.keep_pixel_size(&part);
            }
            file.write(responses.into_dyn())
        })
    })?;
    file.expect("a picture has a page").finish()
}
