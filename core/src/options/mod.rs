//! What the options of all operations share.
//!
//! An option is a public field of a serde type. Its doc comment is also its flag's help, and its
//! name is also its keyword and its stored key. See `docs/architecture.md`.

mod keywords;
pub(crate) mod text;

use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use keywords::Keywords;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub(crate) use keywords::is_same_key;
#[cfg(feature = "io")]
pub(crate) use keywords::{as_written, fields_of};

/// Headings in a command's help.
#[cfg(feature = "clap")]
pub(crate) mod headings {
    pub const CORRECTIONS: &str = "Corrections";
    #[cfg(feature = "io")]
    pub const LARGE: &str = "Large scans";
    #[cfg(feature = "io")]
    pub const STORAGE: &str = "The volume";
}

/// The values of a list, between which stand semicolons if there are any, and else commas.
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub(crate) fn values_of(list: &str) -> impl Iterator<Item = &str> {
    list.split(if list.contains(';') { ';' } else { ',' })
        .map(str::trim)
        .filter(|value| !value.is_empty())
}

/// A value, or `None` for the word `auto`. Under this name, clap leaves `None` to the parser.
pub(crate) type OrAuto<T> = Option<T>;

/// Rewrites the options that a message names in backticks, as a front end spells them. Where
/// `spell` knows no such option, the text stays as it is.
///
/// ```
/// let flag = |name: &str| (name == "flat").then(|| format!("--{name}"));
/// assert_eq!(cubelens::spell_options("`a` needs `flat`", flag), "`a` needs --flat");
/// ```
pub fn spell_options(message: &str, spell: impl Fn(&str) -> Option<String>) -> String {
    let mut spelled = String::new();
    let mut rest = message;
    while let Some((before, after)) = rest.split_once('`') {
        spelled += before;
        let option = after.split_once('`').and_then(|(name, later)| Some((spell(name)?, later)));
        let (word, later) = option.unwrap_or(("`".into(), after));
        spelled += &word;
        rest = later;
    }
    spelled + rest
}

/// A range that is written `A..B`, which leaves out B, or `A..=B`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span<T> {
    /// A.
    pub start: T,
    /// B.
    pub end: T,
    /// Whether B belongs to it.
    #[serde(default)]
    pub inclusive: bool,
}

impl<T: FromStr> FromStr for Span<T> {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (start, rest) = text.split_once("..")?;
            let included = rest.strip_prefix('=');
            Some(Self {
                start: start.trim().parse().ok()?,
                end: included.unwrap_or(rest).trim().parse().ok()?,
                inclusive: included.is_some(),
            })
        };
        parse().ok_or("expected A..B, which leaves out B, or A..=B")
    }
}

impl Span<usize> {
    /// The same numbers.
    pub fn range(self) -> Range<usize> {
        self.start..self.end.saturating_add(self.inclusive.into())
    }
}

impl Span<f64> {
    /// The values to try, `step` apart, of which there may be `most`.
    #[cfg(all(feature = "io", not(target_family = "wasm")))]
    pub(crate) fn trials(self, step: f64, most: usize) -> crate::Result<Vec<f64>> {
        let Self { start, end, inclusive } = self;
        let steps = (end - start) / step;
        let count =
            if inclusive { (steps + 1e-6).floor() + 1.0 } else { (steps - 1e-6).ceil() } as usize;
        if !(1..=most).contains(&count) {
            let problem = format!("{start} to {end} has {count} steps of {step}, not 1 to {most}");
            return Err(crate::Error::option("try", problem));
        }
        // A step's rounding error would show in a file's name.
        let digits = (8.0 - step.abs().log10()).clamp(0.0, 300.0) as usize;
        let round = |value: f64| format!("{value:.digits$}").parse().unwrap_or(value) + 0.0;
        Ok((0..count).map(|index| round(start + step * index as f64)).collect())
    }

    /// `count` evenly spaced values.
    pub fn steps(self, count: usize) -> Vec<f64> {
        let steps = count.saturating_sub(self.inclusive.into()).max(1) as f64;
        (0..count).map(|step| self.start + (self.end - self.start) * step as f64 / steps).collect()
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn seeded() -> ProptestConfig {
        ProptestConfig {
            failure_persistence: None,
            rng_seed: RngSeed::Fixed(1),
            ..Default::default()
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_printed_span_comes_back(start in -1e6..1e6f64, end in -1e6..1e6f64, inclusive: bool, gap in " {0,2}") {
            let text = format!("{start}{gap}..{}{gap}{end}", if inclusive { "=" } else { "" });
            prop_assert_eq!(text.parse(), Ok(Span { start, end, inclusive }));
        }

        #[test]
        fn text_without_options_stays_as_it_is(text in "[a-c` é]{0,12}") {
            prop_assert_eq!(spell_options(&text, |_| None), text);
        }
    }

    #[test]
    fn a_span_leaves_out_its_end_unless_it_has_an_equals_sign() {
        let steps = |text: &str, count| text.parse::<Span<f64>>().unwrap().steps(count);
        assert_eq!(steps("-90..90", 4), [-90.0, -45.0, 0.0, 45.0]);
        assert_eq!(steps("0.5 ..= 360.5", 3), [0.5, 180.5, 360.5]);
        assert_eq!("3..=5".parse::<Span<usize>>().unwrap().range(), 3..6);
    }
}
