//! Decides whether an output may replace what is in its place.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use crate::output::folder_of;
use crate::{Error, Field, Result, Scan, ownership};

/// What is the same for all the names of a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Identity(#[cfg(unix)] (u64, u64), #[cfg(not(unix))] PathBuf);

impl Identity {
    #[cfg(unix)]
    fn of(path: &Path) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        fs::metadata(path).ok().map(|file| Self((file.dev(), file.ino())))
    }

    #[cfg(not(unix))]
    fn of(path: &Path) -> Option<Self> {
        path.canonicalize().ok().map(Self)
    }
}

/// Where a path will lead once its missing folders are made.
fn resolve(path: &Path) -> PathBuf {
    if let Ok(existing) = path.canonicalize() {
        return existing;
    }
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path).unwrap_or(path.into()).components() {
        match component {
            Component::ParentDir => _ = resolved.pop(),
            name => resolved.push(name),
        }
        resolved = resolved.canonicalize().unwrap_or(resolved);
    }
    resolved
}

/// Keeps a job from replacing a file that it reads, or one that may be irreplaceable.
///
/// Tell it of every input, and then check each output before any is written.
#[derive(Clone, Debug, Default)]
pub struct Guard {
    overwrites: bool,
    inputs: HashMap<Identity, PathBuf>,
    replaceable: HashSet<Identity>,
    frame_folders: HashSet<Identity>,
    outputs: HashSet<PathBuf>,
}

impl Guard {
    /// With `overwrite`, read-only files and other programs' HDF5, TIFF, MRC and SQLite files may be
    /// replaced. Inputs never may.
    pub fn new(overwrite: bool) -> Self {
        Self { overwrites: overwrite, ..Self::default() }
    }

    /// Protects these files, under any of their names.
    pub fn reads(mut self, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        let identify = |path: &Path| Some((Identity::of(path)?, path.to_owned()));
        self.inputs.extend(inputs.into_iter().filter_map(|path| identify(path.as_ref())));
        self
    }

    /// Protects all the files of a scan, and the folders whose files are its frames.
    pub fn reads_scan(mut self, scan: &Scan) -> Self {
        let fields = scan.flat.iter().chain(&scan.dark).filter_map(|field| match field {
            Field::Frames(stack) => Some(stack),
            Field::Constant(_) => None,
        });
        for stack in fields.chain([&scan.projections]) {
            let files = stack.files();
            if stack.path().is_dir() {
                // The folder may hold only links to the frames.
                let links = files.iter().filter(|file| file.is_symlink());
                let targets = links.map(|link| folder_of(&resolve(link)).to_owned());
                let folders = targets.chain([stack.path().into()]);
                self.frame_folders.extend(folders.filter_map(|folder| Identity::of(&folder)));
            }
            self = self.reads(files);
        }
        let folders = scan.files.iter().filter(|path| path.is_dir());
        self.frame_folders.extend(folders.filter_map(|folder| Identity::of(folder)));
        self.reads(scan.files.iter().filter(|path| !path.is_dir()))
    }

    /// Protects all the files of a volume, and its folder if it is one.
    pub fn reads_volume(self, volume: &crate::Volume) -> Self {
        let scans = volume.levels().iter().cloned().map(Scan::new);
        scans.fold(self, |guard, scan| guard.reads_scan(&scan))
    }

    /// Lets outputs that are checked from now on replace this input, whoever wrote it.
    pub fn may_replace(&mut self, input: impl AsRef<Path>) {
        if let Some(identity) = Identity::of(input.as_ref()) {
            self.inputs.remove(&identity);
            self.replaceable.insert(identity);
        }
    }

    /// Checks that files may be added to a folder, which need not exist.
    pub fn check_folder(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        if Identity::of(&resolve(folder)).is_some_and(|folder| self.frame_folders.contains(&folder))
        {
            return refuse(folder, "its files are read as frames; write to another folder");
        }
        Ok(())
    }

    /// Checks that all in a folder may be removed: no input lies in it, however deep.
    pub fn check_tree(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        self.check_folder(folder)?;
        let Ok(place) = folder.canonicalize() else { return Ok(()) };
        let is_within = |input: &&PathBuf| {
            [input, folder_of(input)].iter().any(|path| resolve(path).starts_with(&place))
        };
        match self.inputs.values().find(is_within) {
            Some(input) => {
                refuse(folder, format!("it holds the input {}; write elsewhere", input.display()))
            }
            None => Ok(()),
        }
    }

    /// Checks that a file may be written, and is no earlier output of this job.
    pub fn check(&mut self, output: impl AsRef<Path>) -> Result<()> {
        let output = output.as_ref();
        let place = resolve(output);
        let identity = Identity::of(&place);
        if let Some(input) = identity.as_ref().and_then(|file| self.inputs.get(file)) {
            let alias =
                if input == output { String::new() } else { format!(" {}", input.display()) };
            return refuse(output, format!("it is the input{alias}, and would be written over"));
        }
        if !self.frame_folders.is_empty() {
            self.check_folder(folder_of(output))?;
        }
        if !self.outputs.insert(place.clone()) {
            return Err(Error::of_kind(
                ErrorKind::InvalidInput,
                output,
                "two outputs have this name",
            ));
        }
        let is_denied = || {
            let opened = File::options().write(true).open(&place);
            opened.is_err_and(|error| error.kind() == ErrorKind::PermissionDenied)
        };
        match fs::metadata(&place) {
            Err(_) => Ok(()),
            Ok(file) if file.is_dir() => refuse(output, "it is a folder"),
            Ok(file) if !file.is_file() => refuse(output, "it is a device or a pipe, not a file"),
            Ok(_) if self.overwrites => Ok(()),
            Ok(file) if file.permissions().readonly() || is_denied() => {
                refuse(output, "it is read-only; give `overwrite` to replace it")
            }
            Ok(_) if identity.is_some_and(|file| self.replaceable.contains(&file)) => Ok(()),
            Ok(_) => ownership::foreign(&place).map_or(Ok(()), |what| {
                refuse(output, format!("it is {what}; give `overwrite` to replace it"))
            }),
        }
    }
}

fn refuse(path: &Path, reason: impl std::fmt::Display) -> Result<()> {
    Err(Error::of_kind(ErrorKind::AlreadyExists, path, reason))
}
