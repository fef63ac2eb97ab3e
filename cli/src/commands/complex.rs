//! `cubelens complex`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use cubelens::complex::{Operation, abs2};
use cubelens::io::pages;
use cubelens::{Device, Job};
use cubelens_io::{Numbers, NumbersFile};

use crate::report::Report;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Kind {
    /// A + B
    Add,
    /// A · B
    Mul,
    /// A / B, or zero where B is zero
    Div,
    /// The conjugate of A
    Conj,
    /// |A|², which is real
    Abs2,
    /// A times --by
    Scale,
    /// Bin k of each row of width W times B[min(k, W − k)], for W/2 + 1 real coefficients B
    MulSym,
}

#[derive(Args)]
#[command(after_help = "Example: cubelens complex mul a.npy b.npy -o product.npy")]
pub struct Arguments {
    /// The operation
    #[arg(value_enum, value_name = "OP", ignore_case = true)]
    kind: Kind,
    /// A .npy array, real or complex
    a: PathBuf,
    /// The second array
    #[arg(required_if_eq_any = [("kind", "add"), ("kind", "mul"), ("kind", "div"), ("kind", "mul-sym")])]
    b: Option<PathBuf>,
    /// .npy; the result of abs2 may also be a picture
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The factor of `scale`
    #[arg(long, value_name = "S", allow_negative_numbers = true, required_if_eq("kind", "scale"))]
    by: Option<f32>,
}

pub fn run(Arguments { kind, a, b, output, by }: Arguments, job: &Job) -> Result<Report> {
    ensure!(by.is_none() || kind == Kind::Scale, "--by: only scale takes a factor");
    pages::guard_output(job, &a, &b, &output)?;
    let first = NumbersFile::open(&a)?;
    let mut second =
        b.as_deref().map(|path| NumbersFile::open(path).map(|file| (path, file))).transpose()?;
    // Coefficients serve every row, and arrays that differ in shape are refused whole.
    let is_alike = |file: &NumbersFile| file.has_parts() && file.shape() == first.shape();
    let coefficients = second.take_if(|_| kind == Kind::MulSym);
    let coefficients = coefficients
        .map(|(path, mut file)| file.read(usize::MAX).map(|all| (path, all)))
        .transpose()?;
    let is_batch =
        first.shape().len() > 1 && second.as_ref().is_none_or(|(_, file)| is_alike(file));
    let shape = pages::map_numbers(job, (first, &a), is_batch, &output, |first, count| {
        let second = second.as_mut().map(|(path, file)| file.read(count).map(|part| (*path, part)));
        compute(kind, first, second.transpose()?.or(coefficients.clone()), by, job.device()?)
    })?;
    Ok(Report::wrote(&output, &shape))
}

fn compute(
    kind: Kind,
    first: Numbers,
    second: Option<(&Path, Numbers)>,
    by: Option<f32>,
    device: &Device,
) -> Result<Numbers> {
    let mut values = device.upload(first.into_complex().view())?;
    match (kind, second, by) {
        (Kind::Abs2, None, _) => {}
        (Kind::Conj, None, _) => Operation::Conj.run_in_place(&mut values)?,
        (Kind::Scale, None, Some(factor)) => {
            ensure!(factor.is_finite(), "--by: {factor} is not finite");
            Operation::Scale(factor).run_in_place(&mut values)?;
        }
        (Kind::MulSym, Some((_, Numbers::Real(half))), _) => {
            Operation::MulSym(&device.upload(half.flatten().view())?).run_in_place(&mut values)?;
        }
        (Kind::MulSym, Some((path, _)), _) => {
            bail!("{}: the coefficients must be real", path.display())
        }
        (Kind::Add | Kind::Mul | Kind::Div, Some((_, second)), _) => {
            let second = device.upload(second.into_complex().view())?;
            let operation = match kind {
                Kind::Add => Operation::Add,
                Kind::Mul => Operation::Mul,
                _ => Operation::Div,
            };
            operation(&second).run_in_place(&mut values)?;
        }
        _ => bail!("conj, abs2 and scale take one array, and the other operations two"),
    }
    Ok(match kind {
        Kind::Abs2 => Numbers::Real(abs2(&values)?.download()?),
        _ => Numbers::Complex(values.download()?),
    })
}
