//! The time to find a page's drift and to move it, on the device.

use anyhow::{Result, ensure};
use cubelens::Device;
use cubelens::register::{Drift, Options, shift};
use ndarray::Array2;

use super::{median, noise};

const SIDE: usize = 2048;

pub fn time(device: &Device) -> Result<f64> {
    let window = |top: usize, left: usize| {
        device.upload(
            Array2::from_shape_fn((SIDE, SIDE), |(y, x)| {
                1.0 + noise((top + y) * 2 * SIDE + left + x)
            })
            .view(),
        )
    };
    let mut drift = Drift::new(device, (SIDE, SIDE), Options::default())?;
    drift.next_page(&window(0, 0)?)?;
    let page = window(3, 11)?;
    let found = drift.next_page(&page)?;
    ensure!(
        found.is_sure && (found.dy - 3.0).hypot(found.dx - 11.0) < 0.01,
        "the shift is wrong: {found:?}"
    );
    median(device, || {
        let found = drift.next_page(&page)?;
        shift(&page, [found.dy, found.dx]).map(drop)
    })
}
