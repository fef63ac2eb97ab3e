//! What a picture's file says beside its samples, and what of that a result keeps.

use std::sync::Arc;

use super::ome::Images;

pub(super) const INCH: f64 = 0.0254;

/// What the last channel is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Alpha {
    /// Data like the others.
    None,
    Straight,
    /// The others have been multiplied by it already.
    Premultiplied,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Channels {
    /// The first three are red, green and blue.
    pub is_rgb: bool,
    pub alpha: Alpha,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Unit {
    Inch,
    Centimetre,
    /// The description may name it.
    Other,
}

/// Pixels to the unit, across and down.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Resolution(pub [f64; 2], pub Unit);

/// What the pages of a hyperstack are counted through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PageAxis {
    /// The frames of a movie.
    Time,
    /// The slices of a volume.
    Slice,
    /// Channels that have a page each.
    Channel,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Metadata {
    /// Without them, as for an array: grey, grey and alpha, RGB or RGBA by their number.
    pub channels: Option<Channels>,
    pub resolution: Option<Resolution>,
    /// An ICC profile.
    pub profile: Option<Arc<[u8]>>,
    /// ImageJ's or tifffile's text on the axes, and the pages that it speaks of.
    pub description: Option<(String, usize)>,
    /// The axes of an array that its pages are counted through, if there are several.
    pub page_axes: Vec<usize>,
    /// What an OME-TIFF says of its pages.
    pub ome: Option<Images>,
}

impl Resolution {
    /// Nothing for numbers that no picture has.
    pub fn new(density: [f64; 2], unit: Unit) -> Option<Self> {
        density.iter().all(|each| each.is_finite() && *each > 0.0).then_some(Self(density, unit))
    }

    /// After an EXIF orientation.
    pub fn turned(self, orientation: u16) -> Self {
        let Self([across, down], unit) = self;
        if (5..=8).contains(&orientation) { Self([down, across], unit) } else { self }
    }
}

impl Metadata {
    pub fn channels(&self, count: usize) -> Channels {
        let alpha = if matches!(count, 2 | 4) { Alpha::Straight } else { Alpha::None };
        self.channels.unwrap_or(Channels { is_rgb: matches!(count, 3 | 4), alpha })
    }

    /// The metadata for a result of another `[height, width, channels]`.
    pub fn of_result(&self, before: &[usize], after: &[usize]) -> Self {
        let mut kept = self.clone();
        if before[..2] != after[..2] {
            (kept.resolution, kept.description) = (None, None);
            kept.ome = self.ome.as_ref().map(Images::axes_only);
        }
        if before[2] != after[2] {
            (kept.channels, kept.profile, kept.description) = (None, None, None);
        }
        kept
    }

    /// Its profile, if that is for the colours that are written.
    pub fn profile_for(&self, is_rgb: bool) -> Option<&[u8]> {
        let space: &[u8] = if is_rgb { b"RGB " } else { b"GRAY" };
        self.profile.as_deref().filter(|profile| profile.get(16..20) == Some(space))
    }

    pub fn imagej(&self, key: &str) -> Option<&str> {
        let lines = self.description.as_ref()?.0.strip_prefix("ImageJ=")?;
        lines.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='))
    }

    /// Pixels to the metre, across and down.
    pub fn per_metre(&self) -> Option<[f64; 2]> {
        let Resolution(density, unit) = self.resolution?;
        let metres = match (unit, self.imagej("unit")) {
            (Unit::Inch, _) => INCH,
            (Unit::Centimetre, _) => 1e-2,
            (_, Some("mm")) => 1e-3,
            (_, Some("um" | "micron" | "microns" | "\\u00B5m")) => 1e-6,
            (_, Some("nm")) => 1e-9,
            _ => return None,
        };
        Some(density.map(|each| each / metres))
    }

    /// The axes that so many pages are counted through, the slowest first.
    pub fn hyperstack(&self, pages: usize) -> [(PageAxis, usize); 3] {
        // Images of one plane each are a plain stack.
        if let Some(ome) = self.ome.as_ref().filter(|ome| ome.count < pages) {
            return ome.axes;
        }
        let told = ["frames", "slices", "channels"]
            .map(|key| self.imagej(key).and_then(|len| len.parse::<usize>().ok()).unwrap_or(1));
        let [times, slices, channels] = match self.page_axes[..] {
            [.., slices] if self.page_axes.iter().product::<usize>() == pages => {
                [pages / slices, slices, 1]
            }
            _ if told.iter().try_fold(1usize, |count, &len| count.checked_mul(len))
                == Some(pages) =>
            {
                told
            }
            _ => [1, pages, 1],
        };
        [(PageAxis::Time, times), (PageAxis::Slice, slices), (PageAxis::Channel, channels)]
    }
}
