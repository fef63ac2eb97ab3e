//! What can go wrong with a device.

use std::fmt;

use crate::Backend;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure of a device, or a request that it cannot meet.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The backend, or the chosen device of it, cannot be used on this machine.
    #[error("the {backend} backend is unavailable: {reason}")]
    Unavailable {
        /// The backend that was asked for.
        backend: Backend,
        /// The cause, and the remedy where there is one.
        reason: String,
    },
    /// A request exceeds a limit of the device or its memory budget.
    #[error("{0}")]
    Limit(String),
    /// The device, its driver or a kernel failed.
    #[error("the device failed: {0}")]
    Failed(String),
}

impl Error {
    pub(crate) fn unavailable(backend: Backend, reason: impl Into<String>) -> Self {
        let reason = reason.into();
        Self::Unavailable { backend, reason }
    }

    /// Drivers' reports can quote a whole shader, so only their beginning is kept, on one line.
    pub(crate) fn failed(report: impl fmt::Display) -> Self {
        let report = report.to_string();
        let line = report.split_whitespace().collect::<Vec<_>>().join(" ");
        Self::Failed(line.chars().take(600).collect())
    }

    /// The message, without the words that tell its kind.
    pub fn cause(&self) -> &str {
        match self {
            Self::Unavailable { reason, .. } => reason,
            Self::Limit(message) | Self::Failed(message) => message,
        }
    }
}

/// A size that displays in binary units.
#[derive(Clone, Copy, Debug)]
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
        let value = self.0 as f64 / (1u64 << (10 * power)) as f64;
        write!(f, "{} {unit}", (value * 10.0).round() / 10.0)
    }
}
