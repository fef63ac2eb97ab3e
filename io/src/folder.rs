//! Finds the files of a folder, in the order that people number them.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::input::{Input, is_folder};
#[cfg(not(target_family = "wasm"))]
use crate::{error::At, format::is_picture};

/// Drops hidden files, and puts the others in natural order whatever their case: `p2` comes before
/// `P10`.
pub(crate) fn arrange(files: Vec<Input>) -> Vec<Input> {
    let name =
        |file: &Input| file.path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let mut named: Vec<_> = files.into_iter().map(|file| (name(&file), file)).collect();
    named.retain(|(name, _)| !name.starts_with('.'));
    named.sort_by(|a, b| {
        alphanumeric_sort::compare_str(&a.0, &b.0).then_with(|| a.1.path.cmp(&b.1.path))
    });
    named.into_iter().map(|(_, file)| file).collect()
}

/// A folder's entries, arranged.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn entries(folder: &Path) -> Result<Vec<Input>> {
    let entries =
        std::fs::read_dir(folder).at(folder)?.map(|entry| Ok(Input::new(entry.at(folder)?.path())));
    entries.collect::<Result<_>>().map(arrange)
}

#[cfg(target_family = "wasm")]
pub(crate) fn entries(folder: &Path) -> Result<Vec<Input>> {
    Ok(arrange(crate::blob::entries(folder).iter().map(Input::new).collect()))
}

/// The entries of the folder that holds a file.
pub(crate) fn beside(file: &Path) -> Result<Vec<Input>> {
    entries(file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new(".")))
}

/// The path of what has this name in any letter case, as on Windows, where scanners write their files.
pub(crate) fn in_any_case(path: &Path) -> Option<PathBuf> {
    if path == Path::new("") || is_folder(path).is_ok() {
        return Some(path.into());
    }
    let wanted = path.file_name()?.to_string_lossy().to_lowercase();
    let path = in_any_case(path.parent()?)?.join(path.file_name()?);
    beside(&path).ok()?.iter().find_map(|entry| {
        let name = entry.path.file_name()?;
        (name.to_string_lossy().to_lowercase() == wanted).then(|| path.with_file_name(name))
    })
}

/// The pictures in a folder and in those below it, in natural order. Hidden
/// files and links to folders are left out.
#[cfg(not(target_family = "wasm"))]
pub fn pictures_in(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let mut pictures = Vec::new();
    for Input { path, .. } in entries(folder.as_ref())? {
        if !path.is_dir() {
            pictures.extend(is_picture(&path).then_some(path));
        } else if !path.is_symlink() {
            pictures.extend(pictures_in(path)?);
        }
    }
    Ok(pictures)
}
