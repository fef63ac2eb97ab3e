//! cubelens as a module for a browser's worker. `page/package/types.d.ts` describes each call.
#![cfg(target_family = "wasm")]

mod features;
mod filters;
mod fourier;
mod pictures;
mod scan;
mod values;

use cubelens::{Backend, Device, DeviceOptions};
use wasm_bindgen::prelude::*;
use web_sys::js_sys::{Array, Function};

use values::{Outcome, Value, grid, object};

/// A device, the scan that is open on it, and what is kept from one call to the next.
#[wasm_bindgen]
pub struct Engine {
    device: Device,
    on_progress: Function,
    scan: Option<scan::Opened>,
    picture: pictures::Decoded,
    searched: Option<features::Searched>,
}

#[wasm_bindgen]
impl Engine {
    /// `on_panic` is given the message of a panic, after which nothing here may be used.
    /// `on_progress` is given the slices of a volume that are done, and their number.
    pub async fn open(
        backend: JsValue,
        on_panic: Function,
        on_progress: Function,
    ) -> Result<Engine, JsValue> {
        std::panic::set_hook(Box::new(move |panic| {
            let message = format!("cubelens failed, perhaps for lack of memory: {panic}");
            let _ = on_panic.call1(&JsValue::NULL, &message.into());
        }));
        let backends = [("auto", None), ("wgpu", Some(Backend::Wgpu)), ("cpu", Some(Backend::Cpu))];
        let backend = Value::new("backend", backend).choice(&backends)?;
        let options = backend.into_iter().fold(DeviceOptions::default(), DeviceOptions::backend);
        Ok(Self {
            device: Device::open_async(options).await.map_err(values::Failure::from)?,
            on_progress,
            scan: None,
            picture: Default::default(),
            searched: None,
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
                    ("isHardwareGpu", info.is_hardware_gpu().into()),
                ]))
            }
            "readPicture" => pictures::read_grey(first, second),
            "openImage" => self.picture.open(first),
            "edit" => self.picture.edit(device, first, second, third).await,
            "encodeTiff" => pictures::encode_tiff(first),
            "encodePng" => pictures::encode_png(device, first, second).await,
            "phantom" => scan::phantom(first),
            "openScan" => {
                self.scan = None;
                self.scan.insert(scan::Opened::new(first, second, third)?).describe()
            }
            "findCenter" | "examine" | "sinogram" | "slice" | "volume" => {
                let scan = self.scan.as_mut().ok_or("no scan is open")?;
                match name {
                    "findCenter" => scan.find_center(&first),
                    "examine" => scan.examine(&first),
                    "sinogram" => Ok(grid(&scan.sinogram(device, &first).await?)),
                    "slice" => scan.slice(device, first).await,
                    _ => {
                        let tell = &self.on_progress;
                        let progress = |done: usize, total: usize| {
                            _ = tell.call2(&JsValue::NULL, &done.into(), &total.into())
                        };
                        scan.volume(device, first, progress).await
                    }
                }
            }
            "rfft" => fourier::forward(device, first).await,
            "irfft" => fourier::inverse(device, first, second).await,
            "complex" => fourier::complex(device, first, second, third).await,
            "spectrum" => fourier::spectrum(device, first).await,
            "blur" => fourier::blur(device, first, second).await,
            "register" => fourier::register(device, first, second).await,
            "kernel" => filters::kernel(device, first).await,
            "bank" => filters::bank(device, first, second).await,
            "sift" => features::sift(device, first, second).await,
            "match" => features::matches(device, [first, second, third], &mut self.searched).await,
            "warp" => features::warp(device, first, second, third).await,
            "encodeFeatures" => features::encode(first, second),
            _ => Err(format!("there is no call {name}").into()),
        }
    }
}
