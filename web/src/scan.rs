//! The calls on a scan.

use std::f64::consts::FRAC_PI_2;

use cubelens::Device;
use cubelens::io::{Field, Scan};
use cubelens::tomography::{
    Center, CenterOptions, Filter, Geometry, Method, Options, Phantom, Pipeline, PipelineOptions,
    find_center,
};
use ndarray::{Array2, Axis};

use crate::values::{Outcome, Value, grid, list, object};

const MAX_PHANTOM: usize = 4096;
const METHODS: [(&str, Method); 2] = [("gridding", Method::Gridding), ("sinc", Method::Sinc)];
const FILTERS: [(&str, Filter); 6] = [
    ("ramp", Filter::Ramp),
    ("shepp", Filter::Shepp),
    ("cosine", Filter::Cosine),
    ("hamming", Filter::Hamming),
    ("hann", Filter::Hann),
    ("parzen", Filter::Parzen),
];

pub fn phantom(size: Value) -> Outcome {
    let size = Some(size.count()?).filter(|it| (1..=MAX_PHANTOM).contains(it));
    let size = size.ok_or(format!("a phantom's size is from 1 to {MAX_PHANTOM}"))?;
    let geometry = Geometry::half_turn(size, (size as f64 * FRAC_PI_2).round() as usize);
    Ok(grid(&Phantom::shepp_logan(size as f64 / 2.0).sinogram(&geometry)))
}

/// A scan, and what has been computed of it.
pub struct Opened {
    scan: Scan,
    center: Option<Center>,
    /// The last one, with its row and whether its rings are removed.
    sinogram: Option<((usize, bool), Array2<f32>)>,
}

impl Opened {
    pub fn new(source: Value, options: Value) -> Outcome<Self> {
        let mut scan = match source.is_array() {
            true => cubelens_io::scan_of_files(&source.list(|it| it.cast("a File"))?)?,
            false => Scan::from_samples("the scan", source.grid::<ndarray::IxDyn>()?)?,
        };
        scan.degrees = options.optional("degrees", |it| it.list(Value::number))?.or(scan.degrees);
        scan.flat = options
            .optional("flat", Value::number)?
            .map(|it| Field::Constant(it as f32))
            .or(scan.flat);
        Ok(Self { scan, center: None, sinogram: None })
    }

    pub fn describe(&self) -> Outcome {
        let looks_raw = self.scan.flat.is_none() && self.scan.looks_raw()?;
        Ok(object([
            ("shape", list(self.scan.projections.shape())),
            ("looksRaw", looks_raw.into()),
            ("warnings", list(&self.scan.warnings)),
        ]))
    }

    fn center(&mut self) -> Outcome<Center> {
        let found =
            self.center.map_or_else(|| find_center(&self.scan, CenterOptions::default()), Ok)?;
        Ok(*self.center.insert(found))
    }

    pub fn find_center(&mut self) -> Outcome {
        let Center { column, is_sure, .. } = self.center()?;
        Ok(object([("center", column.into()), ("sure", is_sure.into())]))
    }

    pub async fn sinogram(&mut self, device: &Device, options: &Value) -> Outcome<&Array2<f32>> {
        let row =
            options.optional("row", Value::count)?.unwrap_or(self.scan.projections.shape()[1] / 2);
        let key = (row, options.get("removeRings").is_true());
        let sinogram = match self.sinogram.take().filter(|it| it.0 == key) {
            Some((_, sinogram)) => sinogram,
            None => {
                // A sinogram does not depend on the centre, so none is searched for.
                let options = PipelineOptions::default()
                    .center(0.0)
                    .rows(row..row.saturating_add(1))
                    .remove_rings(key.1);
                Pipeline::new(device, self.scan.clone(), options)?.sinogram_async().await?
            }
        };
        Ok(&self.sinogram.insert((key, sinogram)).1)
    }

    pub async fn slice(&mut self, device: &Device, options: Value) -> Outcome {
        let plan = Options::default()
            .method(options.optional("method", |it| it.choice(&METHODS))?.unwrap_or_default())
            .filter(options.optional("filter", |it| it.choice(&FILTERS))?.unwrap_or_default());
        let center = options
            .optional("center", Value::number)?
            .map_or_else(|| self.center().map(|it| it.column), Ok)?;
        let mut row =
            Scan::from_samples("the row", self.sinogram(device, &options).await?.clone())?;
        row.degrees = self.scan.degrees.clone();
        let volume =
            Pipeline::new(device, row, PipelineOptions::default().plan(plan).center(center))?
                .volume_async()
                .await?;
        Ok(grid(&volume.index_axis(Axis(0), 0)))
    }
}
