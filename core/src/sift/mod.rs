//! Lowe's scale-invariant features.
//!
//! The conventions are OpenCV's: a doubled first octave, its contrast threshold, and its order of a
//! descriptor's bins. Positions are unbiased, with (0, 0) at the centre of the top left pixel.
//!
//! ```
//! use cubelens::Device;
//! use cubelens::sift::{Options, Plan};
//!
//! let spot = ndarray::Array2::from_shape_fn((48, 64), |(y, x)| {
//!     (200.0 * (-(x as f32 - 30.0).hypot(y as f32 - 20.0).powi(2) / 18.0).exp()) as u8
//! });
//! let features = Plan::new(&Device::best()?, spot.dim(), Options::default())?.run(spot.view())?;
//! assert!((features.keypoints[0].x - 30.0).abs() < 0.1);
//! # Ok::<(), cubelens::Error>(())
//! ```

mod cpu;
mod gpu;
mod harvest;
mod options;
mod pyramid;
mod round;
mod tiling;

use ndarray::{Array2, ArrayView2};

use harvest::{Found, Harvest};
pub use options::Options;
use pyramid::Source;
use round::Round;

use crate::{Device, Error, Result, Sample};

/// The bytes of a descriptor: 4 × 4 cells of 8 directions.
const LENGTH: usize = 128;
/// Extrema keep this far from an octave's edges.
const MARGIN: usize = 5;
/// An extremum that has not settled after so many moves is dropped.
const MOVES: usize = 5;
/// The bins of a keypoint's histogram of directions.
const DIRECTIONS: usize = 36;
/// A peak of that histogram gives a keypoint if it has this share of the highest.
const PEAK_SHARE: f32 = 0.8;
/// The sigma of that histogram's window, and the side of a descriptor's cell, in keypoint sigmas.
const WINDOW_SIGMAS: f32 = 1.5;
const CELL_SIGMAS: f32 = 3.0;
/// No bin of a descriptor counts for more than this share of its norm.
const CLIP: f32 = 0.2;
/// Samples are cut at this many times white, which bounds the kernels' sums.
const BRIGHTEST: f32 = 2.0;

/// Positions are f32, which holds them to a tenth of a pixel along such a side.
const MAX_SIDE: usize = 1 << 19;
const MAX_PIXELS: u64 = 1 << 30;

/// Where a feature is, in the picture's pixels.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Keypoint {
    /// Its column.
    pub x: f32,
    /// Its row.
    pub y: f32,
    /// Its scale.
    pub sigma: f32,
    /// Its direction in radians, from +x toward +y, from 0 to 2π.
    pub angle: f32,
    /// The magnitude of the difference of Gaussians there, on a picture from 0 to 1.
    pub response: f32,
}

/// A picture's features, the strongest first.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Features {
    /// A place may have several, with different angles.
    pub keypoints: Vec<Keypoint>,
    /// `(keypoints, 128)`, for a [`Matcher`](crate::matching::Matcher).
    pub descriptors: Array2<u8>,
}

impl Features {
    /// The keypoints as rows of x, y, sigma, angle and response.
    pub fn table(&self) -> Array2<f32> {
        let row = |it: &Keypoint| [it.x, it.y, it.sigma, it.angle, it.response];
        self.keypoints.iter().map(row).collect::<Vec<_>>().into()
    }
}

/// Finds the features of grey pictures of one size. The same picture gives the same bits.
pub struct Plan {
    device: Device,
    shape: (usize, usize),
    options: Options,
    rounds: Vec<Round>,
    harvest: Harvest,
}

impl Plan {
    /// Plans for pictures of `(height, width)`, of up to 2³⁰ pixels and 2¹⁹ a side.
    ///
    /// The pyramid takes about 130 bytes a pixel by default. Where the device has no room for that,
    /// the picture is searched in tiles, which gives the same features to within rounding.
    pub fn new(device: &Device, shape: (usize, usize), options: Options) -> Result<Self> {
        options.validate(shape)?;
        let rounds = rounds(device, shape, &options)
            .map_err(|it| it.during(format!("a picture of {} × {}", shape.0, shape.1)))?;
        Ok(Self { device: device.clone(), shape, options, rounds, harvest: Harvest::new(device)? })
    }

    /// The features of a picture on the host. Values that are not finite count as zero.
    #[cfg(not(target_family = "wasm"))]
    pub fn run<T: Sample>(&mut self, picture: ArrayView2<'_, T>) -> Result<Features> {
        pollster::block_on(self.run_async(picture))
    }

    /// The features of a picture on the host. Values that are not finite count as zero.
    pub async fn run_async<T: Sample>(&mut self, picture: ArrayView2<'_, T>) -> Result<Features> {
        if picture.dim() != self.shape {
            return Err(Error::Input(format!(
                "the picture has shape {:?}, not {:?}",
                picture.dim(),
                self.shape
            )));
        }
        let Self { device, options, rounds, harvest, .. } = self;
        harvest.clear();
        if let Some((first, later)) = rounds.split_first_mut() {
            let gain = (1.0 / options.white(picture)) as f32;
            first.run(device, (picture, gain), 0, options, harvest).await?;
            let mut level = first.rest.view();
            for (round, number) in later.iter_mut().zip(1..) {
                round.run(device, (level, 1.0), number * tiling::OCTAVES, options, harvest).await?;
                level = round.rest.view();
            }
        }
        Ok(self.select())
    }

    /// Puts the features into a total order. A GPU leaves each tile's nearly so, which makes that
    /// a merge of a few runs.
    fn select(&self) -> Features {
        let mut order: Vec<_> =
            self.harvest.features().map(|it| (self.place(it.0), it.1)).collect();
        // No field is negative, so the bits order as the values do.
        let rest = |it: &Keypoint| [it.y, it.x, it.sigma, it.angle].map(f32::to_bits);
        order.sort_by(|(a, _), (b, _)| {
            b.response.total_cmp(&a.response).then_with(|| rest(a).cmp(&rest(b)))
        });
        // Two extrema may have moved to one place.
        order.dedup_by_key(|it| it.0);
        if let Some(mask) = &self.options.mask {
            order.retain(|(it, _)| mask[(it.y.round() as usize, it.x.round() as usize)]);
        }
        order.truncate(self.options.max_features);
        let rows: Vec<_> = order.iter().map(|it| *it.1).collect();
        Features {
            keypoints: order.iter().map(|it| it.0).collect(),
            descriptors: Array2::from_shape_vec((rows.len(), LENGTH), rows.into_flattened())
                .expect("it is sized so"),
        }
    }

    fn place(&self, found: &Found) -> Keypoint {
        // Doubling keeps the picture's edges in place, so its first pixel is a quarter before ours.
        let (unit, origin) = if self.options.doubles { (0.5, -0.25) } else { (1.0, 0.0) };
        let (scale, turns) = (unit * (1u32 << found.octave) as f32, 1.0 - found.turns);
        Keypoint {
            x: origin + scale * found.x,
            y: origin + scale * found.y,
            sigma: scale * found.sigma,
            angle: std::f32::consts::TAU * if turns < 1.0 { turns } else { turns - 1.0 },
            response: found.response,
        }
    }
}

fn rounds(device: &Device, mut shape: (usize, usize), options: &Options) -> Result<Vec<Round>> {
    if shape.0.max(shape.1) > MAX_SIDE || shape.0 as u64 * shape.1 as u64 > MAX_PIXELS {
        return Err(Error::Limit(format!(
            "the limits are {MAX_SIDE} a side and {MAX_PIXELS} in all"
        )));
    }
    let mut source = if options.doubles { Source::Doubled } else { Source::Picture };
    let (mut rounds, mut octaves) = (Vec::new(), options.octaves);
    while let Some(round) = Round::new(device, shape, source, octaves, options)? {
        (shape, source) = (round.rest.dim(), Source::Level);
        octaves = octaves.saturating_sub(tiling::OCTAVES);
        rounds.push(round);
    }
    Ok(rounds)
}
