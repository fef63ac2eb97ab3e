//! The command line as words, to which a file of settings or a trial adds flags.

use std::ffi::{OsStr, OsString};
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command, CommandFactory};
use cubelens::tomography::{Angles, Reference};
use toml::Value;

use crate::Arguments;

/// The command that takes a file of settings.
const RECON: &str = "recon";
const MAX_SETTINGS_BYTES: u64 = 1 << 20;

#[derive(Clone, Default)]
pub struct Line {
    pub words: Vec<OsString>,
    /// The file of settings, and the flags that it has added.
    pub settings: Option<(PathBuf, Vec<OsString>)>,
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

/// A flag's value from a file of settings in `folder`, where its relative paths begin.
fn anchored(command: &Command, flag: &Arg, text: &str, folder: &Path) -> OsString {
    if let (Some("try"), Some((key, values))) = (flag.get_long(), text.split_once('='))
        && let Some(tried) = find_flag(command, &flag_name(key))
    {
        let separator = if values.contains(';') { ";" } else { "," };
        let values =
            values.split(separator).map(|value| anchored(command, tried, value.trim(), folder));
        let mut word = OsString::from(format!("{key}="));
        word.push(Vec::from_iter(values).join(OsStr::new(separator)));
        return word;
    }
    let names = flag.get_value_names().unwrap_or_default();
    let takes = |kind: &str| names.iter().any(|name| name.contains(kind));
    let is_other = text.is_empty()
        || takes("NUMBER") && matches!(text.parse(), Ok(Reference::Level(_)))
        || takes("RANGE") && matches!(text.parse(), Ok(Angles::Range(_)));
    if takes("FILE") && !is_other { folder.join(text).into() } else { text.into() }
}

fn find_flag<'a>(command: &'a Command, name: &str) -> Option<&'a Arg> {
    command.get_arguments().find(|flag| flag.get_long() == Some(name))
}

/// The words that a key's value stands for.
fn words_of(command: &Command, flag: &Arg, value: &Value, folder: &Path) -> Option<Vec<OsString>> {
    let name = flag.get_long()?;
    let may_stand_alone = flag.get_num_args().is_some_and(|count| count.min_values() == 0);
    let word = |value| {
        let mut word = OsString::from(format!("--{name}="));
        word.push(anchored(command, flag, &text_of(flag, value)?, folder));
        Some(word)
    };
    match (value, flag.get_action()) {
        (Value::Boolean(is_set), _) => {
            may_stand_alone.then(|| Vec::from_iter(is_set.then(|| format!("--{name}").into())))
        }
        (_, ArgAction::SetTrue) => None,
        (Value::Array(values), ArgAction::Append) => values.iter().map(word).collect(),
        _ => Some(vec![word(value)?]),
    }
}

/// The flags of a file, but for those that the command line has or rules out.
fn read_settings(path: &Path, command: &Command, matches: &ArgMatches) -> Result<Vec<OsString>> {
    let mut text = String::new();
    std::fs::File::open(path)?.take(MAX_SETTINGS_BYTES + 1).read_to_string(&mut text)?;
    ensure!(text.len() as u64 <= MAX_SETTINGS_BYTES, "it is past the limit of 1 MiB for settings");
    let is_given =
        |flag: &Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let number = before.filter(|&byte| byte == b'\n').count();
        let line: String = text.lines().nth(number).unwrap_or_default().chars().take(60).collect();
        anyhow!("line {}, {}, is no TOML: {}", number + 1, line.trim(), error.message())
    })?;
    // Settings that come through a pipe have no folder.
    let has_folder = path.is_file() && path != Path::new("/dev/stdin");
    let folder = path.parent().filter(|_| has_folder).unwrap_or(Path::new(""));
    let mut words = Vec::new();
    for (key, value) in table {
        ensure!(
            !value.is_table(),
            "[{key}] is a table; write the flags as plain keys, with no heading"
        );
        let name = flag_name(&key);
        let flag = find_flag(command, &name).filter(|_| !["config", "help"].contains(&&name[..]));
        let Some(flag) = flag else {
            bail!("the key {key} is no flag of {RECON}; `cubelens {RECON} --help` lists them");
        };
        let own =
            words_of(command, flag, &value, folder).with_context(|| match flag.get_action() {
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
    pub fn add(&mut self, flags: &[OsString]) {
        let end = self.words.iter().position(|word| word == "--").unwrap_or(self.words.len());
        self.words.splice(end..end, flags.iter().cloned());
    }

    /// The flags of `recon`, with one of them set to a value whatever it was.
    pub fn recon_with(&self, flag: &Arg, value: &str) -> Result<ArgMatches> {
        let mut line = self.clone();
        let name = flag.get_long().unwrap_or_default();
        line.add(&[format!("--{name}={value}").into()]);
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
            anyhow!("--try: {}", Vec::from_iter(cause.split_whitespace()).join(" "))
        })?;
        Ok(matches.remove_subcommand().expect("it has matched before").1)
    }
}
