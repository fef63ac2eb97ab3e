//! `cubelens completions`

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;
use serde_json::json;

use crate::context::Report;

#[derive(Args)]
#[command(after_help = "Examples:
  source <(cubelens completions bash)
  cubelens completions fish > ~/.config/fish/completions/cubelens.fish")]
pub struct Arguments {
    /// The shell that is to read it
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(Arguments { shell }: Arguments) -> Result<Report> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut crate::Arguments::command(), "cubelens", &mut script);
    let script = String::from_utf8(script)?;
    Ok(Report::answer(script.clone(), json!({ "script": script })))
}
