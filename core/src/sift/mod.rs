//! Scale-invariant features (Lowe, International Journal of Computer Vision 60, 2004), by default
//! with RootSIFT descriptors (Arandjelović and Zisserman, CVPR 2012).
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

mod buffer;
mod cpu;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub(crate) mod extractor;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
mod files;
mod gpu;
mod options;
mod pyramid;
mod tiled_pass;
mod tiling;
mod white;

use ndarray::{Array2, ArrayView2, Ix2};

use buffer::{FeatureBuffer, OctaveKeypoint};
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use extractor::Extractor;
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub use files::{FileOptions, FileReport, files};
pub use options::Options;
use pyramid::Source;
use tiled_pass::{Input, TiledPass};
use white::Scale;

use crate::{Device, DeviceArray, Error, Result, Sample};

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
    /// From a [`table`](Self::table) and its descriptors, as a file of features holds them.
    pub fn from_table(table: ArrayView2<'_, f32>, descriptors: Array2<u8>) -> Result<Self> {
        if table.ncols() != 5 {
            return Err(Error::Input(format!(
                "the keypoints have shape {:?}, not (n, 5)",
                table.dim()
            )));
        }
        let keypoints = table.outer_iter().map(|row| Keypoint {
            x: row[0],
            y: row[1],
            sigma: row[2],
            angle: row[3],
            response: row[4],
        });
        let features = Self { keypoints: keypoints.collect(), descriptors };
        features.check().map(|()| features)
    }

    pub(crate) fn check(&self) -> Result<()> {
        let count = self.keypoints.len();
        match self.descriptors.dim() {
            shape if shape == (count, LENGTH) => Ok(()),
            shape => Err(Error::Input(format!(
                "the descriptors of {count} keypoints have shape {shape:?}, not {:?}",
                (count, LENGTH)
            ))),
        }
    }

    /// The keypoints as rows of x, y, sigma, angle and response.
    pub fn table(&self) -> Array2<f32> {
        let row = |keypoint: &Keypoint| {
            [keypoint.x, keypoint.y, keypoint.sigma, keypoint.angle, keypoint.response]
        };
        self.keypoints.iter().map(row).collect::<Vec<_>>().into()
    }
}

/// Finds the features of grey pictures of one size. The same picture gives the same bits.
pub struct Plan {
    device: Device,
    shape: (usize, usize),
    options: Options,
    passes: Vec<TiledPass>,
    output: FeatureBuffer,
}

impl Plan {
    /// Plans for pictures of `(height, width)`, of up to 2³⁰ pixels and 2¹⁹ a side.
    ///
    /// The pyramid takes about 130 bytes a pixel by default. Where the device has no room for that,
    /// the picture is searched in tiles, which gives the same features to within rounding.
    pub fn new(device: &Device, shape: (usize, usize), options: Options) -> Result<Self> {
        options.validate(shape)?;
        let passes = passes(device, shape, &options)
            .map_err(|error| error.during(format!("a picture of {} × {}", shape.0, shape.1)))?;
        Ok(Self {
            device: device.clone(),
            shape,
            options,
            passes,
            output: FeatureBuffer::new(device)?,
        })
    }

    /// The features of a picture on the host. Values that are not finite count as black.
    #[cfg(not(target_family = "wasm"))]
    pub fn run<T: Sample>(&mut self, picture: ArrayView2<'_, T>) -> Result<Features> {
        pollster::block_on(self.run_async(picture))
    }

    /// The features of a picture on the host. Values that are not finite count as black.
    pub async fn run_async<T: Sample>(&mut self, picture: ArrayView2<'_, T>) -> Result<Features> {
        if picture.dim() != self.shape {
            return Err(Error::Input(format!(
                "the picture has shape {:?}, not {:?}",
                picture.dim(),
                self.shape
            )));
        }
        self.extract(Input::Host(picture)).await
    }

    /// The features of a picture that is on the device already.
    #[cfg(not(target_family = "wasm"))]
    pub fn run_on_device<T: Sample>(&mut self, picture: &DeviceArray<T, Ix2>) -> Result<Features> {
        pollster::block_on(self.run_on_device_async(picture))
    }

    /// The features of a picture that is on the device already.
    pub async fn run_on_device_async<T: Sample>(
        &mut self,
        picture: &DeviceArray<T, Ix2>,
    ) -> Result<Features> {
        picture.check("the picture", &self.device, &[self.shape.0, self.shape.1])?;
        if self.device.is_cpu() {
            let samples = ArrayView2::from_shape(self.shape, picture.buffer.host());
            return self.run_async(samples.expect("its shape is checked")).await;
        }
        self.extract(Input::Device(picture)).await
    }

    async fn extract<T: Sample>(&mut self, picture: Input<'_, T>) -> Result<Features> {
        let scale = match self.options.white::<T>() {
            Some(white) => Scale::up_to(white),
            None => Scale::of(picture).await?,
        };
        let Self { device, options, passes, output, .. } = self;
        output.clear();
        if let Some((first, later)) = passes.split_first_mut() {
            first.run(device, (picture, scale), 0, options, output).await?;
            let mut level = first.rest.view();
            for (pass, number) in later.iter_mut().zip(1..) {
                pass.run(
                    device,
                    (Input::Host(level), Scale::up_to(1.0)),
                    number * tiling::OCTAVES,
                    options,
                    output,
                )
                .await?;
                level = pass.rest.view();
            }
        }
        Ok(output.select(options))
    }
}

fn passes(device: &Device, mut shape: (usize, usize), options: &Options) -> Result<Vec<TiledPass>> {
    if shape.0.max(shape.1) > MAX_SIDE || shape.0 as u64 * shape.1 as u64 > MAX_PIXELS {
        return Err(Error::Limit(format!(
            "the limits are {MAX_SIDE} a side and {MAX_PIXELS} in all"
        )));
    }
    let mut source = if options.double { Source::Doubled } else { Source::Picture };
    let mut passes = Vec::new();
    let mut octaves = options.octaves.unwrap_or(usize::MAX);
    while let Some(pass) = TiledPass::new(device, shape, source, octaves, options)? {
        (shape, source) = (pass.rest.dim(), Source::Level);
        octaves = octaves.saturating_sub(tiling::OCTAVES);
        passes.push(pass);
    }
    Ok(passes)
}
