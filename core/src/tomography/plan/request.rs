//! The options, checked and completed by what the scan's files say.

use super::stored::Stored;
use super::{Hardening, PipelineOptions, StorageOptions, Tilt};
use crate::tomography::calibrate::{Effort, check_rows};
use crate::tomography::examine::{Acquisition, AxisInquiry, Findings, Inquiry};
use crate::tomography::geometry::orbit::Orbit;
use crate::tomography::geometry::{Beam, BeamOptions, Geometry, GridOptions, Turn};
use crate::tomography::options::{Filter, Method, Options, PixelSize};
use crate::tomography::preprocess::{Propagation, RingMethod, RingOptions};
use crate::{Error, Result};

/// The total variation converges sooner in three dimensions than in two.
const COUPLED_TV_ITERATIONS: usize = 30;
/// The slices that tell the beam's hardening have about so many pixels a side.
const HARDENING_SIDE: usize = 256;

/// What is asked of one scan, before that is examined.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) options: PipelineOptions,
    pub(super) storage: StorageOptions,
    /// The record of the run that is resumed.
    pub(super) begun: Option<Stored>,
}

/// Why the views are aligned.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aligning {
    /// It is asked for, or nothing else tells the axis.
    Needed,
    /// The views seem to move, which the alignment has to prove.
    Suspected,
}

/// Takes the beam, the centre and the pixel size from a scan's vectors, and refuses options that say otherwise.
fn follow_vectors(options: &mut PipelineOptions, center: f64, pixel: f64) -> Result<()> {
    let pixel = PixelSize::Micrometres(pixel);
    for (name, is_stray) in [
        ("source-to-axis", options.beam.is_cone()),
        ("lamino-angle", options.beam.lamino_angle.is_some()),
        ("center-row", options.beam != BeamOptions::default()),
        ("center", *options.center.get_or_insert(center) != center),
        (
            "pixel-size",
            options
                .plan
                .pixel_size
                .replace(pixel)
                .is_some_and(|it| ![pixel, PixelSize::Auto].contains(&it)),
        ),
        ("tilt", options.tilt.is_some_and(|tilt| tilt != Tilt::Degrees(0.0))),
        ("reverse", *options.reverse.get_or_insert(false)),
        ("half-acquisition", *options.half_acquisition.get_or_insert(false)),
        ("paganin", options.paganin.is_some()),
    ] {
        if is_stray {
            return Err(Error::option(
                name,
                "it does not go with vectors, which say where each ray is",
            ));
        }
    }
    Ok(())
}

/// Where the rays cross the slices, the default method needs views near a circle or a helix. Elsewhere it is CGLS.
fn choose_method(options: &mut Options, geometry: &Geometry) -> Result<()> {
    match options.method {
        _ if geometry.beam == Beam::Parallel => return Ok(()),
        Method::Sinc => return Err(Error::option("method", "sinc is only for a parallel beam")),
        Method::Gridding if geometry.is_circular() || Orbit::of(geometry).is_some() => {
            return Ok(());
        }
        Method::Gridding if options.filter != Filter::Ramp => {
            let problem = "these views suit no filtered back-projection, so they are solved by iteration; leave it out";
            return Err(Error::option("filter", problem));
        }
        Method::Gridding => options.method = Method::Cgls,
        Method::Tv => drop(options.iterations.get_or_insert(COUPLED_TV_ITERATIONS)),
        _ => {}
    }
    geometry.validate_trajectory()
}

/// The method's options, with the size of a voxel as that of a pixel.
pub(super) fn at_axis(options: &PipelineOptions) -> Result<Options> {
    let voxel = options.plan.micrometres()?.map(|size| size / options.beam.magnification());
    Ok(Options { pixel_size: voxel.map(PixelSize::Micrometres), ..options.plan.clone() })
}

impl Request {
    /// Refuses what does not suit the scan, as far as that shows before it is read.
    pub fn new(
        scan: &Acquisition,
        options: &PipelineOptions,
        storage: &StorageOptions,
    ) -> Result<Self> {
        let lacks_angles = scan.degrees.is_none() && scan.poses.is_none();
        if lacks_angles && !scan.steps.is_empty() && scan.views_per_step.is_none() {
            let problem = "a series needs them; give those of the whole scan, as in 0..1800";
            return Err(Error::option("angles", problem));
        }
        (0..scan.steps.len()).try_for_each(|step| scan.views_of(step).map(drop))?;
        let (scan, mut options) = (&*scan.first_step()?, options.clone());
        if let Some((geometry, pixel)) = scan.of_vectors() {
            follow_vectors(&mut options, geometry.center() + scan.first_column as f64, pixel)?;
        } else {
            if let Some(cone) = scan.cone {
                options.beam.source_to_axis.get_or_insert(cone.source_to_axis);
                options.beam.source_to_detector.get_or_insert(cone.source_to_detector);
                options.plan.pixel_size.get_or_insert(PixelSize::Auto);
            }
            options.beam.lamino_angle = options.beam.lamino_angle.or(scan.lamino_angle);
            options.beam.center_row = options.beam.center_row.or(scan.center_row);
        }
        options.check().and(storage.check())?;
        options.center.map_or(Ok(()), |center| scan.check_center(center))?;
        if options.grid.pitch.is_some() && scan.poses.is_none() {
            let lacking = [
                ("angles", scan.degrees.is_none()),
                ("center", options.center.is_none()),
                ("tilt", options.tilt == Some(Tilt::Auto)),
            ];
            if let Some((name, _)) = lacking.into_iter().find(|(_, lacks)| *lacks) {
                return Err(Error::option(
                    name,
                    "the frames of a helix are not searched for it; give it",
                ));
            }
        }

        if options.paganin.is_some() {
            let beam = options.beam;
            let behind =
                beam.source_to_detector.zip(beam.source_to_axis).map(|(far, near)| far - near);
            options.energy = options.energy.or(scan.energy);
            options.distance = options.distance.or(behind).or(scan.distance);
            options.plan.pixel_size.get_or_insert(PixelSize::Auto);
        }
        if let (Some(PixelSize::Auto), Some(size)) = (options.plan.pixel_size, scan.pixel_size) {
            let magnification =
                scan.cone.map_or(1.0, |cone| cone.source_to_detector / cone.source_to_axis);
            options.plan.pixel_size = Some(PixelSize::Micrometres(size * magnification));
        }
        options.remove_rings =
            options.remove_rings.or((options.rings != RingOptions::default()).then_some(true));
        // The default has one stored form, so that a run can be resumed with either.
        options.rings.ring_method.take_if(|method| *method == RingMethod::Sort);

        if options.auto && scan.is_tilt_series && scan.degrees.is_none() {
            let problem =
                "a tilt series needs them; give them, or put its .tlt or .rawtlt beside it";
            return Err(Error::option("angles", problem));
        }
        let mut request = Self { options, storage: storage.clone(), begun: None };
        let geometry = request
            .geometry(scan)?
            .with_half_acquisition(request.half_acquisition(scan) == Some(true));
        // The search for the centre takes the detector to face the axis.
        if geometry.aside != 0.0 {
            request.options.center = request.options.center.or(scan.center);
        }
        let center =
            request.options.center.map_or(geometry.center(), |it| it - scan.first_column as f64);
        let geometry = request.with_grid(geometry.with_center(center))?;
        choose_method(&mut request.options.plan, &geometry)?;
        let slices = geometry.grid.map_or(scan.shape[1], |grid| grid.shape[0]);
        request.options.rows.iter().try_for_each(|rows| check_rows(rows, slices))?;
        let needs_squares = request
            .options
            .beam
            .lamino_angle
            .map(|_| "lamino-angle")
            .or(request.options.grid.given());
        if let Some(name) =
            needs_squares.filter(|_| scan.poses.is_none() && (scan.aspect() - 1.0).abs() > 1e-3)
        {
            let aspect = scan.aspect();
            let problem = format!(
                "it needs square pixels, but the scan's are {aspect:.3} times as tall as wide"
            );
            return Err(Error::option(name, problem));
        }
        request.propagation()?.map(|known| known.margin()).transpose()?;
        Ok(request)
    }

    /// For the rest of a run that has this record, which corrects no more than that did.
    #[cfg(not(target_family = "wasm"))]
    pub fn resuming(mut self, begun: Option<Stored>) -> Self {
        self.options.auto &= begun.as_ref().is_none_or(Stored::is_auto);
        Self { begun, ..self }
    }

    pub fn options(&self) -> &PipelineOptions {
        &self.options
    }

    /// The options without those that neither the views' shifts nor the beam's hardening depend on.
    pub fn calibration_key(&self) -> PipelineOptions {
        let plan = Options { pixel_size: self.options.plan.pixel_size, ..Options::default() };
        let center = self.options.center.map(|_| 0.0);
        PipelineOptions {
            plan,
            center,
            rows: None,
            circle: None,
            bin: 1,
            shard: None,
            ..self.options.clone()
        }
    }

    /// Whether it corrects what the scan shows.
    pub fn is_auto(&self) -> bool {
        self.options.auto
    }

    /// What the options say of a half acquisition, or else the file if the angles allow it.
    pub(super) fn half_acquisition(&self, scan: &Acquisition) -> Option<bool> {
        let has_opposites = |degrees: &Vec<f64>| {
            Turn::new(&Vec::from_iter(degrees.iter().map(|angle| angle.to_radians())))
                .has_opposites()
        };
        let of_file = |is_half| is_half && scan.degrees.as_ref().is_none_or(has_opposites);
        self.options.half_acquisition.or_else(|| scan.half_acquisition.map(of_file))
    }

    /// Whether the default angles are a full turn, and not a half.
    pub fn assumes_full_turn(&self, scan: &Acquisition) -> bool {
        self.half_acquisition(scan) == Some(true) || !self.options.beam.is_parallel()
    }

    /// What the examination has to measure. Line integrals with a centre and angles are the user's own
    /// work, and are not searched unless that is asked for.
    pub fn inquiry(&self, scan: &Acquisition) -> Result<Inquiry> {
        let options = &self.options;
        let has_flat = scan.flat.is_some();
        let is_trusted = !has_flat && scan.degrees.is_some() && options.center.is_some();
        let axis = AxisInquiry {
            beam: options.beam,
            pixel_size: options.plan.micrometres()?.filter(|_| options.beam.is_cone()),
            assumes_full_turn: self.assumes_full_turn(scan),
            // Stripes are told from the sample by the axis that is found, whatever centre is given.
            effort: match (options.auto, options.center) {
                (true, None) => Effort::Persist,
                (true, _) if has_flat || !options.beam.is_parallel() => Effort::Persist,
                (false, None) => Effort::Confirm,
                _ => Effort::Guess,
            },
        };
        let has_axis = scan.poses.is_none() && options.grid.pitch.is_none();
        let needs_air = has_flat || options.normalize_dose == Some(true);
        Ok(Inquiry {
            axis: (has_axis && (!is_trusted || options.tilt == Some(Tilt::Auto))).then_some(axis),
            air: needs_air.then_some(options.flat_method),
            // Views that are to be aligned differ for that reason.
            compares_turns: has_axis
                && scan.steps.is_empty()
                && !scan.is_tilt_series
                && options.align != Some(true),
        })
    }

    /// Whether the views are to be aligned. A run that is resumed has its shifts in its record.
    pub fn aligning(&self, findings: &Findings) -> Option<Aligning> {
        let (options, scan) = (&self.options, &findings.acquisition);
        let lacks_center = scan.is_tilt_series && scan.poses.is_none() && options.center.is_none();
        let has_moved = findings.axis.as_ref().is_some_and(|axis| axis.has_moved);
        match options.align {
            _ if self.begun.is_some() => None,
            Some(is_asked) => is_asked.then_some(Aligning::Needed),
            None if !options.auto => None,
            None if lacks_center && scan.lacks_opposites() => Some(Aligning::Needed),
            None => (lacks_center || has_moved).then_some(Aligning::Suspected),
        }
    }

    /// If the coefficient of beam hardening is to be found, the requests for small direct slices with 0 and 1.
    pub fn hardening_trials(&self, side: usize) -> Option<[Self; 2]> {
        let is_sought =
            self.options.beam_hardening == Some(Hardening::Auto) && self.begun.is_none();
        let trial = |coefficient: f64| {
            let mut options = self.options.clone();
            options.beam_hardening = Some(Hardening::Coefficient(coefficient));
            options.plan = Options { pixel_size: options.plan.pixel_size, ..Options::default() };
            options.grid = GridOptions { pitch: options.grid.pitch, ..GridOptions::default() };
            (options.bin, options.rows, options.circle) =
                (side.div_ceil(HARDENING_SIDE).min(64), None, None);
            Self { options, storage: StorageOptions::default(), begun: None }
        };
        is_sought.then(|| [0.0, 1.0].map(trial))
    }

    /// The geometry of the stored frames, with the axis at their middle.
    pub(super) fn geometry(&self, scan: &Acquisition) -> Result<Geometry> {
        scan.geometry(
            self.options.beam,
            self.options.plan.micrometres()?,
            self.assumes_full_turn(scan),
        )
    }

    /// Gives a geometry the helix and the grid that are asked for.
    pub(super) fn with_grid(&self, geometry: Geometry) -> Result<Geometry> {
        let geometry = self.options.grid.apply(
            geometry,
            at_axis(&self.options)?.micrometres()?,
            self.options.bin,
        )?;
        let [_, height, width] = geometry.volume_shape();
        let cuts = self.options.plan.roi.map(|_| "roi").or(self.options.circle.map(|_| "circle"));
        if let Some(name) = cuts.filter(|_| height != width) {
            return Err(Error::option(name, "it needs a `volume` with square slices"));
        }
        Ok(geometry)
    }

    /// What `rows` counts: the slices of a grid of its own, or else the detector's rows.
    #[cfg(not(target_family = "wasm"))]
    pub fn slice_count(&self, scan: &Acquisition) -> Result<usize> {
        Ok(self
            .with_grid(self.geometry(&*scan.first_step()?)?)?
            .grid
            .map_or(scan.shape[1], |grid| grid.shape[0]))
    }

    /// A cone beam's is that of a plane wave over a shorter way, by the Fresnel scaling theorem.
    pub(super) fn propagation(&self) -> Result<Option<Propagation>> {
        let options = &self.options;
        let problem = "phase retrieval needs it, and the scan does not say what it is";
        let needed = |name, value: Option<f64>| value.ok_or_else(|| Error::option(name, problem));
        let Some(delta_beta) = options.paganin else { return Ok(None) };
        Ok(Some(Propagation {
            delta_beta,
            energy: needed("energy", options.energy)?,
            distance: needed("distance", options.distance)? / options.beam.magnification(),
            pixel_size: needed("pixel-size", at_axis(options)?.binned_pixel_size(options.bin)?)?,
        }))
    }
}
