//! A job's inputs on the disk, and its parts for each of several.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::{Arc, PoisonError};

use super::{Job, Observer};
use crate::io::Guard;
use crate::{Warning, WarningKind};

impl Job {
    /// Keeps its outputs from replacing these files too, such as one of settings.
    pub fn protecting(self, inputs: impl IntoIterator<Item: AsRef<Path>>) -> Self {
        Self { guard: self.guard.reads(inputs), ..self }
    }

    /// A guard for its outputs, which knows only the inputs of [`protecting`](Self::protecting).
    pub fn guard(&self) -> Guard {
        self.guard.clone()
    }

    /// Does one input's work in a job of its own, on the same device, and gives that job's warnings.
    /// They are this one's too, after the input's name.
    pub(crate) fn part<T>(
        &self,
        name: &str,
        guard: &Guard,
        work: impl FnOnce(&Job) -> T,
    ) -> (T, Vec<Warning>) {
        let observer = Arc::new(Named { name: name.into(), observer: self.observer.clone() });
        let part = Self { observer: observer.clone(), guard: guard.clone(), ..self.fork() };
        let outcome = work(&part);
        let warnings = part.warnings();
        let mut all = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        all.extend(warnings.iter().map(|warning| observer.named(warning)));
        (outcome, warnings)
    }

    /// Tells of an input that has failed. Even a strict job goes on, since that is an error already.
    pub(crate) fn skip(&self, message: impl fmt::Display) {
        let warning = Warning::new(WarningKind::Skipped, message);
        self.observer.warning(&warning);
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }
}

/// Puts a name before each warning.
struct Named {
    name: String,
    observer: Arc<dyn Observer>,
}

impl Named {
    fn named(&self, warning: &Warning) -> Warning {
        Warning::new(warning.kind, format!("{}: {warning}", self.name))
    }
}

impl Observer for Named {
    fn warning(&self, warning: &Warning) {
        self.observer.warning(&self.named(warning));
    }

    fn note(&self, text: &str) {
        self.observer.note(text);
    }

    fn change(&self, text: &str) {
        self.observer.change(&format!("{}: {text}", self.name));
    }

    fn progress(&self, unit: &'static str, done: usize, total: usize) -> ControlFlow<()> {
        self.observer.progress(unit, done, total)
    }
}
