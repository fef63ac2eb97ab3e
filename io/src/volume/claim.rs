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
    own: Hidden,
    others: Vec<String>,
}

impl Claim {
    /// Adds a run to a folder, and clears away the claims of those that were killed.
    pub fn new(folder: &Path, description: &str) -> Result<Self> {
        let own = loop {
            // Windows lets nobody write to a file under a shared lock, not even its holder. So the
            // lock comes last, and until then another run may take this claim for a dead one.
            let mut own = Hidden::create(&folder.join(NAME), SUFFIX).at(folder)?;
            own.file.write_all(description.as_bytes()).at(folder)?;
            if own.file.lock_shared().is_err() || own.path.exists() {
                break own;
            }
        };
        let mut others = Vec::new();
        for entry in fs::read_dir(folder).at(folder)? {
            let name = entry.at(folder)?.file_name();
            if Self::is_named(name.as_ref()) && own.path.file_name() != Some(&name) {
                others.extend(live_description(&folder.join(name)));
            }
        }
        Ok(Self { own, others })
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

    /// Does some work while the other runs that ask for this wait, where a folder can be locked.
    pub fn alone<T>(&self, work: impl FnOnce() -> T) -> T {
        let folder = File::open(crate::output::folder_of(&self.own.path));
        let _lock = folder.and_then(|folder| folder.lock().map(|()| folder));
        work()
    }
}

fn live_description(path: &Path) -> Option<String> {
    // NFS gives an exclusive lock only to a writer.
    let mut file =
        File::options().read(true).write(true).open(path).or_else(|_| File::open(path)).ok()?;
    if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
        let _ = fs::remove_file(path);
        return None;
    }
    // The lock may have been that of a third run, which was removing this claim.
    file.lock_shared().ok().filter(|()| path.exists())?;
    let mut description = String::new();
    file.read_to_string(&mut description).ok().map(|_| description)
}
