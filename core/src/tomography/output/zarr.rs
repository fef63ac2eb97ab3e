//! A run's part of an OME-Zarr store, which earlier runs and other shards may share.

use std::io::ErrorKind;
use std::path::Path;

use cubelens_io::zarr::{Occupant, Store, Version, Writer};
use cubelens_io::{self as io, Guard};

use super::folder::{check_kept, check_replacing, claim, refuse};
use super::{Contents, Made, Maker};
use crate::tomography::plan::stored::Stored;
use crate::{Job, Result};

/// Refuses a place where a store would destroy what may be irreplaceable, and gives the parameters of a
/// store of ours that is there.
pub fn check_place(job: &Job, guard: &mut Guard, path: &Path) -> Result<Option<String>> {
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

/// Adds blocks to a store in this version of Zarr. The contents' own slices are whole blocks.
pub fn write<M: Maker>(
    job: &Job,
    path: &Path,
    format: u8,
    contents: &Contents,
    start: impl FnOnce() -> Result<M>,
) -> Result<Made> {
    let Contents { record, volume, rows, .. } = contents;
    let version = if format == 2 { Version::Two } else { Version::Three };
    let store = Store::new(path, volume.clone(), version)?;
    let check_volume = || -> Result<_> {
        let other = difference(record, path)?;
        other.iter().try_for_each(|how| check_replacing(job, contents, path, how)).map(|()| other)
    };
    if contents.is_dry_run {
        return check_volume().map(|_| Made::default());
    }
    let maker = start()?;

    io::create_folder(path)?;
    let claim = claim(path, record)?;
    let other_volume = check_volume()?;
    let is_done =
        |block| store.parameters_of(block).is_some_and(|found| record.difference(&found).is_none());
    let is_whole = || (0..store.blocks()).all(is_done);

    let slices = contents.own.clone();
    let own = match slices.clone().next_back() {
        Some(last) => store.block_of(slices.start)..store.block_of(last) + 1,
        None => 0..0,
    };
    let missing = Vec::from_iter(own.clone().filter(|&block| !is_done(block)));
    let blocks = if contents.resumes { missing.clone() } else { own.clone().collect() };
    let is_in = |blocks: &[usize], slice| blocks.binary_search(&store.block_of(slice)).is_ok();
    store.tidy(own)?;
    let mut writer = Writer::new(&store)?;
    // A run that fails before its first slice changes nothing. By then another shard may have replaced
    // the other volume.
    let begin = || {
        if other_volume.is_some() && difference(record, path)?.is_some() {
            store.replace()?;
        }
        store.mark(is_whole()).and_then(|()| store.write_arrays())
    };
    let mut has_begun = false;
    let made = maker.stream(&|slice| is_in(&blocks, slice), |first, bytes| {
        if !std::mem::replace(&mut has_begun, true) {
            claim.alone(begin)?;
        }
        writer.put(first, bytes)
    })?;

    let lost = Vec::from_iter(blocks.iter().copied().filter(|&block| !is_done(block)));
    check_kept(path, slices.filter(|&it| is_in(&lost, it)).map(|slice| rows[slice % rows.len()]))?;
    if let Err(error) = job.warn_of(made.warnings.clone()) {
        if !missing.is_empty() {
            claim.alone(|| store.mark(false))?;
        }
        missing.iter().try_for_each(|&block| store.remove(block))?;
        return Err(error);
    }
    // If shards end together, at least one of them sees the blocks of all.
    if is_whole() {
        claim.alone(|| store.write_arrays().and_then(|()| store.mark(true)))?;
    } else {
        job.note(format_args!(
            "{} becomes an image once its other shards are done",
            path.display()
        ));
    }
    Ok(made)
}
