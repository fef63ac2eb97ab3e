//! The sizes and tables of a reconstruction, which all backends share.

use num_complex::Complex32;

use super::options::Region;
use super::{Geometry, Method, Options, gridding};
use crate::Result;
use crate::fft::engine::{fast_length, phasor};
use crate::fft::signed;
use crate::tomography::directions::Directions;

/// The lengths that a geometry leads to.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub angles: usize,
    pub columns: usize,
    /// A projection after padding.
    pub padded: usize,
    /// The samples around the axis whose spectrum is used.
    pub kept: usize,
    /// The side of the Cartesian Fourier plane, in cells.
    pub grid: usize,
    pub region: Region,
}

impl Sizes {
    pub fn new(geometry: &Geometry, options: &Options) -> Result<Self> {
        geometry.validate()?;
        let columns = geometry.columns();
        // Below 16 cells the gridding kernel would wrap round the plane more than once.
        let length = |times: f64| fast_length(((times * columns as f64).ceil() as usize).max(16));
        let padded = length(2.0);
        let (kept, grid) = match options.method {
            Method::Gridding => (length(1.25), length(gridding::OVERSAMPLING)),
            Method::Sinc => (padded, padded),
        };
        let region = options.region(columns)?;
        Ok(Self { angles: geometry.radians().len(), columns, padded, kept, grid, region })
    }

    /// Samples of a spectrum from frequency zero outward. Nyquist's is left out: it has no
    /// opposite, so it would leak one slice of a pair into the other.
    pub fn radii(&self) -> usize {
        self.kept / 2
    }

    /// The job, for messages.
    pub fn job(&self) -> String {
        format!("a slice {} pixels wide from {} angles", self.columns, self.angles)
    }
}

/// What one axis of the slice needs.
pub struct Side {
    /// The position of the region's first pixel, from the rotation axis.
    start: f64,
    /// The factor of each pixel of the region, which undoes the gridding kernel's shading.
    pub taper: Vec<f32>,
}

/// Everything that a plan computes on the host.
pub struct Design {
    pub method: Method,
    pub sizes: Sizes,
    pub directions: Directions,
    /// The column nearest to the rotation axis, which a padded projection starts from.
    pub axis: usize,
    /// The gain of each bin of a padded projection. Only gridding has one.
    pub ramp: Vec<f32>,
    /// The factor of each bin of a kept spectrum: the rest of the centre as a phase, and all scales.
    pub radial: Vec<Complex32>,
    pub x: Side,
    pub y: Side,
}

impl Design {
    pub fn new(geometry: &Geometry, options: &Options, sizes: Sizes) -> Result<Self> {
        let Sizes { columns, padded, kept, grid, region, .. } = sizes;
        let gridding = options.method == Method::Gridding;
        let axis = (geometry.center().round().max(0.0) as usize).min(columns - 1);
        let rest = geometry.center() - axis as f64;
        let unit = options.unit()?;
        let radial = |bin| {
            let frequency = signed(bin, kept) as f64 / kept as f64;
            let scale = match options.method {
                Method::Gridding => 1.0 / kept as f64,
                Method::Sinc => options.filter.window(frequency) / (grid as f64).powi(2),
            };
            phasor(frequency * rest) * (scale * unit) as f32
        };
        let side = |first: usize, len: usize| {
            let start = first as f64 - (columns as f64 - 1.0) / 2.0;
            let taper = |pixel| match options.method {
                Method::Gridding => gridding::taper((start + pixel as f64) / grid as f64),
                Method::Sinc => 1.0,
            };
            Side { start, taper: (0..len).map(taper).collect() }
        };
        Ok(Self {
            method: options.method,
            sizes,
            directions: Directions::new(geometry.radians()),
            axis,
            ramp: if gridding { gridding::ramp(padded, options.filter) } else { Vec::new() },
            radial: (0..kept).map(radial).collect(),
            x: side(region.x, region.width),
            y: side(region.y, region.height),
        })
    }

    /// The phases of the cells `-reach..=reach` that bring the region's first pixel to index zero
    /// of the inverse transform. They also carry the half pixel of an even slice.
    pub fn shifts(&self, side: &Side, reach: usize) -> Vec<Complex32> {
        let reach = reach as isize;
        let grid = self.sizes.grid as f64;
        (-reach..=reach).map(|cell| phasor(cell as f64 * side.start / grid)).collect()
    }
}
