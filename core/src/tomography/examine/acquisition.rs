//! All that a scan's files say of it, as plain data.

use std::borrow::Cow;
use std::ops::Range;

use cubelens_io::{Cone, Field, Poses, Scan};
use serde::{Deserialize, Serialize};

use crate::tomography::geometry::trajectory::extent;
use crate::tomography::geometry::{Beam, BeamOptions, Geometry, of_vectors};
use crate::{Error, Result};

/// Rows are counted in 32 bits, with room for their margins.
const MAX_ROWS: usize = 1 << 24;
/// Views that are at least so far apart are nearly mirror images.
const OPPOSITE_DEGREES: f64 = 170.0;
/// The pixels from which the detector's slant to the axis counts.
const LEAST_SLANT: f64 = 0.25;

/// Where a flat or a dark comes from.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FieldSource {
    Frames(usize),
    Constant(f32),
}

/// A [`Scan`] without its frames. The fields that both have mean the same.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Acquisition {
    /// The name of its file or folder.
    pub name: String,
    /// Projections, rows and columns.
    pub shape: [usize; 3],
    pub flat: Option<FieldSource>,
    pub dark: Option<FieldSource>,
    pub degrees: Option<Vec<f64>>,
    /// The number of each projection among those that are stored, and how many those are.
    pub numbers: Vec<usize>,
    pub stored_count: usize,
    pub first_column: usize,
    pub is_sinogram: bool,
    pub half_acquisition: Option<bool>,
    pub is_tilt_series: bool,
    pub other_series: Vec<String>,
    pub is_flipped_up_down: bool,
    pub is_flipped_left_right: bool,
    pub pixel_size: Option<f64>,
    pub pixel_height: Option<f64>,
    pub energy: Option<f64>,
    pub distance: Option<f64>,
    pub cone: Option<Cone>,
    pub poses: Option<Poses>,
    pub lamino_angle: Option<f64>,
    pub center_row: Option<f64>,
    pub center: Option<f64>,
    pub tilt: Option<f64>,
    pub shifts: Option<Vec<[f64; 2]>>,
    pub polynomial: Option<[f64; 5]>,
    pub quarter_turns: u8,
    /// These are empty unless it is a series. The times are those of the steps' middles, from the scan's start.
    pub steps: Vec<Range<usize>>,
    pub times: Vec<f64>,
    pub views_per_step: Option<usize>,
}

impl Acquisition {
    /// Reads no frame, and refuses a scan that contradicts itself.
    pub fn of(scan: &Scan) -> Result<Self> {
        check(scan)?;
        let source = |field: &Option<Field>| match field.as_ref()? {
            Field::Frames(stack) => Some(FieldSource::Frames(stack.shape()[0])),
            Field::Constant(value) => Some(FieldSource::Constant(*value)),
            _ => None,
        };
        let path = scan.projections.path();
        let path = path.canonicalize().unwrap_or(path.into());
        let (numbers, stored_count) = scan.projection_numbers();
        Ok(Self {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            shape: scan.projections.shape(),
            flat: source(&scan.flat),
            dark: source(&scan.dark),
            degrees: scan.degrees.clone(),
            numbers,
            stored_count,
            first_column: scan.first_column(),
            is_sinogram: scan.is_sinogram,
            half_acquisition: scan.half_acquisition,
            is_tilt_series: scan.is_tilt_series,
            other_series: scan.other_series.clone(),
            is_flipped_up_down: scan.is_flipped_up_down,
            is_flipped_left_right: scan.is_flipped_left_right,
            pixel_size: scan.pixel_size,
            pixel_height: scan.pixel_height,
            energy: scan.energy,
            distance: scan.distance,
            cone: scan.cone,
            poses: scan.poses.clone(),
            lamino_angle: scan.lamino_angle,
            center_row: scan.center_row,
            center: scan.center,
            tilt: scan.tilt,
            shifts: scan.shifts.clone(),
            polynomial: scan.polynomial,
            quarter_turns: scan.quarter_turns(),
            steps: scan.steps.clone().unwrap_or_default(),
            times: times_of(scan).unwrap_or_default(),
            views_per_step: scan.views_per_step(),
        })
    }

    /// Where the views of a step are among its own. Unless it is a series, those are all.
    pub fn views_of(&self, step: usize) -> Result<Range<usize>> {
        let Some(numbers) = self.steps.get(step) else { return Ok(0..self.shape[0]) };
        let [first, end] =
            [numbers.start, numbers.end].map(|end| self.numbers.partition_point(|&it| it < end));
        if end < first + 2 {
            let problem = format!("step {step} is left without views; choose other `projections`");
            return Err(Error::option("split", problem));
        }
        Ok(first..end)
    }

    /// With only these views, as a scan that is no series.
    pub fn of_views(&self, views: Range<usize>) -> Self {
        let mut part = Self { steps: Vec::new(), times: Vec::new(), ..self.clone() };
        part.shape[0] = views.len();
        part.numbers = self.numbers[views.clone()].into();
        part.degrees = self.degrees.as_ref().map(|all| all[views.clone()].into());
        part.shifts = self.shifts.as_ref().map(|all| all[views.clone()].into());
        part.poses.iter_mut().for_each(|poses| poses.vectors = poses.vectors[views.clone()].into());
        part
    }

    /// Its first step, or all of it.
    pub fn first_step(&self) -> Result<Cow<'_, Self>> {
        Ok(match self.steps.is_empty() {
            true => Cow::Borrowed(self),
            false => Cow::Owned(self.of_views(self.views_of(0)?)),
        })
    }

    /// The stored projections over which angles that it lacks go round, and each projection's place among those.
    pub fn places(&self) -> (usize, impl Iterator<Item = usize>) {
        let count = self.views_per_step.unwrap_or(self.stored_count);
        (count, self.numbers.iter().map(move |number| number % count))
    }

    /// How many times as tall as wide a pixel is.
    pub fn aspect(&self) -> f64 {
        self.pixel_height.zip(self.pixel_size).map_or(1.0, |(tall, wide)| tall / wide)
    }

    /// Whether it has angles whose ends are far from opposite, so that no mirror image tells its axis.
    pub fn lacks_opposites(&self) -> bool {
        let [first, last] = extent(self.degrees.iter().flatten().copied());
        self.degrees.is_some() && last - first < OPPOSITE_DEGREES
    }

    /// What is left of a tilt of the stored frames, on those that are turned.
    pub fn tilt_left(&self, degrees: f64) -> f64 {
        match self.quarter_turns {
            0 => degrees,
            quarters => (degrees - 90.0 * f64::from(quarters) + 180.0).rem_euclid(360.0) - 180.0,
        }
    }

    /// The reverse of that.
    pub fn whole_tilt(&self, degrees: f64) -> f64 {
        match self.quarter_turns {
            0 => degrees,
            quarters => (degrees + 90.0 * f64::from(quarters) + 180.0).rem_euclid(360.0) - 180.0,
        }
    }

    /// For each projection, how far through the scan it was taken, from 0 to 1.
    pub fn progress(&self) -> Vec<f32> {
        let last = (self.stored_count.max(2) - 1) as f32;
        self.numbers.iter().map(|&frame| frame as f32 / last).collect()
    }

    /// The scan's own angles, or else even steps of the stored projections over a full or a half turn.
    pub fn degrees_or_even(&self, is_full_turn: bool) -> Vec<f64> {
        let turn = if is_full_turn { 360.0 } else { 180.0 };
        let (count, places) = self.places();
        let even = |place: usize| turn * place as f64 / count as f64;
        self.degrees.clone().unwrap_or_else(|| places.map(even).collect())
    }

    /// The geometry of the frames as they are stored, with the axis at their middle. `pixel_size` is the
    /// detector's, in µm.
    pub fn geometry(
        &self,
        beam: BeamOptions,
        pixel_size: Option<f64>,
        is_full_turn: bool,
    ) -> Result<Geometry> {
        self.geometry_at(&self.degrees_or_even(is_full_turn), beam, pixel_size)
    }

    /// The same for these angles.
    pub fn geometry_at(
        &self,
        degrees: &[f64],
        beam: BeamOptions,
        pixel_size: Option<f64>,
    ) -> Result<Geometry> {
        if let Some((geometry, _)) = self.of_vectors() {
            return Ok(geometry);
        }
        let plane = Geometry::from_degrees(self.shape[2], degrees.iter().copied());
        let mut geometry = beam.geometry(plane, self.shape[1], pixel_size)?;
        if let Some(cone) = self.cone.filter(|_| geometry.beam == Beam::Cone) {
            // An axis that stands aside sees the detector at a slant, which moves the detector's edge.
            let (slant, half) =
                (cone.axis_offset / cone.source_to_axis, self.shape[2] as f64 / 2.0);
            let moved = half * slant.abs() * (half * geometry.rays.divergence + slant.abs() / 2.0);
            geometry.aside =
                if moved > LEAST_SLANT { slant / geometry.rays.divergence } else { 0.0 };
        }
        let is_mirrored = self.is_flipped_left_right && geometry.beam != Beam::Parallel;
        Ok(if is_mirrored { geometry.mirrored() } else { geometry })
    }

    /// The geometry of its vectors, and the size of a pixel at their origin in µm.
    pub fn of_vectors(&self) -> Option<(Geometry, f64)> {
        self.poses.as_ref().map(|poses| of_vectors([self.shape[1], self.shape[2]], poses))
    }

    /// Refuses a centre that is not among the detector's columns.
    pub fn check_center(&self, center: f64) -> Result<()> {
        let first = self.first_column as f64;
        let [left, right] = [first - 0.5, first + self.shape[2] as f64 - 0.5];
        if !(left..=right).contains(&center) {
            let problem = format!("{center} is off the detector, which spans {left} to {right}");
            return Err(Error::option("center", problem));
        }
        Ok(())
    }
}

fn times_of(scan: &Scan) -> Option<Vec<f64>> {
    let (steps, times) = (scan.steps.as_ref()?, scan.times.as_ref()?);
    let middle = |step: &Range<usize>| {
        let [first, last] = [step.start, step.end.checked_sub(1)?].map(|it| times.get(it));
        Some((1e6 * ((first? - times[0]) + (last? - times[0])) / 2.0).round() / 1e6)
    };
    steps.iter().map(middle).collect()
}

/// Refuses a scan that contradicts itself.
fn check(scan: &Scan) -> Result<()> {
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
    if scan.steps.is_some() && !scan.projection_numbers().0.is_sorted() {
        return Err(Error::option("split", "the projections of a series must keep their order"));
    }
    scan.shifts.as_ref().map_or(Ok(()), |shifts| check_shifts(shifts, [angles, rows, columns]))?;
    if let Some(count) =
        scan.poses.as_ref().map(|it| it.vectors.len()).filter(|&count| count != angles)
    {
        return Err(Error::Input(format!("there are {count} views, but {angles} projections")));
    }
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
    geometry.validate()
}

fn check_shifts(shifts: &[[f64; 2]], [count, rows, columns]: [usize; 3]) -> Result<()> {
    let limits = [rows, columns].map(|len| (len as f64 / 2.0).max(8.0));
    let is_far = |shift: &[f64; 2]| !(0..2).all(|axis| shift[axis].abs() <= limits[axis]);
    let problem = match shifts.iter().position(is_far) {
        _ if shifts.len() != count => {
            format!("there are {}, but {count} projections", shifts.len())
        }
        Some(view) => format!(
            "that of projection {view}, {:.1?}, moves it by over half its size; `no-shifts` leaves out a file's own",
            shifts[view]
        ),
        None => return Ok(()),
    };
    Err(Error::option("shifts", problem))
}

fn check_fields(scan: &Scan) -> Result<()> {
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
