//! A file to read: on disk, or in a browser one that the visitor has given.

use std::io;
use std::path::{Path, PathBuf};

#[cfg(target_family = "wasm")]
pub(crate) use crate::blob::Handle;
#[cfg(not(target_family = "wasm"))]
pub(crate) type Handle = std::fs::File;

/// Fills `bytes` from a file that was long enough when it was opened.
pub(crate) fn read_whole(file: &mut impl io::Read, bytes: &mut [u8]) -> io::Result<()> {
    file.read_exact(bytes).map_err(|error| match error.kind() {
        io::ErrorKind::UnexpectedEof => io::Error::new(error.kind(), CUT_MEANWHILE),
        _ => error,
    })
}

pub(crate) const CUT_MEANWHILE: &str = "it was cut short while it was being read";

#[derive(Clone)]
pub(crate) struct Input {
    /// Its extension tells the format, and messages name it.
    pub path: PathBuf,
    /// It is opened by this [`absolute`] path.
    pub place: PathBuf,
    #[cfg(target_family = "wasm")]
    handle: Option<Handle>,
}

/// It fails if there is nothing at the path.
#[cfg(not(target_family = "wasm"))]
pub(crate) fn is_folder(path: &Path) -> io::Result<bool> {
    Ok(std::fs::metadata(path)?.is_dir())
}

#[cfg(target_family = "wasm")]
pub(crate) fn is_folder(path: &Path) -> io::Result<bool> {
    let is_folder = crate::blob::find(path).is_none();
    if is_folder && crate::blob::below(path).is_empty() { Err(not_chosen()) } else { Ok(is_folder) }
}

#[cfg(target_family = "wasm")]
fn not_chosen() -> io::Error {
    io::Error::new(io::ErrorKind::NotFound, "it is not among the chosen files")
}

/// A path that leads to the same file after the working directory changes. A browser has no such
/// directory.
pub(crate) fn absolute(path: &Path) -> PathBuf {
    if cfg!(target_family = "wasm") {
        return path.into();
    }
    std::path::absolute(path).unwrap_or(path.into())
}

/// The one name of all that lead to a file or a folder.
pub(crate) fn resolved(path: &Path) -> PathBuf {
    #[cfg(target_family = "wasm")]
    return crate::blob::plain(path);
    #[cfg(not(target_family = "wasm"))]
    path.canonicalize().unwrap_or(path.into())
}

#[cfg(not(target_family = "wasm"))]
impl Input {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), place: absolute(path.as_ref()) }
    }

    pub fn open(&self) -> io::Result<Handle> {
        Handle::open(&self.place)
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(std::fs::metadata(&self.place)?.len())
    }

    /// All its text, by its byte order mark or else in the encoding of this label.
    pub fn text(&self, label: &str) -> io::Result<String> {
        let encoding =
            encoding_rs::Encoding::for_label(label.as_bytes()).expect("the label is ours");
        Ok(encoding.decode(&std::fs::read(&self.place)?).0.into())
    }
}

#[cfg(target_family = "wasm")]
impl Input {
    /// One of those that are [mounted](crate::mount).
    pub fn new(path: impl AsRef<Path>) -> Self {
        let path = path.as_ref();
        Self { path: path.into(), place: path.into(), handle: crate::blob::find(path) }
    }

    pub fn of_file(file: &web_sys::File) -> Self {
        Self { handle: Some(Handle::new(file)), ..Self::new(file.name()) }
    }

    pub fn open(&self) -> io::Result<Handle> {
        self.handle.clone().ok_or_else(not_chosen)
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(self.open()?.len)
    }

    /// The browser's own decoder spares the module the tables of every encoding.
    pub fn text(&self, label: &str) -> io::Result<String> {
        self.open()?.text(label)
    }
}
