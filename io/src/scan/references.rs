//! Opens flats or darks that are kept apart from their scan.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::arrays::Flat;
use super::series;
use super::{Role, open_file};
use crate::error::At;
use crate::folder::entries;
use crate::format::Format;
use crate::input::{Input, is_folder, resolved};
use crate::{Error, Result, Scan, Stack, hdf5};

/// The file and the dataset of `FILE.h5:/dataset`.
fn split_dataset(path: &Path) -> Option<(PathBuf, &str)> {
    let text = path.to_str()?;
    let mut splits =
        text.match_indices(':').map(|(at, _)| (PathBuf::from(&text[..at]), &text[at + 1..]));
    splits.find(|(file, _)| Format::of(file) == Some(Format::Hdf5))
}

/// The files that a pattern with `*`, `?` or `[` matches, if it is one.
#[cfg(not(target_family = "wasm"))]
pub(super) fn matches(pattern: &Path) -> Result<Option<Vec<Input>>> {
    let Some(text) = pattern.to_str() else { return Ok(None) };
    // A folder that exists stands for itself, even with brackets in its name.
    let folder = pattern.ancestors().find(|folder| folder.is_dir()).and_then(Path::to_str);
    let (folder, rest) = text.split_at(folder.map_or(0, str::len));
    if !rest.contains(['*', '?', '[']) {
        return Ok(None);
    }
    let paths = glob::glob(&(glob::Pattern::escape(folder) + rest))
        .map_err(|error| Error::of_kind(ErrorKind::InvalidInput, pattern, error.msg))?;
    let files = crate::folder::arrange(
        paths.flatten().filter(|path| path.is_file()).map(Input::new).collect(),
    );
    if files.is_empty() {
        return Err(Error::of_kind(ErrorKind::NotFound, pattern, "no file matches it"));
    }
    Ok(Some(files))
}

/// The files among these that have the role. Where no name tells of any role, all have it.
fn of_role(
    source: &Path,
    mut files: Vec<Input>,
    role: Role,
    is_own_folder: bool,
) -> Result<Vec<Input>> {
    let darks = Role::Dark.take(&mut files);
    let flats = Role::Flat.take(&mut files);
    let is_sorted = is_own_folder || !(darks.is_empty() && flats.is_empty());
    let marked = if role == Role::Flat { flats } else { darks };
    if !marked.is_empty() {
        return Ok(marked);
    }
    // So many that their mark was taken for the sample's name.
    if !is_own_folder && files.iter().any(|file| role.is_in_name(file)) {
        files.retain(|file| role.is_in_name(file));
    } else if is_sorted {
        return Err(Error::of_kind(
            ErrorKind::NotFound,
            source,
            format!(
                "none of its files is named as a {role}; give a quoted pattern that matches only those"
            ),
        ));
    }
    Ok(files)
}

impl Scan {
    /// Opens the flats or the darks in a `.npy`, TIFF, FITS, MRC or HDF5 file, `FILE.h5:/dataset`, a folder, or
    /// the files that a pattern such as `flat_*.tif` matches. From a folder or a scan that holds
    /// other frames too, only those of the role are taken.
    pub fn open_reference(&self, source: impl AsRef<Path>, role: Role) -> Result<Arc<dyn Stack>> {
        let source = source.as_ref();
        let kind = is_folder(source);
        if matches!(kind, Ok(true)) {
            let is_own = resolved(source) == resolved(self.projections.path());
            let files = of_role(source, series::among(source, entries(source)?)?, role, is_own)?;
            return series::open_frames(source, files);
        }
        if let (Err(_), Some((file, dataset))) = (&kind, split_dataset(source)) {
            return hdf5::open_reference(&Input::new(file), Some(dataset), role, self.is_sinogram);
        }
        #[cfg(not(target_family = "wasm"))]
        if kind.is_err()
            && let Some(files) = matches(source)?
        {
            let files = of_role(source, files, role, false)?;
            return super::concatenate(
                files.iter().map(|file| self.reference_in(file, role)).collect::<Result<_>>()?,
            );
        }
        kind.at(source)?;
        self.reference_in(&Input::new(source), role)
    }

    fn reference_in(&self, file: &Input, role: Role) -> Result<Arc<dyn Stack>> {
        match Format::of(&file.path) {
            Some(Format::Hdf5) => hdf5::open_reference(file, None, role, self.is_sinogram),
            _ => {
                Ok(open_file(file, if self.is_sinogram { Flat::Sinogram } else { Flat::Frame })?.0)
            }
        }
    }
}
