//! The options, checked and completed by what the scan's files say.

use super::{PipelineOptions, StorageOptions, Tilt};
use crate::tomography::calibrate::check_rows;
use crate::tomography::examine::{Acquisition, AxisInquiry, Inquiry};
use crate::tomography::geometry::{Geometry, Turn};
use crate::tomography::options::{Options, PixelSize};
use crate::tomography::preprocess::{Propagation, RingMethod, RingOptions};
use crate::{Error, Result};

/// What is asked of one scan, before that is examined.
#[derive(Clone, Debug)]
pub struct Request {
    pub(super) options: PipelineOptions,
    pub(super) storage: StorageOptions,
    /// It is asked for, or the file says so and the angles allow it.
    pub(super) is_half_acquisition: bool,
    has_flat: bool,
    has_angles: bool,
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
        let mut options = options.clone();
        if let Some(cone) = scan.cone {
            options.beam.source_to_axis.get_or_insert(cone.source_to_axis);
            options.beam.source_to_detector.get_or_insert(cone.source_to_detector);
            options.plan.pixel_size.get_or_insert(PixelSize::Auto);
        }
        options.beam.lamino_angle = options.beam.lamino_angle.or(scan.lamino_angle);
        options.beam.center_row = options.beam.center_row.or(scan.center_row);
        options.check().and(storage.check())?;
        options.center.map_or(Ok(()), |center| scan.check_center(center))?;
        options.rows.iter().try_for_each(|rows| check_rows(rows, scan.shape[1]))?;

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
        options.remove_rings |= options.rings != RingOptions::default();
        // The default has one stored form, so that a run can be resumed with either.
        options.rings.ring_method.take_if(|method| *method == RingMethod::Sort);

        let has_opposites = |degrees: &Vec<f64>| {
            Turn::new(&Vec::from_iter(degrees.iter().map(|angle| angle.to_radians())))
                .has_opposites()
        };
        let request = Self {
            is_half_acquisition: options.half_acquisition
                || scan.is_half_acquisition && scan.degrees.as_ref().is_none_or(has_opposites),
            has_flat: scan.flat.is_some(),
            has_angles: scan.degrees.is_some(),
            options,
            storage: storage.clone(),
        };
        request.geometry(scan)?;
        if request.options.beam.lamino_angle.is_some() && (scan.aspect() - 1.0).abs() > 1e-3 {
            let aspect = scan.aspect();
            let problem = format!(
                "it needs square pixels, but the scan's are {aspect:.3} times as tall as wide"
            );
            return Err(Error::option("lamino-angle", problem));
        }
        request.propagation()?.map(|known| known.margin()).transpose()?;
        Ok(request)
    }

    /// Whether a scan without angles is taken as a full turn, and not as a half.
    pub fn assumes_full_turn(&self) -> bool {
        self.is_half_acquisition || !self.options.beam.is_parallel()
    }

    /// What the examination has to measure. Line integrals with a centre and angles are the user's own
    /// work, and are not searched unless that is asked for.
    pub fn inquiry(&self) -> Result<Inquiry> {
        let options = &self.options;
        let is_trusted = !self.has_flat && self.has_angles && options.center.is_some();
        let axis = AxisInquiry {
            beam: options.beam,
            pixel_size: options.plan.micrometres()?.filter(|_| options.beam.is_cone()),
            assumes_full_turn: self.assumes_full_turn(),
            confirms: options.center.is_none(),
        };
        Ok(Inquiry {
            axis: (!is_trusted || options.tilt == Some(Tilt::Auto)).then_some(axis),
            air: (self.has_flat || options.normalize_dose).then_some(options.flat_method),
        })
    }

    /// The geometry of the stored frames, with the axis at their middle.
    pub(super) fn geometry(&self, scan: &Acquisition) -> Result<Geometry> {
        scan.geometry(self.options.beam, self.options.plan.micrometres()?, self.assumes_full_turn())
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
