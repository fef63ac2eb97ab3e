//! Finds the files of a folder, in the order that people number them.

use std::path::{Path, PathBuf};

use crate::Result;
use crate::error::At;
use crate::format::Format;

/// All but the hidden entries, in natural order and whatever their case: `p2` comes before `P10`.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut named = Vec::new();
    for entry in std::fs::read_dir(folder).at(folder)? {
        let entry = entry.at(folder)?;
        named.push((entry.file_name().to_string_lossy().to_lowercase(), entry.path()));
    }
    named.retain(|(name, _)| !name.starts_with('.'));
    named.sort_by(|a, b| alphanumeric_sort::compare_str(&a.0, &b.0).then_with(|| a.1.cmp(&b.1)));
    Ok(named.into_iter().map(|(_, path)| path).collect())
}

/// The PNG, JPEG, TIFF and PNM files in a folder and in those below it, in natural order. Hidden
/// files and links to folders are left out.
pub fn pictures_in(folder: impl AsRef<Path>) -> Result<Vec<PathBuf>> {
    let mut pictures = Vec::new();
    for path in entries(folder.as_ref())? {
        if !path.is_dir() {
            let is_picture = matches!(
                Format::of(&path),
                Some(Format::Png | Format::Jpeg | Format::Tiff | Format::Pnm)
            );
            pictures.extend(is_picture.then_some(path));
        } else if !path.is_symlink() {
            pictures.extend(pictures_in(path)?);
        }
    }
    Ok(pictures)
}
