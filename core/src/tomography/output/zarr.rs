//! A run's part of an OME-Zarr store, which earlier runs and other shards may share.

use std::io::ErrorKind;
use std::path::Path;

use cubelens_io::zarr::{BLOCK, HELD_SLICES, Occupant, Store, Version, Writer};
use cubelens_io::{self as io, Guard};

use super::folder::{check_kept, check_replacing, claim, refuse};
use super::run::{Made, Needs, Run};
use crate::tomography::execute::Planner;
use crate::tomography::plan::stored::Stored;
use crate::tomography::plan::{ReconOptions, ReconReport};
use crate::{Job, Result};

/// Refuses a place where a store would destroy what may be irreplaceable, and gives the parameters of a
/// store of ours that is there.
fn check_place(job: &Job, guard: &mut Guard, path: &Path) -> Result<Option<String>> {
    guard.check_tree(path)?;
    let problem = match Occupant::of(path)? {
        Occupant::Ours { file, parameters } => {
            return Ok(guard.check(file).map(|()| Some(parameters))?);
        }
        Occupant::Store if !job.options().overwrite => {
            "it is a Zarr store that is no volume of ours; give `overwrite` to replace it"
        }
        Occupant::Other => "it is there, and is no Zarr store",
        Occupant::Nothing | Occupant::Store => return Ok(None),
    };
    refuse(ErrorKind::AlreadyExists, path, problem)
}

/// How the volume in the store's place differs from this one, if there is such a volume.
fn difference(record: &Stored, path: &Path) -> io::Result<Option<String>> {
    Ok(match Occupant::of(path)? {
        Occupant::Nothing => None,
        Occupant::Ours { parameters, .. } => record.difference(&parameters),
        _ => Some("it is another program's".into()),
    })
}

pub fn reconstruct(
    job: &Job,
    guard: &mut Guard,
    mut planner: Planner,
    options: &ReconOptions,
    path: &Path,
) -> Result<ReconReport> {
    let begun = check_place(job, guard, path)?.filter(|_| options.resume);
    let needs = Needs {
        held_slices: Some(HELD_SLICES),
        is_shared: true,
        begun: begun.as_deref(),
        ..Needs::default()
    };
    let run = Run::new(job, &mut planner, options, needs)?;
    let all = run.detector_rows();
    let format = options.storage.zarr_format;
    let record = run
        .record()?
        .with("rows", run.plan.report().rows)
        .with("voxel_size", run.plan.voxel_size());
    let record = record.with("zarr_format", format);
    let store = Store::new(
        path,
        run.volume(&record),
        if format == 2 { Version::Two } else { Version::Three },
    )?;
    let slice_of = |block: usize| all.len().min(block * BLOCK);
    let own = run.place.share(0..store.blocks());
    let conclude = |made: &Made| run.conclude(slice_of(own.start)..slice_of(own.end), false, made);
    let check_volume = || -> Result<_> {
        let other = difference(&record, path)?;
        other.iter().try_for_each(|how| check_replacing(job, options, path, how)).map(|()| other)
    };
    if options.dry_run {
        return check_volume().and_then(|_| conclude(&Made::default()));
    }
    let slices = run.start()?;

    io::create_folder(path)?;
    let claim = claim(path, &record)?;
    let other_volume = check_volume()?;
    let is_done =
        |block| store.parameters_of(block).is_some_and(|found| record.difference(&found).is_none());
    let is_whole = || (0..store.blocks()).all(is_done);
    let rows_of = |blocks: &[usize]| {
        Vec::from_iter(
            blocks.iter().flat_map(|&block| &all[slice_of(block)..slice_of(block + 1)]).copied(),
        )
    };

    let missing = Vec::from_iter(own.clone().filter(|&block| !is_done(block)));
    let blocks = if options.resume { missing.clone() } else { own.clone().collect() };
    store.tidy(own.clone())?;
    let mut writer = Writer::new(&store)?;
    // A run that fails before its first slice changes nothing. By then another shard may have replaced
    // the other volume.
    let begin = || {
        if other_volume.is_some() && difference(&record, path)?.is_some() {
            store.replace()?;
        }
        store.mark(is_whole()).and_then(|()| store.write_arrays())
    };
    let mut has_begun = false;
    let made = slices.only(&rows_of(&blocks)).stream(|rows, bytes| {
        if !std::mem::replace(&mut has_begun, true) {
            claim.alone(begin)?;
        }
        writer.put(all.partition_point(|row| Some(row) < rows.first()), bytes)
    })?;

    check_kept(
        path,
        &rows_of(&Vec::from_iter(blocks.into_iter().filter(|&block| !is_done(block)))),
    )?;
    if let Err(error) = job.warn_of(made.warnings.clone()) {
        if !missing.is_empty() {
            claim.alone(|| store.mark(false))?;
        }
        missing.iter().try_for_each(|&block| store.remove(block))?;
        return Err(error);
    }
    // Of shards that end together, at least one sees the blocks of all.
    if is_whole() {
        claim.alone(|| store.write_arrays().and_then(|()| store.mark(true)))?;
    } else {
        job.note(format_args!(
            "{} becomes an image once its other shards are done",
            path.display()
        ));
    }
    conclude(&made)
}
