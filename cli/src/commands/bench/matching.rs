//! The two nearest neighbours of descriptors that are on the device already.

use anyhow::{Result, ensure};
use cubelens::Device;
use cubelens::matching::{Matcher, Options};
use ndarray::{Array2, ArrayView1};

use super::{median, noise, probes};

const COUNT: usize = 8192;

pub fn time(device: &Device) -> Result<f64> {
    let [queries, candidates] = [0, COUNT].map(|first| {
        Array2::from_shape_fn((COUNT, 128), |(row, bin)| {
            (256.0 * (noise((first + row) * 128 + bin) + 0.5)) as u8
        })
    });
    let (first, second) = (device.upload(queries.view())?, device.upload(candidates.view())?);
    let mut matcher = Matcher::new(device, Options::default())?;
    let found = matcher.search(&first, &second)?.download()?;
    for [row, ..] in probes([COUNT, 1, 1], 50) {
        let distance = |other: ArrayView1<u8>| -> u32 {
            queries.row(row).iter().zip(other).map(|(a, b)| u32::from(a.abs_diff(*b)).pow(2)).sum()
        };
        let mut ranked: Vec<_> = candidates.outer_iter().map(distance).zip(0..).collect();
        ranked.sort();
        let actual = ((found[row].nearest, found[row].index), found[row].runner_up);
        ensure!(actual == (ranked[0], Some(ranked[1].0)), "the neighbours of {row} are wrong");
    }
    median(device, || matcher.search(&first, &second).map(drop))
}
