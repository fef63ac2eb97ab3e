//! The calls on spectra, and the blur.

use cubelens::complex::Operation;
use cubelens::fft::{Options, RealInversePlan, RealPlan, log_power_spectrum};
use cubelens::{Device, DeviceArray, blur, register};
use ndarray::{Axis, Ix2, s};

use super::values::{Outcome, Value, complex_grid, grid, list, object, warnings};

pub fn upload(device: &Device, picture: &Value) -> Outcome<DeviceArray<f32, Ix2>> {
    Ok(device.upload(picture.grid()?.view())?)
}

pub async fn forward(device: &Device, picture: Value) -> Outcome {
    let picture = upload(device, &picture)?;
    let spectrum =
        RealPlan::new(device, picture.shape(), Options { dims: Some(2) })?.run(&picture)?;
    Ok(complex_grid(&spectrum.download_async().await?))
}

pub async fn inverse(device: &Device, spectrum: Value, width: Value) -> Outcome {
    let spectrum = device.upload(spectrum.complex_grid()?.view())?;
    let mut plan = RealInversePlan::new(
        device,
        &[spectrum.dim().0, width.count()?],
        Options { dims: Some(2) },
    )?;
    Ok(grid(&plan.run(&spectrum)?.download_async().await?))
}

pub async fn complex(device: &Device, operation: Value, a: Value, b: Value) -> Outcome {
    let a = device.upload(a.complex_grid()?.view())?;
    let mut b = device.upload(b.complex_grid()?.view())?;
    let result =
        match operation.choice(&["add", "mul", "div", "correlate"].map(|name| (name, name)))? {
            "add" => Operation::Add(&b).run(&a),
            "mul" => Operation::Mul(&b).run(&a),
            "div" => Operation::Div(&b).run(&a),
            _ => Operation::Conj.run_in_place(&mut b).and_then(|()| Operation::Mul(&b).run(&a)),
        };
    Ok(complex_grid(&result?.download_async().await?))
}

pub async fn spectrum(device: &Device, picture: Value) -> Outcome {
    Ok(grid(&log_power_spectrum(&upload(device, &picture)?)?.download_async().await?))
}

/// The sigma has no default here.
pub fn blur_options(options: &Value, own: &[&str]) -> Outcome<blur::Options> {
    let keywords = options.keywords(own)?;
    if !keywords.has("sigma") && !keywords.has("profile") {
        return Err("a blur needs a sigma".into());
    }
    Ok(keywords.read()?)
}

pub async fn blur(device: &Device, picture: Value, options: Value) -> Outcome {
    let settings = blur_options(&options, &[])?;
    let picture = picture.grid::<Ix2>()?.insert_axis(Axis(0)).insert_axis(Axis(3));
    let result = blur::picture_async(device, picture.view(), settings).await?;
    Ok(grid(&result.slice(s![0, .., .., 0])))
}

pub async fn register(device: &Device, a: Value, b: Value) -> Outcome {
    let (a, b) = (upload(device, &a)?, upload(device, &b)?);
    let found = register::Plan::new(device, a.dim())?.run_async(&a, &b).await?;
    Ok(object([
        ("shift", list([found.dy, found.dx])),
        ("peak", found.peak.into()),
        ("sure", found.is_sure.into()),
        ("warnings", warnings(found.warning().as_slice())),
    ]))
}
