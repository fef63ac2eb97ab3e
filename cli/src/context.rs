//! What all commands share: the device, and where their words go.

use std::cell::OnceCell;
use std::fmt::Display;
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use clap::{Args, ValueEnum};
use cubelens::{Backend, Device, DeviceOptions};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};

#[derive(Clone, Copy, Default, ValueEnum)]
enum Choice {
    /// CUDA, else a hardware wgpu adapter, else the CPU
    #[default]
    Auto,
    Cuda,
    Wgpu,
    Cpu,
}

#[derive(Args)]
#[command(next_help_heading = "Options of every command")]
pub struct Common {
    /// Where to compute
    #[arg(long, global = true, value_enum, default_value_t, ignore_case = true)]
    backend: Choice,
    /// The device of that backend, as `devices` numbers them
    #[arg(long, global = true, value_name = "N")]
    device: Option<usize>,
    /// Print no progress and no summary, only warnings and errors
    #[arg(long, short, global = true)]
    quiet: bool,
    /// Print the results as one JSON object
    #[arg(long, global = true)]
    json: bool,
}

/// A command's results, for a person and for a program.
pub struct Report {
    /// What the command was asked to find out. It goes to stdout.
    answer: String,
    /// What it did. It goes to stderr, unless the command is quiet.
    summary: String,
    fields: Value,
}

impl Report {
    /// The report of a command whose result is what it prints.
    pub fn answer(answer: String, fields: Value) -> Self {
        Self { answer, summary: String::new(), fields }
    }

    /// The report of a command that wrote one array.
    pub fn wrote(output: &Path, shape: &[usize]) -> Self {
        let sides: Vec<_> = shape.iter().map(usize::to_string).collect();
        let size = if shape.is_empty() { "one value".into() } else { sides.join(" × ") };
        let output = output.to_string_lossy();
        Self::summary(
            format!("wrote {size} to {output}"),
            json!({ "output": output, "shape": shape }),
        )
    }

    /// The report of a command whose result is a file.
    pub fn summary(summary: String, fields: Value) -> Self {
        Self { answer: String::new(), summary, fields }
    }
}

pub struct Context {
    common: Common,
    device: OnceCell<Device>,
}

/// Unlike `eprintln!`, this survives a closed stderr.
pub fn to_stderr(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

impl Context {
    pub fn new(common: Common) -> Self {
        Self { common, device: OnceCell::new() }
    }

    /// The backend asked for by name, if any.
    pub fn backend(&self) -> Option<Backend> {
        match self.common.backend {
            Choice::Auto => None,
            Choice::Cuda => Some(Backend::Cuda),
            Choice::Wgpu => Some(Backend::Wgpu),
            Choice::Cpu => Some(Backend::Cpu),
        }
    }

    /// Opens the device at the first call, and says which it is.
    pub fn device(&self) -> Result<&Device> {
        self.local_device(0)
    }

    /// The same for one of several processes on a machine, which take its GPUs in turn.
    pub fn local_device(&self, rank: usize) -> Result<&Device> {
        if let Some(device) = self.device.get() {
            return Ok(device);
        }
        let gpus = |backend| {
            Device::list(backend)
                .map_or(0, |it| it.iter().filter(|it| it.is_hardware_gpu()).count())
        };
        let candidates = self.backend().map_or(vec![Backend::Cuda, Backend::Wgpu], |it| vec![it]);
        let turn = || candidates.into_iter().find_map(|backend| rank.checked_rem(gpus(backend)));
        let index = self.common.device.or_else(|| (rank > 0).then(turn)?);
        let mut options = DeviceOptions::default().index(index.unwrap_or(0));
        if let Some(backend) = self.backend() {
            options = options.backend(backend);
        }
        let device = Device::open(options)?;
        self.note(format_args!("using {}: {}", device.info().backend(), device.info().name()));
        Ok(self.device.get_or_init(|| device))
    }

    pub fn note(&self, line: impl Display) {
        if !self.common.quiet {
            to_stderr(line);
        }
    }

    pub fn warn(&self, line: impl Display) {
        to_stderr(format_args!("warning: {line}"));
    }

    /// A bar over `total` things called `unit`, drawn only on a terminal.
    pub fn progress(&self, total: usize, unit: &'static str) -> ProgressBar {
        if self.common.quiet {
            return ProgressBar::hidden();
        }
        let template = "{wide_bar} {pos}/{len} {msg}, {per_sec:.1}, {eta} left";
        ProgressBar::new(total as u64)
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_message(unit)
            .with_finish(ProgressFinish::AndClear)
    }

    pub fn print(&self, report: Report) -> Result<()> {
        if !report.summary.is_empty() {
            self.note(report.summary);
        }
        let text = if self.common.json {
            let (info, mut fields) = (self.device.get().map(Device::info), report.fields);
            fields["backend"] = json!(info.as_ref().map(|it| it.backend().to_string()));
            fields["device"] = json!(info.as_ref().map(|it| it.name()));
            fields.to_string()
        } else {
            report.answer
        };
        if text.is_empty() {
            return Ok(());
        }
        match writeln!(std::io::stdout(), "{}", text.trim_end()) {
            // A reader such as `head` has all that it wants.
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            outcome => Ok(outcome?),
        }
    }
}
