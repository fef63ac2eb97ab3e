//! The calls on features.

use cubelens::Device;
use cubelens::io::FeatureFormat;
use cubelens::matching::{self, Candidates, Matcher};
use cubelens::sift::{Features, Options, Plan};
use ndarray::{Array2, Ix2};
use web_sys::js_sys::{Float32Array, Uint8Array, Uint32Array};

use super::fourier::upload;
use super::values::{Outcome, Value, floats, grid, list, object};

fn read_features(features: &Value) -> Outcome<Features> {
    let keypoints = features.get("keypoints").cast::<Float32Array>("a Float32Array")?.to_vec();
    let descriptors = features.get("descriptors").cast::<Uint8Array>("a Uint8Array")?.to_vec();
    let count = keypoints.len() / 5;
    let tables = Array2::from_shape_vec((count, 5), keypoints)
        .ok()
        .zip(Array2::from_shape_vec((count, 128), descriptors).ok());
    let (table, descriptors) =
        tables.ok_or("features have 5 numbers in keypoints for each 128 in descriptors")?;
    Ok(Features::from_table(table.view(), descriptors)?)
}

pub async fn sift(device: &Device, picture: Value, options: Value) -> Outcome {
    let mut settings: Options = options.options(&[])?;
    settings.range = settings.range.or(picture.optional("white", Value::number)?);
    let picture = picture.grid::<Ix2>()?;
    let features = Plan::new(device, picture.dim(), settings)?.run_async(picture.view()).await?;
    let descriptors = Uint8Array::from(features.descriptors.as_slice().expect("it is contiguous"));
    Ok(object([("keypoints", floats(&features.table())), ("descriptors", descriptors.into())]))
}

/// The neighbours that were found last, so that another ratio needs no search.
pub struct Searched {
    descriptors: [Array2<u8>; 2],
    is_mutual: bool,
    candidates: Candidates,
}

pub async fn matches(
    device: &Device,
    [a, b, options]: [Value; 3],
    last: &mut Option<Searched>,
) -> Outcome {
    let options: matching::Options = options.options(&[])?;
    let is_mutual = options.cross_check;
    let mut matcher = Matcher::new(device, options)?;
    let (a, b) = (read_features(&a)?, read_features(&b)?);
    let descriptors = [a.descriptors.clone(), b.descriptors.clone()];
    let candidates = match last
        .take()
        .filter(|last| last.descriptors == descriptors && last.is_mutual == is_mutual)
    {
        Some(last) => last.candidates,
        None => {
            let (first, second) =
                (device.upload(descriptors[0].view())?, device.upload(descriptors[1].view())?);
            matcher.candidates_async(&first, &second).await?
        }
    };
    let found = matcher.correspond_among(&candidates, &a, &b)?;
    *last = Some(Searched { descriptors, is_mutual, candidates });
    let words = |numbers: &[usize]| {
        Uint32Array::from(&numbers.iter().map(|&number| number as u32).collect::<Vec<_>>()[..])
            .into()
    };
    let matrix = found.homography.as_ref().map(|fit| list(fit.normalized().into_iter().flatten()));
    Ok(object([
        ("pairs", words(found.pairs.as_flattened())),
        ("inliers", words(found.inliers())),
        ("homography", matrix.unwrap_or(wasm_bindgen::JsValue::NULL)),
        ("csv", found.to_csv().into()),
    ]))
}

pub async fn warp(device: &Device, picture: Value, homography: Value, shape: Value) -> Outcome {
    let numbers = homography.list(Value::number)?;
    let shape = shape.list(Value::count)?;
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
    let features = read_features(&features)?;
    let bytes = format
        .parse::<FeatureFormat>()?
        .encode(features.table().view(), features.descriptors.view())?;
    Ok(Uint8Array::from(&bytes[..]).into())
}
