//! The extractor on a spot of known place and size, and against the CPU.

use cubelens::sift::{Features, Keypoint, Options, Plan};
use cubelens::{Border, Device, Sample};
use ndarray::Array2;

use super::{Outcome, cpu};
use crate::noise;
use crate::reference::convolution::gaussian;

/// Blurred noise, which is full of features.
pub fn texture(shape: (usize, usize), seed: u64) -> Array2<u8> {
    gaussian(&noise(shape, seed), 1.5, Border::Wrap).mapv(|value| (128.0 + 450.0 * value) as u8)
}

/// Plans and runs.
pub async fn extract<T: Sample>(
    device: &Device,
    picture: &Array2<T>,
    options: Options,
) -> Outcome<Features> {
    Ok(Plan::new(device, picture.dim(), options)?.run_async(picture.view()).await?)
}

/// The share of `expected`, moved to `[x, y, angle]`, that `actual` has with nearly the same
/// descriptor. Features that `moved` gives no place are left out.
pub fn shared(
    actual: &Features,
    expected: &Features,
    moved: impl Fn(&Keypoint) -> Option<[f32; 3]>,
) -> f64 {
    let is_found = |(keypoint, descriptor): (&Keypoint, ndarray::ArrayView1<u8>)| {
        let [x, y, angle] = moved(keypoint)?;
        Some(actual.keypoints.iter().zip(actual.descriptors.outer_iter()).any(|(other, bytes)| {
            (other.x - x).hypot(other.y - y) < 0.05
                && (other.sigma / keypoint.sigma - 1.0).abs() < 0.01
                && (other.angle - angle).cos() > 0.9999
                && bytes.iter().zip(descriptor).all(|(a, b)| a.abs_diff(*b) <= 2)
        }))
    };
    let found: Vec<bool> = expected
        .keypoints
        .iter()
        .zip(expected.descriptors.outer_iter())
        .filter_map(is_found)
        .collect();
    found.iter().filter(|&&is_found| is_found).count() as f64 / found.len() as f64
}

/// Both ways, at least 98% of the features are the CPU's.
pub async fn check_against_cpu(device: &Device, picture: &Array2<u8>, options: Options) -> Outcome {
    let actual = extract(device, picture, options.clone()).await?;
    let expected = extract(&cpu().await?, picture, options).await?;
    let same = |keypoint: &Keypoint| Some([keypoint.x, keypoint.y, keypoint.angle]);
    let shares = [shared(&actual, &expected, same), shared(&expected, &actual, same)];
    if shares.iter().all(|&share| share >= 0.98) {
        Ok(())
    } else {
        Err(format!("only {shares:?} are shared").into())
    }
}

/// This texture has more features than the lists first have room for. In a wide margin, its first
/// octave is large enough for a launch for each level.
pub async fn features_agree_with_the_cpu(device: &Device) -> Outcome {
    let picture = texture((64, 80), 1);
    let mut wide = Array2::from_elem((70, 1500), 128);
    wide.slice_mut(ndarray::s![6.., 200..280]).assign(&picture);
    check_against_cpu(device, &picture, Options::default()).await?;
    check_against_cpu(device, &wide, Options::default()).await
}

/// Twelve bits in sixteen need no option. A difference of Gaussians peaks a sixth of an octave
/// below a spot's sigma.
pub async fn a_spot_is_found_at_its_place_and_size(device: &Device) -> Outcome {
    let spot = Array2::from_shape_fn((64, 80), |(y, x)| {
        (500.0 + 3000.0 * (-(x as f64 - 41.3).hypot(y as f64 - 30.6).powi(2) / 18.0).exp()) as u16
    });
    let found = *extract(device, &spot, Options::default())
        .await?
        .keypoints
        .first()
        .ok_or("there is no feature")?;
    let is_right =
        (found.x - 41.3).hypot(found.y - 30.6) < 0.06 && (found.sigma / 2.673 - 1.0).abs() < 0.03;
    if is_right { Ok(()) } else { Err(format!("{found:?}").into()) }
}

/// Its white level is found on the device too, and is not that of a hot pixel.
pub async fn a_picture_on_the_device_gives_the_same_features(device: &Device) -> Outcome {
    let mut picture = texture((61, 83), 3).mapv(|value| 13 * u16::from(value));
    picture[(0, 40)] = u16::MAX;
    let mut plan = Plan::new(device, picture.dim(), Options::default())?;
    let expected = plan.run_async(picture.view()).await?;
    let actual = plan.run_on_device_async(&device.upload(picture.view())?).await?;
    match actual == expected && !expected.keypoints.is_empty() {
        true => Ok(()),
        false => Err(format!(
            "{} features differ from the host's {}",
            actual.keypoints.len(),
            expected.keypoints.len()
        )
        .into()),
    }
}

/// A thermal camera's counts, with a dead pixel and a hot one, have the features of the scene in 8 bits.
pub async fn a_high_base_level_hides_no_features(device: &Device) -> Outcome {
    let scene = texture((61, 83), 3);
    let mut counts = scene.mapv(|value| 27_000 + 4 * u16::from(value));
    (counts[(0, 0)], counts[(60, 82)]) = (0, 36_000);
    let mut plan = Plan::new(device, scene.dim(), Options::default())?;
    let plain = plan.run_async(scene.view()).await?;
    let found = plan.run_async(counts.view()).await?;
    let share = shared(&plain, &found, |it| Some([it.x, it.y, it.angle]));
    if share > 0.9 && plan.run_on_device_async(&device.upload(counts.view())?).await? == found {
        return Ok(());
    }
    Err(format!("{} features hold {share} of the scene's", found.keypoints.len()).into())
}
