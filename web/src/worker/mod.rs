//! The engine in a browser's worker.

mod features;
mod filters;
mod fourier;
mod pictures;
mod scan;
mod values;

use std::ops::ControlFlow;

use cubelens::{Backend, Device, DeviceOptions, Job, JobOptions, Observer};
use wasm_bindgen::prelude::*;
use web_sys::js_sys::{Array, Function};

use crate::session::Session;
use values::{Outcome, Value, plain};

struct Progress(Function);

impl Observer for Progress {
    fn progress(&self, unit: &'static str, done: usize, total: usize) -> ControlFlow<()> {
        _ = self.0.call3(&JsValue::NULL, &unit.into(), &done.into(), &total.into());
        ControlFlow::Continue(())
    }
}

/// A device, the scan that is open on it, and what is kept from one call to the next.
#[wasm_bindgen]
pub struct Engine {
    device: Device,
    job: Job,
    scan: Option<Session>,
    picture: pictures::Decoded,
    searched: Option<features::Searched>,
}

#[wasm_bindgen]
impl Engine {
    /// `on_panic` is given the message of a panic, after which nothing here may be used.
    /// `on_progress` is given what is counted, how many of those are done, and their number.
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
        let device = Device::open_async(options).await.map_err(values::Failure::from)?;
        Ok(Self {
            job: Job::new(JobOptions::default())
                .with_device(&device)
                .with_observer(Progress(on_progress)),
            device,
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
            "device" => Ok(plain(&crate::spelling::device(device))),
            "readPicture" => pictures::read_grey(first, second),
            "openImage" => self.picture.open(first),
            "edit" => self.picture.edit(device, first, second, third).await,
            "encodeTiff" => pictures::encode_tiff(first),
            "encodePng" => pictures::encode_png(device, first, second).await,
            "phantom" => scan::phantom(first),
            "openScan" => {
                self.scan = None;
                let (session, described) = scan::open(first, second, third)?;
                self.scan = Some(session);
                Ok(described)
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
            _ => {
                let session = self.scan.as_mut().ok_or("no scan is open")?;
                scan::call(session, &self.job, name, [first.fields()?, second.fields()?]).await
            }
        }
    }
}
