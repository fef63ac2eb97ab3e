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
mod options;
mod pyramid;

use ndarray::{Array2, ArrayView2};

pub use options::Options;
use pyramid::Pyramid;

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

/// A keypoint in its octave's pixels, with its direction in turns from +x toward the top.
#[derive(Clone, Copy, Debug)]
struct Found {
    octave: usize,
    x: f32,
    y: f32,
    sigma: f32,
    turns: f32,
    response: f32,
}

enum Engine {
    /// The picture is too small for any octave.
    Nothing,
    Cpu(Box<cpu::Extractor>),
    Gpu(Box<gpu::Extractor>),
}

/// Finds the features of grey pictures of one size. The same picture gives the same bits.
pub struct Plan {
    device: Device,
    shape: (usize, usize),
    options: Options,
    engine: Engine,
}

impl Plan {
    /// Plans for pictures of `(height, width)`, whose pyramid must fit the device: about 130 bytes
    /// a pixel by default, in two buffers.
    pub fn new(device: &Device, shape: (usize, usize), options: Options) -> Result<Self> {
        options.validate(shape)?;
        let engine = || {
            let pyramid = Pyramid::new(device, shape, &options)?;
            Ok(if pyramid.octaves.is_empty() {
                Engine::Nothing
            } else if device.is_cpu() {
                Engine::Cpu(cpu::Extractor::new(device, pyramid)?.into())
            } else {
                Engine::Gpu(gpu::Extractor::new(device, pyramid)?.into())
            })
        };
        let engine = engine()
            .map_err(|it: Error| it.during(format!("a picture of {} × {}", shape.0, shape.1)))?;
        Ok(Self { device: device.clone(), shape, options, engine })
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
        let picture = picture.as_standard_layout();
        let samples = picture.as_slice().expect("the layout is standard");
        let gain = (1.0 / self.options.white(samples)) as f32;
        let (found, descriptors) = match &mut self.engine {
            Engine::Nothing => Default::default(),
            Engine::Cpu(cpu) => cpu.run(samples, gain, &self.options),
            Engine::Gpu(gpu) => gpu.run(&self.device, samples, gain, &self.options).await?,
        };
        Ok(self.select(&found, &descriptors))
    }

    /// Puts features, which a GPU appends in any order, into a total one.
    fn select(&self, found: &[Found], descriptors: &[[u8; LENGTH]]) -> Features {
        let keypoints: Vec<Keypoint> = found.iter().map(|it| self.place(it)).collect();
        // No field is negative, so the bits order as the values do.
        let key = |it: &Keypoint| {
            let fields = [it.y, it.x, it.sigma, it.angle].map(f32::to_bits);
            (!it.response.to_bits(), fields)
        };
        let mut order: Vec<u64> = keypoints
            .iter()
            .zip(0..)
            .map(|(it, index)| u64::from(key(it).0) << 32 | index)
            .collect();
        order.sort_unstable();
        let keypoint = |entry: u64| &keypoints[entry as u32 as usize];
        order
            .chunk_by_mut(|a, b| a >> 32 == b >> 32)
            .for_each(|equals| equals.sort_by_key(|&it| key(keypoint(it))));
        // Two extrema may have moved to one place.
        order.dedup_by(|a, b| keypoint(*a) == keypoint(*b));
        if let Some(mask) = &self.options.mask {
            order.retain(|&it| {
                mask[(keypoint(it).y.round() as usize, keypoint(it).x.round() as usize)]
            });
        }
        order.truncate(self.options.max_features);
        let rows: Vec<_> = order.iter().map(|&it| descriptors[it as u32 as usize]).collect();
        Features {
            keypoints: order.iter().map(|&it| *keypoint(it)).collect(),
            descriptors: Array2::from_shape_vec((rows.len(), LENGTH), rows.into_flattened())
                .expect("it is sized so"),
        }
    }

    fn place(&self, found: &Found) -> Keypoint {
        // Doubling keeps the picture's edges in place, so its first pixel is a quarter before ours.
        let (unit, origin) = if self.options.doubles { (0.5, -0.25) } else { (1.0, 0.0) };
        let scale = unit * (1u32 << found.octave) as f32;
        Keypoint {
            x: origin + scale * found.x,
            y: origin + scale * found.y,
            sigma: scale * found.sigma,
            angle: std::f32::consts::TAU * (1.0 - found.turns).rem_euclid(1.0),
            response: found.response,
        }
    }
}
