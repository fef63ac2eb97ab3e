//! The `cubelens` command, for its own program and for the Python package. It makes no promise of
//! stability, and brings its own allocator.

mod commands;
mod config;
mod ending;
mod report;
mod server;
mod terminal;

use std::ffi::OsString;

use anyhow::Context;
use clap::{Args, CommandFactory, FromArgMatches, Parser};
use cubelens::{Job, JobOptions};
use serde::{Deserialize, Serialize};

use commands::Command;
use terminal::{Terminal, escaped, to_stderr, with_flags};

const COMMON: &str = "Options of every command";

/// Fast imaging kernels on CUDA, wgpu and the CPU.
#[derive(Parser)]
#[command(name = "cubelens", version, after_help = "Start with: cubelens demo")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = COMMON)]
    job: JobOptions,
    #[command(flatten)]
    printing: Printing,
}

#[derive(Args, Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Printing {
    /// Print no progress and no summary, only warnings and errors
    #[arg(long, short, global = true, help_heading = COMMON)]
    quiet: bool,
    /// Print the results as one JSON object
    #[arg(long, global = true, help_heading = COMMON)]
    json: bool,
}

/// Runs a command line, which begins with the program's name, and gives its exit status. It takes over
/// the process: its signals, its panics, and its end where memory runs out.
pub fn main(words: Vec<OsString>) -> u8 {
    match ending::prepare().map_err(Into::into).and_then(|()| run(&words)) {
        Ok(()) => 0,
        Err(error) => {
            to_stderr(format_args!("error: {}", describe(&error)));
            if ending::is_pending() { ending::INTERRUPTED } else { 1 }
        }
    }
}

fn run(words: &[OsString]) -> anyhow::Result<()> {
    let mut root = Arguments::command();
    let matches = root.try_get_matches_from_mut(words).unwrap_or_else(|error| {
        // The parser would repeat such a word as it is.
        let has_codes = |word: &OsString| {
            let word = word.to_string_lossy();
            escaped(&word, &[]) != word
        };
        if error.use_stderr() && words.iter().any(has_codes) {
            error.to_string().lines().for_each(to_stderr);
            std::process::exit(error.exit_code());
        }
        error.exit()
    });
    let Arguments { mut command, mut job, mut printing } = Arguments::from_arg_matches(&matches)?;
    let settings = command.config();
    if let (Some(path), Some((name, given))) = (&settings, matches.subcommand()) {
        let mut keywords =
            config::read(path, root.find_subcommand(name).expect("it has matched"), given)?;
        let take = || -> cubelens::Result<_> {
            command.take(&mut keywords)?;
            let common = (keywords.take_onto(job)?, keywords.take_onto(printing)?);
            keywords.finish().map(|()| common)
        };
        (job, printing) = take().with_context(|| path.display().to_string())?;
    }
    let terminal = Terminal::new(printing.quiet);
    let job = Job::new(job).with_observer(terminal.clone()).protecting(settings);
    let report = command.run(&job);
    terminal.clear();
    report?.print(&job, printing.json)
}

/// The library's messages are complete, so their sources are left out.
fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for cause in error.chain() {
        parts.push(cause.downcast_ref().map_or_else(|| cause.to_string(), terminal::describe));
        if cause.is::<cubelens::Error>() || cause.is::<cubelens::io::Error>() {
            break;
        }
    }
    with_flags(&parts.join(": "))
}

#[cfg(test)]
mod manual;
