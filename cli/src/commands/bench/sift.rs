//! SIFT with its defaults, from a picture on the host to its features on the host.

use anyhow::{Result, ensure};
use cubelens::sift::{Keypoint, Options, Plan};
use cubelens::{Backend, Device, DeviceOptions};
use ndarray::Array2;

use super::{median, noise};

/// Spots of many sizes, with about as many features as a photo.
fn spots() -> Array2<u8> {
    let mut picture = Array2::from_elem((960, 1280), 128.0f32);
    for spot in 0..5000 {
        let [y, x, size, height] = [0, 1, 2, 3].map(|field| noise(4 * spot + field + 1));
        let y = 960.0 * (y + 0.5);
        let x = 1280.0 * (x + 0.5);
        let sigma = 1.0 / (size + 0.56);
        let near = |at: f32, len: usize| {
            (at - 4.0 * sigma) as usize..((at + 4.0 * sigma) as usize).min(len)
        };
        for (row, column) in
            near(y, 960).flat_map(|row| near(x, 1280).map(move |column| (row, column)))
        {
            let distance = (row as f32 - y).hypot(column as f32 - x) / sigma;
            picture[(row, column)] += 70f32.copysign(height) * (-distance * distance / 2.0).exp();
        }
    }
    picture.mapv(|value| value as u8)
}

pub fn time(device: &Device, picture: Option<&Array2<u8>>) -> Result<f64> {
    let picture = picture.cloned().unwrap_or_else(spots);
    let plan = |device| Plan::new(device, picture.dim(), Options::default());
    let cpu = Device::open(DeviceOptions::default().backend(Backend::Cpu))?;
    let expected = plan(&cpu)?.run(picture.view())?.keypoints;
    let mut plan = plan(device)?;
    let found = plan.run(picture.view())?.keypoints;
    let is_found = |point: &&Keypoint| {
        found.iter().any(|other| (other.x - point.x).hypot(other.y - point.y) < 0.05)
    };
    let count = expected.len().min(1000);
    let shared = expected.iter().take(1000).filter(is_found).count();
    ensure!(count > 0, "the picture has no features");
    ensure!(100 * shared >= 98 * count, "only {shared} of the CPU's {count} strongest are found");
    median(device, || plan.run(picture.view()).map(drop))
}
