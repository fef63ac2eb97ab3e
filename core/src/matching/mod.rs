//! Matches descriptors of 128 bytes, such as SIFT's, and fits a homography to the matches.
//!
//! ```
//! use cubelens::Device;
//! use cubelens::matching::{Matcher, Options};
//!
//! let device = Device::best()?;
//! let descriptors = ndarray::Array2::from_shape_fn((3, 128), |(row, _)| 50 * row as u8);
//! let first = device.upload(descriptors.view())?;
//! let second = device.upload(descriptors.slice(ndarray::s![..;-1, ..]))?;
//! let matches = Matcher::new(&device, Options::default())?.matches(&first, &second)?;
//! assert_eq!(matches, [[0, 2], [1, 1], [2, 0]]);
//! # Ok::<(), cubelens::Error>(())
//! ```

#[cfg(all(feature = "colmap", not(target_family = "wasm")))]
pub mod colmap;
mod cpu;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod files;
mod homography;
mod kernels;
mod matrix;
mod views;
mod warp;

use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::Ix2;
use serde::{Deserialize, Serialize};

#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use files::{FileOptions, files};
pub use homography::{Homography, RansacOptions};
pub use views::Correspondence;
pub use warp::warp;

use crate::device::Scratch;
use crate::kernel::THREADS;
use crate::{Device, DeviceArray, Error, Result};
use kernels::TILE;

/// The bytes of a descriptor.
const LENGTH: usize = 128;
/// Stands for the index or the distance of a neighbour that does not exist.
const NONE: u32 = u32::MAX;
/// Enough cubes to fill a large GPU twice. Few queries are split among their candidates to get them.
const CUBES: usize = 512;

/// `(count, 128)`
type Descriptors = DeviceArray<u8, Ix2>;

/// The settings of a [`Matcher`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct Options {
    /// A match must be nearer than this share of the runner-up's distance
    #[cfg_attr(feature = "clap", arg(long, default_value_t = Self::default().ratio))]
    pub ratio: f64,
    /// Keep only matches that are each other's nearest
    #[cfg_attr(feature = "clap", arg(long = "no-cross-check", action = clap::ArgAction::SetFalse, help = "Also keep matches that are not each other's nearest"))]
    pub cross_check: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self { ratio: 0.8, cross_check: true }
    }
}

/// The two candidates nearest to a descriptor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Neighbours {
    /// The nearest; of equals, the first.
    pub index: usize,
    /// Its squared distance.
    pub nearest: u32,
    /// The runner-up's, if there is a second candidate.
    pub runner_up: Option<u32>,
}

/// The neighbours of one set of descriptors in another, and for a cross-check the other way round.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Candidates {
    forward: Vec<Neighbours>,
    backward: Option<Vec<Neighbours>>,
}

/// The result of [`Matcher::search`], still on the device.
#[derive(Debug)]
pub struct Search<'a> {
    found: &'a Buffer<[u32; 4]>,
    count: usize,
}

impl Search<'_> {
    /// The neighbours of each query, or nothing if there were no candidates.
    #[cfg(not(target_family = "wasm"))]
    pub fn download(&self) -> Result<Vec<Neighbours>> {
        pollster::block_on(self.download_async())
    }

    /// The neighbours of each query, or nothing if there were no candidates.
    pub async fn download_async(&self) -> Result<Vec<Neighbours>> {
        let mut found = vec![[0; 4]; self.count];
        self.found.read(&mut found).await?;
        let describe = |[nearest, index, runner_up, _]: [u32; 4]| Neighbours {
            index: index as usize,
            nearest,
            runner_up: (runner_up != NONE).then_some(runner_up),
        };
        Ok(found.into_iter().map(describe).collect())
    }
}

/// Finds exact nearest neighbours, without storing the matrix of distances.
pub struct Matcher {
    device: Device,
    options: Options,
    norms: Scratch<f32>,
    partial: Scratch<[u32; 4]>,
    found: Scratch<[u32; 4]>,
}

impl Matcher {
    /// A matcher for any numbers of descriptors.
    pub fn new(device: &Device, options: Options) -> Result<Self> {
        if !(options.ratio > 0.0 && options.ratio <= 1.0) {
            return Err(Error::option(
                "ratio",
                format!("{} is not above 0 and at most 1", options.ratio),
            ));
        }
        Ok(Self {
            device: device.clone(),
            options,
            norms: Scratch::default(),
            partial: Scratch::default(),
            found: Scratch::default(),
        })
    }

    /// Has the device find the neighbours of each query.
    pub fn search(
        &mut self,
        queries: &Descriptors,
        candidates: &Descriptors,
    ) -> Result<Search<'_>> {
        queries.check("the array of queries", &self.device, &[queries.dim().0, LENGTH])?;
        candidates.check("the array of candidates", &self.device, &[candidates.dim().0, LENGTH])?;
        let count = if candidates.is_empty() { 0 } else { queries.dim().0 };
        let found = self.found.reserve(&self.device, count)?;
        if count > 0 && self.device.is_cpu() {
            found.write(&cpu::search(queries.buffer.host(), candidates.buffer.host()))?;
        } else if count > 0 {
            self.launch(queries, candidates)?;
        }
        Ok(Search { found: self.found.buffer(), count })
    }

    /// The pairs of a row of `first` and a row of `second` that pass the tests, by rising `first`.
    /// A lone candidate has no runner-up, and passes the ratio test.
    #[cfg(not(target_family = "wasm"))]
    pub fn matches(
        &mut self,
        first: &Descriptors,
        second: &Descriptors,
    ) -> Result<Vec<[usize; 2]>> {
        pollster::block_on(self.matches_async(first, second))
    }

    /// The pairs of a row of `first` and a row of `second` that pass the tests, by rising `first`.
    pub async fn matches_async(
        &mut self,
        first: &Descriptors,
        second: &Descriptors,
    ) -> Result<Vec<[usize; 2]>> {
        let candidates = self.candidates_async(first, second).await?;
        Ok(self.passing(&candidates))
    }

    /// All the searching of [`matches_async`](Self::matches_async), which serves for any ratio.
    #[doc(hidden)]
    pub async fn candidates_async(
        &mut self,
        first: &Descriptors,
        second: &Descriptors,
    ) -> Result<Candidates> {
        let forward = self.search(first, second)?.download_async().await?;
        let backward = match self.options.cross_check {
            true => Some(self.search(second, first)?.download_async().await?),
            false => None,
        };
        Ok(Candidates { forward, backward })
    }

    fn passing(&self, Candidates { forward, backward }: &Candidates) -> Vec<[usize; 2]> {
        let ratio = self.options.ratio;
        let passes = |(row, found): &(usize, &Neighbours)| {
            found.runner_up.is_none_or(|distance| {
                f64::from(found.nearest) < ratio * ratio * f64::from(distance)
            }) && backward.as_ref().is_none_or(|backward| backward[found.index].index == *row)
        };
        forward.iter().enumerate().filter(passes).map(|(row, found)| [row, found.index]).collect()
    }

    fn launch(&mut self, queries: &Descriptors, candidates: &Descriptors) -> Result<()> {
        let device = &self.device;
        let count = queries.dim().0;
        let others = candidates.dim().0;
        let tiles = count.div_ceil(TILE);
        let other_tiles = others.div_ceil(TILE);
        let span = other_tiles.div_ceil(CUBES.div_ceil(tiles));
        let splits = other_tiles.div_ceil(span);
        let norms = self.norms.reserve(device, others)?;
        let partial = self.partial.reserve(device, splits * count)?;
        let found = self.found.buffer_mut();
        let queries = &queries.buffer;
        let candidates = &candidates.buffer;
        Ok(on_gpu!(device.raw, |gpu| {
            // Bounds: there is a norm for each candidate.
            launch!(
                gpu,
                others.div_ceil(THREADS),
                THREADS,
                kernels::norms(candidates.arg(), norms.arg_out(), others)
            )?;
            // Bounds: rows past the last repeat it, and `partial` has `splits` records a query.
            if cfg!(not(target_family = "wasm")) && device.limits().multiplies_byte_matrices {
                launch!(
                    gpu,
                    tiles * splits,
                    TILE,
                    matrix::search(
                        queries.arg(),
                        candidates.arg(),
                        norms.arg(),
                        partial.arg_out(),
                        count,
                        others,
                        span * TILE
                    )
                )?;
            } else {
                let sets = kernels::SetsLaunch::new(
                    queries.arg(),
                    candidates.arg(),
                    norms.arg(),
                    count,
                    others,
                );
                launch!(
                    gpu,
                    tiles * splits,
                    THREADS,
                    kernels::search(sets, partial.arg_out(), span * TILE)
                )?;
            }
            // Bounds: there is a record of `found` for each query.
            launch!(
                gpu,
                count.div_ceil(THREADS),
                THREADS,
                kernels::merge(queries.arg(), partial.arg(), found.arg_out(), count, splits)
            )
        })?)
    }
}
