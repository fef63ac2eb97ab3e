//! What a command says when it is done.

use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Result, anyhow};
use cubelens::{Device, Job, Outcome, Warning};
use serde::Serialize;
use serde_json::{Value, json};

use crate::terminal::{self, escaped, with_flags};

/// A command's results, for a person and for a program.
pub struct Report {
    /// What the command was asked to find out. It goes to stdout.
    answer: String,
    /// What it did. It goes to stderr, unless the command is quiet.
    summary: String,
    fields: Value,
    /// What it goes on to do once it has printed.
    sequel: Box<dyn FnOnce() -> Result<()>>,
}

impl Report {
    /// The report of a command whose result is what it prints.
    pub fn answer(answer: String, fields: Value) -> Self {
        Self { answer, summary: String::new(), fields, sequel: Box::new(|| Ok(())) }
    }

    /// The same, with work or a failure that comes after the printing.
    pub fn followed_by(self, sequel: impl FnOnce() -> Result<()> + 'static) -> Self {
        Self { sequel: Box::new(sequel), ..self }
    }

    /// The report of a command that wrote one array.
    pub fn wrote(output: &Path, shape: &[usize]) -> Self {
        let size = sides(shape);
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
        Self { summary, ..Self::answer(String::new(), fields) }
    }

    /// The report of a batch of things called `noun`: a table, and in JSON a list under that name.
    /// `describe` gives a result's keys, and its cells under `headings`.
    pub fn of_batch<T>(
        job: &Job,
        noun: &str,
        outcomes: &[Outcome<T>],
        headings: &[&str],
        describe: impl Fn(&T) -> (Value, Vec<String>),
    ) -> Self {
        let mut table = vec![Vec::from_iter(
            [&["input"], headings, &["seconds", "warnings"]].concat().into_iter().map(String::from),
        )];
        let mut entries = Vec::new();
        for outcome in outcomes {
            let input = outcome.input.to_string_lossy();
            let mut kinds =
                Vec::from_iter(outcome.warnings.iter().map(|warning| warning.kind.to_string()));
            kinds.dedup();
            let (mut entry, cells) = match &outcome.result {
                Ok(result) => describe(result),
                Err(error) => {
                    let message = terminal::describe(error);
                    kinds = vec![format!("failed: {message}")];
                    (json!({ "error": message }), vec!["-".into(); headings.len()])
                }
            };
            entry["input"] = json!(input);
            entry["output"] = json!(outcome.output.to_string_lossy());
            entry["seconds"] = json!(outcome.seconds);
            add_common_keys(&mut entry, job, outcome.warnings.clone());
            entries.push(entry);
            let remarks = if kinds.is_empty() { "none".into() } else { kinds.join(", ") };
            table.push(
                [vec![input.into()], cells, vec![format!("{:.1}", outcome.seconds), remarks]]
                    .concat(),
            );
        }
        let failures = outcomes.iter().filter(|outcome| outcome.result.is_err()).count();
        let failure =
            (failures > 0).then(|| format!("{failures} of the {} {noun} failed", outcomes.len()));
        Self::answer(aligned(&table), json!({ noun: entries }))
            .followed_by(|| failure.map_or(Ok(()), |message| Err(anyhow!(message))))
    }

    pub fn print(self, job: &Job, as_json: bool) -> Result<()> {
        let Self { answer, summary, mut fields, sequel } = self;
        if !summary.is_empty() {
            job.note(summary);
        }
        let text = if as_json {
            add_common_keys(&mut fields, job, job.warnings());
            fields.to_string()
        } else {
            answer
        };
        let text = escaped(&text, &['\n', '\t']);
        match (!text.is_empty()).then(|| writeln!(std::io::stdout(), "{}", text.trim_end())) {
            // A reader such as `head` has all that it wants.
            Some(Err(error)) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
            _ => sequel(),
        }
    }
}

/// A shape, for a person.
pub fn sides(shape: &[usize]) -> String {
    let lens = Vec::from_iter(shape.iter().map(usize::to_string));
    if lens.is_empty() { "one value".into() } else { lens.join(" × ") }
}

fn add_common_keys(fields: &mut Value, job: &Job, warnings: Vec<Warning>) {
    let info = job.opened_device().map(Device::info);
    let spell = |warning: Warning| Warning::new(warning.kind, with_flags(&warning.message));
    fields["backend"] = json!(info.as_ref().map(|info| info.backend()));
    fields["device"] = json!(info.as_ref().map(|info| info.name()));
    fields["warnings"] = json!(Vec::from_iter(warnings.into_iter().map(spell)));
}

/// Rows of equally many cells, in columns.
pub fn aligned(table: &[Vec<String>]) -> String {
    let escape = |row: &Vec<String>| Vec::from_iter(row.iter().map(|cell| escaped(cell, &[])));
    let table = Vec::from_iter(table.iter().map(escape));
    let width =
        |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths = Vec::from_iter((0..table[0].len()).map(width));
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  "));
        cells.collect::<String>().trim_end().to_owned()
    };
    Vec::from_iter(table.iter().map(line)).join("\n")
}
