//! cubelens as a module for a browser's worker. `page/package/types.d.ts` describes each call.
#![cfg(target_family = "wasm")]

mod features;
mod filters;
mod fourier;
mod scan;
mod values;

use cubelens::io::{Photo, Picture};
use cubelens::{Backend, Device, DeviceOptions};
use ndarray::{Axis, Ix2};
use wasm_bindgen::prelude::*;
use web_sys::js_sys::{Array, Function, Uint8Array};

use values::{Outcome, Value, grid, object};

/// A device, and the scan that is open on it.
#[wasm_bindgen]
pub struct Engine {
    device: Device,
    scan: Option<scan::Opened>,
}

#[wasm_bindgen]
impl Engine {
    /// `on_panic` is given the message of a panic, after which nothing here may be used.
    pub async fn open(backend: JsValue, on_panic: Function) -> Result<Engine, JsValue> {
        std::panic::set_hook(Box::new(move |panic| {
            let message = format!("cubelens failed, perhaps for lack of memory: {panic}");
            let _ = on_panic.call1(&JsValue::NULL, &message.into());
        }));
        let backends = [("auto", None), ("wgpu", Some(Backend::Wgpu)), ("cpu", Some(Backend::Cpu))];
        let backend = Value::new("backend", backend).choice(&backends)?;
        let options = backend.into_iter().fold(DeviceOptions::default(), DeviceOptions::backend);
        Ok(Self {
            device: Device::open_async(options).await.map_err(values::Failure::from)?,
            scan: None,
        })
    }

    /// Runs a call. The next may begin only when this has ended.
    pub async fn call(&mut self, name: String, parameters: Array) -> Result<JsValue, JsValue> {
        let parameters = [0, 1, 2].map(|index| {
            Value::new(&format!("{name}'s argument {}", index + 1), parameters.get(index))
        });
        Ok(self.dispatch(&name, parameters).await?)
    }
}

impl Engine {
    async fn dispatch(&mut self, name: &str, [first, second, third]: [Value; 3]) -> Outcome {
        let device = &self.device;
        match name {
            "device" => {
                let info = device.info();
                Ok(object([
                    ("backend", info.backend().to_string().into()),
                    ("name", info.name().into()),
                ]))
            }
            "readPicture" => read_picture(first),
            "encodeTiff" => {
                let picture = Picture::from_values(
                    first.grid::<Ix2>()?.insert_axis(Axis(0)).insert_axis(Axis(3)),
                );
                Ok(Uint8Array::from(&picture.encode("picture.tif")?[..]).into())
            }
            "phantom" => scan::phantom(first),
            "openScan" => {
                self.scan = None;
                self.scan.insert(scan::Opened::new(first, second)?).describe()
            }
            "findCenter" | "sinogram" | "slice" => {
                let scan = self.scan.as_mut().ok_or("no scan is open")?;
                match name {
                    "findCenter" => scan.find_center(),
                    "sinogram" => Ok(grid(scan.sinogram(device, &first).await?)),
                    _ => scan.slice(device, first).await,
                }
            }
            "rfft" => fourier::forward(device, first).await,
            "irfft" => fourier::inverse(device, first, second).await,
            "complex" => fourier::complex(device, first, second, third).await,
            "spectrum" => fourier::spectrum(device, first).await,
            "blur" => fourier::blur(device, first, second).await,
            "register" => fourier::register(device, first, second).await,
            "kernel" => filters::kernel(device, first).await,
            "convolve" => filters::convolve(device, first, second, third).await,
            "bank" => filters::bank(device, first, second).await,
            "sift" => features::sift(device, first, second).await,
            "match" => features::matches(device, first, second, third).await,
            "warp" => features::warp(device, first, second, third).await,
            "encodeFeatures" => features::encode(first, second),
            _ => Err(format!("there is no call {name}").into()),
        }
    }
}

fn read_picture(file: Value) -> Outcome {
    let file: web_sys::File = file.cast("a File")?;
    let photo = Photo::new(file.name(), &cubelens_io::picture_of_file(&file)?)?;
    let white = photo.white();
    let grey = grid(&photo.into_grey());
    if let Some(white) = white {
        values::set(&grey, "white", white.into());
    }
    Ok(grey)
}
