//! Options whose text is more than a number or a path. One parser serves both the flag and the keyword.
#![cfg_attr(
    any(not(feature = "io"), target_family = "wasm"),
    allow(dead_code, reason = "most are of the options for files")
)]

use std::ops::Range;
use std::str::FromStr;

use serde::de::{DeserializeOwned, Error as _};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use super::Span;

/// `A..B`, `A..=B`, or one number.
pub fn range(text: &str) -> Result<Range<usize>, &'static str> {
    let one = text.trim().parse().map(|number: usize| number..number.saturating_add(1));
    one.or_else(|_| text.parse().map(Span::range)).map_err(
        |_| "expected a whole number from 0 up, or a range such as 3..7, which leaves out 7",
    )
}

/// `LOW..HIGH`
pub fn interval(text: &str) -> Result<[f64; 2], &'static str> {
    text.parse().map(|Span { start, end, .. }| [start, end]).map_err(|_| "expected LOW..HIGH")
}

/// A number, or the word `auto`.
pub fn number_or_auto(text: &str) -> Result<Option<f64>, &'static str> {
    auto_or(text).map_err(|_| "expected a number, or auto")
}

/// `true`, `false` or `auto`.
pub fn switch_or_auto(text: &str) -> Result<Option<bool>, &'static str> {
    auto_or(&text.to_lowercase()).map_err(|_| "expected true, false or auto")
}

fn auto_or<T: FromStr>(text: &str) -> Result<Option<T>, T::Err> {
    (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose()
}

#[cfg(feature = "clap")]
pub fn backend_or_auto() -> impl clap::builder::TypedValueParser<Value = Option<crate::Backend>> {
    use clap::builder::{PossibleValuesParser, TypedValueParser};

    let names = ["auto"].into_iter().chain(crate::Backend::ALL.iter().map(<&str>::from));
    PossibleValuesParser::new(names).map(|name| name.parse().ok())
}

/// A size such as `500M`, `1.5GB` or `4 GiB`. As for Slurm, the units are powers of 1024.
pub fn bytes(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|&number| number > 0.0);
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|prefix| ["", "b", "ib"].iter().any(|end| unit == format!("{prefix}{end}")));
    match number.zip(power) {
        // Few bytes without a unit are surely meant as something else.
        Some((number, power)) if !unit.is_empty() || number >= 1e6 => {
            Ok((number * 1024f64.powi(power as i32)) as u64)
        }
        _ => Err("expected a size with its unit, such as 500M or 4G"),
    }
}

fn whole_numbers<const N: usize>(text: &str) -> Option<[usize; N]> {
    let numbers: Option<Vec<usize>> =
        text.split(',').map(|word| word.trim().parse().ok()).collect();
    numbers?.try_into().ok()
}

/// `X,Y,W,H`
pub fn rectangle(text: &str) -> Result<[usize; 4], &'static str> {
    whole_numbers(text).ok_or("expected four whole numbers: X,Y,W,H")
}

/// `Z,Y,X`
pub fn volume(text: &str) -> Result<[usize; 3], &'static str> {
    whole_numbers(text).ok_or("expected three whole numbers: Z,Y,X")
}

/// `ROWS,COLUMNS`
pub fn detector(text: &str) -> Result<[usize; 2], &'static str> {
    whole_numbers(text).ok_or("expected two whole numbers: ROWS,COLUMNS")
}

/// `VIEWS` or `VIEWS,STRIDE`
pub fn windows(text: &str) -> Result<[usize; 2], &'static str> {
    let both = whole_numbers(text).or(whole_numbers(text).map(|[views]| [views; 2]));
    both.ok_or("expected one or two whole numbers: VIEWS,STRIDE")
}

/// A value in its stored form, or else what `parse` makes of its text.
fn read<T: DeserializeOwned, E: serde::de::Error>(
    value: &Value,
    parse: impl Fn(&str) -> Result<T, &'static str>,
) -> Result<T, E> {
    let text = || value.as_str().map_or_else(|| value.to_string(), String::from);
    T::deserialize(value).or_else(|_| parse(&text())).map_err(E::custom)
}

/// Defines functions for serde's `deserialize_with`.
macro_rules! fields {
    ($($name:ident: $kind:ty = $parse:expr;)*) => {$(
        pub fn $name<'de, D: Deserializer<'de>>(field: D) -> Result<Option<$kind>, D::Error> {
            read(&Value::deserialize(field)?, $parse)
        }
    )*};
}

fields! {
    range_field: Range<usize> = |text| range(text).map(Some);
    interval_field: [f64; 2] = |text| interval(text).map(Some);
    rectangle_field: [usize; 4] = |text| rectangle(text).map(Some);
    volume_field: [usize; 3] = |text| volume(text).map(Some);
    detector_field: [usize; 2] = |text| detector(text).map(Some);
    windows_field: [usize; 2] = |text| windows(text).map(Some);
    bytes_field: u64 = |text| bytes(text).map(Some);
    number_or_auto_field: f64 = number_or_auto;
    switch_or_auto_field: bool = switch_or_auto;
    backend_field: crate::Backend = |text| auto_or(&text.to_lowercase()).map_err(|_| "expected auto, cuda, wgpu or cpu");
    ratio_field: f64 = |text| match text {
        "true" => Ok(Some(1.0)),
        "false" => Ok(None),
        _ => text.parse().map(Some).map_err(|_| "expected a number, true or false"),
    };
}

/// The same for a type with a text of its own.
pub fn parsed_field<'de, D: Deserializer<'de>, T>(field: D) -> Result<Option<T>, D::Error>
where
    T: DeserializeOwned + FromStr<Err = &'static str>,
{
    read(&Value::deserialize(field)?, |text| text.parse().map(Some))
}

/// The same for a range that has to be there.
pub fn span<'de, D: Deserializer<'de>>(field: D) -> Result<Span<f64>, D::Error> {
    read(&Value::deserialize(field)?, str::parse)
}

/// The same for a list of numbers and ranges, as in `3,7..9`.
pub fn ranges_field<'de, D: Deserializer<'de>>(field: D) -> Result<Vec<Range<usize>>, D::Error> {
    match Value::deserialize(field)? {
        Value::Array(parts) => parts.iter().map(|part| read(part, range)).collect(),
        Value::String(text) => {
            text.split(',').map(|part| range(part).map_err(D::Error::custom)).collect()
        }
        one => read(&one, range).map(|range| vec![range]),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn printed_values_come_back(value in -1e6..1e6f64, sides: [usize; 4], gap in " {0,2}") {
            prop_assert_eq!(rectangle(&sides.map(|side| side.to_string()).join(&format!(",{gap}"))), Ok(sides));
            prop_assert_eq!(auto_or(&value.to_string()), Ok(Some(value)));
        }

        #[test]
        fn sizes_count_in_powers_of_1024(count in 1..9999u64, power in 0..4usize, end in "([iI]?[bB])?", gap in " ?") {
            let text = format!("{count}{gap}{}{end}", ["K", "m", "G", "t"][power]);
            prop_assert_eq!(bytes(&text), Ok(count << (10 * power + 10)));
        }

        #[test]
        fn any_text_is_refused_or_has_the_parts_of_its_kind(text in "([-0-9.=, ]|\\.\\.|auto|Gi?B|é){0,8}") {
            let has_digit = text.contains(|letter: char| letter.is_ascii_digit());
            prop_assert!(text.parse::<Span<f64>>().is_err() || has_digit && text.contains(".."));
            prop_assert!(rectangle(&text).is_err() || text.matches(',').count() == 3);
            prop_assert!(bytes(&text).is_err() || has_digit && !text.contains('-'));
            prop_assert_eq!(auto_or::<f64>(&text) == Ok(None), text == "auto");
        }
    }

    #[test]
    fn a_size_needs_a_unit_unless_it_is_plainly_bytes() {
        let sizes =
            ["500M", "1.5gb", "4 GiB", "2000000", "8", "-1G", "4Q"].map(|text| bytes(text).ok());
        assert_eq!(
            sizes,
            [Some(500 << 20), Some(3 << 29), Some(4 << 30), Some(2_000_000), None, None, None]
        );
    }
}
