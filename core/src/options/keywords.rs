//! The one reader of options that come by name: from a file of settings, from Python or from JavaScript.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use crate::{Error, Result};

/// Whether two names differ only in their letter case and in how their words are joined.
pub(crate) fn is_same_key(a: &str, b: &str) -> bool {
    let letters =
        |name: &'_ str| Vec::from_iter(name.bytes().filter(|byte| !b"-_ ".contains(byte)));
    letters(a).eq_ignore_ascii_case(&letters(b))
}

/// The fields of some options, by their names.
pub(crate) fn fields_of(options: &impl Serialize) -> Result<Map<String, Value>> {
    match serde_json::to_value(options) {
        Ok(Value::Object(fields)) => Ok(fields),
        Ok(_) => unreachable!("options have named fields"),
        Err(error) => Err(Error::Input(format!("an option cannot be used: {error}"))),
    }
}

/// A value as people write it, with a range as `A..B`.
pub(crate) fn as_written(value: Value) -> Value {
    match value {
        Value::Object(span) => {
            let included = if span.get("inclusive") == Some(&json!(true)) { "=" } else { "" };
            json!(format!("{}..{included}{}", span["start"], span["end"]))
        }
        Value::Array(parts) => parts.into_iter().map(as_written).collect(),
        other => other,
    }
}

/// Named values, from which each type of options takes its own.
///
/// A name may be written as a flag or in any letter case, and a value as its flag's text.
///
/// ```
/// use cubelens::tomography::{Filter, Options};
/// use cubelens::Keywords;
///
/// let given = [("Filter", "hann"), ("roi", "0,0,64,32")].map(|(key, text)| (key.into(), text.into()));
/// let options: Options = Keywords::from_iter(given).read()?;
/// assert!(options.filter == Filter::Hann && options.roi == Some([0, 0, 64, 32]));
/// let typo = Keywords::from_iter([("fliter".into(), "hann".into())]).read::<Options>();
/// assert_eq!(typo.unwrap_err().to_string(), "there is no option fliter; the nearest is `filter`");
/// # Ok::<(), cubelens::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Keywords {
    /// The names and values that no options have taken yet.
    given: Vec<(String, Value)>,
    known: Vec<String>,
}

/// A null stands for the option's default.
impl FromIterator<(String, Value)> for Keywords {
    fn from_iter<I: IntoIterator<Item = (String, Value)>>(given: I) -> Self {
        Self {
            given: given.into_iter().filter(|(_, value)| !value.is_null()).collect(),
            known: Vec::new(),
        }
    }
}

impl Keywords {
    /// The names of the options `T`.
    pub fn names_of<T: Default + Serialize>() -> Vec<String> {
        fields_of(&T::default()).into_iter().flatten().map(|(name, _)| name).collect()
    }

    /// The names and the values of those of some options that differ from their defaults.
    pub fn changes<T: Default + Serialize>(options: &T) -> Result<Map<String, Value>> {
        let [mut given, defaults] = [fields_of(options)?, fields_of(&T::default())?];
        given.retain(|key, value| defaults[key] != *value);
        Ok(given.into_iter().map(|(key, value)| (key, as_written(value))).collect())
    }

    /// Counts these among the names that there are, although the caller reads them itself.
    pub fn beside(mut self, names: impl IntoIterator<Item: Into<String>>) -> Self {
        self.known.extend(names.into_iter().map(Into::into));
        self
    }

    /// Whether a name is given, and not yet taken.
    pub fn has(&self, name: &str) -> bool {
        self.given.iter().any(|(key, _)| is_same_key(key, name))
    }

    /// Takes the value of a name. A true `no_name` stands for false, as the flag `--no-name` does.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let mut take =
            |name: &str| self.given.extract_if(.., |(key, _)| is_same_key(key, name)).last();
        let (own, denial) = (take(name), take(&format!("no_{name}")));
        own.map(|(_, value)| value).or_else(|| match denial?.1 {
            Value::Bool(is_set) => is_set.then_some(false.into()),
            other => Some(json!({ "no": other })),
        })
    }

    /// Takes the options `T`, which have their defaults where they are not given.
    pub fn take<T: Default + PartialEq + Serialize + DeserializeOwned>(&mut self) -> Result<T> {
        self.take_onto(T::default())
    }

    /// The same, with `base` in place of the defaults.
    pub fn take_onto<T: PartialEq + Serialize + DeserializeOwned>(&mut self, base: T) -> Result<T> {
        let fields = fields_of(&base)?;
        self.known.extend(fields.keys().cloned());
        if self.given.is_empty() {
            return Ok(base);
        }
        // An option whose own name begins with `no` comes before the one that it would deny.
        let (denials, others): (Vec<_>, Vec<_>) =
            fields.keys().cloned().partition(|name| name.starts_with("no_"));
        let given = denials
            .into_iter()
            .chain(others)
            .filter_map(|name| Some((self.remove_own(&name, &fields)?, name)));
        let given = Vec::from_iter(given);
        let mut fields = Value::Object(fields);
        if T::deserialize(&fields).ok().as_ref() != Some(&base) {
            return Err(Error::Input("an option is not a finite number".into()));
        }
        let mut options = base;
        for (value, name) in given {
            let mut attempt = |value: Value| {
                fields[&name] = value;
                T::deserialize(&fields)
            };
            options = attempt(value.clone()).or_else(|error| {
                let other = readings(&value).into_iter().find_map(|other| attempt(other).ok());
                other.ok_or_else(|| Error::Option {
                    name: name.replace('_', "-"),
                    problem: reworded(&value, &error),
                })
            })?;
        }
        Ok(options)
    }

    /// Only a switch can be denied.
    fn remove_own(&mut self, name: &str, fields: &Map<String, Value>) -> Option<Value> {
        let may_be_switch = matches!(fields[name], Value::Bool(_) | Value::Null);
        (may_be_switch || self.has(name)).then(|| self.remove(name))?
    }

    /// Refuses a name that no options have taken.
    pub fn finish(self) -> Result<()> {
        let Some((name, _)) = self.given.into_iter().next() else { return Ok(()) };
        let distance = |known: &String| {
            strsim::damerau_levenshtein(&name.to_lowercase().replace('-', "_"), known)
        };
        let nearest =
            self.known.into_iter().min_by_key(distance).map(|known| known.replace('_', "-"));
        Err(Error::UnknownOption { name, nearest })
    }

    /// Takes the last options, after which no name may be left.
    pub fn read<T: Default + PartialEq + Serialize + DeserializeOwned>(mut self) -> Result<T> {
        let options = self.take()?;
        self.finish().map(|()| options)
    }
}

/// What else a person may have meant by a value.
fn readings(value: &Value) -> Vec<Value> {
    let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
    let whole =
        |number: f64| (number >= 0.0 && number.fract() == 0.0).then(|| json!(number as usize));
    let switch = |number: f64| (number == 0.0 || number == 1.0).then(|| json!(number == 1.0));
    let text = value.as_str().map(|text| text.trim().to_lowercase());
    let one = value.as_f64().or_else(|| number(text.as_ref()?));
    let list =
        text.as_ref().and_then(|text| text.split(',').map(number).collect::<Option<Vec<_>>>());
    let others = [
        text.as_ref().map(|text| text.parse().map_or_else(|_| json!(text), Value::Bool)),
        one.and_then(whole),
        one.map(|number| json!(number)),
        one.and_then(switch),
        list.map(|numbers| json!(numbers)),
        Some(json!([value])),
    ];
    others.into_iter().flatten().collect()
}

/// serde's complaint, without the names of Rust's types.
fn reworded(value: &Value, error: &serde_json::Error) -> String {
    let complaint = error.to_string().replace('`', "");
    let expected = match complaint.rsplit_once("expected ").map(|(_, expected)| expected) {
        Some("usize" | "u8" | "u32" | "u64") => "a whole number from 0 up",
        Some("f32" | "f64") => "a number",
        Some("a boolean") => "true or false",
        Some("a string" | "path string" | "string or map") => "a word",
        Some("a sequence") => "a list",
        Some(expected) => expected,
        None => return complaint,
    };
    let shown: String = value.to_string().chars().take(60).collect();
    format!("expected {expected}, but got {shown}")
}

#[cfg(all(test, feature = "io"))]
mod tests {
    use super::*;
    use crate::tomography::{Angles, Filter, ReconOptions, Shard, SourceOptions, Tilt};

    fn read<T: Default + PartialEq + Serialize + DeserializeOwned>(given: Value) -> Result<T> {
        Keywords::from_iter(given.as_object().unwrap().clone()).read()
    }

    #[test]
    fn a_value_may_be_written_as_its_flag_would_be() {
        let given = json!({
            "rows": 3, "center": "AUTO", "Filter": "Hann", "removeZingers": 1, "--bin": 2.0, "memory": "4G",
            "shard": "1/4", "tilt": "-0.5", "circle": true, "window": "-1..2", "iterations": "7", "paganin": null,
        });
        let ReconOptions { pipeline, storage, .. } = read(given).unwrap();
        assert_eq!(
            (pipeline.rows, pipeline.center, pipeline.plan.filter),
            (Some(3..4), None, Filter::Hann)
        );
        assert_eq!((pipeline.bin, pipeline.memory, pipeline.circle), (2, Some(4 << 30), Some(1.0)));
        assert_eq!(
            (pipeline.shard, pipeline.tilt),
            (Some(Shard::Part { index: 1, count: 4 }), Some(Tilt::Degrees(-0.5)))
        );
        assert_eq!((storage.window, pipeline.plan.iterations), (Some([-1.0, 2.0]), Some(7)));
        for skip in [json!("3,7..9"), json!([3, "7..=8"]), json!([[3, 4], [7, 9]])] {
            let source: SourceOptions = read(json!({ "skip": skip, "angles": "0..=360" })).unwrap();
            assert!(source.skip == [3..4, 7..9] && matches!(source.angles, Some(Angles::Range(_))));
        }
        assert!(!read::<crate::sift::Options>(json!({ "no_double": true })).unwrap().double);
    }

    #[test]
    fn a_refusal_names_the_option_and_no_type_of_rusts() {
        for (given, message) in [
            (json!({ "fliter": "hann" }), "there is no option fliter; the nearest is `filter`"),
            (json!({ "bin": -2 }), "invalid bin: expected a whole number from 0 up, but got -2"),
            (json!({ "paganin": "nan" }), "invalid paganin: expected a number, but got \"nan\""),
            (
                json!({ "resume": "soon" }),
                "invalid resume: expected true or false, but got \"soon\"",
            ),
            (
                json!({ "filter": "soft" }),
                "expected one of ramp, shepp, cosine, hamming, hann, parzen, but",
            ),
            (json!({ "rows": [1, 2, 3] }), "a range such as 3..7"),
            (json!({ "center": true }), "expected a number, or auto, but got true"),
            (json!({ "no_bin": true }), "there is no option no_bin"),
        ] {
            let refusal = read::<ReconOptions>(given).unwrap_err().to_string();
            assert!(refusal.contains(message), "{refusal}");
        }
    }
}
