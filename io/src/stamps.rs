//! Tells whether a scan's files have changed while they were being read.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use rayon::prelude::*;

use crate::{Error, Field, Result, Scan};

type Stamp = (u64, Option<SystemTime>);

/// The size and the time of modification of each of a scan's files. Frames in memory have none.
#[derive(Clone, Debug)]
pub struct Stamps(Arc<[(PathBuf, Stamp)]>);

fn stamp(path: &Path) -> Option<Stamp> {
    let file = std::fs::metadata(path).ok().filter(|file| file.is_file())?;
    Some((file.len(), file.modified().ok()))
}

impl Stamps {
    /// Looks at the files as they are now.
    pub fn of(scan: &Scan) -> Self {
        let of_fields = scan.flat.iter().chain(&scan.dark).flat_map(Field::files);
        let files: BTreeSet<_> =
            of_fields.chain(scan.projections.files()).chain(scan.files.clone()).collect();
        let stamped = |path: PathBuf| Some((std::path::absolute(&path).ok()?, stamp(&path)?));
        Self(files.into_par_iter().filter_map(stamped).collect::<Vec<_>>().into())
    }

    /// Fails if a file has changed since. One that was moved away has not.
    pub fn check(&self) -> Result<()> {
        let has_changed =
            |(path, before): &&(PathBuf, Stamp)| stamp(path).is_some_and(|now| now != *before);
        self.0.par_iter().find_first(has_changed).map_or(Ok(()), |(path, _)| {
            let problem = "it has changed while it was being read; wait until it is complete";
            Err(Error::of_kind(ErrorKind::ResourceBusy, path, problem))
        })
    }
}
