//! The one error type.

use cubelens_backends as backends;

/// The result of any call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. Each message is one line that names the cause.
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
        /// The option. Where the command has a flag for it, this is that without its dashes.
        name: &'static str,
        /// What is wrong with its value.
        problem: String,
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
    /// A file could not be read or written.
    #[cfg(feature = "io")]
    #[error(transparent)]
    Io(#[from] cubelens_io::Error),
}

impl Error {
    pub(crate) fn option(name: &'static str, problem: impl Into<String>) -> Self {
        Self::Option { name, problem: problem.into() }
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
