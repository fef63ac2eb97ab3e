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
    #[cfg(target_family = "wasm")]
    handle: Handle,
}

#[cfg(not(target_family = "wasm"))]
impl Input {
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into() }
    }

    pub fn open(&self) -> io::Result<Handle> {
        Handle::open(&self.path)
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(std::fs::metadata(&self.path)?.len())
    }
}

#[cfg(target_family = "wasm")]
impl Input {
    pub fn new(file: &web_sys::File) -> Self {
        Self { path: Path::new(&file.name()).into(), handle: Handle::new(file) }
    }

    pub fn open(&self) -> io::Result<Handle> {
        Ok(self.handle.clone())
    }

    pub fn len(&self) -> io::Result<u64> {
        Ok(self.handle.len)
    }
}
