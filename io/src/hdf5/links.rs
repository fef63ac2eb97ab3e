//! Finds the other files that an HDF5 file names, where HDF5 itself would.

use std::path::{Path, PathBuf};

use rust_hdf5::LinkClass;

use super::dataset::open_file;
use crate::error::Problem;
use crate::output::folder_of;

/// HDF5 follows no more links in a row.
pub(super) const MAX_LINKS: usize = 16;

/// The folder that really holds a file, which may have been reached by a symbolic link.
fn origin(file: &Path) -> PathBuf {
    folder_of(&file.canonicalize().unwrap_or(file.into())).into()
}

/// The folder in one of HDF5's variables.
fn prefix(variable: &str, from: &Path) -> Option<PathBuf> {
    let value = std::env::var(variable).ok().filter(|value| !value.is_empty())?;
    Some(match value.strip_prefix("${ORIGIN}") {
        Some(rest) => origin(from).join(rest.trim_start_matches(['/', '\\'])),
        None => value.into(),
    })
}

/// The search of `H5F_prefix_open_file`, for a file that `from` names.
fn locate(from: &Path, name: &str, variable: &str, own_prefix: Option<PathBuf>) -> Option<PathBuf> {
    let named = Path::new(name);
    let short = if named.is_absolute() { Path::new(named.file_name()?) } else { named };
    let listed = std::env::var(variable).unwrap_or_default();
    let listed = listed.split(':').filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let folders =
        listed.chain(own_prefix).chain([folder_of(from).into(), PathBuf::new(), origin(from)]);
    let absolute = named.is_absolute().then(|| named.to_owned());
    absolute.into_iter().chain(folders.map(|folder| folder.join(short))).find(|path| path.is_file())
}

/// A source of a virtual dataset in `from`.
pub(super) fn locate_source(from: &Path, name: &str) -> Option<PathBuf> {
    const VARIABLE: &str = "HDF5_VDS_PREFIX";
    if name == "." {
        Some(from.into())
    } else {
        locate(from, name, VARIABLE, prefix(VARIABLE, from))
    }
}

/// A file of raw values for a dataset in `from`. HDF5 does not search for those.
pub(super) fn locate_raw(from: &Path, name: &str) -> PathBuf {
    prefix("HDF5_EXTFILE_PREFIX", from).unwrap_or_default().join(name)
}

/// Each file on the way to a dataset, from `path` to the one that holds it.
pub(super) fn follow(path: &Path, name: &str) -> Result<Vec<PathBuf>, Problem> {
    let mut files = vec![path.to_owned()];
    let mut name = name.to_owned();
    'links: for _ in 0..MAX_LINKS {
        let current = files.last().expect("it begins with one").clone();
        let parts: Vec<_> =
            name.split('/').filter(|part| !part.is_empty() && *part != ".").collect();
        let mut group = open_file(&current)?.root_group();
        for (index, part) in parts.iter().enumerate() {
            let above = parts[..index].join("/");
            let below = parts[index + 1..].join("/");
            name = match group.link_class(part)? {
                LinkClass::External { file, path: target } => {
                    let found = locate(&current, &file, "HDF5_EXT_PREFIX", None);
                    files.push(found.ok_or(format!("it is in {file}, which is missing"))?);
                    format!("{target}/{below}")
                }
                LinkClass::Soft { path: target } if target.starts_with('/') => {
                    format!("{target}/{below}")
                }
                LinkClass::Soft { path: target } => format!("{above}/{target}/{below}"),
                _ if below.is_empty() => break,
                _ => {
                    group = group.group(part)?;
                    continue;
                }
            };
            continue 'links;
        }
        return Ok(files);
    }
    Err("its links form a loop".into())
}
