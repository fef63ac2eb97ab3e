//! What a photo's EXIF data tells of its camera.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use exif::{Exif, In, Tag, Value};

/// The focal length that COLMAP assumes, in the longer side of the picture.
const ASSUMED_FOCAL_LENGTH: f64 = 1.2;
/// The diagonal of 35 mm film, in millimetres.
const FILM_DIAGONAL: f64 = 43.2666;

/// The camera that took a photo.
#[derive(Clone, Debug, PartialEq)]
pub struct Camera {
    pub(super) width: usize,
    pub(super) height: usize,
    focal_length: Option<f64>,
    /// Make, model and serial number.
    identity: Vec<String>,
}

impl Camera {
    /// The camera of the photo at `path`, whose stored shape is `(height, width)`. EXIF data that
    /// is missing or damaged tells nothing.
    pub fn of(path: impl AsRef<Path>, (height, width): (usize, usize)) -> Self {
        let read = |file| exif::Reader::new().read_from_container(&mut BufReader::new(file)).ok();
        let Some(exif) = File::open(path).ok().and_then(read) else {
            return Self { width, height, focal_length: None, identity: Vec::new() };
        };
        let identity = [Tag::Make, Tag::Model, Tag::BodySerialNumber]
            .into_iter()
            .filter_map(|tag| Some(exif.get_field(tag, In::PRIMARY)?.display_value().to_string()));
        let focal_length = focal_length(&exif, width as f64, height as f64);
        Self { width, height, focal_length, identity: identity.collect() }
    }

    /// In pixels, if the photo tells it.
    pub fn focal_length(&self) -> Option<f64> {
        self.focal_length
    }

    /// Whether both are known to be one camera at one zoom.
    pub(super) fn is(&self, other: &Self) -> bool {
        self == other && self.focal_length.is_some() && !self.identity.is_empty()
    }

    /// The parameters of COLMAP's `SIMPLE_RADIAL`: the focal length, the principal point and the distortion.
    pub(super) fn parameters(&self) -> [f64; 4] {
        let (width, height) = (self.width as f64, self.height as f64);
        let assumed = ASSUMED_FOCAL_LENGTH * width.max(height);
        [self.focal_length.unwrap_or(assumed), width / 2.0, height / 2.0, 0.0]
    }
}

fn focal_length(exif: &Exif, width: f64, height: f64) -> Option<f64> {
    // Cameras write zero for what they do not know.
    let number = |tag| {
        let value = match &exif.get_field(tag, In::PRIMARY)?.value {
            Value::Rational(values) => values.first()?.to_f64(),
            other => other.get_uint(0)?.into(),
        };
        value.is_normal().then_some(value)
    };
    if let Some(equivalent) = number(Tag::FocalLengthIn35mmFilm) {
        return Some(equivalent / FILM_DIAGONAL * width.hypot(height));
    }
    let millimetres = match number(Tag::FocalPlaneResolutionUnit).unwrap_or(2.0) {
        2.0 => 25.4,
        3.0 => 10.0,
        4.0 => 1.0,
        _ => return None,
    };
    // The resolution is that of the picture as it was taken, which may have been resized since.
    let taken = number(Tag::PixelXDimension).zip(number(Tag::PixelYDimension));
    let resized = taken.map_or(1.0, |(x, y)| width.max(height) / x.max(y));
    Some(number(Tag::FocalLength)? * number(Tag::FocalPlaneXResolution)? / millimetres * resized)
}
