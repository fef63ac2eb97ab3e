//! Keeps compiled kernels between runs, each in a file.
//!
//! A kernel's key holds neither its source, nor the architecture, nor the compilers and their options, so
//! the folder's name holds them. A file ends with its hash, since a changed byte would be run as code.

use std::ffi::CStr;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Version;
use super::compile::Binary;

/// A folder that no process has opened for this long is removed.
const UNUSED: Duration = Duration::from_secs(30 * 24 * 3600);
/// What is modified whenever a folder is opened.
const MARK: &str = "opened";

/// What else decides a kernel's machine code: NVRTC's options and headers, the properties that CubeCL is
/// told of, and CubeCL's version, which the manifest pins.
const TRANSLATION: [&str; 3] =
    [include_str!("compile.rs"), include_str!("runtime.rs"), include_str!("../../Cargo.toml")];

/// Identifies the kernels' `source` together with all that translates it.
pub(super) fn fingerprint(source: &str) -> String {
    let mut hasher = DefaultHasher::new();
    (source, TRANSLATION).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}

/// The folder of all that is cached.
pub(super) fn root() -> Option<PathBuf> {
    match std::env::var_os("CUBELENS_CACHE") {
        Some(root) => Some(root.into()),
        None => Some(dirs::cache_dir()?.join("cubelens")),
    }
}

/// A folder that may be shared, read-only or missing.
#[derive(Clone, Debug)]
pub(super) struct Cache(PathBuf);

impl Cache {
    pub fn open(root: &Path, fingerprint: &str, device: Version, compiler: Version) -> Self {
        let name =
            format!("{fingerprint}-sm{}.{}-nvrtc{}.{}", device.0, device.1, compiler.0, compiler.1);
        let cache = Self(root.join(name));
        if cache.write(MARK, &[]).is_ok() {
            prune(root);
        }
        cache
    }

    pub fn get(&self, key: u128) -> Option<Binary> {
        let file = fs::read(self.0.join(file_name(key))).ok()?;
        let (content, _) =
            file.split_last_chunk().filter(|(rest, end)| seal(key, rest) == **end)?;
        let (shared_bytes, rest) = content.split_first_chunk()?;
        let entry = CStr::from_bytes_until_nul(rest).ok()?;
        Some(Binary {
            entry: entry.into(),
            shared_bytes: u32::from_le_bytes(*shared_bytes),
            cubin: rest[entry.count_bytes() + 1..].into(),
        })
    }

    pub fn put(&self, key: u128, Binary { entry, shared_bytes, cubin }: &Binary) {
        let mut file = [&shared_bytes.to_le_bytes(), entry.as_bytes_with_nul(), cubin].concat();
        file.extend(seal(key, &file));
        // Without it, the next run only starts more slowly.
        let _ = self.write(&file_name(key), &file);
    }

    fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        // With a plain file's permissions, since users may share the folder.
        let mut file = tempfile::Builder::new().make_in(&self.0, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        Ok(file.persist(self.0.join(name)).map(drop)?)
    }
}

fn file_name(key: u128) -> String {
    format!("{key:032x}.kernel")
}

fn seal(key: u128, content: &[u8]) -> [u8; 8] {
    let mut hasher = DefaultHasher::new();
    hasher.write_u128(key);
    hasher.write(content);
    hasher.finish().to_le_bytes()
}

/// The root may hold a user's own files, so only what has a cache's name and layout goes.
fn prune(root: &Path) {
    let pattern = glob::Pattern::new("????????????????-sm*-nvrtc*").expect("the pattern is valid");
    for entry in fs::read_dir(root).into_iter().flatten().flatten() {
        let age = || entry.path().join(MARK).metadata().ok()?.modified().ok()?.elapsed().ok();
        let is_unused = age().is_some_and(|age| age > UNUSED);
        if is_unused && pattern.matches_path(entry.file_name().as_ref()) {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn binary() -> Binary {
        Binary { entry: c"blur".into(), shared_bytes: 4096, cubin: b"\x7fELF\0\x01".into() }
    }

    #[test]
    fn a_kernel_is_found_only_with_its_key_source_architecture_and_compiler() {
        let root = tempfile::tempdir().unwrap();
        let open = |source, device, compiler| Cache::open(root.path(), source, device, compiler);
        open("a", (9, 0), (13, 0)).put(7, &binary());
        assert_eq!(open("a", (9, 0), (13, 0)).get(7), Some(binary()));
        assert_eq!(open("a", (9, 0), (13, 0)).get(8), None);
        assert_eq!(open("b", (9, 0), (13, 0)).get(7), None);
        assert_eq!(open("a", (8, 0), (13, 0)).get(7), None);
        assert_eq!(open("a", (9, 0), (12, 8)).get(7), None);
    }

    #[test]
    fn the_fingerprint_covers_the_source_nvrtcs_options_and_cubecls_version() {
        assert_ne!(fingerprint("a"), fingerprint("b"));
        let all: String = TRANSLATION.concat().split_whitespace().collect();
        assert!(all.contains("--gpu-architecture"));
        assert!(all.contains(r#"cubecl-cpp={version="="#), "CubeCL's version is not pinned here");
    }

    #[test]
    fn a_file_that_is_cut_or_changed_is_not_taken_and_is_replaced() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path(), "a", (9, 0), (13, 0));
        cache.put(7, &binary());
        let path = cache.0.join(file_name(7));
        let whole = fs::read(&path).unwrap();
        for place in 0..whole.len() {
            let mut changed = whole.clone();
            changed[place] ^= 1 << (place % 8);
            for damaged in [&whole[..place], &changed] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(cache.get(7), None, "byte {place}");
            }
        }
        cache.put(7, &binary());
        assert_eq!(cache.get(7), Some(binary()));

        let within_a_file = Cache::open(&path, "a", (9, 0), (13, 0));
        within_a_file.put(7, &binary());
        assert_eq!(within_a_file.get(7), None);
    }

    #[test]
    fn only_a_cache_unused_for_a_month_is_pruned() {
        let root = tempfile::tempdir().unwrap();
        let open = |name: &str| Cache::open(root.path(), &name.repeat(16), (9, 0), (13, 0)).0;
        let folders = ["0", "1", "2", "results"].map(open);
        for (folder, days) in folders.iter().zip([31, 29, 31, 31]) {
            let mark = File::options().write(true).open(folder.join(MARK)).unwrap();
            mark.set_modified(std::time::SystemTime::now() - UNUSED / 30 * days).unwrap();
        }
        open("2");
        assert_eq!(folders.map(|folder| folder.exists()), [false, true, true, true]);
    }
}
