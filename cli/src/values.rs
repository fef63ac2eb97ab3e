//! The values of flags that are more than a number or a path.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use clap::ValueEnum;

/// `A..B`, which leaves out B, or `A..=B`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span<T> {
    pub start: T,
    pub end: T,
    pub inclusive: bool,
}

impl<T: FromStr> FromStr for Span<T> {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (start, rest) = text.split_once("..")?;
            let end = rest.strip_prefix('=');
            let (start, inclusive) = (start.trim().parse().ok()?, end.is_some());
            Some(Self { start, end: end.unwrap_or(rest).trim().parse().ok()?, inclusive })
        };
        parse().ok_or("expected A..B, which leaves out B, or A..=B")
    }
}

impl Span<usize> {
    pub fn range(self) -> Range<usize> {
        self.start..self.end.saturating_add(self.inclusive.into())
    }
}

impl Span<f64> {
    /// `count` evenly spaced values.
    pub fn steps(self, count: usize) -> Vec<f64> {
        let steps = count.saturating_sub(self.inclusive.into()).max(1) as f64;
        (0..count).map(|step| self.start + (self.end - self.start) * step as f64 / steps).collect()
    }
}

/// A value, or else the path of a file that holds it.
#[derive(Clone, Debug, PartialEq)]
pub enum OrFile<T> {
    Value(T),
    File(PathBuf),
}

impl<T: FromStr> FromStr for OrFile<T> {
    type Err = std::convert::Infallible;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(text.parse().map_or_else(|_| Self::File(text.into()), Self::Value))
    }
}

impl<T> OrFile<T> {
    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Value(_) => None,
        }
    }
}

/// A value, or the word `auto`.
#[derive(Clone, Copy, Debug)]
pub enum OrAuto<T> {
    Value(T),
    Auto,
}

impl<T: FromStr> FromStr for OrAuto<T> {
    type Err = T::Err;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text.eq_ignore_ascii_case("auto") {
            Ok(Self::Auto)
        } else {
            text.parse().map(Self::Value)
        }
    }
}

/// A size such as `500M`, `1.5GB` or `4 GiB`. As for Slurm, the units are powers of 1024.
pub fn bytes(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let number = number.trim().parse::<f64>().ok().filter(|it| *it > 0.0);
    let power = ["", "k", "m", "g", "t"]
        .iter()
        .position(|it| ["", "b", "ib"].iter().any(|end| unit == format!("{it}{end}")));
    match number.zip(power) {
        // Few bytes without a unit are surely meant as something else.
        Some((number, power)) if !unit.is_empty() || number >= 1e6 => {
            Ok((number * 1024f64.powi(power as i32)) as u64)
        }
        _ => Err("expected a size with its unit, such as 500M or 4G"),
    }
}

/// What lies past a picture's edge, by SciPy's names.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Border {
    /// c b a | a b c
    #[default]
    Reflect,
    /// d c b | a b c
    Mirror,
    /// a a a | a b c
    Nearest,
    /// x y z | a b c
    Wrap,
    /// 0 0 0 | a b c
    Constant,
}

impl From<Border> for cubelens::Border {
    fn from(border: Border) -> Self {
        match border {
            Border::Reflect => Self::Reflect,
            Border::Mirror => Self::Mirror,
            Border::Nearest => Self::Nearest,
            Border::Wrap => Self::Wrap,
            Border::Constant => Self::Constant,
        }
    }
}

/// How a convolution is computed.
#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Method {
    /// The faster for this size
    #[default]
    Auto,
    Direct,
    Fft,
}

impl From<Method> for cubelens::separable::Method {
    fn from(method: Method) -> Self {
        match method {
            Method::Auto => Self::Auto,
            Method::Direct => Self::Direct,
            Method::Fft => Self::Fft,
        }
    }
}

/// Whether two paths lead to one file, which need not exist yet.
pub fn same_file(first: &Path, second: &Path) -> bool {
    let resolve = |path: &Path| path.canonicalize().or_else(|_| std::path::absolute(path)).ok();
    resolve(first).is_some_and(|first| Some(first) == resolve(second))
}

/// Whether an output is a folder: it ends with a slash, or is one already.
pub fn names_folder(path: &Path) -> bool {
    path.to_string_lossy().ends_with(std::path::is_separator) || path.is_dir()
}

/// `X,Y,W,H`
pub fn rectangle(text: &str) -> Result<[usize; 4], &'static str> {
    let numbers: Option<Vec<usize>> = text.split(',').map(|it| it.trim().parse().ok()).collect();
    numbers.and_then(|it| it.try_into().ok()).ok_or("expected four whole numbers: X,Y,W,H")
}

#[cfg(test)]
pub mod tests {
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
        fn printed_values_come_back(start in -1e6..1e6f64, end in -1e6..1e6f64, inclusive: bool, sides: [usize; 4], gap in " {0,2}") {
            let text = format!("{start}{gap}..{}{gap}{end}", if inclusive { "=" } else { "" });
            prop_assert_eq!(text.parse(), Ok(OrFile::Value(Span { start, end, inclusive })));
            prop_assert_eq!(rectangle(&sides.map(|it| it.to_string()).join(&format!(",{gap}"))), Ok(sides));
            prop_assert!(matches!(start.to_string().parse::<OrAuto<f64>>(), Ok(OrAuto::Value(it)) if start == it));
        }

        #[test]
        fn sizes_count_in_powers_of_1024(count in 1..9999u64, power in 0..4usize, end in "([iI]?[bB])?", gap in " ?") {
            let text = format!("{count}{gap}{}{end}", ["K", "m", "G", "t"][power]);
            prop_assert_eq!(bytes(&text), Ok(count << (10 * power + 10)));
        }

        #[test]
        fn any_text_is_refused_or_has_the_parts_of_its_kind(text in "([-0-9.=, ]|\\.\\.|auto|Gi?B|é){0,8}") {
            let has_digit = text.contains(|it: char| it.is_ascii_digit());
            prop_assert!(text.parse::<Span<f64>>().is_err() || has_digit && text.contains(".."));
            prop_assert!(rectangle(&text).is_err() || text.matches(',').count() == 3);
            prop_assert!(bytes(&text).is_err() || has_digit && !text.contains('-'));
            prop_assert_eq!(matches!(text.parse(), Ok(OrAuto::<f64>::Auto)), text == "auto");
        }
    }

    #[test]
    fn a_span_leaves_out_its_end_unless_it_has_an_equals_sign() {
        let steps = |text: &str, count| text.parse::<Span<f64>>().unwrap().steps(count);
        assert_eq!(steps("-90..90", 4), [-90.0, -45.0, 0.0, 45.0]);
        assert_eq!(steps("0.5 ..= 360.5", 3), [0.5, 180.5, 360.5]);
        assert_eq!("3..=5".parse::<Span<usize>>().unwrap().range(), 3..6);
    }

    #[test]
    fn a_size_needs_a_unit_unless_it_is_plainly_bytes() {
        let sizes =
            ["500M", "1.5gb", "4 GiB", "2000000", "8", "-1G", "4Q"].map(|it| bytes(it).ok());
        assert_eq!(
            sizes,
            [Some(500 << 20), Some(3 << 29), Some(4 << 30), Some(2_000_000), None, None, None]
        );
    }

    #[test]
    fn a_path_that_goes_up_a_folder_is_no_span() {
        let parsed: OrFile<Span<f64>> = "../angles.npy".parse().unwrap();
        assert_eq!(parsed, OrFile::File("../angles.npy".into()));
    }
}
