//! Nikon's `.xtekct`. Its stage turns against our angles, as the readers of CIL and TIGRE have it. The signs of
//! its offsets are CIL's, and the scattering and the polynomial are as in the reader of CCPi.

use super::settings::Settings;
use super::{Cone, Description, HELIX};
use crate::error::Problem;
use crate::folder::in_any_case;
use crate::input::Input;

/// An axis that leans toward the source by more degrees would blur the slices of a plain cone beam.
const MAX_LEAN: f64 = 0.1;
/// A list takes a few dozen bytes for each projection.
const MAX_LIST_BYTES: u64 = 64 << 20;

pub fn describe(settings: &Settings) -> Result<Description, Problem> {
    if settings.section("XTekHelixCT", "").is_ok() {
        return Err(format!("it is of a helical scan, which is not read; {HELIX}").into());
    }
    let scan = settings.section("XTekCT", "Nikon scan")?;
    if let Some(units) = scan.get("Units").filter(|units| !units.eq_ignore_ascii_case("mm")) {
        return Err(format!("its Units are {units:?}, and only mm are read").into());
    }
    let or_zero = |key: &str| scan.optional(key).map(|number| number.unwrap_or(0.0));
    let mut cone = Cone::new(scan.positive("SrcToObject")?, scan.positive("SrcToDetector")?);
    let magnification = cone.source_to_detector / cone.source_to_axis;
    let pixel = [scan.positive("DetectorPixelSizeX")?, scan.positive("DetectorPixelSizeY")?];
    let size @ [rows, columns] = scan.size(["DetectorPixelsY", "DetectorPixelsX"]);
    cone.rows_off_middle = or_zero("DetectorOffsetY")?.abs() / pixel[1];

    // Older files have the axis's shadow at the detector's two ends instead.
    let [top, bottom] = [or_zero("CentreOfRotationTop")?, or_zero("CentreOfRotationBottom")?];
    cone.axis_offset =
        scan.unless_zero("ObjectOffsetX")?.unwrap_or((top + bottom) / 2.0 / magnification);
    let shadow = (cone.axis_offset * magnification - or_zero("DetectorOffsetX")?) / pixel[0];
    let of_ends = (top != bottom && rows > 0).then(|| (bottom - top).atan2(rows as f64 * pixel[1]));

    let white = scan.positive("WhiteLevel")?;
    let scattering = scan.unless_zero("Scattering")?;
    if let Some(share) = scattering.filter(|share| !(0.0..100.0).contains(share)) {
        return Err(format!("its Scattering is {share}, not a share from 0 to 100%").into());
    }
    let identity = [0.0, 1.0, 0.0, 0.0, 0.0];
    let (mut polynomial, scale) = (identity, scan.optional("Scale")?.unwrap_or(1.0));
    for (power, factor) in polynomial.iter_mut().enumerate() {
        *factor = scale * scan.optional(&format!("CoefX{power}"))?.unwrap_or(*factor);
    }
    if polynomial[1..] == [0.0; 4] {
        return Err("its Scale and CoefX1 to CoefX4 would make all line integrals equal".into());
    }
    let uses_list = settings.section("CTPro", "").ok().and_then(|it| it.get("AngleFile_Use"));
    Ok(Description {
        maker: "Nikon",
        folder: scan.get("InputFolderName").unwrap_or_default().into(),
        name: scan.text("Name")?.into(),
        separator: scan.get("InputSeparator").unwrap_or("_").into(),
        first_number: 1,
        count: scan.count("Projections")?,
        may_lack_last: false,
        white,
        scattered: scattering.map(|percent| white * percent / 100.0),
        polynomial: (polynomial != identity).then_some(polynomial),
        size,
        first_degrees: -or_zero("InitialAngle")?,
        step_degrees: -scan.number("AngularStep")?,
        voxel: pixel
            .map(|millimetres| 1e3 * millimetres * cone.source_to_axis / cone.source_to_detector),
        cone,
        takes_list: uses_list.is_none_or(|word| !word.eq_ignore_ascii_case("false")),
        center: (shadow != 0.0 && columns > 0).then(|| (columns as f64 - 1.0) / 2.0 + shadow),
        tilt: scan.unless_zero("ObjectRoll")?.or(of_ends.map(f64::to_degrees)),
        lamino_angle: scan.optional("ObjectTilt")?.filter(|lean| lean.abs() > MAX_LEAN),
    })
}

/// The list beside a parameter file whose scan has this name.
pub fn list_of_angles(input: &Input, name: &str) -> Option<Input> {
    let names = [format!("{name}_ctdata.txt"), "_ctdata.txt".into(), format!("{name}.ang")];
    let paths = names.iter().map(|name| input.path.with_file_name(name));
    paths.chain([input.path.with_extension("ang")]).find_map(|it| in_any_case(&it)).map(Input::new)
}

/// Below their titles, both kinds of list have a line with the number and the angle of each projection. One that
/// begins at 0 counts from the `first` of the parameter file.
pub fn read_list(input: &Input, count: usize, first: f64) -> Result<Vec<f64>, Problem> {
    if input.len()? > MAX_LIST_BYTES {
        return Err("it is past the limit of 64 MiB for a list of angles".into());
    }
    let text = input.text("windows-1252")?;
    let entry = |line: &str| -> Option<(usize, f64)> {
        let mut words = line.split([' ', '\t', ':']).filter(|word| !word.is_empty());
        Some((words.next()?.parse().ok()?, words.next()?.replace(',', ".").parse().ok()?))
    };
    let entries = Vec::from_iter(text.split(['\n', '\r']).filter_map(entry));
    // A `_ctdata.txt` has a line of other numbers among its titles.
    let entries = &entries[entries.iter().rposition(|&(number, _)| number == 1).unwrap_or(0)..];
    let numbered = entries
        .iter()
        .zip(1..)
        .take_while(|((own, angle), number)| own == number && angle.is_finite());
    // The last may be that of a frame that closes the turn.
    let angles = Vec::from_iter(numbered.map(|((_, angle), _)| *angle));
    if !(count..=count + 1).contains(&angles.len()) {
        let own = angles.len();
        return Err(format!(
            "it numbers {own} angles, but the scan has {count} projections; give `angles`"
        )
        .into());
    }
    let start = if angles[0].abs() < 0.01 { first } else { 0.0 };
    Ok(angles[..count].iter().map(|angle| start - angle).collect())
}
