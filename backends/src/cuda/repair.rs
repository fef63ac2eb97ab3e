//! Mends a cache folder before CubeCL opens it.
//!
//! CubeCL appends each kernel to one file and trusts what it finds there. A cut or a changed byte
//! would fail every later run, or be run as code. So a seal holds the length and a hash of what has
//! been found whole, and of what was added since, the form is checked. A file that fails either test
//! is begun afresh.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

/// Where CubeCL keeps its files, below the folder that it is given.
pub(super) const FILES: &str = "cuda/0.10.0/ptx";
const KERNELS: &str = "chunk0.cbor";
const CONTENTS: &str = "toc.json.log";
/// A process holds this for a moment. One that is killed meanwhile makes CubeCL wait for 30 s.
const LOCK: &str = "toc.json.log.lock";
const LOCK_AGE: Duration = Duration::from_secs(2);
const SEAL: &str = "seal";

/// Fails if the folder cannot be written.
pub(super) fn repair(folder: &Path) -> io::Result<()> {
    let files = folder.join(FILES);
    fs::create_dir_all(&files)?;
    // With a plain file's permissions, since users may share the folder.
    let spare = || tempfile::Builder::new().make_in(&files, |path| File::create_new(path));
    let mut next_seal = spare()?;
    let age = fs::metadata(files.join(LOCK))
        .and_then(|metadata| metadata.modified())
        .map(|time| time.elapsed());
    if matches!(age, Ok(Ok(age)) if age > LOCK_AGE) {
        let _ = fs::remove_file(files.join(LOCK));
    }

    // The seal is read first, since the kernels may grow and be sealed anew meanwhile.
    let seal = fs::read_to_string(files.join(SEAL)).unwrap_or_default();
    let path = files.join(KERNELS);
    File::options().append(true).create(true).open(&path)?;
    let mut kernels = fs::read(&path)?;
    if seal_of(&kernels) == seal {
        return Ok(());
    }
    if !is_whole(&kernels, &seal) {
        // Another process may be about to read the file, so there must always be one.
        spare()?.persist(&path)?;
        let _ = fs::remove_file(files.join(CONTENTS));
        kernels.clear();
    }
    next_seal.write_all(seal_of(&kernels).as_bytes())?;
    next_seal.persist(files.join(SEAL))?;
    Ok(())
}

fn seal_of(kernels: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    hasher.write(kernels);
    format!("{} {:016x}", kernels.len(), hasher.finish())
}

fn is_whole(kernels: &[u8], seal: &str) -> bool {
    let mut rest = match seal.split_once(' ').and_then(|(len, _)| len.parse().ok()) {
        Some(len) if kernels.get(..len).is_some_and(|sealed| seal_of(sealed) == seal) => {
            &kernels[len..]
        }
        Some(_) => return false,
        None => kernels,
    };
    while !rest.is_empty() {
        if !ciborium::from_reader(&mut rest).is_ok_and(|record: ciborium::Value| record.is_map()) {
            return false;
        }
    }
    true
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    /// `{"key": "code"}`
    const ENTRY: &[u8] = b"\xa1\x63key\x64code";

    /// What is left of `later`, in a folder that was last opened with one entry.
    fn after_repair(later: &[u8]) -> Vec<u8> {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(FILES).join(KERNELS);
        for content in [ENTRY, later] {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(&path, content).unwrap();
            repair(folder.path()).unwrap();
        }
        fs::read(path).unwrap()
    }

    #[test]
    fn whole_entries_stay_and_any_cut_or_change_under_the_seal_empties_the_file() {
        let two = ENTRY.repeat(2);
        assert_eq!(after_repair(&two), two);
        for len in (1..two.len()).filter(|&len| len != ENTRY.len()) {
            assert_eq!(after_repair(&two[..len]), b"", "{len} bytes");
        }
        for bit in 0..8 * ENTRY.len() {
            let mut changed = two.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(after_repair(&changed), b"", "bit {bit}");
        }
    }

    #[test]
    fn only_an_old_lock_is_removed_and_a_file_is_no_folder() {
        let folder = tempfile::tempdir().unwrap();
        repair(folder.path()).unwrap();
        let path = folder.path().join(FILES).join(LOCK);
        let lock = File::create(&path).unwrap();
        for (time, stays) in [(SystemTime::now() + LOCK_AGE, true), (SystemTime::UNIX_EPOCH, false)]
        {
            lock.set_modified(time).unwrap();
            repair(folder.path()).unwrap();
            assert_eq!(path.exists(), stays);
        }
        assert!(repair(&path.with_file_name(SEAL)).is_err());
    }
}
