//! The time to move 100 MB between a host array and an existing device array.

use anyhow::{Result, ensure};
use cubelens::{Device, DeviceArray, HostArray};
use ndarray::Ix1;

use super::median;

const FLOATS: usize = 25_000_000;

fn checked_pair(device: &Device) -> Result<(HostArray<f32, Ix1>, DeviceArray<f32, Ix1>)> {
    let mut host = device.host_array(FLOATS)?;
    let mut array = device.zeros(FLOATS)?;
    host.view_mut().iter_mut().zip(0..).for_each(|(value, index)| *value = index as f32);
    array.write(host.view())?;
    ensure!(array.download()? == host.view(), "the values changed on their way");
    Ok((host, array))
}

pub fn upload(device: &Device) -> Result<f64> {
    let (host, mut array) = checked_pair(device)?;
    median(device, || array.write(host.view()))
}

pub fn download(device: &Device) -> Result<f64> {
    let (mut host, array) = checked_pair(device)?;
    median(device, || array.download_into(host.view_mut()))
}
