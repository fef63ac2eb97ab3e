//! The calls on kernels and banks.

use cubelens::Device;
use cubelens::filter::{
    Bank, GABOR_SIGMA, HMAX_DIV, HMAX_GAMMA, Kernel, Normalize, Options, generate,
};
use cubelens::io::Picture;
use ndarray::{Axis, Ix2, s};

use crate::values::{Outcome, Value, grid, object};

#[derive(Clone, Copy)]
enum Kind {
    Gabor,
    Dog,
    Hmax,
}

const KINDS: [(&str, Kind); 3] = [("gabor", Kind::Gabor), ("dog", Kind::Dog), ("hmax", Kind::Hmax)];
const SCALINGS: [(&str, Normalize); 4] = [
    ("none", Normalize::None),
    ("sum", Normalize::Sum),
    ("zero-mean", Normalize::ZeroMean),
    ("unit", Normalize::Unit),
];

pub async fn kernel(device: &Device, options: Value) -> Outcome {
    let number =
        |key, default| options.optional(key, Value::number).map(|it| it.unwrap_or(default));
    let kernel = match options.get("kind").choice(&KINDS)? {
        Kind::Gabor => {
            let period = options.get("period").number()?;
            let sigma = number("sigma", GABOR_SIGMA * period)?;
            Kernel::gabor(sigma, number("sigmaMinor", sigma)?, period, number("phase", 0.0)?)
        }
        Kind::Dog => Kernel::dog(options.get("sigma").number()?),
        Kind::Hmax => Kernel::hmax(
            options.get("size").count()?,
            number("gamma", HMAX_GAMMA)?,
            number("div", HMAX_DIV)?,
        ),
    };
    let scaling =
        options.optional("normalize", |it| it.choice(&SCALINGS))?.unwrap_or(Normalize::None);
    let taps = generate(device, &[kernel.theta(number("theta", 0.0)?).normalize(scaling)])?
        .download_async()
        .await?;
    Ok(grid(&taps.index_axis(Axis(0), 0)))
}

pub async fn convolve(device: &Device, picture: Value, kernel: Value, options: Value) -> Outcome {
    let bank = Bank::from_kernels(kernel.grid::<Ix2>()?.insert_axis(Axis(0)))?;
    let responses = bank
        .apply_async(device, picture.grid()?.view(), Options::default().border(options.border()?))
        .await?;
    Ok(grid(&responses.index_axis(Axis(0), 0)))
}

pub async fn bank(device: &Device, picture: Value, options: Value) -> Outcome {
    let (scales, orientations) = (options.get("scales"), options.get("orientations").count()?);
    let bank = match options.get("kind").choice(&KINDS)? {
        Kind::Gabor => Bank::gabor(&scales.list(Value::number)?, orientations),
        Kind::Dog => Bank::dog(&scales.list(Value::number)?, orientations),
        Kind::Hmax => Bank::hmax(&scales.list(Value::count)?, orientations),
    }?;
    let responses = bank.apply_async(device, picture.grid()?.view(), Options::default()).await?;
    let map = bank.orientation_map_async(device, responses.view()).await?;
    let colours = Picture::orientation_colours(map.slice(s![0, .., ..]), map.slice(s![1, .., ..]));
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
