//! Tells the runs that share a folder of each other.

use std::fs::{self, File, TryLockError};
use std::io::{Read, Write};
use std::path::Path;

use crate::Result;
use crate::error::At;
use crate::output::Hidden;

const NAME: &str = "cubelens";
const SUFFIX: &str = ".run";

/// A hidden file with a run's description, and a lock that ends with its process, however that
/// ends. Where the file system has no locks, no run sees another.
#[derive(Debug)]
pub struct Claim {
    _own: Hidden,
    others: Vec<String>,
}

impl Claim {
    /// Adds a run to a folder, and clears away the claims of those that were killed.
    pub fn new(folder: &Path, description: &str) -> Result<Self> {
        let mut own = Hidden::create(&folder.join(NAME), SUFFIX).at(folder)?;
        // A shared lock lets others read on Windows too. It comes before the description, so that a
        // described claim without a lock is a dead one.
        let _ = own.file.lock_shared();
        own.file.write_all(description.as_bytes()).at(folder)?;

        let mut others = Vec::new();
        for entry in fs::read_dir(folder).at(folder)? {
            let name = entry.at(folder)?.file_name();
            if Self::is_named(name.as_ref()) && own.path.file_name() != Some(&name) {
                others.extend(live_description(&folder.join(name)));
            }
        }
        Ok(Self { _own: own, others })
    }

    /// Whether a file has the name of one.
    pub(crate) fn is_named(path: &Path) -> bool {
        let stem = path
            .file_name()
            .and_then(|name| name.to_str()?.strip_prefix('.')?.strip_suffix(SUFFIX));
        stem.is_some_and(|stem| stem.starts_with(NAME))
    }

    /// The descriptions of the runs that were there first. Of two that begin together, at least one
    /// sees the other.
    pub fn others(&self) -> &[String] {
        &self.others
    }
}

fn live_description(path: &Path) -> Option<String> {
    // NFS gives an exclusive lock only to a writer.
    let mut file =
        File::options().read(true).write(true).open(path).or_else(|_| File::open(path)).ok()?;
    let mut description = String::new();
    file.read_to_string(&mut description).ok().filter(|&len| len > 0)?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        return Some(description);
    }
    let _ = fs::remove_file(path);
    None
}
