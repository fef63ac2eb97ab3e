//! The calls on a scan.

use cubelens::Device;
use cubelens::io::{Field, Scan};
use cubelens::tomography::{
    Center, CenterOptions, Geometry, Phantom, PipelineOptions, Preview, diagnose,
};
use ndarray::Array2;

use crate::values::{Outcome, Value, grid, list, object};

const MAX_PHANTOM: usize = 4096;

pub fn phantom(size: Value) -> Outcome {
    let size = Some(size.count()?).filter(|side| (1..=MAX_PHANTOM).contains(side));
    let size = size.ok_or(format!("a phantom's size is from 1 to {MAX_PHANTOM}"))?;
    let geometry = Geometry::fully_sampled(size)?;
    Ok(grid(&Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry)))
}

/// A scan, and what has been computed of it.
pub struct Opened(Preview);

impl Opened {
    pub fn new(source: Value, options: Value) -> Outcome<Self> {
        let mut scan = match source.is_array() {
            true => cubelens_io::scan_of_files(&source.list(|file| file.cast("a File"))?)?,
            false => Scan::from_samples("the scan", source.grid::<ndarray::IxDyn>()?)?,
        };
        scan.degrees =
            options.optional("degrees", |degrees| degrees.list(Value::number))?.or(scan.degrees);
        scan.flat = options
            .optional("flat", Value::number)?
            .map(|counts| Field::Constant(counts as f32))
            .or(scan.flat);
        Ok(Self(Preview::new(scan)))
    }

    pub fn describe(&self) -> Outcome {
        let scan = self.0.scan();
        // A scan that cannot be read to its end may still have rows to show.
        let found = diagnose(scan).unwrap_or_default();
        let describe = |warning: &cubelens::Warning| {
            object([
                ("kind", warning.kind.to_string().into()),
                ("message", (&warning.message).into()),
            ])
        };
        Ok(object([
            ("shape", list(scan.projections.shape())),
            ("looksRaw", (scan.flat.is_none() && scan.looks_raw()?).into()),
            ("warnings", list(&scan.warnings)),
            ("diagnosis", list(found.iter().map(describe))),
        ]))
    }

    pub fn find_center(&mut self) -> Outcome {
        let Center { column, is_sure, .. } = self.0.center(CenterOptions::default())?;
        Ok(object([("center", column.into()), ("sure", is_sure.into())]))
    }

    fn read_options(&self, options: &Value) -> Outcome<(usize, PipelineOptions)> {
        let middle = self.0.scan().projections.shape()[1] / 2;
        let row = options.optional("row", Value::count)?.unwrap_or(middle);
        Ok((row, options.options(PipelineOptions::default())?))
    }

    pub async fn sinogram(&mut self, device: &Device, options: &Value) -> Outcome<&Array2<f32>> {
        let (row, settings) = self.read_options(options)?;
        Ok(self.0.sinogram_async(device, row, &settings).await?)
    }

    pub async fn slice(&mut self, device: &Device, options: Value) -> Outcome {
        let (row, settings) = self.read_options(&options)?;
        Ok(grid(&self.0.slice_async(device, row, &settings).await?))
    }
}
