//! Adds a file of settings to the command line, which wins where both have a flag.

use std::path::Path;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use cubelens::Keywords;
use cubelens::tomography::read_config;

/// The keys of a file, but for those that the command line has or rules out.
pub fn read(path: &Path, command: &Command, matches: &ArgMatches) -> Result<Keywords> {
    let mut keywords = Keywords::from_iter(read_config(path)?);
    let flags = || command.get_arguments().filter(|flag| flag.get_long().is_some());
    for given in flags().filter(|flag| {
        matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine)
    }) {
        let excludes = |a, b| command.get_arg_conflicts_with(a).contains(&b);
        for flag in
            flags().filter(|&flag| flag == given || excludes(flag, given) || excludes(given, flag))
        {
            let name = flag.get_long().unwrap_or_default();
            keywords.remove(name.strip_prefix("no-").unwrap_or(name));
        }
    }
    Ok(keywords)
}
