//! Errors that name their file.

use std::fmt;
use std::io::{self, ErrorKind};
use std::panic::AssertUnwindSafe;
use std::path::{Path, PathBuf};

/// The result of reading or writing.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A file that could not be read or written, and why.
///
/// Its message is complete. A name in backticks is an option that would help.
#[derive(Debug)]
pub struct Error {
    path: PathBuf,
    kind: ErrorKind,
    /// Nothing changes it, so a panic cannot leave it half changed.
    problem: AssertUnwindSafe<Problem>,
}

impl Error {
    /// An error about `path`, of the kind `Other`, for a [`Stack`](crate::Stack) or a
    /// [`SliceSink`](crate::SliceSink) of one's own.
    pub fn new(path: impl AsRef<Path>, problem: impl fmt::Display) -> Self {
        Self::of_kind(ErrorKind::Other, path, problem)
    }

    /// As [`new`](Self::new), of another kind.
    pub fn of_kind(kind: ErrorKind, path: impl AsRef<Path>, problem: impl fmt::Display) -> Self {
        let problem = AssertUnwindSafe(problem.to_string().into());
        Self { path: path.as_ref().into(), kind, problem }
    }

    /// The file in question.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The system's own kind where a call to it failed, and else one of these:
    ///
    /// | Kind | The file |
    /// |---|---|
    /// | `NotFound` | is missing, or lacks a dataset or a file that it links to |
    /// | `InvalidData` | is malformed, or lacks frames that it declares |
    /// | `InvalidInput` | cannot hold or give what was asked |
    /// | `OutOfMemory` | does not fit the memory, or a limit of the library |
    /// | `AlreadyExists` | would be lost if it were replaced |
    /// | `ResourceBusy` | is in use by another run |
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(crate) fn into_problem(self) -> Problem {
        self.problem.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Decoders pass on the standard library's words for it, often as plain text.
        let problem = ["failed to fill whole buffer", "unexpected end of file"]
            .iter()
            .fold(self.problem.to_string(), |text, words| text.replace(words, "it is cut short"));
        write!(f, "{}: {problem}", self.path.display())
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&**self.problem)
    }
}

/// A failure that does not know its file yet. Plain words stand for a malformed file.
pub(crate) type Problem = Box<dyn std::error::Error + Send + Sync>;

/// A problem of this kind.
pub(crate) fn problem(kind: ErrorKind, message: impl Into<String>) -> Problem {
    io::Error::new(kind, message.into()).into()
}

/// A request that a file cannot meet.
pub(crate) fn unsuitable(message: impl Into<String>) -> Problem {
    problem(ErrorKind::InvalidInput, message)
}

/// A problem, after words that say where it arose.
#[derive(Debug, thiserror::Error)]
#[error("{place}: {source}")]
struct Placed {
    place: String,
    source: Problem,
}

/// Puts words before a problem, and keeps its kind.
pub(crate) fn within(place: impl Into<String>, cause: impl Into<Problem>) -> Problem {
    Placed { place: place.into(), source: cause.into() }.into()
}

fn kind_of(problem: &(dyn std::error::Error + 'static)) -> ErrorKind {
    let mut causes = std::iter::successors(Some(problem), |cause| cause.source());
    let kind = causes.find_map(|cause| match cause.downcast_ref::<Error>() {
        Some(error) => Some(error.kind),
        None => cause.downcast_ref().map(io::Error::kind),
    });
    kind.filter(|&kind| kind != ErrorKind::UnexpectedEof).unwrap_or(ErrorKind::InvalidData)
}

/// Names the file of a failure.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T, E: Into<Problem>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|problem| {
            let problem: Problem = problem.into();
            Error {
                path: path.into(),
                kind: kind_of(&*problem),
                problem: AssertUnwindSafe(problem),
            }
        })
    }
}
