//! Finds NVRTC's libraries, also where the system's loader does not look.

use std::env::{split_paths, var_os};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

/// The library's names in CUDA 13 and 12. On Windows the name is that of the major version's first release.
const NAMES: [&str; 2] = if cfg!(windows) {
    ["nvrtc64_130_0.dll", "nvrtc64_120_0.dll"]
} else {
    ["libnvrtc.so.13", "libnvrtc.so.12"]
};
/// NVRTC loads this by its bare name when it first compiles.
const BUILTINS: &str =
    if cfg!(windows) { "nvrtc-builtins64_*.dll" } else { "libnvrtc-builtins.so.*" };

/// The libraries' folders in a toolkit or a conda prefix.
const IN_PREFIX: [&str; 6] = ["lib64", "lib", "targets/*/lib", "bin", "bin/x64", "Library/bin"];
/// The packages' folders in a Python prefix.
const PACKAGES: [&str; 2] = ["lib/python3*/*-packages", "Lib/site-packages"];
/// The libraries' folders in NVIDIA's wheels for CUDA 13 and 12.
const IN_PACKAGES: [&str; 4] =
    ["nvidia/cu13/lib", "nvidia/cu13/bin/*", "nvidia/cuda_nvrtc/lib", "nvidia/cuda_nvrtc/bin"];

static PACKAGE_FOLDERS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Also looks for NVIDIA's wheels in these folders of Python packages. An interpreter's own program
/// may lie far from them.
pub fn add_package_folders(folders: impl IntoIterator<Item = PathBuf>) {
    crate::lock(&PACKAGE_FOLDERS).extend(folders);
}

/// The libraries of built-in functions beside an NVRTC library. Once loaded by their paths, they answer to their names.
pub(super) fn builtins(library: &Path) -> Vec<PathBuf> {
    matching(library.parent(), &[BUILTINS])
}

/// In the order of preference. Most machines stop at the first few, so the rest is lazy.
pub(super) fn candidates() -> impl Iterator<Item = PathBuf> {
    let named =
        |names: [&str; 2]| names.into_iter().filter_map(var_os).map(PathBuf::from).collect();
    let chosen: Vec<PathBuf> = named(["CUDA_PATH", "CUDA_HOME"]);
    // Windows's loader would search the `PATH` too, but not tell where it found the library.
    let by_loader = match cfg!(windows) {
        true => matching(listed("PATH"), &NAMES),
        false => NAMES.map(PathBuf::from).into(),
    };
    let elsewhere = std::iter::once_with(move || {
        // A prefix holds its programs in `bin` or, on Windows, also directly.
        let programs = std::env::current_exe().ok().and_then(|path| Some(path.parent()?.into()));
        let folders = programs.into_iter().chain(listed("PATH"));
        let mut prefixes: Vec<PathBuf> = named(["CONDA_PREFIX", "VIRTUAL_ENV"]);
        prefixes.extend(folders.flat_map(|folder: PathBuf| [folder.join(".."), folder]));
        prefixes.extend(dirs::home_dir().map(|home| home.join(".local")));
        prefixes.extend(["/usr/local/cuda", "/opt/cuda"].map(PathBuf::from));
        let packages = [crate::lock(&PACKAGE_FOLDERS).clone(), listed("PYTHONPATH")].concat();
        [in_packages(packages), in_prefixes(&prefixes)].concat()
    });
    in_prefixes(&chosen).into_iter().chain(by_loader).chain(elsewhere.flatten())
}

fn listed(variable: &str) -> Vec<PathBuf> {
    let list = var_os(variable).unwrap_or_default();
    // The working folder is no place to load code from.
    split_paths(&list).filter(|folder| folder.is_absolute()).collect()
}

fn in_prefixes(prefixes: &[PathBuf]) -> Vec<PathBuf> {
    let in_one = |prefix| {
        let own = matching(matching([prefix], &IN_PREFIX), &NAMES);
        [own, in_packages(matching([prefix], &PACKAGES))].concat()
    };
    prefixes.iter().flat_map(in_one).collect()
}

fn in_packages(folders: Vec<PathBuf>) -> Vec<PathBuf> {
    matching(matching(folders, &IN_PACKAGES), &NAMES)
}

/// What exists of these patterns below these folders.
fn matching(folders: impl IntoIterator<Item: AsRef<Path>>, patterns: &[&str]) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for folder in folders.into_iter().filter(|folder| folder.as_ref().is_absolute()) {
        let folder = glob::Pattern::escape(&folder.as_ref().to_string_lossy());
        for pattern in patterns {
            found
                .extend(glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten());
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cuda::nvrtc::Nvrtc;

    #[test]
    fn the_library_is_found_in_a_toolkit_a_conda_prefix_and_either_wheel() {
        for (folder, name) in [
            ("lib64", NAMES[0]),
            ("lib", NAMES[1]),
            ("Library/bin", NAMES[1]),
            ("lib/python3.12/site-packages/nvidia/cu13/lib", NAMES[0]),
            ("lib/python3/dist-packages/nvidia/cuda_nvrtc/lib", NAMES[1]),
            ("Lib/site-packages/nvidia/cu13/bin/x86_64", NAMES[0]),
        ] {
            let scratch = tempfile::tempdir().unwrap();
            let prefix = scratch.path().join("my [env]");
            let library = prefix.join(folder).join(name);
            std::fs::create_dir_all(library.parent().unwrap()).unwrap();
            std::fs::write(&library, "no library").unwrap();
            assert!(Nvrtc::open(&library).is_none());
            assert_eq!(in_prefixes(&[prefix]), [library]);
        }
    }
}
