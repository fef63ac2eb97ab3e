//! What every call goes through: it releases the GIL, and ends in a value or a Python exception.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{LazyLock, OnceLock};

use cubelens::{ErrorKind, PlanCache, Warning, spell_options};
use pyo3::prelude::*;

const KEPT_PLANS: usize = 16;

pub static PLANS: LazyLock<PlanCache> = LazyLock::new(|| PlanCache::new(KEPT_PLANS));
/// The process whose threads and drivers the library has started.
static OWNER: OnceLock<u32> = OnceLock::new();

/// Why a call has failed, before there is an interpreter to tell.
#[derive(Debug)]
pub enum Failure {
    Of(ErrorKind, String),
    /// A keyword that does not exist, and the nearest one that does.
    Keyword(String, Option<String>),
}

pub type Outcome<T> = Result<T, Failure>;

/// The kind and the message of each warning.
pub type Warnings = Vec<(String, String)>;

pub fn bad_input<T>(message: impl Into<String>) -> Outcome<T> {
    Err(Failure::Of(ErrorKind::BadInput, message.into()))
}

pub fn bad_option<T>(keyword: &str, problem: impl std::fmt::Display) -> Outcome<T> {
    Err(Failure::Of(ErrorKind::BadOption, format!("{keyword}: {problem}")))
}

/// A message of the library, with its options as keywords.
fn with_keywords(message: &str) -> String {
    let is_name =
        |name: &str| name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    spell_options(message, |name| is_name(name).then(|| format!("`{}`", name.replace('-', "_"))))
}

pub fn spelled(warnings: impl IntoIterator<Item = Warning>) -> Warnings {
    warnings
        .into_iter()
        .map(|warning| (warning.kind.to_string(), with_keywords(&warning.message)))
        .collect()
}

impl From<cubelens::Error> for Failure {
    fn from(error: cubelens::Error) -> Self {
        let message = match &error {
            cubelens::Error::UnknownOption { name, nearest, .. } => {
                return Self::Keyword(
                    name.clone(),
                    nearest.as_ref().map(|it| it.replace('-', "_")),
                );
            }
            cubelens::Error::Option { name, problem, .. } => {
                format!("{}: {problem}", name.replace('-', "_"))
            }
            cubelens::Error::Warning(warning) => {
                format!("{warning} ({}, with `strict`)", warning.kind)
            }
            other => other.to_string(),
        };
        Self::Of(error.kind(), with_keywords(&message))
    }
}

impl From<cubelens::io::Error> for Failure {
    fn from(error: cubelens::io::Error) -> Self {
        cubelens::Error::from(error).into()
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        Python::attach(|py| {
            let made = py.import("cubelens._errors").and_then(|errors| match failure {
                Failure::Of(kind, message) => {
                    errors.call_method1("error_of", (kind.to_string(), message))
                }
                Failure::Keyword(name, nearest) => {
                    errors.call_method1("unknown_keyword", (name, nearest))
                }
            });
            made.map_or_else(|error| error, PyErr::from_value)
        })
    }
}

/// Whether this process is a fork of one that has used the library, and so lacks its threads.
pub fn is_forked() -> bool {
    *OWNER.get_or_init(std::process::id) != std::process::id()
}

/// Does work that must neither run in a fork nor unwind into the interpreter.
pub fn guarded<T>(work: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
    if is_forked() {
        let message = "this process was forked after cubelens had been used, and has neither its threads nor its devices; start workers with multiprocessing's \"spawn\" or \"forkserver\"";
        return Err(Failure::Of(ErrorKind::Unavailable, message.into()));
    }
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        Err(Failure::Of(
            ErrorKind::Device,
            format!("a fault in cubelens: {}", text.unwrap_or("a panic")),
        ))
    })
}

/// As [`guarded`], for work that can be done again: if memory runs out, it is, without the kept plans.
pub fn retried<T>(work: impl Fn() -> Outcome<T>) -> Outcome<T> {
    guarded(|| match work() {
        Err(Failure::Of(ErrorKind::OutOfMemory, _)) if PLANS.clear() => work(),
        outcome => outcome,
    })
}

/// [`retried`], while other Python threads run.
pub fn call<T: Send>(py: Python, work: impl Fn() -> Outcome<T> + Send) -> PyResult<T> {
    Ok(py.detach(move || retried(work))?)
}

/// Frees the memory of the plans that are kept from one call to the next.
#[pyfunction]
pub fn clear_cache(py: Python) -> PyResult<()> {
    call(py, || {
        PLANS.clear();
        Ok(())
    })
}
