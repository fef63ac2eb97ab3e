//! Refuses a scan that contradicts itself.

use cubelens_io::{Field, Scan};

use crate::tomography::Geometry;
use crate::{Error, Result};

/// Rows are counted in 32 bits, with room for their margins.
const MAX_ROWS: usize = 1 << 24;

/// Checks that its parts suit each other, and a centre among the detector's columns.
pub fn geometry(scan: &Scan, center: Option<f64>) -> Result<()> {
    let [angles, rows, columns] = scan.projections.shape();
    let name = scan.projections.path();
    if [angles, rows, columns].contains(&0) {
        let shape = [angles, rows, columns];
        return Err(Error::Input(format!("{} is empty: its shape is {shape:?}", name.display())));
    }
    Geometry::check_size(columns, angles)?;
    if rows > MAX_ROWS {
        return Err(Error::Limit(format!(
            "{} has {rows} rows, past the limit of {MAX_ROWS}",
            name.display()
        )));
    }
    check_fields(scan)?;
    let geometry = match &scan.degrees {
        None => Geometry::half_turn(columns, angles),
        Some(degrees) if degrees.len() == angles => {
            Geometry::from_degrees(columns, degrees.clone())
        }
        Some(degrees) => {
            let count = degrees.len();
            let name = name.display();
            return Err(Error::Input(format!(
                "there are {count} angles, but {name} has {angles} projections"
            )));
        }
    };
    let first = scan.first_column() as f64;
    let [left, right] = [first - 0.5, first + columns as f64 - 0.5];
    if let Some(center) = center.filter(|center| !(left..=right).contains(center)) {
        let problem = format!("{center} is off the detector, which spans {left} to {right}");
        return Err(Error::option("center", problem));
    }
    geometry.validate()
}

fn check_fields(scan: &Scan) -> Result<()> {
    if scan.flat.is_none() && scan.dark.is_some() {
        return Err(Error::option("flat", "a scan with a dark needs a flat too"));
    }
    let level = |field: &Option<Field>| match field {
        Some(Field::Constant(value)) => Some(*value),
        Some(_) => None,
        None => Some(0.0),
    };
    if let (Some(_), Some(flat), Some(dark)) = (&scan.flat, level(&scan.flat), level(&scan.dark))
        && flat <= dark
    {
        return Err(Error::option("flat", format!("{flat} is not above the dark, {dark}")));
    }
    let frame = &scan.projections.shape()[1..];
    for (name, field) in [("flat", &scan.flat), ("dark", &scan.dark)] {
        let problem = match field {
            Some(Field::Constant(value)) if !value.is_finite() => format!("it is {value}"),
            Some(Field::Frames(stack)) if stack.shape()[1..] != *frame => format!(
                "the frames of {} are {:?}, but the projections are {frame:?}",
                stack.path().display(),
                &stack.shape()[1..]
            ),
            _ => continue,
        };
        return Err(Error::option(name, problem));
    }
    Ok(())
}
