//! Makes sure that all of a dataset's values are there. The library reads a virtual dataset's
//! missing source as zeros, as HDF5 itself does.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rust_hdf5::{H5File, LinkClass};

use super::dataset::{find, open_file};
use crate::error::Problem;

/// HDF5 follows no more links in a row.
const MAX_LINKS: usize = 16;

/// Checks the sources of a virtual dataset, and theirs in turn.
pub(super) fn check_sources(path: &Path, file: &H5File, name: &str) -> Result<(), Problem> {
    check(path, file, name, &mut HashSet::new(), MAX_LINKS)
}

fn check(
    path: &Path,
    file: &H5File,
    name: &str,
    seen: &mut HashSet<(PathBuf, String)>,
    depth: usize,
) -> Result<(), Problem> {
    let missing =
        || format!("some of its values are in {name} of {}, which is missing", path.display());
    let mappings = find(file, name)?.ok_or_else(missing)?.virtual_mappings()?;
    if mappings.is_empty() {
        return Ok(());
    }
    let (holder, depth) = (
        holder(path, name, MAX_LINKS)?,
        depth.checked_sub(1).ok_or("its virtual datasets form a loop")?,
    );
    for mapping in mappings {
        let (source, name) = (mapping.source_file_name, mapping.source_dset_name);
        // A numbered series ends at its first missing member, and so has no hole.
        if source.contains("%b") || name.contains("%b") {
            continue;
        }
        let source = if source == "." {
            holder.clone()
        } else {
            locate(&holder, &source.replace("%%", "%"))?
        };
        if seen.insert((source.clone(), name.clone())) {
            check(&source, &open_file(&source)?, &name, seen, depth)?;
        }
    }
    Ok(())
}

/// Where HDF5 finds a file that `from` names.
fn locate(from: &Path, name: &str) -> Result<PathBuf, Problem> {
    let (folder, named) = (from.parent().unwrap_or(Path::new("")), Path::new(name));
    let short =
        if named.is_absolute() { Path::new(named.file_name().unwrap_or_default()) } else { named };
    let mut places = [folder.join(named), folder.join(short), short.into()].into_iter();
    Ok(places
        .find(|it| it.is_file())
        .ok_or(format!("some of its values are in {name}, which is missing"))?)
}

/// The file that holds a dataset, after all links on the way to it.
fn holder(path: &Path, name: &str, links: usize) -> Result<PathBuf, Problem> {
    let links = links.checked_sub(1).ok_or("its links form a loop")?;
    let parts: Vec<_> = name.split('/').filter(|it| !it.is_empty() && *it != ".").collect();
    let file = open_file(path)?;
    let mut group = file.root_group();
    for (index, part) in parts.iter().enumerate() {
        let (above, below) = (parts[..index].join("/"), parts[index + 1..].join("/"));
        match group.link_class(part)? {
            LinkClass::External { file, path: target } => {
                return holder(&locate(path, &file)?, &format!("{target}/{below}"), links);
            }
            LinkClass::Soft { path: target } => {
                let above = if target.starts_with('/') { "" } else { &above };
                return holder(path, &format!("{above}/{target}/{below}"), links);
            }
            _ if below.is_empty() => {}
            _ => group = group.group(part)?,
        }
    }
    Ok(path.into())
}
