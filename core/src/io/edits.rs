//! Operations whose result is a picture like their input, with its depth, pixel size and colour profile.

use std::path::Path;

use cubelens_io::{Picture, Samples};
use ndarray::{Array3, Axis, Ix4, Slice, s};

use crate::{Device, Result, Warning, WarningKind, blur, filter, matching, register};

/// What values that are not finite do to a blur, and to anything else.
pub const IN_BLUR: &str =
    "spoil all that the kernel reaches from them; `ignore-nan` leaves them out";
/// See [`IN_BLUR`].
pub const ELSEWHERE: &str = "may spoil the whole result";

/// How many values of some pages are not finite.
pub fn count_holes(picture: &Picture, pages: impl Into<Slice>) -> usize {
    match picture.samples() {
        Samples::F32(values) => values
            .slice_axis(Axis(0), pages.into())
            .iter()
            .filter(|value| !value.is_finite())
            .count(),
        _ => 0,
    }
}

/// The warning of so many values that are not finite, unless there is none.
pub fn holes_warning(path: &Path, count: usize, effect: &str) -> Option<Warning> {
    let message = format!("{}: {count} of its values are not finite, and {effect}", path.display());
    (count > 0).then(|| Warning::new(WarningKind::NotFinite, message))
}

/// A channel is alpha only where the picture says so. Each slice of it is a `group` of pages. The edges are
/// those of the flattened picture.
pub async fn blurred(
    device: &Device,
    picture: Picture,
    group: usize,
    options: &blur::Options,
) -> Result<Picture> {
    let picture = if options.alpha { picture } else { picture.without_alpha() };
    let alpha = picture.has_alpha() && !options.edges;
    let settings = blur::Options { alpha, ..options.clone() };
    let mut values = if options.edges { picture.flattened().values() } else { picture.values() };
    for page in 0..group {
        let mut slices = values.slice_mut(s![page..;group, .., .., ..]);
        let result = blur::picture_async(device, slices.view(), settings.clone()).await?;
        slices.assign(&result);
    }
    let result = picture.with_values(values);
    Ok(if options.edges { result.unbounded() } else { result })
}

/// One filter leaves a picture its pages and its channels, and one that averages its depth too. Alpha weights
/// an average, and any other filter takes the flattened picture.
pub async fn convolved(
    device: &Device,
    picture: &Picture,
    taps: Array3<f32>,
    options: &filter::Options,
) -> Result<Picture> {
    let averages = taps.iter().all(|&tap| tap >= 0.0) && (taps.sum() - 1.0).abs() < 1e-3;
    let filter = filter::Bank::from_kernels(taps)?;
    let mut values = if averages { picture.premultiplied() } else { picture.flattened().values() };
    for mut page in values.outer_iter_mut() {
        for mut plane in page.axis_iter_mut(Axis(2)) {
            let response = filter.apply_async(device, plane.view(), options.clone()).await?;
            plane.assign(&response.index_axis(Axis(0), 0));
        }
    }
    Ok(match averages {
        true => picture.with_premultiplied(values),
        false => picture.with_values(values).unbounded(),
    })
}

/// Each channel of each page, moved by `[dy, dx]`.
pub async fn moved(device: &Device, picture: &Picture, by: [f64; 2]) -> Result<Picture> {
    let mut values = picture.premultiplied();
    for mut page in values.outer_iter_mut() {
        for mut plane in page.axis_iter_mut(Axis(2)) {
            let moved = register::shift(&device.upload(plane.view())?, by)?;
            plane.assign(&moved.download_async().await?);
        }
    }
    Ok(picture.with_premultiplied(values))
}

/// Each channel of the first page, in a frame of `shape`. Where it does not reach, all are zero.
pub async fn warped(
    device: &Device,
    picture: &Picture,
    matrix: [[f64; 3]; 3],
    shape: (usize, usize),
) -> Result<Picture> {
    let values = picture.premultiplied();
    let mut result = crate::device::host_zeros(Ix4(1, shape.0, shape.1, values.dim().3))?;
    for (channel, plane) in result.index_axis_mut(Axis(0), 0).axis_iter_mut(Axis(2)).enumerate() {
        let source = device.upload(values.slice(s![0, .., .., channel]))?;
        matching::warp(&source, matrix, shape, 0.0)?.download_into_async(plane).await?;
    }
    Ok(picture.with_premultiplied(result))
}
