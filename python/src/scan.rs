//! Scans, and all that is done with one.

use std::path::PathBuf;

use cubelens::Keywords;
use cubelens::io::{self, Field, SampleType, Samples};
use cubelens::tomography::volume::Window;
use cubelens::tomography::{self, CenterOptions, ReconOptions, ReconPlan, Shard, SourceOptions};
use numpy::IntoPyArray;
use pyo3::prelude::*;
use serde_json::json;

use crate::array::{Array, Elements};
use crate::call::{Failure, Outcome, Warnings, bad_input, bad_option, call};
use crate::frames::HostFrames;
use crate::keywords::{keywords_of, parse};
use crate::watch::Watch;

/// A centre, whether it is sure, the tilt, and the source's row.
type Found = (f64, bool, Option<f64>, Option<f64>);

/// A scan, with the floats on a device that it is of, if it is.
#[pyclass(frozen, module = "cubelens._native")]
pub struct Scan(io::Scan, Option<Array>);

/// The keywords that say how a scan is opened.
#[pyfunction]
pub fn source_keywords() -> Vec<String> {
    Keywords::names_of::<SourceOptions>()
}

/// The keys of a file of settings, as JSON.
#[pyfunction]
pub fn read_config(py: Python, path: PathBuf) -> PyResult<String> {
    call(py, || Ok(json!(tomography::read_config(&path)?).to_string()))
}

/// The keywords of a call whose others have gone into its scan and its job.
fn remaining(keywords: &str) -> Outcome<Keywords> {
    let of_job = ["output", "config", "strict", "overwrite", "quiet"];
    Ok(keywords_of(keywords)?.beside(source_keywords()).beside(of_job))
}

fn to_numpy(py: Python, samples: Samples) -> Bound<PyAny> {
    match samples {
        Samples::U8(values) => values.into_pyarray(py).into_any(),
        Samples::U16(values) => values.into_pyarray(py).into_any(),
        other => other.into_f32().into_pyarray(py).into_any(),
    }
}

impl Scan {
    pub fn frames(&self) -> &io::Scan {
        &self.0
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

    /// The same scan, as if it had four axes with so many projections in each step.
    fn in_steps_of(&self, views: usize) -> Self {
        Self(self.0.clone().in_steps_of(views), self.1.clone())
    }

    /// The same scan with these frames for its flat and its dark, and then these keywords and angles.
    #[pyo3(signature = (keywords, flat = None, dark = None, degrees = None))]
    fn apply(
        &self,
        py: Python,
        keywords: &str,
        flat: Option<HostFrames>,
        dark: Option<HostFrames>,
        degrees: Option<Vec<f64>>,
    ) -> PyResult<Self> {
        let mut scan = self.0.clone();
        if let Some(frames) = flat {
            scan.flat = Some(Field::Frames(frames.stack("the flat")));
            scan.flats_around = None;
        }
        scan.dark = dark.map(|frames| Field::Frames(frames.stack("the dark"))).or(scan.dark);
        call(py, || {
            let mut options = parse::<SourceOptions>(keywords)?;
            options.angles = degrees.clone().map(tomography::Angles::List).or(options.angles);
            Ok(Self(options.apply(scan.clone())?, self.1.clone()))
        })
    }

    /// Angles, rows and columns.
    fn shape(&self) -> (usize, usize, usize) {
        self.0.projections.shape().into()
    }

    /// The type of the frames, and whether there are a flat and a dark.
    fn contents(&self) -> (String, bool, bool) {
        (self.0.projections.sample_type().to_string(), self.0.flat.is_some(), self.0.dark.is_some())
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
        let options: CenterOptions = remaining(keywords)?.read().map_err(Failure::from)?;
        watch.run(&self.0, |job, scan| {
            let found = tomography::examine_center(job, &scan, &options)?;
            Ok((found.column, found.is_sure, found.tilt, found.row))
        })
    }

    fn find_shifts(&self, watch: Watch, keywords: &str) -> PyResult<(Vec<[f64; 2]>, Warnings)> {
        let options = remaining(keywords)?.read().map_err(Failure::from)?;
        watch.run(&self.0, |job, scan| Ok(tomography::find_shifts(job, scan, &options)?))
    }

    /// The report as JSON. A dry run's `output` may be empty.
    fn report(
        &self,
        watch: Watch,
        keywords: &str,
        output: PathBuf,
    ) -> PyResult<(String, Warnings)> {
        let options: ReconOptions = remaining(keywords)?.read().map_err(Failure::from)?;
        watch.run(&self.0, |job, scan| {
            Ok(json!(tomography::reconstruct(job, scan, &options, &output)?).to_string())
        })
    }

    /// A plan and its report, as JSON.
    fn plan(&self, watch: Watch, keywords: &str) -> PyResult<((String, String), Warnings)> {
        let options: ReconOptions = remaining(keywords)?.read().map_err(Failure::from)?;
        watch.run(&self.0, |job, scan| {
            let plan = tomography::make_plan(job, scan, &options)?;
            Ok((json!(plan).to_string(), json!(plan.report()).to_string()))
        })
    }

    /// One of so many parts of a step of such a plan.
    fn planned<'py>(
        &self,
        watch: Watch<'py>,
        py: Python<'py>,
        plan: &str,
        step: usize,
        shard: (usize, usize),
    ) -> PyResult<(Bound<'py, PyAny>, Warnings)> {
        let shard = Shard::Part { index: shard.0, count: shard.1 };
        let (samples, warnings) = watch.run(&self.0, |job, scan| {
            let plan: ReconPlan = serde_json::from_str(plan)
                .or_else(|cause| bad_input(format!("the plan is of another release: {cause}")))?;
            Ok(tomography::reconstruct_planned(job, scan, plan.of_step(step)?, Some(shard))?.0)
        })?;
        Ok((to_numpy(py, samples), warnings))
    }

    /// A NumPy array, or an `Array` if the scan is of one.
    fn volume<'py>(
        &self,
        watch: Watch<'py>,
        py: Python<'py>,
        keywords: &str,
    ) -> PyResult<(Bound<'py, PyAny>, Warnings)> {
        let options: ReconOptions = remaining(keywords)?.read().map_err(Failure::from)?;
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
