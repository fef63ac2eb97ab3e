//! A run's part of a folder of slices, which earlier runs and other shards may share.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cubelens_io::{self as io, Claim, Guard, SliceFolder, VolumeInfo, name_runs};
use serde::{Deserialize, Serialize};

use super::record::Record;
use crate::{Error, Job, Result, Warning, WarningKind};

/// What a run tells the others in its folder.
#[derive(Serialize, Deserialize)]
struct Intent {
    rows: Vec<usize>,
    parameters: String,
}

/// A folder, for as long as one run writes to it.
pub struct FolderRun<'a> {
    job: &'a Job,
    path: PathBuf,
    record: &'a Record,
    /// The rows that it makes, rising.
    pub rows: Vec<usize>,
    folder: SliceFolder,
    /// Those of them that are there with other parameters.
    outdated: Mutex<Vec<usize>>,
    has_warned: bool,
    _claim: Claim,
}

impl<'a> FolderRun<'a> {
    /// Decides which of `rows` to make, or refuses. It changes no slice.
    pub fn begin(
        job: &'a Job,
        guard: &mut Guard,
        path: &Path,
        record: &'a Record,
        mut rows: Vec<usize>,
        resumes: bool,
    ) -> Result<Self> {
        let folder = SliceFolder::create(path, record.text())?;
        let intent = Intent { rows: rows.clone(), parameters: record.text().into() };
        let claim = Claim::new(path, &serde_json::to_string(&intent).expect("it is plain data"))?;
        let mut foreign_rows = Vec::new();
        for other in
            claim.others().iter().filter_map(|text| serde_json::from_str::<Intent>(text).ok())
        {
            let Some(how) = record.difference(&other.parameters) else { continue };
            if other.rows.iter().any(|row| rows.binary_search(row).is_ok()) {
                let problem =
                    format!("another run is writing these rows, with other parameters: {how}");
                return Err(io::Error::of_kind(ErrorKind::ResourceBusy, path, problem).into());
            }
            foreign_rows.extend(other.rows);
        }

        let mut finished = HashSet::new();
        for (row, parameters) in folder.slices()? {
            match record.difference(&parameters) {
                None => _ = finished.insert(row),
                Some(how) if resumes => {
                    let problem = format!(
                        "slice {row} in {} has other parameters: {how}; give the same, or use another folder",
                        path.display()
                    );
                    return Err(Error::option("resume", problem));
                }
                Some(_) => foreign_rows.push(row),
            }
        }
        rows.retain(|row| !(resumes && finished.contains(row)));
        rows.iter().try_for_each(|&row| guard.check(SliceFolder::slice_path(path, row)))?;
        let (outdated, staying): (Vec<_>, Vec<_>) =
            foreign_rows.into_iter().partition(|row| rows.binary_search(row).is_ok());

        let outdated = Mutex::new(outdated);
        let mut run = Self {
            job,
            path: path.into(),
            record,
            rows,
            folder,
            outdated,
            has_warned: false,
            _claim: claim,
        };
        run.warn_of_mixture(HashSet::<usize>::from_iter(staying).len())?;
        run.folder.tidy(&run.rows)?;
        Ok(run)
    }

    /// Before its first slice, this removes all that have other parameters and will be replaced. A run
    /// that fails early then costs nothing, and one that is killed later can be resumed.
    pub fn put(&self, volume: &VolumeInfo, rows: &[usize], bytes: &[u8]) -> io::Result<()> {
        let mut outdated = self.outdated.lock().unwrap_or_else(PoisonError::into_inner);
        if !outdated.is_empty() {
            self.folder.remove(&outdated)?;
            outdated.clear();
        }
        drop(outdated);
        self.folder.put(volume, rows, bytes)
    }

    fn warn_of_mixture(&mut self, count: usize) -> Result<()> {
        if count == 0 || std::mem::replace(&mut self.has_warned, true) {
            return Ok(());
        }
        let message =
            format!("{} also holds {count} slices with other parameters", self.path.display());
        self.job.warn(Warning::new(WarningKind::MixedParameters, message))
    }

    /// Looks at the folder once more, since other runs may have come meanwhile. If that or
    /// `last_warnings` fails a strict job, the slices of this run are removed.
    pub fn finish(mut self, last_warnings: Vec<Warning>) -> Result<()> {
        let mut slices = self.folder.slices()?;
        let all = slices.len();
        slices.retain(|_, parameters| self.record.difference(parameters).is_none());
        let lost: Vec<_> =
            self.rows.iter().copied().filter(|row| !slices.contains_key(row)).collect();
        if !lost.is_empty() {
            let problem =
                format!("something else has removed or replaced its {}", name_runs("slice", &lost));
            return Err(io::Error::of_kind(ErrorKind::ResourceBusy, &self.path, problem).into());
        }
        let outcome =
            self.job.warn_of(last_warnings).and_then(|()| self.warn_of_mixture(all - slices.len()));
        if outcome.is_err() {
            self.folder.remove(&self.rows)?;
        }
        outcome
    }
}
