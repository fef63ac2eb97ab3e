//! The calls on kernels and banks.

use cubelens::Device;
use cubelens::filter::{Bank, Kernel, Normalize, Options, generate};
use cubelens_io::sheets;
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
type Setter = fn(Kernel, f64) -> Kernel;
const SETTERS: [(&str, Setter); 6] = [
    ("sigma", Kernel::sigma),
    ("sigmaMinor", Kernel::sigma_minor),
    ("phase", Kernel::phase),
    ("gamma", Kernel::gamma),
    ("div", Kernel::div),
    ("theta", Kernel::theta),
];

pub async fn kernel(device: &Device, options: Value) -> Outcome {
    let mut kernel = match options.get("kind").choice(&KINDS)? {
        Kind::Gabor => Kernel::gabor(options.get("period").number()?),
        Kind::Dog => Kernel::dog(options.get("sigma").number()?),
        Kind::Hmax => Kernel::hmax(options.get("size").count()?),
    };
    for (key, set) in SETTERS {
        kernel = options.optional(key, Value::number)?.into_iter().fold(kernel, set);
    }
    let scaling =
        options.optional("normalize", |it| it.choice(&SCALINGS))?.unwrap_or(Normalize::None);
    let taps = generate(device, &[kernel.normalize(scaling)])?.download_async().await?;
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
