//! Pictures on the host, channel by channel.
//!
//! Where a plane does not fit the device, it is filtered along its rows in bands, and then along
//! its columns in strips, and a volume last across its pages. Tiles of that shape need no overlap, whatever the sigma.

use ndarray::{Array3, Array4, ArrayView3, ArrayView4, ArrayViewMut3, Axis, CowArray, Slice};

use super::{Method, Options, holes};
use crate::pointwise::Pointwise;
use crate::{Device, Error, Result};

/// Below this share of the most opaque pixel, a blurred alpha is mostly rounding error.
const LEAST_ALPHA: f32 = 1e-5;
/// Padded for the FFT, a tile grows at most about this much.
const PADDING: u64 = 4;
/// A tile, its result, an operand, what lies between the axes, and four padded buffers.
const COPIES: u64 = 4 + 4 * PADDING;

/// Filters `(pages, height, width, channels)` of any size, in tiles where the device requires it.
///
/// If there are two or four channels, the last is by default alpha, and weights the others: the colour of a
/// transparent pixel does not spread, and edges are those of the picture on black. A value that is not finite makes NaN of all that a Gaussian
/// reaches from it, unless the options ignore those.
///
/// ```
/// use cubelens::{Device, blur};
///
/// let orange = ndarray::Array4::from_shape_fn((1, 30, 40, 3), |it| [255.0, 128.0, 0.0][it.3]);
/// let blurred = blur::picture(&Device::best()?, orange.view(), blur::Options::gaussian(3.0))?;
/// assert!((blurred[(0, 0, 0, 1)] - 128.0).abs() < 1e-3);
/// # Ok::<(), cubelens::Error>(())
/// ```
#[cfg(not(target_family = "wasm"))]
pub fn picture(
    device: &Device,
    picture: ArrayView4<'_, f32>,
    options: Options,
) -> Result<Array4<f32>> {
    pollster::block_on(picture_async(device, picture, options))
}

/// Filters `(pages, height, width, channels)` of any size, in tiles where the device requires it.
/// If there are two or four channels, the last is by default alpha, and weights the others.
pub async fn picture_async(
    device: &Device,
    picture: ArrayView4<'_, f32>,
    options: Options,
) -> Result<Array4<f32>> {
    options.validate()?;
    if picture.is_empty() {
        return Err(Error::Input(format!("a picture of {:?} is empty", picture.shape())));
    }
    let channels = picture.dim().3;
    let is_gaussian = (0..3).any(|axis| options.reach(axis) > 0);
    // A copy keeps the colours that alpha hides.
    let has_alpha =
        (is_gaussian || options.profile.is_some()) && options.alpha && matches!(channels, 2 | 4);
    let or_zero = |value: f32| if value.is_finite() { value } else { 0.0 };
    let alpha = has_alpha.then(|| picture.index_axis(Axis(3), channels - 1).mapv(or_zero));
    let mut picture = CowArray::from(picture);
    if let Some(alpha) = &alpha {
        let opaque = alpha.fold(0.0, |most, alpha| alpha.max(most));
        for mut plane in picture.axis_iter_mut(Axis(3)).take(channels - 1) {
            plane.zip_mut_with(alpha, |colour, &alpha| match alpha {
                0.0 => *colour = 0.0,
                _ if options.edges => *colour *= alpha / opaque,
                _ => {}
            });
        }
    }
    // Edges have no mean to weight.
    let alpha = alpha.filter(|_| !options.edges);
    let mut result = crate::device::host_zeros(picture.raw_dim())?;
    result.assign(&picture);
    let mut coverage_of_alpha = None;

    for (channel, mut plane) in result.axis_iter_mut(Axis(3)).enumerate() {
        let original = picture.index_axis(Axis(3), channel);
        let has_holes = is_gaussian && original.iter().any(|value| !value.is_finite());
        let mut options = options.clone();
        if has_holes {
            plane.mapv_inplace(or_zero);
            // Deep in a hole the weights are far below the FFT's rounding.
            options.convolution.method =
                if options.ignore_nan { Method::Direct } else { options.convolution.method };
        }
        let tiler = Tiler { device, options: &options, floor: 0.0 };
        let subtraction = options.subtracts().then_some((Pointwise::From, original));
        let opacity = alpha.as_ref().filter(|_| channel + 1 < channels);
        let floor = opacity
            .map_or(0.0, |alpha| LEAST_ALPHA * alpha.fold(0.0, |most, alpha| alpha.max(most)));
        if options.ignore_nan && is_gaussian {
            let mut weights = original.mapv(|value| f32::from(value.is_finite()));
            opacity.iter().for_each(|&alpha| weights *= alpha);
            let coverage = tiler.filtered(weights.clone()).await?;
            Tiler { floor, ..tiler }
                .weigh(plane.view_mut(), [weights.view(), coverage.view()], subtraction)
                .await?;
            if opacity.is_none() {
                plane.zip_mut_with(&coverage, |mean, &weight| {
                    *mean = if weight > 0.0 { *mean } else { f32::NAN }
                });
            }
            continue;
        }
        if let Some(alpha) = opacity {
            let coverage = match coverage_of_alpha.take() {
                Some(known) => known,
                None => tiler.filtered(alpha.clone()).await?,
            };
            Tiler { floor, ..tiler }
                .weigh(plane.view_mut(), [alpha.view(), coverage.view()], None)
                .await?;
            coverage_of_alpha = Some(coverage);
        } else {
            tiler.filter(plane.view_mut(), &[], subtraction.as_slice()).await?;
        }
        if has_holes {
            holes::spoil(plane, original, &options);
        }
    }
    Ok(result)
}

/// Arithmetic with another plane, done on each tile while it is on the device.
type Steps<'a, 'b> = &'a [(Pointwise, ArrayView3<'b, f32>)];

#[derive(Clone, Copy)]
struct Tiler<'a> {
    device: &'a Device,
    options: &'a Options,
    floor: f32,
}

impl Tiler<'_> {
    async fn filtered(&self, mut planes: Array3<f32>) -> Result<Array3<f32>> {
        self.filter(planes.view_mut(), &[], &[]).await.map(|()| planes)
    }

    /// The mean with these weights, whose own blur is the coverage.
    async fn weigh(
        &self,
        planes: ArrayViewMut3<'_, f32>,
        [weights, coverage]: [ArrayView3<'_, f32>; 2],
        last: Option<(Pointwise, ArrayView3<'_, f32>)>,
    ) -> Result<()> {
        let mut after = vec![(Pointwise::Over, coverage.view())];
        after.extend(last.as_ref().map(|(operation, other)| (*operation, other.view())));
        self.filter(planes, &[(Pointwise::Times, weights)], &after).await
    }

    /// Filters the planes `(pages, height, width)` in place.
    async fn filter(
        &self,
        mut planes: ArrayViewMut3<'_, f32>,
        before: Steps<'_, '_>,
        after: Steps<'_, '_>,
    ) -> Result<()> {
        let bytes = (self.device.limits().buffer_bytes / PADDING)
            .min(self.device.raw.free_memory() / COPIES);
        let pixels = (bytes / 4).min(1 << 28) as usize;
        let (pages, height, width) = planes.dim();
        let is_volume = self.options.reach(0) > 0;
        let in_page = if is_volume { &[] } else { after };
        if height * width <= pixels {
            let tile = [pixels / (height * width), height, width];
            self.sweep(planes.view_mut(), tile, [Some(1), Some(2)], before, in_page).await?;
        } else {
            let [band, strip] =
                [[1, (pixels / width).max(1), width], [1, height, (pixels / height).max(1)]];
            self.sweep(planes.view_mut(), band, [None, Some(2)], before, &[]).await?;
            self.sweep(planes.view_mut(), strip, [Some(1), None], &[], in_page).await?;
        }
        if !is_volume {
            return Ok(());
        }
        // Each row of all the pages is a plane.
        let after = Vec::from_iter(
            after
                .iter()
                .map(|(operation, other)| (*operation, other.view().permuted_axes([1, 0, 2]))),
        );
        let tile = [(pixels / (pages * width)).max(1), pages, (pixels / pages).clamp(1, width)];
        self.sweep(planes.permuted_axes([1, 0, 2]), tile, [Some(0), None], &[], &after).await
    }

    async fn sweep(
        &self,
        mut planes: ArrayViewMut3<'_, f32>,
        tile: [usize; 3],
        axes: [Option<usize>; 2],
        before: Steps<'_, '_>,
        after: Steps<'_, '_>,
    ) -> Result<()> {
        let shape = planes.raw_dim();
        let counts: [usize; 3] = std::array::from_fn(|axis| shape[axis].div_ceil(tile[axis]));
        let mut plan = None;
        for place in ndarray::indices(counts) {
            let cut = |description: ndarray::AxisDescription| {
                let axis = description.axis.index();
                let start = <[usize; 3]>::from(place)[axis] * tile[axis];
                Slice::from(start..shape[axis].min(start + tile[axis]))
            };
            let apply = |steps: Steps, values: &mut _| {
                steps.iter().try_for_each(|(operation, other)| {
                    operation.run(
                        values,
                        &self.device.upload(other.slice_each_axis(cut))?,
                        self.floor,
                    )
                })
            };
            let mut input = self.device.upload(planes.slice_each_axis(cut))?;
            let size = (input.dim().1, input.dim().2);
            let kept = plan.take().filter(|(planned, _)| *planned == size);
            let fresh =
                || self.options.convolution(self.device, size, axes).map(|plan| (size, plan));
            let (_, convolution) = plan.insert(kept.map_or_else(fresh, Ok)?);
            apply(before, &mut input)?;
            let mut output = convolution.run(&input)?;
            apply(after, &mut output)?;
            output.download_into_async(planes.slice_each_axis_mut(cut)).await?;
        }
        Ok(())
    }
}
