//! `cubelens bench`: each case checks its result, and only then is timed.

mod recon;
mod transfer;

use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail};
use clap::Args;
use cubelens::tomography::Method;
use cubelens::{Device, Error};
use serde_json::json;

use crate::context::{Context, Report};

/// A name, what its time is the time of, and how to measure that in milliseconds.
type Case = (&'static str, &'static str, fn(&Device) -> Result<f64>);

const CASES: &[Case] = &[
    ("recon-2048", "a 2048² slice from 2048 angles", |it| recon::time(it, 2048, Method::Gridding)),
    ("recon-1024", "a 1024² slice from 1024 angles", |it| recon::time(it, 1024, Method::Gridding)),
    ("recon-sinc-2048", "a 2048² slice by the sinc method", |it| {
        recon::time(it, 2048, Method::Sinc)
    }),
    ("upload", "100 MB from the host", transfer::upload),
    ("download", "100 MB to the host", transfer::download),
];

#[derive(Args)]
#[command(after_help = "Example: cubelens bench recon --backend cuda")]
pub struct Arguments {
    /// Run only these cases; `recon` stands for all that begin with `recon-`
    names: Vec<String>,
}

pub fn run(Arguments { names }: Arguments, context: &Context) -> Result<Report> {
    let selects =
        |name: &str, case: &Case| case.0 == name || case.0.starts_with(&format!("{name}-"));
    if let Some(name) = names.iter().find(|name| !CASES.iter().any(|case| selects(name, case))) {
        let known: Vec<_> = CASES.iter().map(|case| case.0).collect();
        bail!("there is no case {name}; the cases are {}", known.join(", "));
    }
    let is_chosen = |case: &&Case| names.is_empty() || names.iter().any(|name| selects(name, case));
    let chosen: Vec<&Case> = CASES.iter().filter(is_chosen).collect();

    let device = context.device()?;
    let (mut lines, mut cases) = (Vec::new(), Vec::new());
    for (name, what, measure) in
        context.progress(chosen.len(), "cases").wrap_iter(chosen.into_iter())
    {
        match measure(device) {
            Ok(milliseconds) => {
                lines.push(format!("{name:20} {milliseconds:10.4} ms  {what}"));
                cases.push(json!({ "name": name, "milliseconds": milliseconds }));
            }
            Err(error) if matches!(error.downcast_ref(), Some(Error::Limit(_))) => {
                lines.push(format!("{name:20} skipped: {error}"));
                cases.push(json!({ "name": name, "skipped": error.to_string() }));
            }
            Err(error) => return Err(error).context(*name),
        }
    }
    Ok(Report::answer(lines.join("\n"), json!({ "cases": cases })))
}

/// The median wall time of one `run` in milliseconds, over synchronised batches of about 20 ms.
fn median(device: &Device, mut run: impl FnMut() -> cubelens::Result<()>) -> Result<f64> {
    let mut batch = |runs: u32| -> Result<Duration> {
        let start = Instant::now();
        (0..runs).try_for_each(|_| run())?;
        device.sync()?;
        Ok(start.elapsed() / runs)
    };
    device.sync()?;
    let once = batch(1)?.as_secs_f64();
    let (runs, batches) = ((0.02 / once).clamp(1.0, 200.0) as u32, if once < 0.2 { 15 } else { 3 });
    let mut times = (0..batches).map(|_| batch(runs)).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(1e3 * times[batches / 2].as_secs_f64())
}
