//! `cubelens bench`: each case checks its result, and only then is timed.

mod bank;
mod beam;
mod blur;
mod drift;
mod fourier;
mod matching;
mod rays;
mod recon;
mod sift;
mod transfer;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use clap::Args;
use cubelens::Job;
use cubelens::separable::Method::{Auto, Direct, Fft};
use cubelens::tomography::Method;
use cubelens::{Device, Error};
use serde_json::json;

use crate::report::Report;

/// A name, what its time is the time of, and how to measure that in milliseconds.
type Case = (&'static str, &'static str, fn(&Device, Photo) -> Result<f64>);

/// What `--picture` names.
type Photo<'a> = Option<&'a ndarray::Array2<u8>>;

const CASES: &[Case] = &[
    ("recon-2048", "a 2048² slice from 2048 angles", |device, _| {
        recon::time(device, 2048, Method::Gridding)
    }),
    ("recon-1024", "a 1024² slice from 1024 angles", |device, _| {
        recon::time(device, 1024, Method::Gridding)
    }),
    ("recon-sinc-2048", "a 2048² slice by the sinc method", |device, _| {
        recon::time(device, 2048, Method::Sinc)
    }),
    ("project-2048", "such a slice, projected and back-projected", |device, _| {
        recon::project(device, 2048)
    }),
    ("tv-2048", "20 iterations of TV on such a slice", |device, _| {
        recon::time(device, 2048, Method::Tv)
    }),
    ("fdk-1024", "1024³ from 1024 views of a cone beam", |device, _| {
        beam::time(device, 1024, true)
    }),
    ("fdk-256", "256³ from 256 such views", |device, _| beam::time(device, 256, true)),
    ("lamino-1024", "1024³ from 1024 views of laminography at 20°", |device, _| {
        beam::time(device, 1024, false)
    }),
    (
        "cone-pair-512",
        "512³, projected and back-projected on a circle of 512 views",
        |device, _| rays::pair(device, 512, false),
    ),
    ("vectors-pair-512", "likewise, with every view askew", |device, _| {
        rays::pair(device, 512, true)
    }),
    ("helix-512", "512³ from 512 views over two turns of a helix", |device, _| {
        rays::helix(device, 512)
    }),
    ("tv-cone-512", "20 iterations of TV on 512³ from 90 views", |device, _| {
        rays::tv(device, 512)
    }),
    ("fft-256", "2²⁶ points in rows of 256", |device, _| fourier::rows(device, 256)),
    ("fft-1000", "2²⁶ points in rows of 1000", |device, _| fourier::rows(device, 1000)),
    ("fft-4096", "2²⁶ points in rows of 4096", |device, _| fourier::rows(device, 4096)),
    ("fft-8192", "2²⁶ points in rows of 8192", |device, _| fourier::rows(device, 8192)),
    ("fft-1021", "2²⁶ points in rows of 1021", |device, _| fourier::rows(device, 1021)),
    ("fft-long", "64 rows of 2²⁰", |device, _| fourier::rows(device, 1 << 20)),
    ("fft-2048x2048", "16 pictures", |device, _| fourier::transform(device, [16, 2048, 2048], 2)),
    ("fft-1080x1920", "16 pictures", |device, _| fourier::transform(device, [16, 1080, 1920], 2)),
    ("complex-mul", "2²⁶ products", |device, _| fourier::multiply(device)),
    ("periodic-blur", "3 × 4096² with a general gain", |device, _| blur::periodic(device)),
    ("gaussian-2", "4096² at σ = 2", |device, _| blur::gaussian(device, 2.0, Auto)),
    ("gaussian-8", "4096² at σ = 8", |device, _| blur::gaussian(device, 8.0, Auto)),
    ("gaussian-16-direct", "4096² at σ = 16, summed", |device, _| {
        blur::gaussian(device, 16.0, Direct)
    }),
    ("gaussian-16-fft", "4096² at σ = 16, by FFT", |device, _| blur::gaussian(device, 16.0, Fft)),
    ("drift-2048", "a page of 2048², registered and moved", |device, _| drift::time(device)),
    ("bank-11", "32 filters of 11 × 11 on 2048²", |device, _| bank::time(device, 11, Auto)),
    ("bank-31", "32 filters of 31 × 31 on 2048²", |device, _| bank::time(device, 31, Auto)),
    ("bank-9-direct", "32 filters of 9 × 9, summed", |device, _| bank::time(device, 9, Direct)),
    ("bank-9-fft", "32 filters of 9 × 9, by FFT", |device, _| bank::time(device, 9, Fft)),
    ("bank-19", "32 filters of 19 × 19 on 2048²", |device, _| bank::time(device, 19, Auto)),
    ("sift", "a picture's features, from host to host", sift::time),
    ("neighbours", "the two nearest of 8192 descriptors for each of 8192", |device, _| {
        matching::time(device)
    }),
    ("upload", "100 MB from the host", |device, _| transfer::upload(device)),
    ("download", "100 MB to the host", |device, _| transfer::download(device)),
];

#[derive(Args)]
#[command(after_help = "Example: cubelens bench recon --backend cuda")]
pub struct Arguments {
    /// Run only these cases; `recon` stands for all that begin with `recon-`
    names: Vec<String>,
    /// An 8-bit picture for `sift`, instead of generated spots
    #[arg(long, value_name = "FILE")]
    picture: Option<PathBuf>,
}

pub fn run(Arguments { names, picture }: Arguments, job: &Job) -> Result<Report> {
    let selects =
        |name: &str, case: &Case| case.0 == name || case.0.starts_with(&format!("{name}-"));
    if let Some(name) = names.iter().find(|name| !CASES.iter().any(|case| selects(name, case))) {
        let known: Vec<_> = CASES.iter().map(|case| case.0).collect();
        bail!("there is no case {name}; the cases are {}", known.join(", "));
    }
    let is_chosen = |case: &&Case| names.is_empty() || names.iter().any(|name| selects(name, case));
    let chosen: Vec<&Case> = CASES.iter().filter(is_chosen).collect();

    let picture = picture
        .map(cubelens::io::Photo::open)
        .transpose()?
        .map(|photo| photo.into_grey().mapv(|value| value.round() as u8));
    let device = job.device()?;
    let mut lines = Vec::new();
    let mut cases = Vec::new();
    for (done, (name, what, measure)) in chosen.iter().enumerate() {
        job.progress("cases", done, chosen.len())?;
        match measure(device, picture.as_ref()) {
            Ok(milliseconds) => {
                lines.push(format!("{name:20} {milliseconds:10.4} ms  {what}"));
                cases.push(json!({ "name": name, "milliseconds": milliseconds }));
            }
            Err(error) if matches!(error.downcast_ref(), Some(Error::Limit(_))) => {
                lines.push(format!("{name:20} skipped: {error}"));
                cases.push(json!({ "name": name, "too_large": error.to_string() }));
            }
            Err(error) => return Err(error).context(*name),
        }
    }
    Ok(Report::answer(lines.join("\n"), json!({ "cases": cases })))
}

/// The same value from −½ to ½ for an index each time, with no pattern that could hide an error.
fn noise(index: usize) -> f32 {
    let mixed = (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f32 / (1 << 24) as f32
        - 0.5
}

/// Places spread over an array, its first and last among them, at which to check a result.
fn probes(shape: [usize; 3], count: usize) -> impl Iterator<Item = [usize; 3]> {
    let place = move |probe: usize| {
        std::array::from_fn(|axis| {
            ((noise(3 * probe + axis + 1) + 0.5) * shape[axis] as f32) as usize % shape[axis]
        })
    };
    [[0; 3], shape.map(|len| len - 1)].into_iter().chain((2..count).map(place))
}

/// The sample that the default border repeats at a position less than `len` outside.
fn reflect(position: isize, len: usize) -> usize {
    position.max(-1 - position).min(2 * len as isize - 1 - position) as usize
}

/// The median wall time of one `run` in milliseconds, over synchronised batches of about 20 ms.
fn median(device: &Device, mut run: impl FnMut() -> cubelens::Result<()>) -> Result<f64> {
    let mut batch = |runs: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..runs).try_for_each(|_| run())?;
        device.sync()?;
        Ok(start.elapsed() / runs)
    };
    // A GPU that has been idle takes a while to raise its clocks.
    let warming = Instant::now();
    let mut once = 0.0;
    while warming.elapsed() < Duration::from_millis(200) {
        once = batch(1)?.as_secs_f64();
    }
    let runs = (0.02 / once).clamp(1.0, 200.0) as u32;
    let batches = if once < 0.2 { 15 } else { 3 };
    let mut times = (0..batches).map(|_| batch(runs)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(1e3 * times[batches / 2].as_secs_f64())
}
