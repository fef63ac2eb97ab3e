//! The `cubelens` command, for its own program and for the Python package. It makes no promise of
//! stability, and brings its own allocator.

mod commands;
mod ending;
mod line;
mod report;
mod terminal;

use std::ffi::{OsStr, OsString};

use clap::Parser;
use cubelens::{Job, JobOptions};

use commands::Command;
use line::Line;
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
    match ending::prepare().map_err(Into::into).and_then(|()| run(Line::new(words)?)) {
        Ok(()) => 0,
        Err(error) => {
            to_stderr(format_args!("error: {}", describe(&error)));
            if ending::is_pending() { ending::INTERRUPTED } else { 1 }
        }
    }
}

fn run(line: Line) -> anyhow::Result<()> {
    let Arguments { command, job, quiet, json } = Arguments::try_parse_from(&line.words)
        .unwrap_or_else(|error| {
            if let Some((path, flags)) = &line.settings {
                let flags = flags.join(OsStr::new(" "));
                to_stderr(format_args!("{} gives {}", path.display(), flags.display()));
            }
            // The parser would repeat such a word as it is.
            let has_codes = |word: &OsString| {
                let word = word.to_string_lossy();
                escaped(&word, &[]) != word
            };
            if error.use_stderr() && line.words.iter().any(has_codes) {
                error.to_string().lines().for_each(to_stderr);
                std::process::exit(error.exit_code());
            }
            error.exit()
        });
    let terminal = Terminal::new(quiet);
    let settings = line.settings.iter().map(|(path, _)| path);
    let job = Job::new(job).with_observer(terminal.clone()).protecting(settings);
    let report = command.run(&job, &line);
    terminal.clear();
    report?.print(&job, json)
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
mod tests {
    use clap::{CommandFactory, Parser};

    use super::Arguments;

    #[test]
    fn every_command_has_examples_of_itself_that_parse() {
        for command in Arguments::command().get_subcommands() {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("cubelens {}", command.get_name())), "{command}");
            for line in help.lines().filter_map(|line| line.get(line.find("cubelens")?..)) {
                let words = line.split([')', '>']).take(1).flat_map(str::split_whitespace);
                assert!(Arguments::try_parse_from(words).is_ok(), "{line}");
            }
        }
    }
}
