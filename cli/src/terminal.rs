//! Shows a job's warnings, notes and progress on stderr.

use std::fmt::Display;
use std::io::Write;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use clap::CommandFactory;
use cubelens::{Error, Observer, Warning};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::ending;

/// Text in which the codes that a terminal would obey are written out, as JSON does it, but for those that
/// are `kept`. Names of files, and whatever is read from a file, may hold any of them.
pub fn escaped(text: &str, kept: &[char]) -> String {
    let mut shown = String::with_capacity(text.len());
    for letter in text.chars() {
        let reverses = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if (letter.is_control() || reverses) && !kept.contains(&letter) {
            shown += &format!("\\u{:04x}", u32::from(letter));
        } else {
            shown.push(letter);
        }
    }
    shown
}

/// Prints one line. Unlike `eprintln!`, this survives a closed stderr.
pub fn to_stderr(line: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", escaped(&line.to_string(), &[]));
}

/// A message of the library, with its options as flags.
pub fn with_flags(message: &str) -> String {
    let root = crate::Arguments::command();
    cubelens::spell_options(message, |name| {
        let mut flags =
            root.get_subcommands().chain([&root]).flat_map(|command| command.get_arguments());
        flags.any(|flag| flag.get_long() == Some(name)).then(|| format!("--{name}"))
    })
}

/// An error of the library, likewise.
pub fn describe(error: &Error) -> String {
    with_flags(&match error {
        Error::Option { name, problem, .. } => format!("--{name}: {problem}"),
        Error::Warning(warning) => format!("{warning} ({}, with --strict)", warning.kind),
        other => other.to_string(),
    })
}

#[derive(Clone)]
pub struct Terminal {
    is_quiet: bool,
    bar: Arc<Mutex<Option<ProgressBar>>>,
}

impl Terminal {
    pub fn new(is_quiet: bool) -> Self {
        Self { is_quiet, bar: Arc::default() }
    }

    fn bar(&self) -> MutexGuard<'_, Option<ProgressBar>> {
        self.bar.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes the progress bar away.
    pub fn clear(&self) {
        *self.bar() = None;
    }

    fn say(&self, line: impl Display) {
        match &*self.bar() {
            Some(bar) => bar.suspend(|| to_stderr(line)),
            None => to_stderr(line),
        }
    }
}

impl Observer for Terminal {
    fn warning(&self, warning: &Warning) {
        self.say(format_args!("warning: {}", with_flags(&warning.message)));
    }

    fn note(&self, text: &str) {
        if !self.is_quiet {
            self.say(text);
        }
    }

    fn progress(&self, unit: &'static str, done: usize, total: usize) -> ControlFlow<()> {
        // Slices that are under way are worth the wait, since a folder can be resumed.
        if unit == "slices" {
            ending::defer();
        }
        if !self.is_quiet {
            let mut bar = self.bar();
            bar.take_if(|bar| bar.message() != unit || done == 0);
            bar.get_or_insert_with(|| new_bar(unit, total)).set_position(done as u64);
        }
        if ending::is_pending() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// It is drawn only on a terminal.
fn new_bar(unit: &'static str, total: usize) -> ProgressBar {
    let template = "{wide_bar} {pos}/{len} {msg}, {per_sec:.1}, {eta} left";
    ProgressBar::new(total as u64)
        .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
        .with_message(unit)
        .with_finish(ProgressFinish::AndClear)
}
