//! The one error type.

use cubelens_backends as backends;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is one line that names the cause. An option that it mentions
/// stands in backticks, for [`spell_options`](crate::spell_options).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A backend or device cannot be used on this machine.
    #[error("the {backend} backend is unavailable: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// The backend that was asked for.
        backend: crate::Backend,
        /// The cause, and the remedy where there is one.
        reason: String,
    },
    /// An option has a value that makes no sense.
    #[error("invalid {name}: {problem}")]
    #[non_exhaustive]
    Option {
        /// The option's field, with hyphens for underscores.
        name: String,
        /// What is wrong with its value.
        problem: String,
    },
    /// [`Keywords`](crate::Keywords) have a name that is no option.
    #[error("there is no option {name}{}", nearest.as_ref().map_or(String::new(), |it| format!("; the nearest is `{it}`")))]
    #[non_exhaustive]
    UnknownOption {
        /// As it was given.
        name: String,
        /// The most similar option, with hyphens for underscores.
        nearest: Option<String>,
    },
    /// An array does not suit the operation: its shape, its values or its device.
    #[error("{0}")]
    Input(String),
    /// The job exceeds a limit of the library, the device or its memory budget.
    #[error("{0}")]
    Limit(String),
    /// The device, its driver or a kernel failed.
    #[error("the device failed: {0}")]
    Device(String),
    /// The caller asked for the work to stop.
    #[error("it was stopped before it was complete")]
    Stopped,
    /// A strict [`Job`](crate::Job) met a warning.
    #[error("{0}")]
    Warning(crate::Warning),
    /// A file could not be read or written.
    #[cfg(feature = "io")]
    #[error(transparent)]
    Io(#[from] cubelens_io::Error),
}

/// What kind of thing went wrong, whichever part of the library met it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, strum::Display,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A file, a dataset or a linked file is missing.
    NotFound,
    /// A file is damaged, incomplete or not what its name says.
    Malformed,
    /// The job needs more than the memory, the device or a stated limit allows.
    OutOfMemory,
    /// An option has a value that makes no sense.
    BadOption,
    /// An array or a file does not suit the operation.
    BadInput,
    /// An output would replace an input, a protected file, or the work of another run.
    Protected,
    /// The system refused to read or write a file.
    System,
    /// The backend or the device cannot be used on this machine.
    Unavailable,
    /// The device, its driver or a kernel failed.
    Device,
    /// The caller asked for the work to stop.
    Stopped,
    /// A strict job met a warning.
    Warning,
}

impl Error {
    /// Its kind, for a program to match. For a file, `source` gives the cause.
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Unavailable { .. } => ErrorKind::Unavailable,
            Self::Option { .. } | Self::UnknownOption { .. } => ErrorKind::BadOption,
            Self::Input(_) => ErrorKind::BadInput,
            Self::Limit(_) => ErrorKind::OutOfMemory,
            Self::Device(_) => ErrorKind::Device,
            Self::Stopped => ErrorKind::Stopped,
            Self::Warning(_) => ErrorKind::Warning,
            #[cfg(feature = "io")]
            Self::Io(error) => {
                use std::io::ErrorKind as Io;
                match error.kind() {
                    Io::NotFound => ErrorKind::NotFound,
                    Io::InvalidData => ErrorKind::Malformed,
                    Io::OutOfMemory => ErrorKind::OutOfMemory,
                    Io::InvalidInput => ErrorKind::BadInput,
                    Io::AlreadyExists | Io::ResourceBusy => ErrorKind::Protected,
                    _ => ErrorKind::System,
                }
            }
        }
    }

    pub(crate) fn option(name: &str, problem: impl Into<String>) -> Self {
        Self::Option { name: name.into(), problem: problem.into() }
    }

    /// Says which file an unsuitable array or a limit is about.
    #[cfg(all(feature = "io", not(target_family = "wasm")))]
    pub(crate) fn about(self, path: &std::path::Path) -> Self {
        let named = |message| format!("{}: {message}", path.display());
        match self {
            Self::Input(message) => Self::Input(named(message)),
            Self::Limit(message) => Self::Limit(named(message)),
            Self::Option { name, problem } => {
                Self::Option { name, problem: format!("{problem}, for {}", path.display()) }
            }
            other => other,
        }
    }

    /// Says which job a limit was met by.
    pub(crate) fn during(self, job: impl std::fmt::Display) -> Self {
        match self {
            Self::Limit(message) => Self::Limit(format!("{job} is too large: {message}")),
            other => other,
        }
    }
}

#[doc(hidden)]
impl From<backends::Error> for Error {
    fn from(error: backends::Error) -> Self {
        match error {
            backends::Error::Unavailable { backend, reason } => {
                Self::Unavailable { backend: crate::Backend::wrap(backend), reason }
            }
            backends::Error::Limit(message) => Self::Limit(message),
            backends::Error::Failed(message) => Self::Device(message),
        }
    }
}
