//! The command line as words, to which a file of settings or a trial adds flags.

use std::ffi::OsString;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory};
use toml::Value;

use crate::Arguments;

/// The command that takes a file of settings.
const RECON: &str = "recon";
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Line {
    pub words: Vec<OsString>,
    /// The file of settings, and the flags that it has added.
    pub settings: Option<(PathBuf, Vec<String>)>,
}

/// A flag's name as people type it.
pub fn flag_name(key: &str) -> String {
    key.trim().trim_start_matches('-').to_lowercase().replace('_', "-")
}

/// A value as it would follow its flag.
fn text_of(flag: &Arg, value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Integer(number) => Some(number.to_string()),
        Value::Float(number) => Some(number.to_string()),
        Value::Array(parts) => {
            let is_range = flag
                .get_value_names()?
                .iter()
                .any(|name| name.contains("..") || name.contains("RANGE"));
            let parts: Vec<_> =
                parts.iter().map(|part| text_of(flag, part)).collect::<Option<_>>()?;
            Some(parts.join(if is_range { ".." } else { "," }))
        }
        _ => None,
    }
}

/// The words that a key's value stands for.
fn words_of(flag: &Arg, name: &str, value: &Value) -> Option<Vec<String>> {
    let may_stand_alone = flag.get_num_args().is_some_and(|count| count.min_values() == 0);
    let word = |value| Some(format!("--{name}={}", text_of(flag, value)?));
    match (value, flag.get_action()) {
        (Value::Boolean(is_set), _) => {
            may_stand_alone.then(|| Vec::from_iter(is_set.then(|| format!("--{name}"))))
        }
        (_, ArgAction::SetTrue) => None,
        (Value::Array(values), ArgAction::Append) => values.iter().map(word).collect(),
        _ => Some(vec![word(value)?]),
    }
}

/// The flags of a file, but for those that the command line has or rules out.
fn read_settings(path: &Path, command: &Command, matches: &ArgMatches) -> Result<Vec<String>> {
    let mut text = String::new();
    std::fs::File::open(path)?.take(MAX_SETTINGS_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_SETTINGS_BYTES, "it is past the limit of 1 MiB for settings");
    let is_given =
        |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let mut words = Vec::new();
    for (key, value) in text.parse::<toml::Table>()? {
        ensure!(
            !value.is_table(),
            "[{key}] is a table; write the flags as plain keys, with no heading"
        );
        let name = flag_name(&key);
        let is_named = |flag: &&Arg| {
            flag.get_long() == Some(&name) && !["config", "help"].contains(&&name[..])
        };
        let Some(flag) = command.get_arguments().find(is_named) else {
            bail!("the key {key} is no flag of {RECON}; `cubelens {RECON} --help` lists them");
        };
        let own = words_of(flag, &name, &value).with_context(|| match flag.get_action() {
            ArgAction::SetTrue => format!("{key} takes true or false"),
            _ => format!("{key} takes no {}", value.type_str()),
        })?;
        let excludes = |a: &Arg, b: &Arg| command.get_arg_conflicts_with(a).contains(&b);
        let overrules =
            |other: &Arg| other == flag || excludes(flag, other) || excludes(other, flag);
        if !command.get_arguments().any(|other| is_given(other) && overrules(other)) {
            words.extend(own);
        }
    }
    Ok(words)
}

impl Line {
    /// These words, with the flags of any file that `--config` names.
    pub fn new(words: Vec<OsString>) -> Result<Self> {
        let mut line = Self { words, settings: None };
        if !line.words.iter().any(|word| word.as_encoded_bytes().starts_with(b"--config")) {
            return Ok(line);
        }
        // The file may have a flag that is required.
        let mut root = Arguments::command()
            .mut_subcommand(RECON, |recon| recon.mut_args(|flag| flag.required(false)));
        let Ok(matches) = root.try_get_matches_from_mut(&line.words) else { return Ok(line) };
        let Some(given) = matches.subcommand_matches(RECON) else { return Ok(line) };
        let Some(path) = given.get_one::<PathBuf>("config") else { return Ok(line) };
        let command = root.find_subcommand(RECON).expect("it has matched");
        let flags =
            read_settings(path, command, given).with_context(|| path.display().to_string())?;
        line.add(&flags);
        line.settings = Some((path.clone(), flags));
        Ok(line)
    }

    /// Puts flags after all the others.
    pub fn add(&mut self, flags: &[String]) {
        let end = self.words.iter().position(|word| word == "--").unwrap_or(self.words.len());
        self.words.splice(end..end, flags.iter().map(OsString::from));
    }

    /// The flags of `recon`, with one of them set to a value whatever it was.
    pub fn recon_with(&self, flag: &Arg, value: &str) -> Result<ArgMatches> {
        let mut line = self.clone();
        let name = flag.get_long().unwrap_or_default();
        line.add(&[format!("--{name}={value}")]);
        let replaceable = |flag: Arg| match flag.get_action() {
            ArgAction::SetTrue => flag
                .action(ArgAction::Set)
                .value_parser(clap::builder::BoolishValueParser::new())
                .num_args(0..=1)
                .require_equals(true)
                .default_value("false")
                .default_missing_value("true"),
            _ => flag.action(ArgAction::Set),
        };
        let root = Arguments::command().mut_subcommand(RECON, |recon| {
            recon.args_override_self(true).mut_arg(flag.get_id(), replaceable)
        });
        let mut matches = root.try_get_matches_from(line.words).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            anyhow::anyhow!("--try: {}", Vec::from_iter(cause.split_whitespace()).join(" "))
        })?;
        Ok(matches.remove_subcommand().expect("it has matched before").1)
    }
}
