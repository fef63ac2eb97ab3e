//! The calls on features.

use cubelens::Device;
use cubelens::io::FeatureFormat;
use cubelens::matching::{self, Homography, Matcher, RansacOptions};
use cubelens::sift::{Options, Plan};
use ndarray::{Array2, Ix2};
use web_sys::js_sys::{Float32Array, Uint8Array, Uint32Array};

use crate::fourier::upload;
use crate::values::{Outcome, Value, floats, grid, list, object};

/// The keypoints and the descriptors.
fn tables(features: &Value) -> Outcome<(Array2<f32>, Array2<u8>)> {
    let keypoints = features.get("keypoints").cast::<Float32Array>("a Float32Array")?.to_vec();
    let descriptors = features.get("descriptors").cast::<Uint8Array>("a Uint8Array")?.to_vec();
    let count = keypoints.len() / 5;
    let tables = Array2::from_shape_vec((count, 5), keypoints)
        .ok()
        .zip(Array2::from_shape_vec((count, 128), descriptors).ok());
    Ok(tables.ok_or("features have 5 numbers in keypoints for each 128 in descriptors")?)
}

pub async fn sift(device: &Device, picture: Value, options: Value) -> Outcome {
    let mut settings = Options::default();
    settings = picture.optional("white", Value::number)?.into_iter().fold(settings, Options::range);
    settings =
        options.optional("contrast", Value::number)?.into_iter().fold(settings, Options::contrast);
    settings = options
        .optional("maxFeatures", Value::count)?
        .into_iter()
        .fold(settings, Options::max_features);
    let picture = picture.grid::<Ix2>()?;
    let features = Plan::new(device, picture.dim(), settings)?.run_async(picture.view()).await?;
    let descriptors = Uint8Array::from(features.descriptors.as_slice().expect("it is contiguous"));
    Ok(object([("keypoints", floats(&features.table())), ("descriptors", descriptors.into())]))
}

pub async fn matches(device: &Device, a: Value, b: Value, options: Value) -> Outcome {
    let sides = [tables(&a)?, tables(&b)?];
    let settings = options
        .optional("ratio", Value::number)?
        .into_iter()
        .fold(Default::default(), matching::Options::ratio);
    let (first, second) = (device.upload(sides[0].1.view())?, device.upload(sides[1].1.view())?);
    let pairs = Matcher::new(device, settings)?.matches_async(&first, &second).await?;
    let point = |side: usize, row: usize| [0, 1].map(|axis| f64::from(sides[side].0[(row, axis)]));
    let points: Vec<_> = pairs.iter().map(|it| [point(0, it[0]), point(1, it[1])]).collect();
    let fit = Homography::fit(&points, RansacOptions::default())?;
    let words = |numbers: &[usize]| {
        Uint32Array::from(&numbers.iter().map(|&it| it as u32).collect::<Vec<_>>()[..]).into()
    };
    let matrix = fit.as_ref().map(|it| list(it.normalized().into_iter().flatten()));
    Ok(object([
        ("pairs", words(pairs.as_flattened())),
        ("inliers", words(fit.as_ref().map_or(&[], |it| &it.inliers))),
        ("homography", matrix.unwrap_or(wasm_bindgen::JsValue::NULL)),
    ]))
}

pub async fn warp(device: &Device, picture: Value, homography: Value, shape: Value) -> Outcome {
    let (numbers, shape) = (homography.list(Value::number)?, shape.list(Value::count)?);
    let ((&[first, second, third], []), &[height, width]) = (numbers.as_chunks(), &shape[..])
    else {
        return Err("a warp takes nine numbers, and a height and a width".into());
    };
    let warped = matching::warp(
        &upload(device, &picture)?,
        [first, second, third],
        (height, width),
        f32::NAN,
    )?;
    Ok(grid(&warped.download_async().await?))
}

pub fn encode(features: Value, format: Value) -> Outcome {
    let formats = [
        ("npz", FeatureFormat::Npz),
        ("colmap", FeatureFormat::Colmap),
        ("lowe", FeatureFormat::Lowe),
    ];
    let (keypoints, descriptors) = tables(&features)?;
    Ok(Uint8Array::from(
        &format.choice(&formats)?.encode(keypoints.view(), descriptors.view())?[..],
    )
    .into())
}
