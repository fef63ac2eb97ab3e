//! Where compiled kernels are kept between runs.
//!
//! CubeCL's key holds neither a kernel's source, nor the architecture, nor the compiler, so the
//! folder's name holds all three.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Version;
use super::repair::{FILES, repair};

/// A folder that no process has opened for this long is removed.
const UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);

/// The folder of all that is cached.
pub(super) fn root() -> Option<PathBuf> {
    match std::env::var_os("CUBELENS_CACHE") {
        Some(root) => Some(root.into()),
        None => Some(dirs::cache_dir()?.join("cubelens")),
    }
}

/// The folder for these kernels, or `None` where it cannot be written, which CubeCL would panic on.
pub(super) fn folder(fingerprint: &str, device: Version, compiler: Version) -> Option<PathBuf> {
    let root = root()?;
    let folder = root.join(name(fingerprint, device, compiler));
    repair(&folder).ok()?;
    prune(&root);
    Some(folder)
}

fn name(fingerprint: &str, device: Version, compiler: Version) -> String {
    format!("{fingerprint}-sm{}.{}-nvrtc{}.{}", device.0, device.1, compiler.0, compiler.1)
}

/// The root may hold a user's own files, so only what has a cache's name and layout goes.
fn prune(root: &Path) {
    let pattern = glob::Pattern::new("????????????????-sm*-nvrtc*").expect("the pattern is valid");
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        // `repair` makes a file there each time, which marks the folder as modified.
        let opened = fs::metadata(entry.path().join(FILES)).and_then(|files| files.modified());
        let is_unused = opened.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > UNUSED));
        if is_unused && pattern.matches_path(entry.file_name().as_ref()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_architecture_and_compiler_each_change_the_folder() {
        let first = name("a", (9, 0), (13, 0));
        assert_ne!(first, name("b", (9, 0), (13, 0)));
        assert_ne!(first, name("a", (8, 0), (13, 0)));
        assert_ne!(first, name("a", (9, 0), (12, 8)));
    }

    #[cfg(unix)]
    #[test]
    fn only_a_cache_unused_for_a_month_is_pruned() {
        let root = tempfile::tempdir().unwrap();
        let aged = |name: &str, days: u32| {
            let folder = root.path().join(name);
            repair(&folder).unwrap();
            let time = std::time::SystemTime::now() - UNUSED / 30 * days;
            fs::File::open(folder.join(FILES)).unwrap().set_modified(time).unwrap();
            folder
        };
        let cache = |digit: &str, days| aged(&name(&digit.repeat(16), (9, 0), (13, 0)), days);
        let folders = [cache("0", 31), cache("1", 29), cache("2", 31), aged("results", 31)];
        repair(&folders[2]).unwrap();
        prune(root.path());
        assert_eq!(folders.map(|folder| folder.exists()), [false, true, true, true]);
    }
}
