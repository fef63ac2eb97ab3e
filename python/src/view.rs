//! The engine behind a viewer in a notebook.

use std::collections::HashMap;
use std::path::PathBuf;

use cubelens::Job;
use cubelens::io::Volume;
use cubelens_web::{Given, Remote};
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::call::{Outcome, call};
use crate::frames::HostFrames;
use crate::keywords::keywords_of;
use crate::scan::Scan;
use crate::watch::Watch;

/// The page's files by their names.
#[pyfunction]
pub fn page_files() -> HashMap<&'static str, String> {
    cubelens_web::page::files().map(|(name, text)| (name, text.into())).collect()
}

/// Whether a path is a volume that cubelens has written.
#[pyfunction]
pub fn is_volume(py: Python, path: PathBuf) -> bool {
    py.detach(|| Volume::is_at(path))
}

#[pyclass(frozen, module = "cubelens._native")]
pub struct Viewer(Remote);

impl Viewer {
    fn open(
        watch: Watch,
        input: Option<PathBuf>,
        keywords: &str,
        open: impl Fn(&Job, Given) -> cubelens::Result<Remote> + Send + Sync,
    ) -> PyResult<Self> {
        let work = |job: &Job, _: &_| -> Outcome<Remote> {
            let mut keywords = keywords_of(keywords)?;
            let (options, storage) = (keywords.take()?, keywords.take()?);
            Ok(open(
                job,
                Given {
                    input: input.clone(),
                    config: None,
                    source: keywords.read()?,
                    options,
                    storage,
                },
            )?)
        };
        Ok(Self(watch.run_job(work)?.0))
    }
}

#[pymethods]
impl Viewer {
    #[staticmethod]
    fn of_scan(
        watch: Watch,
        scan: &Scan,
        input: Option<PathBuf>,
        keywords: &str,
    ) -> PyResult<Self> {
        let scan = scan.frames();
        Self::open(watch, input, keywords, |job, given| Remote::of_scan(job, scan.clone(), given))
    }

    #[staticmethod]
    fn of_file(watch: Watch, path: PathBuf, keywords: &str) -> PyResult<Self> {
        Self::open(watch, Some(path.clone()), keywords, |job, given| {
            Remote::of_volume(job, Volume::open(&path)?, given)
        })
    }

    #[staticmethod]
    fn of_slices(watch: Watch, slices: HostFrames, keywords: &str) -> PyResult<Self> {
        let slices = slices.stack("the array");
        Self::open(watch, None, keywords, |job, given| {
            Remote::of_volume(job, Volume::from_stack(slices.clone())?, given)
        })
    }

    fn answer<'py>(&self, py: Python<'py>, request: &str) -> PyResult<Bound<'py, PyBytes>> {
        let (head, payload) = call(py, || Ok(self.0.answer(request.as_bytes())))?;
        PyBytes::new_with(py, head.len() + payload.as_ref().len(), |bytes| {
            let (first, rest) = bytes.split_at_mut(head.len());
            first.copy_from_slice(&head);
            rest.copy_from_slice(payload.as_ref());
            Ok(())
        })
    }

    fn close(&self, py: Python) {
        py.detach(|| self.0.close());
    }
}
