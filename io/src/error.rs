//! Errors that name their file.

use std::fmt;
use std::path::{Path, PathBuf};

/// The result of reading or writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file that could not be read or written, and why.
#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", path.display())]
pub struct Error {
    path: PathBuf,
    pub(crate) problem: String,
}

impl Error {
    /// An error about `path`, for a [`Stack`](crate::Stack) or a [`SliceSink`](crate::SliceSink)
    /// of one's own.
    pub fn new(path: impl AsRef<Path>, problem: impl fmt::Display) -> Self {
        Self { path: path.as_ref().into(), problem: problem.to_string() }
    }

    /// The file in question.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// A failure that does not know its file yet.
pub(crate) type Problem = Box<dyn std::error::Error + Send + Sync>;

/// Names the file of a failure.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: fmt::Display> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|problem| Error::new(path, problem))
    }
}
