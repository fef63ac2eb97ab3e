//! From a call's keywords to the library's options, by their one definition.

use clap::{Args, Command, FromArgMatches};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::call::{Failure, Outcome, bad_option};

/// The options of an operation.
pub trait Options: Args + FromArgMatches + Default + Serialize + DeserializeOwned {}

impl<T: Args + FromArgMatches + Default + Serialize + DeserializeOwned> Options for T {}

/// The keywords that no options have taken yet.
pub struct Keywords {
    given: Map<String, Value>,
    known: Vec<String>,
}

pub fn names_of<T: Options>() -> Vec<String> {
    keys_of(&json!(T::default()))
}

fn keys_of(fields: &Value) -> Vec<String> {
    fields.as_object().into_iter().flat_map(Map::keys).cloned().collect()
}

/// What an option's flag makes of a text, such as `auto` or `4G`.
fn as_flag<T: Options>(key: &str, text: &str) -> Option<Value> {
    let command = T::augment_args(Command::new("options").no_binary_name(true).ignore_errors(true));
    let name = command.get_arguments().find(|flag| flag.get_id() == key)?.get_long()?.to_owned();
    let matches = command.try_get_matches_from([format!("--{name}={text}")]).ok()?;
    matches.value_source(key).filter(|&source| source == clap::parser::ValueSource::CommandLine)?;
    matches.get_raw(key)?.next()?;
    json!(T::from_arg_matches(&matches).ok()?).get(key).cloned()
}

impl Keywords {
    /// From a JSON object.
    pub fn new(text: &str) -> Outcome<Self> {
        let given = text.parse().or_else(|cause| bad_option("the keywords", cause))?;
        Ok(Self { given, known: Vec::new() })
    }

    /// Counts these among the keywords that there are, although the caller has taken them.
    pub fn beside(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.known.extend(names.into_iter().map(Into::into));
        self
    }

    /// Whether a keyword is there, and not taken.
    pub fn has(&self, name: &str) -> bool {
        self.given.contains_key(name)
    }

    /// The options `T`, from those keywords that it has.
    pub fn take<T: Options>(&mut self) -> Outcome<T> {
        let mut fields = json!(T::default());
        let mut options = T::default();
        for key in keys_of(&fields) {
            // An option that is on by default has the flag `--no-…`.
            let denial =
                (fields[&key] == true).then(|| self.given.remove(&format!("no_{key}"))).flatten();
            let denied = denial.map(|value| value.as_bool().map_or(value, |is_set| json!(!is_set)));
            self.known.push(key.clone());
            let Some(value) = self.given.remove(&key).or(denied) else { continue };
            let is_lone = fields[&key].is_array() && !value.is_array();
            let text = value.as_str().map(String::from);
            fields[&key] = if is_lone { json!([value]) } else { value };
            options = T::deserialize(&fields).or_else(|cause| {
                let Some(parsed) = text.and_then(|text| as_flag::<T>(&key, &text)) else {
                    return bad_option(&key, cause);
                };
                fields[&key] = parsed;
                T::deserialize(&fields).or_else(|cause| bad_option(&key, cause))
            })?;
        }
        Ok(options)
    }

    /// The last options, after which no keyword may be left.
    pub fn finish<T: Options>(mut self) -> Outcome<T> {
        let options = self.take();
        match self.given.into_iter().next() {
            Some((name, _)) if options.is_ok() => Err(Failure::Keyword(name, self.known)),
            _ => options,
        }
    }
}

/// The options of a call that has no others.
pub fn parse<T: Options>(text: &str) -> Outcome<T> {
    Keywords::new(text)?.beside(["device"]).finish()
}
