//! What the names of a folder's frames tell: which are flats and darks, their order, and perhaps
//! their angles.

use std::collections::{BTreeMap, HashMap};

use super::{Missing, Role};
use crate::input::Input;

fn stem(file: &Input) -> String {
    file.path.file_stem().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Files whose names differ in these are different series.
pub(super) fn words(file: &Input) -> Vec<String> {
    let stem = stem(file);
    stem.split(|letter: char| !letter.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(String::from)
        .collect()
}

impl Role {
    /// Neutron imaging speaks of the open beam and the dark current, and some beamlines append `bak`
    /// and `drk` to the sample's name.
    fn marks(self) -> &'static [&'static str] {
        match self {
            Self::Flat => &["flat", "white", "ob", "bak"],
            Self::Dark => &["dark", "dc", "drk"],
        }
    }

    /// Whether the name has one of its marks, which may also be a part of the sample's name.
    pub(super) fn is_in_name(self, file: &Input) -> bool {
        self.marks().iter().any(|mark| is_marked(file, mark))
    }

    /// Takes the files of this role. A mark that most files have is a part of the sample's name.
    pub(super) fn take(self, files: &mut Vec<Input>) -> Vec<Input> {
        let is_rare = |mark: &&&str| {
            2 * files.iter().filter(|file| is_marked(file, mark)).count() < files.len()
        };
        let marks: Vec<_> = self.marks().iter().filter(is_rare).collect();
        files.extract_if(.., |file| marks.iter().any(|mark| is_marked(file, mark))).collect()
    }
}

fn is_marked(file: &Input, mark: &str) -> bool {
    words(file).iter().any(|word| match mark {
        "bak" | "drk" => word.ends_with(mark),
        "ob" | "dc" => word == mark,
        _ => matches!(word.strip_prefix(mark), Some("" | "s" | "field")),
    })
}

/// A number in a name.
struct Numeral {
    size: f64,
    /// As it is written, without leading zeros.
    digits: String,
    has_decimals: bool,
    /// The hyphens before it. They may be a minus sign, or only separate it from a word.
    hyphens: usize,
    /// Another separator stands before those.
    is_set_apart: bool,
}

fn numerals(file: &Input) -> Vec<Numeral> {
    let stem = stem(file).replace(',', ".");
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let mut found = Vec::new();
    let mut rest = &stem[..];
    while let Some(start) = rest.find(|letter: char| letter.is_ascii_digit()) {
        let (before, text) = rest.split_at(start);
        let whole = digits(text);
        let decimals = text[whole..].strip_prefix('.').map_or(0, digits);
        let (number, after) = text.split_at(whole + decimals + usize::from(decimals > 0));
        let unsigned = before.trim_end_matches('-');
        found.push(Numeral {
            size: number.parse().expect("it is digits, with perhaps a point"),
            digits: number.trim_start_matches('0').into(),
            has_decimals: decimals > 0,
            hyphens: before.len() - unsigned.len(),
            is_set_apart: unsigned.ends_with(['_', ' ']),
        });
        rest = after;
    }
    found
}

/// What the names of one series share: their words, and how many numbers they have.
fn pattern(file: &Input) -> (Vec<String>, usize) {
    (words(file), numerals(file).len())
}

/// Takes each series that has under a tenth of the longest one's files, such as previews or copies.
pub(super) fn take_short_series(files: &mut Vec<Input>) -> Vec<Vec<Input>> {
    let mut all = BTreeMap::<_, Vec<Input>>::new();
    files.iter().for_each(|file| all.entry(pattern(file)).or_default().push(file.clone()));
    let longest = all.values().map(Vec::len).max().unwrap_or(0);
    all.retain(|_, series| 10 * series.len() < longest);
    files.retain(|file| !all.contains_key(&pattern(file)));
    all.into_values().collect()
}

/// Two files that cannot both be projections of one series. Their names differ in their words or in
/// how many numbers they have, as `p_7 (1)` does from `p_8`, or else they have the same numbers.
pub(super) fn misfits(files: &[Input]) -> Option<[&Input; 2]> {
    let first = files.first()?;
    let usual = pattern(first);
    if let Some(other) = files.iter().find(|file| pattern(file) != usual) {
        return Some([first, other]);
    }
    // At least half of evenly spaced angles have decimals, if any do. So `p_7.1` is a copy of `p_7`.
    let has_decimals = |file: &&Input| numerals(file).iter().any(|numeral| numeral.has_decimals);
    let are_decimals_rare = 4 * files.iter().filter(has_decimals).count() < files.len();
    let identity = |numeral: Numeral| match numeral.digits.split_once('.') {
        Some((whole, _)) if are_decimals_rare => (numeral.hyphens, whole.to_owned()),
        _ => (numeral.hyphens, numeral.digits),
    };
    let mut seen = HashMap::new();
    files.iter().find_map(|file| {
        let numbers = Vec::from_iter(numerals(file).into_iter().map(identity));
        seen.insert(numbers, file).map(|earlier| [earlier, file])
    })
}

/// One of the names' numbers, for each file.
struct Column {
    values: Vec<f64>,
    is_signed: bool,
    has_decimals: bool,
}

impl Column {
    fn new(numerals: &[&Numeral]) -> Self {
        let fewest = numerals.iter().map(|numeral| numeral.hyphens).min().unwrap_or(0);
        let is_negative = |numeral: &Numeral| {
            numeral.hyphens > fewest || numeral.hyphens > 0 && numeral.is_set_apart
        };
        let value =
            |numeral: &&Numeral| if is_negative(numeral) { -numeral.size } else { numeral.size };
        Self {
            values: numerals.iter().map(value).collect(),
            is_signed: numerals.iter().any(|numeral| is_negative(numeral)),
            has_decimals: numerals.iter().any(|numeral| numeral.has_decimals),
        }
    }

    /// The files' places by rising value.
    fn order(&self) -> Vec<usize> {
        let mut order = Vec::from_iter(0..self.values.len());
        order.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        order
    }

    fn steps(&self) -> Vec<f64> {
        self.order().windows(2).map(|pair| self.values[pair[1]] - self.values[pair[0]]).collect()
    }

    fn span(&self) -> f64 {
        self.steps().iter().sum()
    }

    /// Its values are distinct, and mostly count up by one.
    fn is_counter(&self) -> bool {
        let steps = self.steps();
        let ones = steps.iter().filter(|&&step| step == 1.0).count();
        !self.is_signed && !self.has_decimals && !steps.contains(&0.0) && 2 * ones > steps.len()
    }

    /// With less of a span, the point in `scan1.10` only stands before a counter.
    fn may_be_angles(&self) -> bool {
        (self.is_signed || self.has_decimals) && self.span() >= 1.0
    }

    /// Times and positions have decimals too, so these must have a sign or make a half or full turn.
    fn is_angles(&self) -> bool {
        let span = self.span();
        let slack = 2.0 + 3.0 * span / self.values.len() as f64;
        let is_turn = [180.0, 360.0].iter().any(|turn| (span - turn).abs() < slack);
        self.may_be_angles() && (is_turn || self.is_signed && (20.0..=360.0).contains(&span))
    }
}

/// A series of projections, in the order of their taking.
pub(super) struct Series {
    pub files: Vec<Input>,
    /// The angles in the names, unless they are the default.
    pub degrees: Option<Vec<f64>>,
    /// Where the numbers skip some.
    pub gap: Option<Missing>,
}

impl Series {
    /// The files come in natural order, which knows neither signs nor decimals. A counter in their
    /// names overrules that, and so does an angle.
    pub fn new(files: Vec<Input>) -> Self {
        let names: Vec<_> = files.iter().map(numerals).collect();
        let shared = names.iter().map(Vec::len).min().unwrap_or(0);
        let column =
            |place: usize| Column::new(&Vec::from_iter(names.iter().map(|name| &name[place])));
        let varying: Vec<_> =
            (0..shared).map(column).filter(|column| column.span() > 0.0).collect();
        let counter = varying.iter().find(|column| column.is_counter());
        let leading = counter.or(varying.first().filter(|column| column.may_be_angles()));
        let order = leading.map_or_else(|| Vec::from_iter(0..files.len()), Column::order);
        let arranged =
            |column: &Column| Vec::from_iter(order.iter().map(|&place| column.values[place]));

        let step = 180.0 / files.len() as f64;
        let is_default = |degrees: &Vec<f64>| {
            degrees
                .iter()
                .zip(0..)
                .all(|(angle, count)| (angle - step * f64::from(count)).abs() < step / 2.0)
        };
        let degrees = varying.iter().find(|column| column.is_angles()).map(arranged);
        let gap = counter.map(arranged).and_then(|numbers| {
            let at = numbers.windows(2).position(|pair| pair[1] - pair[0] > 1.0)?;
            let after = files[order[at]].path.clone();
            Some(Missing::Frames {
                after,
                numbers: numbers.iter().map(|&number| number as usize).collect(),
            })
        });
        Self {
            files: order.iter().map(|&place| files[place].clone()).collect(),
            gap: gap.filter(|_| degrees.is_none()),
            degrees: degrees.filter(|degrees| !is_default(degrees)),
        }
    }
}
