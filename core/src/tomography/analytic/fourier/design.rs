//! The sizes and tables of a reconstruction, which all backends share.

use std::f64::consts::FRAC_1_SQRT_2;

use num_complex::Complex32;

use super::gridding;
use crate::Result;
use crate::fft::engine::{fast_length, phasor};
use crate::fft::signed;
use crate::tomography::geometry::directions::Directions;
use crate::tomography::geometry::{Geometry, Region};
use crate::tomography::options::{Method, Options};

/// The lengths that a geometry leads to.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub angles: usize,
    pub columns: usize,
    /// The width of the whole slice.
    pub side: usize,
    /// A projection after padding.
    pub padded: usize,
    /// The samples around the axis whose spectrum is used.
    pub kept: usize,
    /// The side of the Cartesian Fourier plane, in cells.
    pub grid: usize,
    pub region: Region,
}

/// Below 16 cells the gridding kernel would wrap round the plane more than once.
fn length(least: f64) -> usize {
    fast_length((least.ceil() as usize).max(16))
}

/// The columns from the axis to the detector's farther edge.
fn reach(geometry: &Geometry) -> f64 {
    (geometry.center() + 1.0).max(geometry.columns() as f64 - geometry.center())
}

/// The farthest from the axis that a slice's corner projects, with room for its ringing.
fn corner(side: usize) -> f64 {
    side as f64 * FRAC_1_SQRT_2 + 2.0
}

impl Sizes {
    pub fn new(geometry: &Geometry, options: &Options) -> Result<Self> {
        geometry.validate_parallel()?;
        let columns = geometry.columns();
        let length = |times: f64| length(times * columns as f64);
        let padded = length(2.0);
        let (kept, grid) = match options.method {
            Method::Sinc => (padded, padded),
            _ => (length(1.25), length(gridding::OVERSAMPLING)),
        };
        let region = options.region(columns)?;
        Ok(Self {
            angles: geometry.radians().len(),
            columns,
            side: columns,
            padded,
            kept,
            grid,
            region,
        })
    }

    fn of_whole_slice(geometry: &Geometry, side: usize, kept: usize, padded: usize) -> Self {
        Self {
            angles: geometry.radians().len(),
            columns: geometry.columns(),
            side,
            padded,
            kept,
            grid: length(gridding::OVERSAMPLING * side as f64),
            region: Region { x: 0, y: 0, width: side, height: side },
        }
    }

    /// For projecting, in which no corner of the slice may wrap round onto the detector.
    pub fn unfiltered(geometry: &Geometry, side: usize) -> Self {
        let reach = reach(geometry);
        let kept = length(reach + corner(side).max(reach + 1.0));
        Self::of_whole_slice(geometry, side, kept, kept)
    }

    /// For a filter that is a linear convolution on a detector with no end.
    pub fn endless(geometry: &Geometry, side: usize) -> Self {
        let kept = length(2.0 * corner(side));
        Self::of_whole_slice(geometry, side, kept, length(kept as f64 + 2.0 * reach(geometry)))
    }

    /// Samples of a spectrum from frequency zero outward. Nyquist's is left out: it has no
    /// opposite, so it would leak one slice of a pair into the other.
    pub fn radii(&self) -> usize {
        self.kept / 2
    }

    /// The job, for messages.
    pub fn job(&self) -> String {
        format!("a slice {} pixels wide from {} angles", self.side, self.angles)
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
    /// Whether that is padded with its edge values, or with zeros.
    pub extends: bool,
    /// The weight of each line.
    pub shares: Vec<f64>,
    /// The gain of each bin of a padded projection, if it is filtered.
    pub ramp: Vec<f32>,
    /// The factor of each bin of a kept spectrum: the rest of the centre as a phase, and all scales.
    pub radial: Vec<Complex32>,
    pub x: Side,
    pub y: Side,
}

impl Design {
    pub fn new(geometry: &Geometry, options: &Options, sizes: Sizes) -> Result<Self> {
        let Sizes { columns, side, padded, kept, grid, region, .. } = sizes;
        let gridding = options.method == Method::Gridding;
        let axis = (geometry.center().round().max(0.0) as usize).min(columns - 1);
        let rest = geometry.center() - axis as f64;
        let unit = options.unit()?;
        let radial = |bin| {
            let frequency = signed(bin, kept) as f64 / kept as f64;
            let scale = match options.method {
                Method::Sinc => options.filter.window(frequency) / (grid as f64).powi(2),
                _ => 1.0 / kept as f64,
            };
            phasor(frequency * rest) * (scale * unit) as f32
        };
        let along = |first: usize, len: usize| {
            let start = first as f64 - (side as f64 - 1.0) / 2.0;
            let taper = |pixel| match options.method {
                Method::Sinc => 1.0,
                _ => gridding::taper((start + pixel as f64) / grid as f64),
            };
            Side { start, taper: (0..len).map(taper).collect() }
        };
        let directions = Directions::new(geometry.radians());
        Ok(Self {
            method: options.method,
            sizes,
            extends: gridding,
            shares: if gridding { directions.shares() } else { vec![1.0; sizes.angles] },
            directions,
            axis,
            ramp: if gridding { gridding::ramp(padded, options.filter) } else { Vec::new() },
            radial: (0..kept).map(radial).collect(),
            x: along(region.x, region.width),
            y: along(region.y, region.height),
        })
    }

    /// Plain back-projection, which is the adjoint of projecting.
    pub fn unfiltered(geometry: &Geometry, sizes: Sizes) -> Result<Self> {
        let filtered = Self::filtered_by(geometry, sizes, Vec::new())?;
        Ok(Self { shares: vec![1.0; sizes.angles], ..filtered })
    }

    /// Gridding with another gain than the ramp, of projections that are continued by zeros.
    pub fn filtered_by(geometry: &Geometry, sizes: Sizes, ramp: Vec<f32>) -> Result<Self> {
        Ok(Self { extends: false, ramp, ..Self::new(geometry, &Options::default(), sizes)? })
    }

    /// The phases of the cells `-reach..=reach` that bring the region's first pixel to index zero
    /// of the inverse transform. They also carry the half pixel of an even slice.
    pub fn shifts(&self, side: &Side, reach: usize) -> Vec<Complex32> {
        let reach = reach as isize;
        let grid = self.sizes.grid as f64;
        (-reach..=reach).map(|cell| phasor(cell as f64 * side.start / grid)).collect()
    }
}
