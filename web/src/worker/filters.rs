//! The calls on kernels and banks.

use cubelens::Device;
use cubelens::filter::{Bank, BankOptions, KernelOptions, Options, generate};
use cubelens_io::sheets;
use ndarray::{Axis, s};

use super::values::{Outcome, Value, grid, object};

pub async fn kernel(device: &Device, options: Value) -> Outcome {
    let filters =
        options.options::<KernelOptions>(&["kind"])?.kernels(options.get("kind").parse()?)?;
    let taps = generate(device, &filters[..1])?.download_async().await?;
    Ok(grid(&taps.index_axis(Axis(0), 0)))
}

/// A ready bank and its convolution, from options that may have the caller's `own` too.
pub fn bank_of(options: &Value, own: &[&str]) -> Outcome<(Bank, Options)> {
    let mut keywords = options.keywords(&[own, &["kind"]].concat())?;
    Ok((keywords.take::<BankOptions>()?.bank(options.get("kind").parse()?)?, keywords.read()?))
}

pub async fn bank(device: &Device, picture: Value, options: Value) -> Outcome {
    let (bank, settings) = bank_of(&options, &[])?;
    let responses = bank.apply_async(device, picture.grid()?.view(), settings).await?;
    let map = bank.orientation_map_async(device, responses.view()).await?;
    let colours = sheets::orientation_colours(map.slice(s![0, .., ..]), map.slice(s![1, .., ..]));
    // Gabor's energy has two filters for each response, and the first stands for both.
    let kernels = bank.kernels(device)?.download_async().await?;
    let step = (kernels.dim().0 / bank.outputs()) as isize;
    Ok(object([
        ("kernels", grid(&kernels.slice(s![..;step, .., ..]))),
        ("responses", grid(&responses)),
        ("orientation", grid(&map)),
        ("colours", grid(&colours.values().index_axis(Axis(0), 0))),
    ]))
}
