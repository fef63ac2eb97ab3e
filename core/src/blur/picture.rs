//! Pictures on the host, channel by channel.
//!
//! Where a plane does not fit the device, it is filtered along its rows in bands, and then along
//! its columns in strips. Tiles of that shape need no overlap, whatever the sigma.

use ndarray::{Array4, ArrayView3, ArrayView4, ArrayViewMut3, Axis, Slice};

use super::Options;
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
/// Of two or four channels, the last is alpha, and weights the others: the colour of a transparent
/// pixel does not spread.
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

/// Filters each page of a file into another, which may be the same. It gives the output's shape.
#[cfg(all(feature = "io", not(target_family = "wasm")))]
pub fn file(
    job: &crate::Job,
    input: impl AsRef<std::path::Path>,
    output: impl AsRef<std::path::Path>,
    options: &Options,
) -> Result<Vec<usize>> {
    crate::io::map_pages(job, input, output, |part| {
        let result =
            part.with_values(picture(job.device()?, part.values().view(), options.clone())?);
        Ok(if options.edges { result.unbounded() } else { result })
    })
}

/// Filters `(pages, height, width, channels)` of any size, in tiles where the device requires it.
/// Of two or four channels, the last is alpha, and weights the others.
pub async fn picture_async(
    device: &Device,
    picture: ArrayView4<'_, f32>,
    options: Options,
) -> Result<Array4<f32>> {
    options.validate()?;
    if picture.is_empty() {
        return Err(Error::Input(format!("a picture of {:?} is empty", picture.shape())));
    }
    let mut result = crate::device::host_zeros(picture.raw_dim())?;
    result.assign(&picture);
    let channels = picture.dim().3;
    // A copy keeps the colours that alpha hides, and a high pass has no mean to weight.
    let averages = match options.gaussian_sigma() {
        Some(sigma) => super::gaussian_radius(sigma) > 0,
        None => !options.edges,
    };
    let weighted = averages && matches!(channels, 2 | 4);
    let (mut colours, mut alpha) =
        result.view_mut().split_at(Axis(3), channels - usize::from(weighted));
    let original = |channel| picture.index_axis(Axis(3), channel);
    let subtraction = |channel| options.subtracts().then(|| (Pointwise::From, original(channel)));

    let tiler = Tiler { device, options: &options, floor: 0.0 };
    if !weighted {
        for (channel, plane) in colours.axis_iter_mut(Axis(3)).enumerate() {
            tiler.filter(plane, &[], subtraction(channel).as_slice()).await?;
        }
        return Ok(result);
    }
    let opacity = original(channels - 1);
    let mut coverage = alpha.index_axis_mut(Axis(3), 0);
    tiler.filter(coverage.view_mut(), &[], &[]).await?;
    let tiler =
        Tiler { floor: LEAST_ALPHA * opacity.fold(0.0, |most, alpha| alpha.max(most)), ..tiler };
    for (channel, plane) in colours.axis_iter_mut(Axis(3)).enumerate() {
        let weight = (Pointwise::Over, coverage.view());
        let subtraction = subtraction(channel);
        let after: Vec<_> = [weight]
            .into_iter()
            .chain(subtraction.map(|(operation, view)| (operation, view.reborrow())))
            .collect();
        tiler.filter(plane, &[(Pointwise::Times, opacity)], &after).await?;
    }
    if let Some(subtraction) = subtraction(channels - 1) {
        coverage.assign(&opacity);
        tiler.filter(coverage, &[], &[subtraction]).await?;
    }
    Ok(result)
}

/// Arithmetic with another plane, done on each tile while it is on the device.
type Steps<'a, 'b> = &'a [(Pointwise, ArrayView3<'b, f32>)];

struct Tiler<'a> {
    device: &'a Device,
    options: &'a Options,
    floor: f32,
}

impl Tiler<'_> {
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
        let (_, height, width) = planes.dim();
        if height * width <= pixels {
            let tile = [pixels / (height * width), height, width];
            return self.sweep(planes, tile, [true, true], before, after).await;
        }
        self.sweep(
            planes.view_mut(),
            [1, (pixels / width).max(1), width],
            [false, true],
            before,
            &[],
        )
        .await?;
        self.sweep(planes, [1, height, (pixels / height).max(1)], [true, false], &[], after).await
    }

    async fn sweep(
        &self,
        mut planes: ArrayViewMut3<'_, f32>,
        tile: [usize; 3],
        axes: [bool; 2],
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
