//! Takes a [`Bank`]'s work through the device in chunks.
//!
//! A chunk that meets a limit is halved and tried again: by its filters first, then by its rows.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView2, ArrayView3, ArrayViewMut3, Ix3, s};

use super::bank::{Response, Scale};
use super::{Bank, Method, Options, Plan, c1, dominant, energy, generate, s1};
use crate::border::OUTSIDE;
use crate::{Device, DeviceArray, Error, Result};

/// The most values in a bank's responses on the host.
const MAX_VALUES: u64 = 1 << 32;

fn host_stack(shape: [usize; 3]) -> Result<Array3<f32>> {
    let len = shape.iter().fold(1u64, |len, &side| len.saturating_mul(side as u64));
    if len > MAX_VALUES {
        return Err(Error::Limit(format!(
            "responses of {shape:?} exceed the limit of {MAX_VALUES} values"
        )));
    }
    crate::device::host_zeros(Ix3(shape[0], shape[1], shape[2]))
}

/// Has `work` do each part of `(outputs, rows)`, in parts that the device accepts.
async fn in_chunks(
    (outputs, rows): (usize, usize),
    mut work: impl AsyncFnMut(Range<usize>, Range<usize>) -> Result<()>,
) -> Result<()> {
    let halves = |range: &Range<usize>| {
        let middle = range.start + range.len() / 2;
        [middle..range.end, range.start..middle]
    };
    let mut pending = vec![(0..outputs, 0..rows)];
    while let Some((outputs, rows)) = pending.pop() {
        match work(outputs.clone(), rows.clone()).await {
            Err(Error::Limit(_)) if outputs.len() > 1 => {
                pending.extend(halves(&outputs).map(|outputs_half| (outputs_half, rows.clone())))
            }
            Err(Error::Limit(_)) if rows.len() > 1 => {
                pending.extend(halves(&rows).map(|rows_half| (outputs.clone(), rows_half)))
            }
            outcome => outcome?,
        }
    }
    Ok(())
}

/// Downloads the rows of `values` from `first` on that `target` has room for.
async fn keep(
    values: DeviceArray<f32, Ix3>,
    first: usize,
    mut target: ArrayViewMut3<'_, f32>,
) -> Result<()> {
    if values.shape() == target.shape() {
        return values.download_into_async(target).await;
    }
    let rows = first..first + target.dim().1;
    target.assign(&values.download_async().await?.slice(s![.., rows, ..]));
    Ok(())
}

impl Bank {
    /// S1 divides by each patch's norm, which would magnify the FFT's rounding in dark ones.
    pub(super) fn suiting(&self, mut options: Options) -> Options {
        if self.response == Response::S1 && options.method == Method::Auto {
            options.method = Method::Direct;
        }
        options
    }

    /// The responses `(outputs, height, width)` to a picture of any size.
    #[cfg(not(target_family = "wasm"))]
    pub fn apply(
        &self,
        device: &Device,
        picture: ArrayView2<'_, f32>,
        options: Options,
    ) -> Result<Array3<f32>> {
        pollster::block_on(self.apply_async(device, picture, options))
    }

    /// The responses `(outputs, height, width)` to a picture of any size.
    pub async fn apply_async(
        &self,
        device: &Device,
        picture: ArrayView2<'_, f32>,
        options: Options,
    ) -> Result<Array3<f32>> {
        let (height, width) = picture.dim();
        let options = self.suiting(options);
        let mut responses = host_stack([self.outputs(), height, width])?;
        let per_output = if self.response == Response::Energy { 2 } else { 1 };
        for (scale, first) in self.scales.iter().zip((0..).step_by(self.orientations)) {
            in_chunks((self.orientations, height), async |outputs, rows| {
                let filters = per_output * outputs.start..per_output * outputs.end;
                let bank = match scale {
                    Scale::Generated(kernels) => generate(device, &kernels[filters])?,
                    Scale::Given(taps) => device.upload(taps.slice(s![filters, .., ..]))?,
                };
                let size = bank.dim().1;
                let is_whole = rows.len() == height;
                let margin = if is_whole { 0 } else { size / 2 };
                let mut plan =
                    Plan::new(device, (rows.len() + 2 * margin, width), bank, options.clone())?;
                let band = if is_whole {
                    device.upload(picture)?
                } else {
                    let reach = rows.start as isize - margin as isize..(rows.end + margin) as isize;
                    let sources = options.border.sources(reach, height);
                    let value = |(y, x): (usize, usize)| {
                        if sources[y] == OUTSIDE { 0.0 } else { picture[(sources[y] as usize, x)] }
                    };
                    device.upload(Array2::from_shape_fn((sources.len(), width), value).view())?
                };
                let mut values = plan.run(&band)?;
                drop(plan);
                match self.response {
                    Response::Linear => {}
                    Response::Energy => values = energy(&values)?,
                    Response::S1 => s1(&mut values, &band, size, options.border)?,
                }
                keep(
                    values,
                    margin,
                    responses.slice_mut(s![first + outputs.start..first + outputs.end, rows, ..]),
                )
                .await
            })
            .await?;
        }
        Ok(responses)
    }

    /// The [`dominant`] orientation in this bank's responses.
    #[cfg(not(target_family = "wasm"))]
    pub fn orientation_map(
        &self,
        device: &Device,
        responses: ArrayView3<'_, f32>,
    ) -> Result<Array3<f32>> {
        pollster::block_on(self.orientation_map_async(device, responses))
    }

    /// The [`dominant`] orientation in this bank's responses.
    pub async fn orientation_map_async(
        &self,
        device: &Device,
        responses: ArrayView3<'_, f32>,
    ) -> Result<Array3<f32>> {
        let (_, height, width) = responses.dim();
        let mut map = host_stack([2, height, width])?;
        in_chunks((1, height), async |_, rows| {
            let band = device.upload(responses.slice(s![.., rows.clone(), ..]))?;
            keep(dominant(&band, self.orientations)?, 0, map.slice_mut(s![.., rows, ..])).await
        })
        .await?;
        Ok(map)
    }

    /// The [`c1`] layer of this bank's responses, over all its scales and windows of `side` pixels.
    #[cfg(not(target_family = "wasm"))]
    pub fn pool(
        &self,
        device: &Device,
        responses: ArrayView3<'_, f32>,
        side: usize,
    ) -> Result<Array3<f32>> {
        pollster::block_on(self.pool_async(device, responses, side))
    }

    /// The [`c1`] layer of this bank's responses, over all its scales and windows of `side` pixels.
    pub async fn pool_async(
        &self,
        device: &Device,
        responses: ArrayView3<'_, f32>,
        side: usize,
    ) -> Result<Array3<f32>> {
        let (outputs, height, width) = responses.dim();
        let step = side.div_ceil(2).max(1);
        if outputs != self.outputs() {
            return Err(Error::Input(format!(
                "there are {outputs} responses, but the bank has {}",
                self.outputs()
            )));
        }
        let mut pooled =
            host_stack([self.orientations, height.div_ceil(step), width.div_ceil(step)])?;
        in_chunks((1, pooled.dim().1), async |_, rows| {
            let reach = rows.start * step..height.min((rows.end + 1).saturating_mul(step));
            let band = device.upload(responses.slice(s![.., reach, ..]))?;
            keep(c1(&band, self.scales.len(), side)?, 0, pooled.slice_mut(s![.., rows, ..])).await
        })
        .await?;
        Ok(pooled)
    }
}
