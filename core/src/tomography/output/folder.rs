//! A run's part of a folder of slices, which earlier runs and other shards may share.

use std::collections::{BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use cubelens_io::{self as io, Claim, Entry, Guard, SliceFolder, name_runs};

use super::{Contents, Made, Maker};
use crate::tomography::plan::stored::Stored;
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
pub fn check_replacing(job: &Job, contents: &Contents, path: &Path, how: &str) -> Result<()> {
    if contents.resumes {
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

/// The slices that are there already, and those of other volumes, which have to go.
fn survey(job: &Job, contents: &Contents, path: &Path) -> Result<(HashSet<PathBuf>, Vec<Entry>)> {
    let mut finished = HashSet::new();
    let mut outdated = Vec::new();
    for entry in SliceFolder::entries(path)? {
        match entry.parameters.as_ref().map(|parameters| contents.record.difference(parameters)) {
            Some(None) => {
                finished.insert(entry.path);
                continue;
            }
            Some(Some(how)) => check_replacing(job, contents, path, &how)?,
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

/// The parameters of a slice that a folder has.
pub fn begun(path: &Path) -> Result<Option<String>> {
    Ok(SliceFolder::entries(path)?.into_iter().find_map(|entry| entry.parameters))
}

/// Adds slices to a folder, or for a series to a folder in it for each step.
pub fn write<M: Maker>(
    job: &Job,
    guard: &mut Guard,
    path: &Path,
    contents: &Contents,
    start: impl FnOnce() -> Result<M>,
) -> Result<Made> {
    let Contents { record, volume, rows, own, .. } = contents;
    if contents.is_dry_run {
        return survey(job, contents, path).map(|_| Made::default());
    }
    let maker = start()?;
    let depth = rows.len().max(1);
    let folder_of = |slice: usize| match volume.steps {
        Some(_) => SliceFolder::step_path(path, slice / depth),
        None => path.into(),
    };
    let file_of = |slice: usize| SliceFolder::slice_path(folder_of(slice), rows[slice % depth]);
    let open = |slice: usize| SliceFolder::create(folder_of(slice), &volume.parameters);

    io::create_folder(path)?;
    let claim = claim(path, record)?;
    let (finished, outdated) = survey(job, contents, path)?;
    let is_new = |slice: usize| !finished.contains(&file_of(slice));
    let wanted = |slice: usize| !contents.resumes || is_new(slice);
    let own_files = || own.clone().filter(|&slice| wanted(slice)).map(file_of);
    let files: HashSet<_> = own_files().chain(outdated.iter().map(|it| it.path.clone())).collect();
    files.iter().try_for_each(|file| guard.check(file))?;
    let mut begun = own.clone().step_by(depth).filter(|&first| folder_of(first).is_dir());
    begun.try_for_each(|first| open(first)?.tidy(rows))?;

    // They go when the first new slice is ready, so a run that fails early costs nothing, and one that is
    // killed later can be resumed. Another shard may have replaced some of them by then.
    let outdated = Mutex::new(outdated);
    let clear = || -> io::Result<()> {
        let mut outdated = outdated.lock().unwrap_or_else(PoisonError::into_inner);
        if !outdated.is_empty() {
            claim.alone(|| {
                let current = outdated.iter().filter_map(|entry| Entry::of(&entry.path));
                current.filter(|entry| !belongs(entry, record)).try_for_each(|entry| entry.remove())
            })?;
            SliceFolder::remove_steps_from(path, volume.steps.unwrap_or(0));
            outdated.clear();
        }
        Ok(())
    };
    let made = maker.stream_in_parallel(&wanted, |first, bytes| {
        let rows = &rows[first % depth..][..bytes.len() / volume.slice_bytes().max(1)];
        clear().and_then(|()| open(first)?.put(volume, rows, bytes))
    })?;
    clear()?;

    // Where the file system has no locks, only this shows another run.
    let ours = SliceFolder::entries(path)?
        .into_iter()
        .filter(|it| it.parameters.is_some() && it.row.is_some());
    let (kept, others): (Vec<_>, Vec<_>) = ours.partition(|entry| belongs(entry, record));
    let kept = HashSet::<_>::from_iter(kept.into_iter().map(|entry| entry.path));
    let lost = own.clone().filter(|&slice| wanted(slice) && !kept.contains(&file_of(slice)));
    check_kept(path, lost.map(|slice| rows[slice % depth]))?;
    if !others.is_empty() {
        let problem = "another run has meanwhile added slices with other parameters";
        return refuse(ErrorKind::ResourceBusy, path, problem);
    }
    if let Err(error) = job.warn_of(made.warnings.clone()) {
        for first in own.clone().step_by(depth) {
            let new = (first..first + depth).filter(|&slice| is_new(slice));
            open(first)?.remove(&Vec::from_iter(new.map(|slice| rows[slice % depth])))?;
        }
        return Err(error);
    }
    Ok(made)
}

/// Fails if there are rows that a run has written and does not find again.
pub fn check_kept(path: &Path, lost: impl Iterator<Item = usize>) -> Result<()> {
    let lost = Vec::from_iter(BTreeSet::from_iter(lost));
    let problem =
        format!("something else has removed or replaced its {}", name_runs("slice", &lost));
    if lost.is_empty() { Ok(()) } else { refuse(ErrorKind::ResourceBusy, path, problem) }
}
