//! The `.mdoc` in which SerialEM and Thermo Fisher's Tomography describe a tilt series.

use std::collections::BTreeMap;

use crate::error::Problem;
use crate::input::Input;

/// A section of a series takes about 1 kB.
const MAX_BYTES: u64 = 64 << 20;

pub struct Mdoc {
    /// The tilt of each of the file's sections, by its number.
    angles: BTreeMap<usize, Option<f64>>,
    /// The axis's tilt on the stored frames, in our sense.
    pub tilt: Option<f64>,
    /// In µm.
    pub pixel_size: Option<f64>,
}

/// The number that follows a name and an equals sign anywhere in a line.
fn number_after(line: &str, name: &str) -> Option<f64> {
    let value = line.split_once(name)?.1.trim_start().strip_prefix('=')?.trim_start();
    let word = value.split([' ', '\t', ',', ']']).next()?;
    word.parse().ok().filter(|number: &f64| number.is_finite())
}

impl Mdoc {
    pub fn read(input: &Input) -> Result<Self, Problem> {
        if input.len()? > MAX_BYTES {
            return Err("it is past the limit of 64 MiB for an .mdoc".into());
        }
        let text = input.text("windows-1252")?.to_lowercase();
        let lines = || text.split(['\n', '\r']).map(str::trim);
        let (mut angles, mut section) = (BTreeMap::new(), None);
        for line in lines() {
            if line.starts_with('[') {
                section = number_after(line, "zvalue").map(|number| number as usize);
                angles.extend(section.map(|number| (number, None)));
            } else if let Some(number) = section.filter(|_| line.starts_with("tiltangle")) {
                angles.insert(number, number_after(line, "tiltangle"));
            }
        }
        let first = |name: &str| lines().find_map(|line| number_after(line, name));
        // Both programs give the angle by which the axis leans toward the first column. Some of Thermo Fisher's
        // versions write it as the rotation instead, and another number in the title; IMOD tells them so.
        let rotation = first("rotationangle");
        let of_fisher = first("tiltaxisangle").zip(rotation).map(|(title, rotation)| {
            if (title + rotation + 90.0).abs() < 0.11 { rotation } else { rotation - 90.0 }
        });
        let leaning = first("tilt axis angle").or(of_fisher).or(rotation.map(|it| it - 90.0));
        Ok(Self {
            angles,
            tilt: leaning.map(|degrees| (180.0 - degrees).rem_euclid(360.0) - 180.0),
            pixel_size: first("pixelspacing").filter(|&it| it > 0.0).map(|it| it / 1e4),
        })
    }

    /// For a file of so many sections.
    pub fn degrees(&self, count: usize) -> Result<Vec<f64>, Problem> {
        if self.angles.len() != count {
            let own = self.angles.len();
            return Err(format!("it has {own} sections, but the series has {count} frames").into());
        }
        let of_section = |number| {
            let angle = self.angles.get(&number).copied().flatten();
            angle.ok_or_else(|| format!("it has no TiltAngle for ZValue {number}").into())
        };
        (0..count).map(of_section).collect()
    }
}
