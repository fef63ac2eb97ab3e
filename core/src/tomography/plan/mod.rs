//! Decides all that a reconstruction does, from the options and the findings. It touches no file and no
//! device, so its policy is tested with plain numbers.

mod auto;
mod calibrated;
pub(super) mod diagnosis;
mod options;
mod report;
mod request;
mod shard;
mod steps;
pub(super) mod stored;
#[cfg(all(test, not(target_family = "wasm")))]
mod tests;
mod upright;

use std::ops::Range;
use std::sync::Arc;

use cubelens_io::{SampleType, Scan};
use serde::{Deserialize, Serialize};

pub use auto::{AutoCorrection, CorrectionKind};
pub use options::{Hardening, PipelineOptions, ReconOptions, StorageOptions, Tilt};
pub use report::ReconReport;
pub use request::{Aligning, Request};
pub use shard::{Place, Shard};
use steps::{Series, place_views};

use crate::tomography::calibrate::stripes::Axes;
use crate::tomography::examine::{
    Acquisition, Findings, LeftOut, References, Turning, ZingerFloor,
};
use crate::tomography::geometry::{Beam, Geometry, Turn, directions::Directions};
use crate::tomography::options::{Options, PixelSize};
use crate::tomography::preprocess::{Binning, FlatMethod, Propagation, RingOptions};
use crate::{Error, Result, Warning};

/// A centre within this share of the detector of one that is sure leaves the stripes as they were found.
const SMALL_MOVE: f64 = 1.0 / 128.0;

/// The corrections of a scan's frames and sinograms. Plans that agree in them have the same sinograms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Corrections {
    pub references: References,
    pub left_out: LeftOut,
    pub flat_method: FlatMethod,
    /// Counts from here up are saturated.
    pub saturation: f32,
    pub removes_zingers: bool,
    /// What a speck has to exceed, if the scan's noise has been measured.
    pub zinger_floor: Option<ZingerFloor>,
    /// If stripes are repaired, the axis on the upright frames.
    pub stripes: Option<Axes>,
    /// The line integral of the air in each projection, if the dose is normalised.
    pub air: Option<Vec<f32>>,
    /// A scanner's polynomial, and then the coefficient of beam hardening, unless neither changes anything.
    pub hardening: Option<(Option<[f64; 5]>, f64)>,
    /// The shifts of the upright frames, unless there are none or the geometry has them.
    pub shifts: Option<Vec<[f64; 2]>>,
    /// The column of the axis and its tilt in degrees, on the upright frames, unless it has none.
    pub tilt: Option<[f64; 2]>,
    /// Down, and across.
    pub bin: [usize; 2],
    pub paganin: Option<Propagation>,
    pub rings: Option<RingOptions>,
}

/// All that a reconstruction will do, with nothing left to be found or chosen.
///
/// Every way to reconstruct a scan makes one, and [`make_plan`](crate::tomography::make_plan) gives it. It is
/// plain data, so it can be sent to another process that sees the same scan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReconPlan {
    /// In a series this, the geometry and the corrections are those of one step: `step`, or else the first.
    pub(crate) acquisition: Acquisition,
    series: Option<Arc<Series>>,
    step: Option<usize>,
    /// The geometry of the upright frames, before any binning.
    pub(crate) geometry: Geometry,
    pub(crate) corrections: Corrections,
    /// The method, for the binned sinograms.
    pub(crate) slices: Options,
    /// The binned rows that are made, of all shards together.
    pub(crate) rows: Range<usize>,
    /// The options that ask for just this, in the user's own units.
    pub(crate) settings: PipelineOptions,
    pub(crate) storage: StorageOptions,
    /// Whether the centre is sure, if it was searched for.
    pub(crate) is_sure: Option<bool>,
    /// The tilt in degrees on the stored frames: the one that is corrected, or else the one found.
    pub(crate) tilt: Option<f64>,
    /// The window was chosen from the data, and not given.
    pub(crate) has_own_window: bool,
    /// Without the option `auto`, the same settings would give other slices.
    pub(crate) depends_on_auto: bool,
    /// The angles that were found, as a file of settings has them.
    pub(crate) found_angles: Option<serde_json::Value>,
    pub(crate) auto_corrections: Vec<AutoCorrection>,
    pub(crate) warnings: Vec<Warning>,
}

/// A plan that may lack what only a device can measure: an iterative method's choices, and the window.
#[derive(Clone, Debug, PartialEq)]
pub struct Draft(pub ReconPlan);

impl Draft {
    /// What the options leave open comes from the record of a run that is resumed, and else from the findings.
    pub fn new(request: &Request, findings: &Findings) -> Result<Self> {
        if findings.turning() == Some(&Turning::Contradicted) {
            let problem = "the scan has none, and its frames make neither a half nor a full turn; give them, as in 0..200";
            return Err(Error::option("angles", problem));
        }
        if findings.has_changed && request.options.auto {
            return Err(Error::Input(diagnosis::CHANGES.into()));
        }
        let mut acquisition = findings.acquisition.clone();
        let [_, height, columns] = acquisition.shape;
        let (mut settings, mut storage) = (request.options.clone(), request.storage.clone());
        let has_own_window = storage.dtype != SampleType::F32 && storage.window.is_none();
        let found = findings.axis.as_ref().map(|axis| axis.alignment.center);
        let seeks_tilt = settings.tilt == Some(Tilt::Auto);
        settings.half_acquisition = request.half_acquisition(&acquisition);
        if let Some(begun) = &request.begun {
            begun.fill(&mut settings, &mut storage, &mut acquisition);
        }

        let is_aligned = calibrated::resolve(request, findings, &mut settings, &mut acquisition);
        let of_file = acquisition.center.filter(|_| found.is_none_or(|found| !found.is_sure));
        let center = settings.center.or(of_file).or(found.map(|found| found.column));
        let center = center.expect("it is given or sought");
        let searched = found.filter(|found| {
            request.options.center.is_none() && found.column == center && !is_aligned
        });
        let first_column = acquisition.first_column as f64;
        auto::resolve(
            &mut settings,
            findings,
            &request.geometry(&*acquisition.first_step()?)?.with_center(center - first_column),
        );
        let tilt =
            if let Some(Tilt::Degrees(degrees)) = settings.tilt { Some(degrees) } else { None };
        settings.center = Some(center);
        settings.tilt = Some(Tilt::Degrees(tilt.unwrap_or(0.0)));
        settings.plan.iterations = settings.plan.iteration_count();

        let mut degrees = acquisition.degrees_or_even(request.assumes_full_turn(&acquisition));
        if settings.reverse == Some(true) {
            degrees.iter_mut().for_each(|angle| *angle = 0.0 - *angle);
        }
        if settings.reverse == Some(true) || !acquisition.steps.is_empty() {
            acquisition.degrees = Some(degrees.clone());
        }
        let air = findings.air.as_ref().filter(|_| settings.normalize_dose == Some(true));
        let sure_air = air.filter(|_| findings.defects.is_some()).and_then(|air| air.sure.as_ref());
        let air = sure_air.map(|air| &air.levels).or(air.map(|air| &air.levels));
        let (views, mut series) = (acquisition.views_of(0)?, None);
        if !acquisition.steps.is_empty() {
            let first = acquisition.of_views(views.clone());
            series = Some(Series {
                scan: std::mem::replace(&mut acquisition, first),
                air: air.cloned(),
            });
        }
        let (geometry, shifts) =
            place_views(&settings, &acquisition, degrees[views.clone()].into())?;
        let tilt_left =
            tilt.map(|degrees| acquisition.tilt_left(degrees)).filter(|&degrees| degrees != 0.0);
        check_angles(&geometry, &settings.plan, seeks_tilt)?;

        let bin = Binning::block(settings.bin, height, columns)?;
        // A small change of the centre changes no sinogram. After a large one, the axis that was found may be the wrong one.
        let own = found.map_or(center, |found| found.column);
        let is_sure = found.is_some_and(|found| found.is_sure);
        let small = if is_sure { SMALL_MOVE * columns as f64 } else { 0.0 };
        let is_it = (center - own).abs() < small.max(0.5);
        let columns_of_axis = [own, if is_it { own } else { center }];
        let slope = found.and_then(|found| found.tilt).unwrap_or(0.0).to_radians().tan();
        let corrections = Corrections {
            references: findings.references,
            left_out: findings.left_out.clone(),
            flat_method: settings.flat_method,
            saturation: findings.saturation,
            removes_zingers: settings.remove_zingers == Some(true),
            stripes: settings.remove_rings.is_none().then(|| Axes {
                columns: columns_of_axis.map(|column| column - first_column),
                slope: upright::tilt(&acquisition, slope),
            }),
            zinger_floor: findings.defects.as_ref().map(|defects| defects.floor),
            air: air.map(|levels| levels[views].into()),
            hardening: Some((acquisition.polynomial, settings.hardening().unwrap_or(0.0)))
                .filter(|both| *both != (None, 0.0)),
            shifts,
            tilt: tilt_left
                .map(|degrees| [geometry.center(), upright::tilt(&acquisition, degrees)]),
            bin,
            paganin: request.propagation()?,
            rings: (settings.remove_rings == Some(true)).then(|| settings.rings.clone()),
        };
        let method = request::at_axis(&settings)?;
        let (slices, rows) = match geometry.grid {
            Some(grid) => {
                let voxel = method
                    .micrometres()?
                    .map(|size| settings.grid.voxel_size.unwrap_or(size * grid.voxel));
                method.region(grid.shape[2])?;
                let pixel_size = voxel.map(PixelSize::Micrometres);
                (
                    Options { pixel_size, ..method },
                    settings.rows.clone().unwrap_or(0..grid.shape[0]),
                )
            }
            None => (
                method.binned(settings.bin, geometry.side(), geometry.binned(bin).side())?,
                binned_rows(&acquisition, settings.rows.clone(), bin[0])?,
            ),
        };
        let mut plan = ReconPlan {
            slices,
            rows,
            found_angles: findings.turning().and_then(|turning| match turning {
                Turning::Even { range, places: None } => Some(serde_json::json!(range)),
                _ => turning.stored_degrees(acquisition.places().0).map(Into::into),
            }),
            tilt: tilt.or(found.and_then(|found| Some(acquisition.whole_tilt(found.tilt?)))),
            acquisition,
            series: series.map(Arc::new),
            step: None,
            geometry,
            corrections,
            settings,
            storage,
            is_sure: searched.map(|found| found.is_sure).or(is_aligned.then_some(true)),
            has_own_window,
            depends_on_auto: false,
            auto_corrections: Vec::new(),
            warnings: Vec::new(),
        };
        plan.auto_corrections = auto::list(request, findings, &plan);
        plan.depends_on_auto = findings.defects.is_some()
            || findings.references.vacuum.is_some()
            || plan.auto_corrections.iter().any(|made| made.kind == CorrectionKind::Angles);
        plan.warnings = diagnosis::of_scan(request, findings, &plan);
        plan.warnings.extend(diagnosis::of_plan(request, findings, &plan));
        plan.warnings.extend(searched.and_then(|found| found.warning()));
        Ok(Self(plan))
    }

    /// Takes what a sample of the sinograms has decided of an iterative method.
    pub fn choose_method(&mut self, chosen: &Options) {
        for options in [&mut self.0.slices, &mut self.0.settings.plan] {
            options.extend = chosen.extend;
            options.weight = chosen.weight;
            options.allow_negative = chosen.allow_negative;
        }
    }

    pub fn lacks_window(&self) -> bool {
        self.0.has_own_window && self.0.storage.window.is_none()
    }
}

/// Refuses angles that cannot give what is asked.
fn check_angles(geometry: &Geometry, options: &Options, seeks_tilt: bool) -> Result<()> {
    if geometry.rays.radians != 0.0 && seeks_tilt && !Turn::new(geometry.radians()).is_full {
        return Err(Error::option("tilt", "here only a full turn tells it; give it in degrees"));
    }
    if geometry.beam == Beam::Parallel
        && geometry.is_half_acquisition
        && options.method.is_iterative()
    {
        // The two halves are weighted so that only their sum is a projection.
        let groups = Directions::new(geometry.radians()).groups;
        if 20 * groups.iter().filter(|(_, lines)| lines.len() == 1).count() > groups.len() {
            let problem = "it takes a half acquisition only where each view has one exactly opposite; give another, or `no-half-acquisition`";
            return Err(Error::option("method", problem));
        }
    }
    geometry.check_half_acquisition()
}

/// The bins that some stored rows touch, or all.
fn binned_rows(
    acquisition: &Acquisition,
    rows: Option<Range<usize>>,
    bin: usize,
) -> Result<Range<usize>> {
    let height = acquisition.shape[1];
    let rows = upright::rows(acquisition, rows.unwrap_or(0..height));
    let (first, end) = (rows.start / bin, rows.end.div_ceil(bin).min(height / bin));
    if first >= end {
        let problem = format!("{rows:?} lies past the last whole bin of {bin} rows");
        return Err(Error::option("rows", problem));
    }
    Ok(first..end)
}

impl ReconPlan {
    /// The options that repeat it without any search.
    pub fn options(&self) -> ReconOptions {
        ReconOptions {
            pipeline: self.settings.clone(),
            storage: self.storage.clone(),
            ..ReconOptions::default()
        }
    }

    /// The frames' width, the centre among their columns, the angles and the beam, before any binning.
    pub fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// The rows and the columns by which each stored frame is moved, whether those were given or found. A frame
    /// that is left out has zeros.
    pub fn shifts(&self) -> Vec<[f64; 2]> {
        let scan = self.whole();
        let mut all = vec![[0.0; 2]; scan.stored_count];
        for (&number, &shift) in scan.numbers.iter().zip(scan.shifts.iter().flatten()) {
            all[number] = (0..scan.quarter_turns).fold(shift, |[dy, dx], _| [0.0 - dx, dy]);
        }
        all
    }

    /// The frames of its own step, among [`all_frames_of`](Self::all_frames_of) a scan.
    pub(crate) fn frames_of(&self, scan: &Scan) -> Result<Scan> {
        let mut scan = self.all_frames_of(scan)?;
        if self.series.is_some() {
            scan.choose_projections(&Vec::from_iter(self.views()?))?;
        }
        Ok(scan)
    }

    /// The frames that it is for: those of this scan that are not left out, with the top row first. It
    /// refuses a scan of another shape.
    pub(crate) fn all_frames_of(&self, scan: &Scan) -> Result<Scan> {
        let scan =
            self.corrections.references.apply(scan.clone().turned(self.acquisition.quarter_turns)?);
        let scan = upright::scan(self.corrections.left_out.apply(scan)?);
        let ([angles, height, columns], bin) = (self.acquisition.shape, self.corrections.bin);
        let suits = scan.projections.shape() == self.whole().shape
            && (self.geometry.radians().len(), self.geometry.columns()) == (angles, columns)
            && (self.geometry.beam == Beam::Parallel || self.geometry.rows == height)
            && Binning::check(self.settings.bin).and(Binning::block(
                self.settings.bin,
                height,
                columns,
            ))? == bin
            && self.rows.end <= self.slice_count()
            && self.acquisition.numbers.len() == angles
            && self.corrections.air.as_ref().is_none_or(|air| air.len() == angles);
        let name = scan.projections.path().display();
        let problem = || Error::Input(format!("{name} is not the scan that the plan was made for"));
        if suits { Ok(scan) } else { Err(problem()) }
    }

    /// Whether the stored values are the method's line integrals, once they are finite.
    #[cfg(not(target_family = "wasm"))]
    pub(crate) fn takes_stored_values(&self) -> bool {
        let Corrections { removes_zingers, air, tilt, bin, paganin, rings, .. } = &self.corrections;
        let has_steps = *removes_zingers
            || air.is_some()
            || self.corrections.hardening.is_some()
            || self.corrections.shifts.is_some()
            || tilt.is_some()
            || paganin.is_some()
            || rings.is_some();
        !has_steps
            && self.series.is_none()
            && *bin == [1, 1]
            && self.acquisition.flat.is_none()
            && !self.acquisition.is_flipped_up_down
            && self.acquisition.quarter_turns == 0
    }

    /// The stored rows of the whole pairs of its slices, with the one to either side that zingers need. Frames that
    /// are turned need all.
    pub(crate) fn stored_rows(&self) -> Range<usize> {
        if self.acquisition.quarter_turns > 0 {
            return 0..self.acquisition.shape[1 + usize::from(self.acquisition.quarter_turns % 2)];
        }
        let (bin, height) = (self.corrections.bin[0], self.acquisition.shape[1]);
        let rows = ((self.rows.start / 2 * 2).saturating_sub(1) * bin).min(height)
            ..height.min((self.rows.end.next_multiple_of(2) + 1) * bin);
        upright::rows(&self.acquisition, rows)
    }

    /// The geometry of the binned sinograms.
    pub(crate) fn binned_geometry(&self) -> Geometry {
        self.geometry.binned(self.corrections.bin)
    }

    /// For the sinogram of one stored row, whatever its slices are.
    pub(crate) fn of_detector_row(self, row: usize) -> Result<Self> {
        let rows = row..row.saturating_add(1);
        crate::tomography::calibrate::check_rows(&rows, self.acquisition.shape[1])?;
        Ok(Self {
            rows: binned_rows(&self.acquisition, Some(rows), self.corrections.bin[0])?,
            ..self
        })
    }

    /// The slices of the whole volume.
    pub(crate) fn slice_count(&self) -> usize {
        let rows = self.acquisition.shape[1] / self.corrections.bin[0];
        self.geometry.grid.map_or(rows, |grid| grid.shape[0])
    }

    /// From the number of one slice to the next. Without a grid of its own, those are the detector's rows.
    pub(crate) fn slice_step(&self) -> usize {
        if self.geometry.grid.is_some() { 1 } else { self.corrections.bin[0] }
    }

    /// Whether its rays cross the slices, and its method is iterative.
    pub(crate) fn is_coupled(&self) -> bool {
        self.geometry.beam != Beam::Parallel && self.slices.method.is_iterative()
    }

    /// The width of a whole slice, and the left column, top row, width and height of the part that is kept.
    pub(crate) fn region(&self) -> (usize, [usize; 4]) {
        let [_, height, width] = self.binned_geometry().volume_shape();
        (width, self.slices.roi.unwrap_or([0, 0, width, height]))
    }

    /// The depth, height and width of a voxel in µm, if they are known.
    pub(crate) fn voxel_size(&self) -> Option<[f64; 3]> {
        if self.geometry.grid.is_some() {
            return self.slices.micrometres().ok()?.map(|size| [size; 3]);
        }
        let [down, across] = self.corrections.bin.map(|factor| factor as f64);
        let given = request::at_axis(&self.settings).and_then(|options| options.micrometres());
        let width = given.ok().flatten().or(self.acquisition.pixel_size)?;
        Some([width * self.acquisition.aspect() * down, width * across, width * across])
    }
}
