//! Scans, and all that is done with one.

use std::path::PathBuf;

use cubelens::io::{self, Field, SampleType, Samples};
use cubelens::tomography::volume::Window;
use cubelens::tomography::{self, Angles, CenterOptions, ReconOptions, SourceOptions};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use serde_json::json;

use crate::array::{Array, Elements};
use crate::call::{Outcome, Warnings, bad_input, bad_option, call};
use crate::frames::HostFrames;
use crate::keywords::{Keywords, Options, names_of, parse};
use crate::watch::Watch;

/// A centre, whether it is sure, and the tilt.
type Found = (f64, bool, Option<f64>);

/// A scan, with the floats on a device that it is of, if it is.
#[pyclass(frozen, module = "cubelens._native")]
pub struct Scan(io::Scan, Option<Array>);

/// The keywords that say how a scan is opened.
#[pyfunction]
pub fn source_keywords() -> Vec<String> {
    names_of::<SourceOptions>()
}

/// The options of a call whose other keywords have gone into its scan and its job.
fn remaining<T: Options>(keywords: &str) -> Outcome<T> {
    Keywords::new(keywords)?
        .beside(source_keywords())
        .beside(["device", "output", "strict", "overwrite", "quiet"])
        .finish()
}

fn to_numpy(py: Python, samples: Samples) -> Bound<PyAny> {
    match samples {
        Samples::U8(values) => values.into_pyarray(py).into_any(),
        Samples::U16(values) => values.into_pyarray(py).into_any(),
        other => other.into_f32().into_pyarray(py).into_any(),
    }
}

#[pymethods]
impl Scan {
    #[staticmethod]
    fn open(py: Python, path: PathBuf, keywords: &str) -> PyResult<Self> {
        call(py, || Ok(Self(parse::<SourceOptions>(keywords)?.open(&path)?, None)))
    }

    #[staticmethod]
    fn of_host(frames: HostFrames, is_sinogram: bool) -> Self {
        let mut scan = io::Scan::new(frames.stack("the scan"));
        scan.is_sinogram = is_sinogram;
        Self(scan, None)
    }

    #[staticmethod]
    fn of_device(py: Python, frames: &Array) -> PyResult<Self> {
        call(py, || {
            let shape = match frames.shape[..] {
                [angles, columns] => (angles, 1, columns),
                _ => frames.stack_shape()?,
            };
            let floats = match frames.to_floats()? {
                floats if matches!(floats.elements(), Elements::F32(held) if held.dim() == shape) => {
                    floats
                }
                floats => Array::new(floats.floats(shape)?.try_clone()?)?,
            };
            let Elements::F32(projections) = floats.elements() else {
                return bad_input("the scan is not real");
            };
            let mut scan = tomography::scan_on_device(projections);
            scan.is_sinogram = frames.shape.len() == 2;
            Ok(Self(scan, Some(floats)))
        })
    }

    /// The same scan with these frames for its flat and its dark, and then these keywords.
    fn apply(
        &self,
        py: Python,
        keywords: &str,
        flat: Option<HostFrames>,
        dark: Option<HostFrames>,
    ) -> PyResult<Self> {
        let mut scan = self.0.clone();
        if let Some(frames) = flat {
            scan.flat = Some(Field::Frames(frames.stack("the flat")));
            scan.flats_around = None;
        }
        scan.dark = dark.map(|frames| Field::Frames(frames.stack("the dark"))).or(scan.dark);
        call(py, || {
            let mut options: SourceOptions = parse(keywords)?;
            // A text may be a range too.
            if let Some(Angles::File(path)) = &options.angles {
                options.angles = path.to_str().and_then(|text| text.parse().ok());
            }
            Ok(Self(options.apply(scan.clone())?, self.1.clone()))
        })
    }

    /// Angles, rows and columns.
    fn shape(&self) -> (usize, usize, usize) {
        self.0.projections.shape().into()
    }

    fn is_sinogram(&self) -> bool {
        self.0.is_sinogram
    }

    fn degrees(&self) -> Option<Vec<f64>> {
        self.0.degrees.clone()
    }

    /// The pixel size, the energy and the distance.
    fn setup(&self) -> (Option<f64>, Option<f64>, Option<f64>) {
        (self.0.pixel_size, self.0.energy, self.0.distance)
    }

    fn resident(&self) -> Option<Array> {
        self.1.clone()
    }

    fn mean_field<'py>(
        &self,
        py: Python<'py>,
        is_flat: bool,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let (_, rows, columns) = self.shape();
        let field = if is_flat { &self.0.flat } else { &self.0.dark };
        let mean = call(py, || {
            Ok(field.as_ref().map(|field| field.mean(0..rows, columns)).transpose()?)
        })?;
        Ok(mean.map(|mean| mean.into_pyarray(py).into_any()))
    }

    fn read<'py>(
        &self,
        watch: Watch<'py>,
        py: Python<'py>,
        rows: (usize, usize),
    ) -> PyResult<Bound<'py, PyAny>> {
        let (count, height, _) = self.shape();
        let (samples, _) = watch.run(&self.0, |_, scan| match rows.0..rows.1 {
            rows if rows.is_empty() || rows.end > height => bad_option(
                "rows",
                format!("{rows:?} is empty or outside the scan's rows 0..{height}"),
            ),
            rows => Ok(scan.projections.samples(0..count, rows)?),
        })?;
        Ok(to_numpy(py, samples))
    }

    fn find_center(&self, watch: Watch, keywords: &str) -> PyResult<(Found, Warnings)> {
        let options: CenterOptions = remaining(keywords)?;
        watch.run(&self.0, |job, scan| {
            let found = tomography::examine_center(job, &scan, &options)?;
            Ok((found.column, found.is_sure, found.tilt))
        })
    }

    /// The report as JSON. With no `output`, no slice is made.
    fn report(
        &self,
        watch: Watch,
        keywords: &str,
        output: Option<PathBuf>,
    ) -> PyResult<(String, Warnings)> {
        let options: ReconOptions = remaining(keywords)?;
        watch.run(&self.0, |job, scan| {
            let report = match &output {
                Some(output) => tomography::reconstruct(job, scan, &options, output)?,
                None => tomography::rehearse(job, scan, &options)?,
            };
            Ok(json!(report).to_string())
        })
    }

    /// A NumPy array, or an `Array` if the scan is of one.
    fn volume<'py>(
        &self,
        watch: Watch<'py>,
        py: Python<'py>,
        keywords: &str,
    ) -> PyResult<(Bound<'py, PyAny>, Warnings)> {
        let options: ReconOptions = remaining(keywords)?;
        let Some(Elements::F32(projections)) = self.1.as_ref().map(Array::elements) else {
            let (samples, warnings) = watch.run(&self.0, |job, scan| {
                Ok(tomography::reconstruct_to_array(job, scan, &options)?.0)
            })?;
            return Ok((to_numpy(py, samples), warnings));
        };
        let (volume, warnings) = watch.run(&self.0, |job, scan| {
            let (floats, report) =
                tomography::reconstruct_on_device(job, projections, scan, &options)?;
            let volume =
                match report.window.map(|[low, high]| Window::new(low, high)).transpose()? {
                    Some(window) if options.storage.dtype == SampleType::U8 => {
                        Array::new(window.to_u8(&floats)?)
                    }
                    Some(window) => Array::new(window.to_u16(&floats)?),
                    None => Array::new(floats),
                };
            volume?.with_shape(&report.shape)
        })?;
        Ok((Bound::new(py, volume)?.into_any(), warnings))
    }
}
