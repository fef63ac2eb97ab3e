//! The `cubelens` command.

mod commands;
mod context;
mod extraction;
mod interrupt;
mod pictures;
mod scans;
mod values;

use std::process::ExitCode;

use clap::Parser;

use commands::Command;
use context::{Common, Context};

/// Fast imaging kernels on CUDA, wgpu and the CPU.
#[derive(Parser)]
#[command(name = "cubelens", version, after_help = "Start with: cubelens demo")]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

fn main() -> ExitCode {
    let Arguments { command, common } = Arguments::parse();
    let context = Context::new(common);
    match command.run(&context).and_then(|report| context.print(report)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            context::to_stderr(format_args!("error: {}", describe(&error)));
            if interrupt::is_pending() { interrupt::EXIT_CODE.into() } else { ExitCode::FAILURE }
        }
    }
}

/// The library names an option as its flag is spelled, less the dashes.
fn describe(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(cubelens::Error::Option { name, problem, .. }) => format!("--{name}: {problem}"),
        _ => format!("{error:#}"),
    }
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
            for line in help.lines().filter_map(|it| it.get(it.find("cubelens")?..)) {
                let words = line.split([')', '>']).take(1).flat_map(str::split_whitespace);
                assert!(Arguments::try_parse_from(words).is_ok(), "{line}");
            }
        }
    }
}
