//! What a command says when it is done.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::Result;
use cubelens::{Device, Job, Warning};
use serde::Serialize;
use serde_json::{Value, json};

use crate::terminal::with_flags;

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

    /// The library's report of a file, with its path.
    pub fn of_output(summary: String, output: &Path, report: &impl Serialize) -> Self {
        let mut fields = json!(report);
        fields["output"] = json!(output.to_string_lossy());
        Self::summary(summary, fields)
    }

    /// The report of a command whose result is a file.
    pub fn summary(summary: String, fields: Value) -> Self {
        Self { answer: String::new(), summary, fields }
    }

    pub fn print(self, job: &Job, as_json: bool) -> Result<()> {
        let Self { answer, summary, mut fields } = self;
        if !summary.is_empty() {
            job.note(summary);
        }
        let text = if as_json {
            let info = job.opened_device().map(Device::info);
            let spell = |warning: Warning| Warning::new(warning.kind, with_flags(&warning.message));
            fields["backend"] = json!(info.as_ref().map(|info| info.backend()));
            fields["device"] = json!(info.as_ref().map(|info| info.name()));
            fields["warnings"] = json!(Vec::from_iter(job.warnings().into_iter().map(spell)));
            fields.to_string()
        } else {
            answer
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
