//! A scan's pixel size, energy and distance, from the units that its file has them in.

use std::ops::RangeInclusive;

use super::Container;
use super::metadata::scalar;
use super::survey::sibling;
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
    /// The first of these datasets that has a value. One without a unit counts only if it `is_si`.
    fn read(&self, file: &Container, names: &[String], is_si: bool) -> Option<f64> {
        names.iter().find_map(|name| {
            let value = scalar(file, name)?;
            let unit = unit_of(file, name);
            let spelt = unit.strip_suffix('s').unwrap_or(&unit);
            let named = self.units.iter().find(|(names, _)| names.contains(&spelt));
            let (_, factor) = named.or(self.units.first().filter(|_| is_si && unit.is_empty()))?;
            Some(value * factor).filter(|value| self.plausible.contains(value))
        })
    }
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

/// Reads those of the detector whose group holds NXtomo's `key`, or else DXchange's.
pub(super) fn add_setup(file: &Container, scan: &mut Scan, key: Option<&str>) {
    let (widths, heights, energies, distances);
    if let Some(key) = key {
        let entry = key.rsplit_once("/instrument/").map_or("", |(entry, _)| entry);
        widths = vec![sibling(key, "x_pixel_size")];
        heights = vec![sibling(key, "y_pixel_size")];
        distances = vec![sibling(key, "distance")];
        energies = ["instrument/beam", "beam", "sample/beam"]
            .map(|beam| format!("{entry}/{beam}/incident_energy"))
            .to_vec();
    } else {
        let named = |leaves: &[&str]| {
            Vec::from_iter(leaves.iter().map(|leaf| format!("/measurement/instrument/{leaf}")))
        };
        let objective = "detection_system/objective/resolution";
        widths = named(&[objective, "detector/actual_pixel_size_x"]);
        heights = named(&[objective, "detector/actual_pixel_size_y"]);
        energies = named(&["monochromator/energy"]);
        distances = Vec::new();
    }
    // NeXus has no default units.
    let is_si = key.is_none();
    scan.pixel_size = PIXEL.read(file, &widths, is_si).map(rounded);
    scan.pixel_height = PIXEL.read(file, &heights, is_si).map(rounded);
    scan.energy = ENERGY.read(file, &energies, is_si).map(rounded);
    scan.distance =
        DISTANCE.read(file, &distances, is_si).map(|micrometres| rounded(micrometres / 1e3));
}
