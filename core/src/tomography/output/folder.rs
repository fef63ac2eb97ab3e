//! A run's part of a folder of slices, which earlier runs and other shards may share.

use std::collections::HashSet;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use cubelens_io::{self as io, Claim, Entry, Guard, SliceFolder, name_runs};

use super::run::{Made, Needs, Run};
use crate::tomography::execute::Planner;
use crate::tomography::plan::stored::Stored;
use crate::tomography::plan::{ReconOptions, ReconReport};
use crate::{Error, Job, Result};

pub fn refuse<T>(kind: ErrorKind, path: &Path, problem: impl std::fmt::Display) -> Result<T> {
    Err(io::Error::of_kind(kind, path, problem).into())
}

/// Joins the runs that are writing to a folder or a store, unless they make another volume.
pub fn claim(path: &Path, record: &Stored) -> Result<Claim> {
    let claim = Claim::new(path, &record.text())?;
    if let Some(how) = claim.others().iter().find_map(|other| record.difference(other)) {
        let problem = format!("another run is writing it, with other parameters: {how}");
        return refuse(ErrorKind::ResourceBusy, path, problem);
    }
    Ok(claim)
}

/// Refuses to replace our slices of another volume, unless that is asked for. `how` tells the difference.
pub fn check_replacing(job: &Job, options: &ReconOptions, path: &Path, how: &str) -> Result<()> {
    if options.resume {
        let problem = format!(
            "{} has other parameters: {how}; give the same, or start anew with `overwrite` in place of `resume`",
            path.display()
        );
        return Err(Error::option("resume", problem));
    }
    let problem =
        format!("it holds slices with other parameters: {how}; give `overwrite` to replace them");
    if job.options().overwrite { Ok(()) } else { refuse(ErrorKind::AlreadyExists, path, problem) }
}

fn belongs(entry: &Entry, record: &Stored) -> bool {
    entry.parameters.as_ref().is_some_and(|parameters| record.difference(parameters).is_none())
}

/// The rows that are there already, and the slices of other volumes, which have to go.
fn survey(
    job: &Job,
    options: &ReconOptions,
    record: &Stored,
    path: &Path,
) -> Result<(HashSet<usize>, Vec<Entry>)> {
    let mut finished = HashSet::new();
    let mut outdated = Vec::new();
    for entry in SliceFolder::entries(path)? {
        match entry.parameters.as_ref().map(|parameters| record.difference(parameters)) {
            Some(None) => {
                finished.extend(
                    entry.row.filter(|&row| SliceFolder::slice_path(path, row) == entry.path),
                );
                continue;
            }
            Some(Some(how)) => check_replacing(job, options, path, &how)?,
            None if job.options().overwrite => {}
            None => {
                let problem = "cubelens did not write this slice; use another folder, or give `overwrite` to replace the numbered slices of this one";
                return refuse(ErrorKind::AlreadyExists, &entry.path, problem);
            }
        }
        outdated.extend(entry.row.is_some().then_some(entry));
    }
    Ok((finished, outdated))
}

pub fn reconstruct(
    job: &Job,
    guard: &mut Guard,
    mut planner: Planner,
    options: &ReconOptions,
    path: &Path,
) -> Result<ReconReport> {
    guard.check_folder(path)?;
    let entries = if options.resume { SliceFolder::entries(path)? } else { Vec::new() };
    let begun = entries.into_iter().find_map(|entry| entry.parameters);
    let needs = Needs { is_shared: true, begun: begun.as_deref(), ..Needs::default() };
    let run = Run::new(job, &mut planner, options, needs)?;
    let record = run.record()?;
    let (volume, all) = (run.volume(&record), run.detector_rows());
    if options.dry_run {
        survey(job, options, &record, path)?;
        return run.conclude(0..all.len(), false, &Made::default());
    }
    let slices = run.start()?;

    let folder = SliceFolder::create(path, &volume.parameters)?;
    let claim = claim(path, &record)?;
    let (finished, outdated) = survey(job, options, &record, path)?;
    let mut rows = all.clone();
    rows.retain(|row| !(options.resume && finished.contains(row)));
    let files = rows.iter().map(|&row| SliceFolder::slice_path(path, row));
    let files: HashSet<_> = files.chain(outdated.iter().map(|entry| entry.path.clone())).collect();
    files.iter().try_for_each(|file| guard.check(file))?;
    folder.tidy(&all)?;

    // They go when the first new slice is ready, so a run that fails early costs nothing, and one that is
    // killed later can be resumed. Another shard may have replaced some of them by then.
    let outdated = Mutex::new(outdated);
    let clear = || -> io::Result<()> {
        let mut outdated = outdated.lock().unwrap_or_else(PoisonError::into_inner);
        if !outdated.is_empty() {
            claim.alone(|| {
                let current = outdated.iter().filter_map(|entry| Entry::of(&entry.path));
                current
                    .filter(|entry| !belongs(entry, &record))
                    .try_for_each(|entry| entry.remove())
            })?;
            outdated.clear();
        }
        Ok(())
    };
    let made = slices.only(&rows).stream_in_parallel(|rows, bytes| {
        clear().and_then(|()| folder.put(&volume, rows, bytes))
    })?;
    clear()?;

    // Where the file system has no locks, only this shows another run.
    let mut slices = folder.slices()?;
    let count = slices.len();
    slices.retain(|_, parameters| record.difference(parameters).is_none());
    check_kept(
        path,
        &Vec::from_iter(rows.iter().copied().filter(|row| !slices.contains_key(row))),
    )?;
    if slices.len() < count {
        let problem = "another run has meanwhile added slices with other parameters";
        return refuse(ErrorKind::ResourceBusy, path, problem);
    }
    if let Err(error) = job.warn_of(made.warnings.clone()) {
        rows.retain(|row| !finished.contains(row));
        folder.remove(&rows)?;
        return Err(error);
    }
    run.conclude(0..all.len(), false, &made)
}

/// Fails if there are rows that a run has written and does not find again.
pub fn check_kept(path: &Path, lost: &[usize]) -> Result<()> {
    let problem =
        format!("something else has removed or replaced its {}", name_runs("slice", lost));
    if lost.is_empty() { Ok(()) } else { refuse(ErrorKind::ResourceBusy, path, problem) }
}
