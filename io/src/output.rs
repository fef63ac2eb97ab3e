//! Output files that appear whole or not at all, and are on the disk once they have.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::error::{At, Problem};
use crate::{Error, Result};

const SUFFIX: &str = ".partial";
/// How often a file is written again after other runs have tidied it away.
const RETRIES: usize = 8;
const APPLES_ENOTSUP: i32 = 45;

/// This process's hidden files. Each is made, renamed and removed under this lock.
static HIDDEN: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn hidden_files() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    HIDDEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Removes all unfinished files of a process that is about to end. From then on, a thread that
/// would begin or finish one waits for that end.
pub fn abandon_outputs() {
    // The caller may be the allocator, on a thread that has the lock.
    for _ in 0..1000 {
        if let Ok(paths) = HIDDEN.try_lock() {
            paths.iter().for_each(|path| drop(fs::remove_file(path)));
            return std::mem::forget(paths);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// The destination of a [`Pending`] file, if this is the path of one.
pub(crate) fn unfinished(path: &Path) -> Option<PathBuf> {
    let name = path.file_name()?.to_str()?.strip_prefix('.')?.strip_suffix(SUFFIX)?;
    Some(path.with_file_name(name.rsplit_once('.')?.0))
}

/// The folder that holds a file.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Some file systems cannot sync, and then nothing more can be done.
fn sync(file: &File) -> io::Result<()> {
    // On macOS, `sync_all` asks for F_FULLFSYNC, which an SMB share refuses with ENOTSUP. The
    // standard library gives that number no kind there. A plain sync still reaches the server.
    #[cfg(target_vendor = "apple")]
    let outcome = file.sync_all().or_else(|error| match error.raw_os_error() {
        Some(APPLES_ENOTSUP) => rustix::fs::fsync(file).map_err(io::Error::from),
        _ => Err(error),
    });
    #[cfg(not(target_vendor = "apple"))]
    let outcome = file.sync_all();
    let cannot_sync = |error: &io::Error| {
        matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported)
            || cfg!(target_vendor = "apple") && error.raw_os_error() == Some(APPLES_ENOTSUP)
    };
    outcome.or_else(|error| if cannot_sync(&error) { Ok(()) } else { Err(error) })
}

/// Puts the names in a folder on the disk, where a folder can be opened.
pub(crate) fn sync_folder(folder: &Path) -> Result<()> {
    File::open(folder).map_or(Ok(()), |handle| sync(&handle)).at(folder)
}

/// Makes a folder and those above it, so that they survive a power cut.
pub fn create_folder(folder: &Path) -> Result<()> {
    let is_missing = |path: &&Path| !path.as_os_str().is_empty() && !path.exists();
    let missing: Vec<_> = folder.ancestors().take_while(is_missing).collect();
    fs::create_dir_all(folder).at(folder)?;
    missing.into_iter().try_for_each(|made| sync_folder(folder_of(made)))
}

/// Removes a file, if it is there.
pub(crate) fn remove_file(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome.at(path),
    }
}

/// Removes what killed processes left unfinished in a folder, if that is there, for the destinations that
/// `is_chosen` accepts. A run that is still writing one of them with [`write_shared`] writes it again.
pub(crate) fn tidy(folder: &Path, is_chosen: impl Fn(&Path) -> bool) -> Result<()> {
    let entries = match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        entries => entries.at(folder)?,
    };
    let paths = entries.flatten().map(|entry| entry.path());
    paths
        .filter(|path| unfinished(path).is_some_and(|destination| is_chosen(&destination)))
        .try_for_each(|path| remove_file(&path))
}

/// Writes a whole file in a folder that other runs may [`tidy`]. Its name is not safe before
/// [`sync_folder`].
pub(crate) fn write_shared(
    path: &Path,
    fill: impl Fn(&mut BufWriter<File>) -> Result<(), Problem>,
) -> Result<()> {
    let attempt = || Pending::filled(path, &fill)?.rename();
    // NFS has a kind of its own for a file that another machine has removed.
    let is_gone = |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle);
    (0..RETRIES).fold(attempt(), |outcome, _| match outcome {
        Err(error) if is_gone(error.kind()) => attempt(),
        outcome => outcome,
    })
}

/// A file of a random name, which goes when this is dropped or the outputs are abandoned.
#[derive(Debug)]
pub(crate) struct Hidden {
    pub path: PathBuf,
    pub file: File,
}

impl Hidden {
    /// Makes `.NAME.RANDOM` and `suffix` beside `named`.
    pub fn create(named: &Path, suffix: &str) -> io::Result<Self> {
        let mut prefix = OsString::from(".");
        prefix.push(named.file_name().unwrap_or_default());
        prefix.push(".");
        // Made here to have a plain file's permissions, instead of a temporary file's private ones.
        let create =
            |path: &Path| File::options().read(true).write(true).create_new(true).open(path);
        let mut paths = hidden_files();
        let made = tempfile::Builder::new()
            .prefix(&prefix)
            .suffix(suffix)
            .make_in(folder_of(named), create);
        let (file, path) = made?.keep()?;
        paths.insert(path.clone());
        Ok(Self { path, file })
    }
}

impl Drop for Hidden {
    fn drop(&mut self) {
        let mut paths = hidden_files();
        if paths.remove(&self.path) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A hidden file beside its destination. Unless it is committed, dropping it removes it.
pub(crate) struct Pending {
    pub destination: PathBuf,
    hidden: Hidden,
}

impl Pending {
    pub fn create(destination: &Path) -> Result<(Self, File)> {
        if destination.is_dir() {
            return Err(Error::of_kind(ErrorKind::IsADirectory, destination, "it is a folder"));
        }
        let folder = folder_of(destination);
        if !folder.is_dir() {
            let problem = format!("there is no folder {}", folder.display());
            return Err(Error::of_kind(ErrorKind::NotFound, destination, problem));
        }
        let hidden = Hidden::create(destination, SUFFIX).at(destination)?;
        let file = hidden.file.try_clone().at(destination)?;
        Ok((Self { destination: destination.into(), hidden }, file))
    }

    /// Has a library open the file by its path. That could otherwise make it anew just after the
    /// outputs were abandoned.
    pub fn open_by_path<T>(&self, open: impl FnOnce(&Path) -> T) -> T {
        let _alone = hidden_files();
        open(&self.hidden.path)
    }

    /// Puts the file on the disk, and then gives it its name, in place of any older one. The name
    /// itself is not safe before [`sync_folder`].
    pub fn rename(&self) -> Result<()> {
        sync(&self.hidden.file).at(&self.destination)?;
        let mut paths = hidden_files();
        fs::rename(&self.hidden.path, &self.destination).at(&self.destination)?;
        paths.remove(&self.hidden.path);
        Ok(())
    }

    /// [`rename`](Self::rename) and [`sync_folder`].
    pub fn commit(self) -> Result<()> {
        self.rename()?;
        sync_folder(folder_of(&self.destination))
    }

    /// Has `fill` write a whole file.
    pub fn filled(
        path: &Path,
        fill: impl FnOnce(&mut BufWriter<File>) -> Result<(), Problem>,
    ) -> Result<Self> {
        let (pending, file) = Self::create(path)?;
        let mut file = BufWriter::new(file);
        fill(&mut file).at(path)?;
        file.into_inner().map_err(io::IntoInnerError::into_error).at(path)?;
        Ok(pending)
    }
}

/// Writes a file of text, whole or not at all.
pub fn write_text(path: &Path, text: &str) -> Result<()> {
    Pending::filled(path, |file| Ok(io::Write::write_all(file, text.as_bytes())?))?.commit()
}
