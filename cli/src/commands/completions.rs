//! `cubelens completions`

use anyhow::Result;
use clap::{Arg, Args, CommandFactory, ValueHint};
use clap_complete::Shell;
use serde_json::json;

use crate::report::Report;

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
    // Only with this hint does bash go into folders, and quote names.
    let hint = |flag: Arg| {
        let names = flag.get_value_names().unwrap_or_default();
        let is_path = names.iter().any(|name| name.contains("FILE") || name.contains("DIR"));
        if is_path { flag.value_hint(ValueHint::FilePath) } else { flag }
    };
    let mut command = crate::Arguments::command().mut_subcommands(|command| command.mut_args(hint));
    clap_complete::generate(shell, &mut command, "cubelens", &mut script);
    let script = String::from_utf8(script)?;
    Ok(Report::answer(script.clone(), json!({ "script": script })))
}
