//! Lines of `key=value` under `[headings]`, as Windows programs write them.

use std::collections::HashMap;

use super::MAX_FRAMES;
use crate::error::Problem;
use crate::input::Input;

/// A scanner's has a few thousand.
const MAX_BYTES: u64 = 4 << 20;

/// By their heading and key, in lower case. Of two with one name, the first counts.
pub struct Settings(HashMap<(String, String), String>);

/// The settings under one heading.
#[derive(Clone, Copy)]
pub struct Section<'a> {
    settings: &'a Settings,
    heading: &'static str,
}

impl Settings {
    pub fn read(input: &Input) -> Result<Self, Problem> {
        if input.len()? > MAX_BYTES {
            return Err("it is over 4 MiB, and so no scanner's parameters".into());
        }
        let mut settings = HashMap::new();
        let mut heading = String::new();
        for line in input.text("windows-1252")?.split(['\n', '\r']).map(str::trim) {
            if let Some(name) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) {
                heading = name.trim().to_lowercase();
            } else if let Some((key, value)) = line.split_once('=') {
                settings
                    .entry((heading.clone(), key.trim().to_lowercase()))
                    .or_insert(value.trim().into());
            }
        }
        Ok(Self(settings))
    }

    /// `kind` names the files that have it.
    pub fn section(&self, heading: &'static str, kind: &str) -> Result<Section<'_>, Problem> {
        match self.0.keys().any(|(own, _)| own.eq_ignore_ascii_case(heading)) {
            true => Ok(Section { settings: self, heading }),
            false => Err(format!("it has no [{heading}], and so is no {kind}").into()),
        }
    }
}

impl<'a> Section<'a> {
    pub fn get(&self, key: &str) -> Option<&'a str> {
        self.settings.0.get(&(self.heading.to_lowercase(), key.to_lowercase())).map(String::as_str)
    }

    pub fn text(&self, key: &str) -> Result<&'a str, Problem> {
        self.get(key).ok_or_else(|| format!("its [{}] has no {key}", self.heading).into())
    }

    /// Windows may write a decimal comma.
    pub fn number(&self, key: &str) -> Result<f64, Problem> {
        let text = self.text(key)?;
        let number = text.replace(',', ".").parse().ok().filter(|number: &f64| number.is_finite());
        number.ok_or_else(|| format!("its {key} is {text:?}, not a number").into())
    }

    pub fn optional(&self, key: &str) -> Result<Option<f64>, Problem> {
        self.get(key).filter(|text| !text.is_empty()).map(|_| self.number(key)).transpose()
    }

    /// Its value, unless it is missing or zero.
    pub fn unless_zero(&self, key: &str) -> Result<Option<f64>, Problem> {
        Ok(self.optional(key)?.filter(|&number| number != 0.0))
    }

    /// The rows and the columns under these keys, or zeros.
    pub fn size(&self, keys: [&str; 2]) -> [usize; 2] {
        keys.map(|key| self.count(key).unwrap_or(0))
    }

    pub fn positive(&self, key: &str) -> Result<f64, Problem> {
        match self.number(key)? {
            number if number > 0.0 => Ok(number),
            number => Err(format!("its {key} is {number}, not above 0").into()),
        }
    }

    pub fn count(&self, key: &str) -> Result<usize, Problem> {
        match self.number(key)? {
            count if (1.0..=MAX_FRAMES).contains(&count) && count.fract() == 0.0 => {
                Ok(count as usize)
            }
            count => {
                Err(format!("its {key} is {count}, not a whole number from 1 to {MAX_FRAMES}")
                    .into())
            }
        }
    }
}
