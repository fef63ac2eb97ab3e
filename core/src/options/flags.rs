//! Parsers for the flags whose values are more than a number or a path.

use std::ops::Range;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::Span;
use crate::Backend;

/// Headings in a command's help.
pub const CORRECTIONS: &str = "Corrections";
#[cfg(feature = "io")]
pub const LARGE: &str = "Large scans";
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub const STORAGE: &str = "The volume";

/// `A..B` or `A..=B`
pub fn range(text: &str) -> Result<Range<usize>, &'static str> {
    text.parse().map(Span::range)
}

/// One number, or a range of them.
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub fn number_or_range(text: &str) -> Result<Range<usize>, &'static str> {
    let one = text.trim().parse().map(|number: usize| number..number.saturating_add(1));
    one.or_else(|_| range(text)).map_err(|_| "expected numbers and ranges, such as 3,7..9")
}

/// `LOW..HIGH`
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub fn interval(text: &str) -> Result<[f64; 2], &'static str> {
    text.parse().map(|Span { start, end, .. }| [start, end]).map_err(|_| "expected LOW..HIGH")
}

/// A value, or the word `auto`.
pub fn auto_or<T: FromStr>(text: &str) -> Result<Option<T>, T::Err> {
    (!text.eq_ignore_ascii_case("auto")).then(|| text.parse()).transpose()
}

pub fn auto_or_backend() -> impl TypedValueParser<Value = Option<Backend>> {
    let names = ["auto"].into_iter().chain(Backend::ALL.iter().map(<&str>::from));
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

/// `X,Y,W,H`
pub fn rectangle(text: &str) -> Result<[usize; 4], &'static str> {
    let numbers: Option<Vec<usize>> =
        text.split(',').map(|word| word.trim().parse().ok()).collect();
    numbers
        .and_then(|numbers| numbers.try_into().ok())
        .ok_or("expected four whole numbers: X,Y,W,H")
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
