//! The calls on a scan.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use cubelens::Device;
use cubelens::io::{Field, Scan};
use cubelens::tomography::{
    Angles, Center, Geometry, Phantom, Pipeline, PipelineOptions, Preview, SourceOptions, diagnose,
};
use ndarray::Array2;
use serde_json::json;
use wasm_bindgen::JsValue;
use web_sys::js_sys::{Float32Array, Uint8Array};

use crate::values::{Outcome, Value, grid, list, object, plain, set, warnings};

const MAX_PHANTOM: usize = 4096;
/// Browsers make no longer array than 2 GB.
const MAX_VOXELS: u64 = 500_000_000;

pub fn phantom(size: Value) -> Outcome {
    let size = Some(size.count()?).filter(|side| (1..=MAX_PHANTOM).contains(side));
    let size = size.ok_or(format!("a phantom's size is from 1 to {MAX_PHANTOM}"))?;
    let geometry = Geometry::fully_sampled(size)?;
    Ok(grid(&Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry)))
}

/// A scan, and what has been computed of it.
pub struct Opened {
    preview: Preview,
    /// The file or the folder that it is from, and the options that were found or given.
    source: (Option<PathBuf>, SourceOptions),
    unused: Vec<PathBuf>,
}

fn describe_field(field: &Option<Field>) -> Option<String> {
    Some(match field.as_ref()? {
        Field::Frames(stack) => {
            let (frames, files) = (stack.shape()[0], BTreeSet::from_iter(stack.files()));
            let ends = BTreeSet::from_iter(files.first().into_iter().chain(files.last()));
            let names = Vec::from_iter(ends.iter().map(|path| path.display().to_string()));
            format!(
                "{frames} frame{} in {}",
                if frames == 1 { "" } else { "s" },
                names.join(" to ")
            )
        }
        Field::Constant(counts) => format!("{counts} counts"),
        _ => "given".into(),
    })
}

fn center(Center { column, is_sure, tilt, .. }: Center) -> JsValue {
    object([
        ("center", column.into()),
        ("sure", is_sure.into()),
        ("tilt", tilt.map_or(JsValue::NULL, Into::into)),
    ])
}

impl Opened {
    /// `source` is a grid, or the names of some of the `files`. Others of those may be named by the options.
    pub fn new(source: Value, options: Value, files: Value) -> Outcome<Self> {
        cubelens_io::mount(&files.list(|file| file.cast("a File"))?)?;
        let mut settings: SourceOptions = options.options(&[])?;
        let (scan, path, unused) = if source.is_array() {
            let found = settings.gather(&source.list(Value::parse)?)?;
            (found.scan, Some(found.path), found.unused)
        } else {
            (Scan::from_samples("the scan", source.grid::<ndarray::IxDyn>()?)?, None, Vec::new())
        };
        Ok(Self { preview: Preview::new(settings.apply(scan)?), source: (path, settings), unused })
    }

    pub fn describe(&self) -> Outcome {
        let scan = self.preview.scan();
        let (input, SourceOptions { flat, dark, angles, .. }) = &self.source;
        let angles: Option<&Path> = match angles {
            Some(Angles::File(path)) => Some(path),
            _ => None,
        };
        let described = plain(&json!({
            "shape": scan.projections.shape(),
            // A scan that cannot be read to its end may still have rows to show.
            "diagnosis": diagnose(scan).unwrap_or_default(),
            "source": { "input": input, "flat": flat, "dark": dark, "angles": angles, "unused": self.unused },
            "parts": {
                "origin": scan.origin,
                "flat": describe_field(&scan.flat),
                "dark": describe_field(&scan.dark),
                "degrees": scan.degrees.as_ref().map(|degrees| [degrees.first(), degrees.last()]),
            },
        }));
        Ok(described)
    }

    pub fn find_center(&mut self, options: &Value) -> Outcome {
        let (found, _) = self.preview.center(&options.options(&[])?)?;
        Ok(set(center(found), "warnings", warnings(found.warning().as_slice())))
    }

    pub fn examine(&mut self, options: &Value) -> Outcome {
        let (report, all) = self.preview.examine(&options.options(&["row"])?)?;
        Ok(plain(&json!({
            "center": report.center,
            "sure": report.sure != Some(false),
            "tilt": report.tilt,
            "corrections": report.corrections,
            "warnings": all,
        })))
    }

    fn read_options(&self, options: &Value) -> Outcome<(usize, PipelineOptions)> {
        let middle = self.preview.scan().projections.shape()[1] / 2;
        let row = options.optional("row", Value::count)?.unwrap_or(middle);
        Ok((row, options.options(&["row"])?))
    }

    pub async fn sinogram(&mut self, device: &Device, options: &Value) -> Outcome<Array2<f32>> {
        let (row, settings) = self.read_options(options)?;
        Ok(self.preview.sinogram_async(device, row, &settings).await?)
    }

    pub async fn slice(&mut self, device: &Device, options: Value) -> Outcome {
        let (row, settings) = self.read_options(&options)?;
        let slice = grid(&self.preview.slice_async(device, row, &settings).await?);
        Ok(set(slice, "warnings", warnings(self.preview.warning().cloned().as_slice())))
    }

    /// The slices go straight into JavaScript's memory, since the module's own is scarce.
    pub async fn volume(
        &mut self,
        device: &Device,
        options: Value,
        progress: impl Fn(usize, usize) + Sync,
    ) -> Outcome {
        let plan = self.preview.plan_async(device, &options.options(&[])?).await?;
        let mut pipeline = Pipeline::with_plan(device, self.preview.scan().clone(), plan)?;
        let info = pipeline.describe()?;
        let voxels: u64 = info.shape.iter().map(|&len| len as u64).product();
        if voxels > MAX_VOXELS {
            let shape = info.shape;
            return Err(format!(
                "a volume of {shape:?} is past a browser's 2 GB; bin it, or use the command"
            )
            .into());
        }
        let data = Float32Array::new_with_length(voxels as u32);
        let bytes = Uint8Array::new(&data.buffer());
        let mut done = 0;
        progress(0, info.shape[0]);
        let take = |rows: &[usize], slices: &[u8]| {
            let start = done * info.slice_bytes();
            bytes.subarray(start as u32, (start + slices.len()) as u32).copy_from(slices);
            done += rows.len();
            progress(done, info.shape[0]);
            Ok(())
        };
        pipeline.stream_async(take).await?;
        let (_, warning) = pipeline.bad_pixels_async().await?;
        Ok(object([
            ("data", data.into()),
            ("shape", list(info.shape)),
            ("warnings", warnings(warning.as_slice())),
            ("tiffHeader", Uint8Array::from(&info.tiff_header()?[..]).into()),
        ]))
    }
}
