//! Reads files of settings, in TOML, whose keys are the names of the flags.

use std::io::{ErrorKind, Read};
use std::path::Path;

use cubelens_io as io;
use serde_json::{Map, Value, json};

use crate::Result;
use crate::options::{Span, is_same_key, values_of};

const MAX_BYTES: u64 = 32 << 20;

/// Reads the keys and values of a file of settings, for [`Keywords`](crate::Keywords). Relative paths in it
/// begin in its own folder.
pub fn read_config(path: impl AsRef<Path>) -> Result<Map<String, Value>> {
    let path = path.as_ref();
    let malformed = |problem: String| io::Error::of_kind(ErrorKind::InvalidData, path, problem);
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_string(&mut text))
        .map_err(|error| io::Error::of_kind(error.kind(), path, error))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(malformed("it is past the limit of 32 MiB for settings".into()).into());
    }
    let table = text.parse::<toml::Table>().map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let number = before.filter(|&byte| byte == b'\n').count();
        let line: String = text.lines().nth(number).unwrap_or_default().chars().take(60).collect();
        malformed(format!("line {}, {}, is no TOML: {}", number + 1, line.trim(), error.message()))
    })?;
    // Settings that come through a pipe have no folder.
    let has_folder = path.is_file() && path != Path::new("/dev/stdin");
    let folder = path.parent().filter(|_| has_folder).unwrap_or(Path::new(""));
    let entry = |(key, value): (String, toml::Value)| match json!(value) {
        Value::Object(_) => Err(malformed(format!(
            "[{key}] is a table; write the flags as plain keys, with no heading"
        ))
        .into()),
        Value::Null => Err(malformed(format!("{key} is not finite")).into()),
        value => Ok((key.clone(), anchored(&key, value, folder))),
    };
    table.into_iter().map(entry).collect()
}

/// A key's value, with any path in it beginning in `folder`.
fn anchored(key: &str, value: Value, folder: &Path) -> Value {
    let is = |names: &[&str]| names.iter().any(|name| is_same_key(name, key));
    let as_path = |text: &str| json!(folder.join(text).to_string_lossy());
    match value {
        Value::Array(ends) if is(&["angles"]) && ends.len() == 2 => {
            json!(format!("{}..{}", ends[0], ends[1]))
        }
        Value::Array(parts) if is(&["flat", "dark", "try"]) => {
            parts.into_iter().map(|part| anchored(key, part, folder)).collect()
        }
        Value::String(text) if is(&["flat", "dark"]) => {
            text.parse().map_or_else(|_| as_path(&text), |level: f64| json!(level))
        }
        Value::String(text) if is(&["angles"]) && text.parse::<Span<f64>>().is_err() => {
            as_path(&text)
        }
        Value::String(text)
            if is(&[
                "output",
                "save_config",
                "shifts",
                "save_shifts",
                "cone_vectors",
                "parallel_vectors",
            ]) =>
        {
            as_path(&text)
        }
        Value::String(text) if is(&["try"]) => match text.split_once('=') {
            Some((tried, values)) => {
                let anchor = |value: &str| match anchored(tried, json!(value), folder) {
                    Value::String(text) => text,
                    _ => value.into(),
                };
                json!(format!(
                    "{tried}={};",
                    Vec::from_iter(values_of(values).map(anchor)).join(";")
                ))
            }
            None => json!(text),
        },
        other => other,
    }
}
