//! Lists of angles, and tables of vectors, in files of their own.

use std::path::Path;

use crate::error::{At, Problem};
use crate::format::Format;
use crate::input::Input;
use crate::npy::NpyFile;
use crate::{Error, Result};

/// A million angles take a quarter of this as NumPy writes them.
const MAX_TEXT_BYTES: u64 = 100 << 20;

/// Reads the numbers of a `.npy` vector or a text file, in whatever unit it has them.
///
/// In text they may stand in a column, in a row, or beside their running number, below any title.
/// Lines may have `#` comments, and a column may have decimal commas.
pub fn read_angles(path: impl AsRef<Path>) -> Result<Vec<f64>> {
    let path = path.as_ref();
    let input = Input::new(path);
    if Format::of(path) != Some(Format::Npy) {
        return parse(&text_of(&input)?).at(path);
    }
    let file = NpyFile::open(&input)?;
    if file.shape.iter().filter(|&&len| len > 1).count() > 1 {
        return Err(format!("its shape {:?} is not a list of angles", file.shape)).at(path);
    }
    file.numbers()
}

fn text_of(input: &Input) -> Result<String> {
    if input.len().at(&input.path)? > MAX_TEXT_BYTES {
        let problem = "it is past the limit of 100 MiB for numbers in text";
        return Err(Error::of_kind(std::io::ErrorKind::OutOfMemory, &input.path, problem));
    }
    input.text("utf-8").at(&input.path)
}

/// Reads the rows of a `.npy` matrix, or of text as [`read_angles`] takes it. Commas are decimal ones where only
/// that gives each row so many `columns`.
pub fn read_table(path: impl AsRef<Path>, columns: usize) -> Result<Vec<Vec<f64>>> {
    let path = path.as_ref();
    let input = Input::new(path);
    if Format::of(path) != Some(Format::Npy) {
        let text = text_of(&input)?;
        let lines = numbered_lines(&text);
        let decimal =
            table(&lines, true).ok().filter(|rows| rows.iter().all(|row| row.len() == columns));
        return decimal.map_or_else(|| table(&lines, false), Ok).at(path);
    }
    let file = NpyFile::open(&input)?;
    let ([rows, columns], true) = (&file.shape[..], input.len().at(path)? <= MAX_TEXT_BYTES) else {
        return Err(format!("its shape {:?} is no table, or one past 100 MiB", file.shape))
            .at(path);
    };
    let (numbers, strides) =
        (file.numbers()?, if file.fortran { [1, *rows] } else { [*columns, 1] });
    let row = |row: usize| {
        (0..*columns).map(|column| numbers[row * strides[0] + column * strides[1]]).collect()
    };
    Ok((0..(*rows).min(numbers.len())).map(row).collect())
}

/// The line's numbers, if it has nothing else.
fn numbers(line: &str, decimal_comma: bool) -> Option<Vec<f64>> {
    let line = line.replace(',', if decimal_comma { "." } else { " " }).replace('−', "-");
    let words = line.split(|letter: char| letter.is_whitespace() || ";°\"[]".contains(letter));
    words
        .filter(|word| !word.is_empty())
        .map(|word| word.parse().ok().filter(|number: &f64| number.is_finite()))
        .collect()
}

/// The lines below any title that are not empty, without their comments.
fn numbered_lines(text: &str) -> Vec<(&str, usize)> {
    let lines = text
        .lines()
        .flat_map(|line| line.split('\r'))
        .map(|line| line.split('#').next().unwrap_or(line));
    lines
        .zip(1..)
        .filter(|(line, _)| numbers(line, false).is_none_or(|row| !row.is_empty()))
        .skip_while(|(line, _)| numbers(line, false).is_none())
        .collect()
}

fn table(lines: &[(&str, usize)], decimal_comma: bool) -> Result<Vec<Vec<f64>>, Problem> {
    let row = |&(line, number): &(&str, usize)| {
        let shown = || line.trim().chars().take(40).collect::<String>();
        numbers(line, decimal_comma).ok_or_else(|| {
            format!("line {number}, {:?}, has more than finite numbers", shown()).into()
        })
    };
    lines.iter().map(row).collect()
}

fn parse(text: &str) -> Result<Vec<f64>, Problem> {
    let lines = numbered_lines(text);
    let separated = table(&lines, false)?;
    if lines.is_empty() {
        return Err("it holds no angles; give one number on each line".into());
    }
    // A comma can be a decimal one only between digits, in a file without points.
    let is_digit = |byte: u8| byte.is_ascii_digit();
    let is_decimal = |line: &str| {
        let inner = line
            .as_bytes()
            .windows(3)
            .filter(|three| three[1] == b',' && is_digit(three[0]) && is_digit(three[2]));
        !line.contains('.') && inner.count() == line.matches(',').count()
    };
    let decimal =
        lines.iter().all(|(line, _)| is_decimal(line)).then(|| table(&lines, true).ok()).flatten();
    match (decimal.and_then(|rows| angles_of(&rows)), angles_of(&separated)) {
        (Some(decimal), Some(separated)) if decimal != separated && decimal.len() == separated.len() => {
            Err("its commas may be decimal ones or may part two columns; write the angles with points".into())
        }
        (Some(angles), _) | (None, Some(angles)) => Ok(angles),
        (None, None) => Err("it has several columns; keep only that of the angles".into()),
    }
}

/// Nothing, if it is not plain which numbers are the angles.
fn angles_of(rows: &[Vec<f64>]) -> Option<Vec<f64>> {
    let all = rows.concat();
    if rows.len() == 1 || all.len() == rows.len() {
        return Some(all);
    }
    let is_numbered =
        |(row, step): (&Vec<f64>, u32)| row.len() == 2 && row[0] == all[0] + f64::from(step);
    let varies = rows.iter().any(|row| row.last() != rows[0].last());
    if varies && [0.0, 1.0].contains(&all[0]) && rows.iter().zip(0..).all(is_numbered) {
        return Some(rows.iter().map(|row| row[1]).collect());
    }
    // One list, wrapped over several lines.
    (all.is_sorted() || all.iter().rev().is_sorted()).then_some(all)
}
