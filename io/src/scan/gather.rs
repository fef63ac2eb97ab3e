//! Tells what each of a browser's chosen files is for.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::names::words;
use super::{Role, read_angles};
use crate::blob;
use crate::folder::arrange;
use crate::format::Format;
use crate::input::Input;
use crate::{Error, Field, Result, Scan, ScanOptions};

/// A scan, and the files beside it that belong to it.
pub struct Gathered {
    /// The file or the folder that the scan was opened from.
    pub path: PathBuf,
    /// As that has it.
    pub scan: Scan,
    /// Files and folders of flats.
    pub flats: Vec<PathBuf>,
    /// Likewise.
    pub darks: Vec<PathBuf>,
    /// A list of angles.
    pub angles: Option<PathBuf>,
    /// Those that are none of these.
    pub unused: Vec<PathBuf>,
}

fn folder_of(file: &Input) -> &Path {
    file.path.parent().unwrap_or(Path::new(""))
}

fn is_frame(file: &Input) -> bool {
    matches!(Format::of(&file.path), Some(Format::Tiff | Format::Fits))
}

fn holds_frames(file: &Input) -> bool {
    is_frame(file)
        || matches!(Format::of(&file.path), Some(Format::Hdf5 | Format::Npy | Format::Mrc))
}

fn is_named_angles(file: &Input) -> bool {
    let is_angle = |word: &String| word.starts_with("angle") || word.starts_with("theta");
    matches!(Format::of(&file.path), None | Some(Format::Npy)) && words(file).iter().any(is_angle)
}

/// Takes the flats and the darks, by their names or by that of their folder. A mark that all have is a
/// part of the sample's name.
fn take_references(files: &mut Vec<Input>) -> [Vec<Input>; 2] {
    let tells = |name: fn(&Input) -> Input, role: Role| {
        let is_telling = files.iter().any(|file| !role.is_in_name(&name(file)));
        move |file: &Input| is_telling && role.is_in_name(&name(file))
    };
    let tests = [Role::Flat, Role::Dark]
        .map(|role| [tells(Input::clone, role), tells(|file| Input::new(folder_of(file)), role)]);
    let mut taken = [Vec::new(), Vec::new()];
    // A file's own name comes first, and `dark` before `flat`.
    for (by, role) in [(0, 1), (0, 0), (1, 1), (1, 0)] {
        taken[role].extend(files.extract_if(.., |file| tests[role][by](file)));
    }
    taken
}

/// What might be a scan, the likeliest first.
fn candidates(files: &[Input], others: &[Input]) -> Vec<PathBuf> {
    let is_nikon = |file: &&Input| Format::of(&file.path) == Some(Format::Nikon);
    if others.iter().any(|file| is_nikon(&file)) {
        return others.iter().filter(is_nikon).map(|file| file.path.clone()).collect();
    }
    let mut series = BTreeMap::<&Path, Vec<&Input>>::new();
    files
        .iter()
        .filter(|file| is_frame(file))
        .for_each(|file| series.entry(folder_of(file)).or_default().push(file));
    let series = series.into_iter().map(|(folder, frames)| match frames[..] {
        [only] => only.path.clone(),
        _ => folder.into(),
    });
    let lone = files.iter().filter(|file| !is_frame(file)).map(|file| file.path.clone());
    let mut paths = Vec::from_iter(lone.chain(series));
    paths.sort_by_key(|path| {
        !path.extension().is_some_and(|ending| ending.to_string_lossy().starts_with("nx"))
    });
    paths
}

fn files_of(path: &Path, scan: &Scan) -> BTreeSet<PathBuf> {
    let fields = scan.flat.iter().chain(&scan.dark).flat_map(Field::files);
    fields.chain(scan.projections.files()).chain(scan.files.clone()).chain([path.into()]).collect()
}

/// The one of them that opens, and is no part of another.
fn only_scan(paths: &[PathBuf], options: &ScanOptions) -> Result<(PathBuf, Scan)> {
    let mut failure = None;
    let mut found: Option<(PathBuf, Scan)> = None;
    for path in paths {
        if found.as_ref().is_some_and(|(first, scan)| files_of(first, scan).contains(path)) {
            continue;
        }
        match (Scan::open_with(path, options), &found) {
            (Ok(scan), Some((first, _))) if !files_of(path, &scan).contains(first) => {
                let problem = format!("it and {} are both scans; choose one", path.display());
                return Err(Error::of_kind(ErrorKind::InvalidInput, first, problem));
            }
            (Ok(scan), _) => found = Some((path.clone(), scan)),
            (Err(error), _) => failure = failure.or(Some(error)),
        }
    }
    found.ok_or_else(|| failure.expect("there is a path"))
}

/// A folder stands for its files, if these are all of them.
fn shortest(files: Vec<Input>) -> Vec<PathBuf> {
    let mut folders = BTreeMap::<&Path, Vec<&Input>>::new();
    files.iter().for_each(|file| folders.entry(folder_of(file)).or_default().push(file));
    let name = |(folder, own): (&Path, Vec<&Input>)| {
        let is_whole =
            own.iter().all(|file| is_frame(file)) && own.len() == blob::entries(folder).len();
        if is_whole {
            vec![folder.into()]
        } else {
            Vec::from_iter(own.iter().map(|file| file.path.clone()))
        }
    };
    folders.into_iter().flat_map(name).collect()
}

/// Finds the scan among some [mounted](crate::mount) files, and its flats, darks and angles.
pub fn gather(paths: &[PathBuf], options: &ScanOptions) -> Result<Gathered> {
    let all = arrange(paths.iter().map(|path| Input::new(blob::plain(path))).collect());
    let first =
        all.first().ok_or(Error::of_kind(ErrorKind::NotFound, "the scan", "it has no files"))?;
    let (mut stacks, others): (Vec<_>, Vec<_>) =
        all.iter().cloned().partition(|file| holds_frames(file) && !is_named_angles(file));
    let references = take_references(&mut stacks);
    let mut candidates = candidates(&stacks, &others);
    if candidates.is_empty() {
        candidates.push(first.path.clone());
    }
    let (path, scan) = only_scan(&candidates, options)?;

    let mut used = files_of(&path, &scan);
    let [flats, darks] = references.map(|mut files| {
        files.retain(|file| used.insert(file.path.clone()));
        shortest(files)
    });
    let fits = |file: &&Input| {
        let is_text = file.path.extension().is_some_and(|ending| {
            ["txt", "csv", "dat", "tlt"].iter().any(|text| ending.eq_ignore_ascii_case(text))
        });
        is_text
            && scan.degrees.is_none()
            && read_angles(&file.path)
                .is_ok_and(|angles| angles.len() == scan.projections.shape()[0])
    };
    let lists = others.iter().filter(|file| !used.contains(&file.path) && !options.skips_angles);
    let angles =
        lists.clone().find(|file| is_named_angles(file)).or_else(|| lists.clone().find(fits));
    let angles = angles.map(|file| file.path.clone());
    used.extend(angles.clone());
    let unused =
        all.iter().map(|file| file.path.clone()).filter(|path| !used.contains(path)).collect();
    Ok(Gathered { path, scan, flats, darks, angles, unused })
}
