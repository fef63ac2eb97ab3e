//! Tells what each of a browser's chosen files is for.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::names::words;
use super::{Role, read_angles, scanners, span_of};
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
    /// The files that are none of these.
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
        || matches!(
            Format::of(&file.path),
            Some(Format::Hdf5 | Format::Npy | Format::Mrc | Format::Zeiss)
        )
}

fn is_text(file: &Input) -> bool {
    let ending = file.path.extension().unwrap_or_default();
    ["txt", "csv", "dat", "tlt", "rawtlt"].iter().any(|text| ending.eq_ignore_ascii_case(text))
}

fn is_named_angles(file: &Input) -> bool {
    let is_angle = |word: &String| matches!(&word[..], "angle" | "angles" | "theta" | "thetas");
    (is_text(file) || Format::of(&file.path) == Some(Format::Npy))
        && words(file).iter().any(is_angle)
}

/// A list of another name must go through a half or a full turn, which times or currents seldom do.
fn holds_turn(file: &Input, count: usize) -> bool {
    let is_turn = |angles: Vec<f64>| {
        let step = span_of(&angles) / (count.max(2) - 1) as f64;
        angles.len() == count
            && (angles.is_sorted() || angles.iter().rev().is_sorted())
            && [180.0, 360.0].iter().any(|turn| (span_of(&angles) - turn).abs() <= 1.5 * step)
    };
    is_text(file) && read_angles(&file.path).is_ok_and(is_turn)
}

/// The series of frames, or the lone file, with the most bytes.
fn largest(stacks: &[Input]) -> BTreeSet<PathBuf> {
    let mut groups = BTreeMap::<_, Vec<&Input>>::new();
    for file in stacks {
        let key =
            if is_frame(file) { (folder_of(file), words(file)) } else { (&*file.path, Vec::new()) };
        groups.entry(key).or_default().push(file);
    }
    let bytes = |group: &Vec<&Input>| group.iter().map(|file| file.len().unwrap_or(0)).sum::<u64>();
    groups
        .into_values()
        .max_by_key(bytes)
        .into_iter()
        .flatten()
        .map(|file| file.path.clone())
        .collect()
}

/// Takes the flats and the darks, by their names or by that of their folder. A mark that the largest
/// files have is a part of the sample's name.
fn take_references(files: &mut Vec<Input>, largest: &BTreeSet<PathBuf>) -> [Vec<Input>; 2] {
    let mut taken = [Vec::new(), Vec::new()];
    for name in [Input::clone, |file: &Input| Input::new(folder_of(file))] {
        for (role, own) in [Role::Flat, Role::Dark].into_iter().zip(&mut taken).rev() {
            if !largest.iter().any(|path| role.is_in_name(&name(&Input::new(path)))) {
                own.extend(files.extract_if(.., |file| role.is_in_name(&name(file))));
            }
        }
    }
    taken
}

/// What might be a scan, the likeliest first. A lone picture beside larger files is a by-product.
fn candidates(files: &[Input], others: &[Input], largest: &BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let described = Vec::from_iter(others.iter().filter(|file| scanners::is_of_scanner(file)));
    if let Some(depth) = described.iter().map(|file| file.path.iter().count()).min() {
        let name = |file: &&Input| match Format::of(&file.path) {
            Some(Format::Nikon | Format::Phoenix) => file.path.clone(),
            _ => folder_of(file).into(),
        };
        let topmost = described.iter().filter(|file| file.path.iter().count() == depth);
        return Vec::from_iter(BTreeSet::from_iter(topmost.map(name)));
    }
    let mut series = BTreeMap::<&Path, Vec<&Input>>::new();
    files
        .iter()
        .filter(|file| is_frame(file))
        .for_each(|file| series.entry(folder_of(file)).or_default().push(file));
    series.retain(|_, frames| frames.len() > 1);
    let is_lone_scan = |file: &&Input| {
        let is_in_series = is_frame(file) && series.contains_key(folder_of(file));
        Format::of(&file.path) == Some(Format::Hdf5)
            || largest.contains(&file.path) && !is_in_series
    };
    let lone = files.iter().filter(is_lone_scan).map(|file| file.path.clone());
    let mut paths = Vec::from_iter(lone.chain(series.keys().map(PathBuf::from)));
    paths.sort_by_key(|path| {
        !path
            .extension()
            .is_some_and(|ending| ending.to_string_lossy().to_lowercase().starts_with("nx"))
    });
    paths
}

fn files_of(path: &Path, scan: &Scan) -> BTreeSet<PathBuf> {
    let fields = scan.flat.iter().chain(&scan.dark).flat_map(Field::files);
    fields.chain(scan.projections.files()).chain(scan.files.clone()).chain([path.into()]).collect()
}

/// The one of them that opens, and is no part of another. It must not stand in for one that has failed.
fn only_scan(
    paths: &[PathBuf],
    largest: &BTreeSet<PathBuf>,
    options: &ScanOptions,
) -> Result<(PathBuf, Scan)> {
    let mut failures = Vec::new();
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
            (Err(error), _) => failures.push((path, error)),
        }
    }
    if let Some((found, scan)) = &found {
        let own = files_of(found, scan);
        let is_largest =
            |path: &Path| largest.iter().any(|file| file == path || file.parent() == Some(path));
        failures.retain(|(path, _)| !own.contains(*path) && (scan.is_sinogram || is_largest(path)));
    }
    failures
        .into_iter()
        .next()
        .map_or_else(|| Ok(found.expect("a path opens or fails")), |(_, error)| Err(error))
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
    let largest = largest(&stacks);
    let references = take_references(&mut stacks, &largest);
    let mut candidates = candidates(&stacks, &others, &largest);
    if candidates.is_empty() {
        candidates.push(first.path.clone());
    }
    let (path, scan) = only_scan(&candidates, &largest, options)?;

    let mut used = files_of(&path, &scan);
    let [flats, darks] = references.map(|mut files| {
        files.retain(|file| used.insert(file.path.clone()));
        shortest(files)
    });
    let lists = others.iter().filter(|_| scan.degrees.is_none() && !options.skips_angles);
    let named = lists.clone().find(|file| is_named_angles(file));
    let angles =
        named.or_else(|| lists.clone().find(|file| holds_turn(file, scan.projections.shape()[0])));
    let angles = angles.map(|file| file.path.clone());
    used.extend(angles.clone());
    let unused =
        all.iter().map(|file| file.path.clone()).filter(|path| !used.contains(path)).collect();
    Ok(Gathered { path, scan, flats, darks, angles, unused })
}
