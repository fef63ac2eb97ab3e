//! A run's part of an OME-Zarr store, which earlier runs and other shards may share.

use std::io::ErrorKind;
use std::path::Path;

use cubelens_io::zarr::{BLOCK, HELD_SLICES, Occupant, Store, Version, Writer};
use cubelens_io::{self as io, Claim, Guard, VolumeInfo, name_runs};
use serde_json::json;

use super::record::Record;
use super::run::{Needs, Run, Subject};
use super::{ReconOptions, ReconReport};
use crate::{Error, Job, Result};

fn refuse<T>(kind: ErrorKind, path: &Path, problem: impl std::fmt::Display) -> Result<T> {
    Err(io::Error::of_kind(kind, path, problem).into())
}

/// Refuses a place where a store would destroy what may be irreplaceable.
fn check_place(job: &Job, guard: &mut Guard, path: &Path) -> Result<()> {
    guard.check_tree(path)?;
    let problem = match Occupant::of(path)? {
        Occupant::Ours { file, .. } => return Ok(guard.check(file)?),
        Occupant::Store if !job.options().overwrite => {
            "it is a Zarr store that is no volume of ours; give `overwrite` to replace it"
        }
        Occupant::Other => "it is there, and is no Zarr store",
        Occupant::Nothing | Occupant::Store => return Ok(()),
    };
    refuse(ErrorKind::AlreadyExists, path, problem)
}

/// Whether what is in the store's place has to go, unless this run may not replace it.
fn is_outdated(job: &Job, options: &ReconOptions, record: &Record, path: &Path) -> Result<bool> {
    let (how, has_additions) = match Occupant::of(path)? {
        Occupant::Nothing => return Ok(false),
        Occupant::Ours { parameters, has_additions, .. } => match record.difference(&parameters) {
            None => return Ok(false),
            Some(how) => (how, has_additions),
        },
        _ => ("it is another program's".into(), true),
    };
    // Neither can tell whether the other blocks will ever be made again.
    for (name, is_given) in
        [("resume", options.resume), ("shard", options.pipeline.shard.is_some())]
    {
        if is_given {
            let problem = format!(
                "{} has other parameters: {how}; give the same, or use another name",
                path.display()
            );
            return Err(Error::option(name, problem));
        }
    }
    if has_additions && !job.options().overwrite {
        let problem =
            "something has been added to it, such as labels; give `overwrite` to replace it all";
        return refuse(ErrorKind::AlreadyExists, path, problem);
    }
    Ok(true)
}

pub fn reconstruct(
    job: &Job,
    guard: &mut Guard,
    mut subject: Subject,
    options: &ReconOptions,
    path: &Path,
) -> Result<ReconReport> {
    check_place(job, guard, path)?;
    let needs = Needs { held_slices: Some(HELD_SLICES), ..Needs::default() };
    let mut run = Run::new(job, &mut subject, options, needs)?;
    let all = run.rows.clone();
    let format = options.storage.zarr_format;
    let record = run.record.clone().with([
        ("rows", json!(run.report(0..all.len(), false)?.rows)),
        ("voxel_size", json!(run.volume.voxel_size)),
        ("zarr_format", json!(format)),
    ]);
    let volume = VolumeInfo { parameters: record.text().into(), ..run.volume.clone() };
    let store = Store::new(path, volume, if format == 2 { Version::Two } else { Version::Three })?;

    io::create_folder(path)?;
    let claim = Claim::new(path, record.text())?;
    if let Some(how) = claim.others().iter().find_map(|other| record.difference(other)) {
        let problem = format!("another run is writing it, with other parameters: {how}");
        return refuse(ErrorKind::ResourceBusy, path, problem);
    }
    let must_clear = is_outdated(job, options, &record, path)?;
    let is_done =
        |block| store.parameters_of(block).is_some_and(|found| record.difference(&found).is_none());
    let is_whole = || (0..store.blocks()).all(is_done);
    let slice_of = |block: usize| all.len().min(block * BLOCK);
    let rows_of = |blocks: &[usize]| {
        Vec::from_iter(
            blocks.iter().flat_map(|&block| &all[slice_of(block)..slice_of(block + 1)]).copied(),
        )
    };

    let own = run.place.share(0..store.blocks());
    let blocks = Vec::from_iter(own.clone().filter(|&block| !(options.resume && is_done(block))));
    if claim.others().is_empty() {
        blocks.iter().try_for_each(|&block| store.tidy(block))?;
    }
    run.make_only(&rows_of(&blocks));
    let mut writer = Writer::new(&store)?;
    let mut has_begun = false;
    // A run that fails before its first slice changes nothing.
    let warnings = run.stream(|rows, bytes| {
        if !std::mem::replace(&mut has_begun, true) {
            store.write_group(!must_clear && is_whole())?;
            if must_clear {
                store.clear()?;
            }
            store.write_arrays()?;
        }
        writer.put(all.partition_point(|row| Some(row) < rows.first()), bytes)
    })?;

    let lost = Vec::from_iter(blocks.iter().copied().filter(|&block| !is_done(block)));
    if !lost.is_empty() {
        let problem = format!(
            "something else has removed or replaced its {}",
            name_runs("slice", &rows_of(&lost))
        );
        return refuse(ErrorKind::ResourceBusy, path, problem);
    }
    if let Err(error) = job.warn_of(warnings) {
        store.write_group(false)?;
        blocks.iter().try_for_each(|&block| store.remove(block))?;
        return Err(error);
    }
    // Of shards that end together, at least one sees the blocks of all.
    if is_whole() {
        store.write_arrays()?;
        store.write_group(true)?;
    } else {
        job.note(format_args!(
            "{} becomes an image once its other shards are done",
            path.display()
        ));
    }
    run.report(slice_of(own.start)..slice_of(own.end), false)
}
