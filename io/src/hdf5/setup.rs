//! A scan's pixel size, energy and distance, from the units that its file has them in.

use std::ops::RangeInclusive;

use super::Container;
use super::metadata::scalar;
use crate::Scan;

/// The joules of one keV.
const KEV: f64 = 1.602_176_634e-16;

/// A kind of quantity.
struct Measure {
    /// How many of our unit each of the file's is. The first is SI's.
    units: &'static [(&'static [&'static str], f64)],
    /// Outside of this, the value is a stand-in or its unit is not what the format says.
    plausible: RangeInclusive<f64>,
}

const MICROMETRES: &[(&[&str], f64)] = &[
    (&["m", "meter", "metre"], 1e6),
    (&["cm", "centimeter", "centimetre"], 1e4),
    (&["mm", "millimeter", "millimetre"], 1e3),
    (&["um", "µm", "μm", "micron", "micrometer", "micrometre"], 1.0),
    (&["nm", "nanometer", "nanometre"], 1e-3),
    (&["å", "angstrom"], 1e-4),
];
const PIXEL: Measure = Measure { units: MICROMETRES, plausible: 1e-6..=1e4 };
const DISTANCE: Measure = Measure { units: MICROMETRES, plausible: 1e-3..=1e9 };
const ENERGY: Measure = Measure {
    units: &[
        (&["j", "joule"], 1.0 / KEV),
        (&["ev", "electronvolt"], 1e-3),
        (&["kev", "kiloelectronvolt"], 1.0),
    ],
    plausible: 1e-3..=1e5,
};

impl Measure {
    /// A dataset's value in our unit. One without a unit counts only if it `is_si`.
    fn read(&self, file: &Container, name: &str, is_si: bool) -> Option<f64> {
        let value = scalar(file, name)? * self.factor(file, name, is_si)?;
        self.plausible.contains(&value).then(|| rounded(value))
    }

    /// How many of our unit a dataset's is.
    fn factor(&self, file: &Container, name: &str, is_si: bool) -> Option<f64> {
        let unit = unit_of(file, name);
        let spelt = unit.strip_suffix('s').unwrap_or(&unit);
        let named = self.units.iter().find(|(names, _)| names.contains(&spelt));
        Some(named.or(self.units.first().filter(|_| is_si && unit.is_empty()))?.1)
    }
}

/// The micrometres of a dataset that has a unit of length.
pub(super) fn lengths(file: &Container, name: &str) -> Option<Vec<f64>> {
    let factor = DISTANCE.factor(file, name, false)?;
    Some(file.numbers(name).ok()?.into_iter().map(|value| factor * value).collect())
}

/// These of a dataset's times, if they rise. Without a unit they are seconds.
#[cfg(not(target_family = "wasm"))]
pub(super) fn seconds(file: &Container, name: &str, places: &[usize]) -> Option<Vec<f64>> {
    // The plural's s is taken off a unit before it is looked up.
    let units: &'static [(&[&str], f64)] = &[
        (&["", "sec", "second"], 1.0),
        (&["m", "millisecond"], 1e-3),
        (&["u", "µ", "μ", "microsecond"], 1e-6),
        (&["n", "nanosecond"], 1e-9),
    ];
    let factor = Measure { units, plausible: 0.0..=f64::MAX }.factor(file, name, true)?;
    let all = file.numbers(name).ok()?;
    let times = places.iter().map(|&place| Some(factor * all.get(place)?));
    let rise = |times: &Vec<f64>| {
        times.is_sorted() && times.first() < times.last() && times.iter().all(|it| it.is_finite())
    };
    Option::from_iter(times).filter(rise)
}

/// A dataset's unit in lower case, or nothing.
pub(super) fn unit_of(file: &Container, name: &str) -> String {
    let unit = ["units", "unit"].iter().find_map(|attribute| file.text_attribute(name, attribute));
    unit.unwrap_or_default().trim().to_lowercase()
}

/// Drops the digits that single precision and a change of unit leave.
fn rounded(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}

/// Reads those of DXchange, whose default units are SI's.
pub(super) fn add_dxchange(file: &Container, scan: &mut Scan) {
    let read = |measure: Measure, leaves: &[&str]| {
        let mut names = leaves.iter().map(|leaf| format!("/measurement/instrument/{leaf}"));
        names.find_map(|name| measure.read(file, &name, true))
    };
    let objective = "detection_system/objective/resolution";
    scan.pixel_size = read(PIXEL, &[objective, "detector/actual_pixel_size_x"]);
    scan.pixel_height = read(PIXEL, &[objective, "detector/actual_pixel_size_y"]);
    scan.energy = read(ENERGY, &["monochromator/energy"]);
}

/// Reads those of an NXtomo entry and its detector. NeXus has no default units.
///
/// From version 1.5 the sample has its own pixel size and distance, which allow for any magnification.
pub(super) fn add_nxtomo(file: &Container, scan: &mut Scan, entry: &str, detector: &str) {
    let read = |measure: Measure, group: &str, leaf: &str| {
        measure.read(file, &format!("{group}/{leaf}"), false)
    };
    let sample = format!("{entry}/sample");
    let group = if read(PIXEL, &sample, "x_pixel_size").is_some() { &sample } else { detector };
    scan.pixel_size = read(PIXEL, group, "x_pixel_size");
    scan.pixel_height = read(PIXEL, group, "y_pixel_size");
    scan.energy = ["instrument/beam", "beam", "sample/beam"]
        .iter()
        .find_map(|beam| read(ENERGY, entry, &format!("{beam}/incident_energy")));
    scan.distance = read(DISTANCE, &sample, "propagation_distance")
        .or_else(|| read(DISTANCE, detector, "distance"))
        .map(|micrometres| rounded(micrometres / 1e3));
}
