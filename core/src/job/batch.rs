//! Many inputs in one job, each with an output named after it.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::Job;
use crate::io::Guard;
use crate::{Error, Result, Warning};

const NAME: &str = "{name}";

/// Whether these make a batch: there are several inputs, or the output has `{name}` in it.
pub fn is_batch(inputs: &[impl AsRef<Path>], output: impl AsRef<Path>) -> bool {
    inputs.len() != 1 || has_name(output.as_ref())
}

fn has_name(pattern: &Path) -> bool {
    pattern.to_str().is_some_and(|text| text.contains(NAME))
}

/// What has become of one input of a batch.
#[derive(Debug)]
#[non_exhaustive]
pub struct Outcome<T> {
    /// As it was given.
    pub input: PathBuf,
    /// With the input's name in it.
    pub output: PathBuf,
    /// Its report, or why it has none.
    pub result: Result<T>,
    /// Its own warnings.
    pub warnings: Vec<Warning>,
    /// How long it took.
    pub seconds: f64,
}

/// One input of a batch.
pub(crate) struct Item {
    pub input: PathBuf,
    pub output: PathBuf,
    name: OsString,
}

impl Item {
    /// A path with the input's name for each `{name}`.
    pub fn fill(&self, pattern: &Path) -> PathBuf {
        let Some(text) = pattern.to_str() else { return pattern.into() };
        Vec::from_iter(text.split(NAME).map(OsStr::new)).join(&self.name).into()
    }
}

/// A file's stem, or all of a folder's name, in which a point is most often a decimal one.
fn name_of(input: &Path) -> OsString {
    if !input.is_dir() {
        return input.file_stem().unwrap_or_default().into();
    }
    let named = input.file_name().is_some().then(|| input.into());
    let folder: PathBuf = named.or_else(|| input.canonicalize().ok()).unwrap_or_default();
    folder.file_name().unwrap_or_default().into()
}

/// Refuses the path of an option if several inputs would share it.
pub(crate) fn check_pattern(name: &'static str, inputs: usize, pattern: &Path) -> Result<()> {
    if inputs > 1 && !has_name(pattern) && !pattern.as_os_str().is_empty() {
        return Err(Error::option(
            name,
            format!("for {inputs} inputs it needs {NAME}, as in 'out/{NAME}.tif'"),
        ));
    }
    Ok(())
}

/// Refuses inputs that would share an output.
pub(crate) fn items(inputs: &[impl AsRef<Path>], pattern: &Path) -> Result<Vec<Item>> {
    check_pattern("output", inputs.len(), pattern)?;
    let mut seen = HashMap::new();
    let mut items = Vec::new();
    for input in inputs.iter().map(AsRef::as_ref) {
        let mut item = Item { input: input.into(), output: PathBuf::new(), name: name_of(input) };
        item.output = item.fill(pattern);
        if let Some(other) = seen.insert(item.name.clone(), input) {
            return Err(Error::Input(format!(
                "{} and {} have one {NAME}, {}, and would share an output",
                other.display(),
                input.display(),
                item.name.display()
            )));
        }
        items.push(item);
    }
    Ok(items)
}

/// Does the work of each item, whatever became of the others, until the job is stopped. `guard`
/// knows the inputs of all.
pub(crate) fn run<T>(
    job: &Job,
    items: Vec<Item>,
    guard: &Guard,
    mut work: impl FnMut(&Job, &Item) -> Result<T>,
) -> Vec<Outcome<T>> {
    let count = items.len();
    let mut is_stopped = false;
    let outcome = |(number, item): (usize, Item)| {
        let start = Instant::now();
        let name = item.input.display().to_string();
        let (result, warnings) = job.part(&name, guard, |part| {
            if is_stopped {
                return Err(Error::Stopped);
            }
            job.progress("inputs", number, count)?;
            job.note(format_args!("{} of {count}: {name}", number + 1));
            work(part, &item)
        });
        match &result {
            Err(Error::Stopped) => is_stopped = true,
            Err(error) => job.skip(format_args!("{name} has failed: {error}")),
            Ok(_) => {}
        }
        let seconds = start.elapsed().as_secs_f64();
        Outcome { input: item.input, output: item.output, result, warnings, seconds }
    };
    items.into_iter().enumerate().map(outcome).collect()
}

/// Has `work` make an output of each input file in turn, on one device, and goes on after one that fails.
///
/// In `output`, `{name}` stands for the input's stem, and missing folders are made. No output replaces
/// another's input. Inputs of one name are an error before any work.
///
/// ```
/// use cubelens::{Job, JobOptions, blur};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// let inputs = [folder.join("absent.png"), folder.join("grey.png")];
/// cubelens::io::Picture::from_values(ndarray::Array4::ones((1, 8, 8, 1))).save(&inputs[1])?;
/// let job = Job::new(JobOptions::default());
/// let outcomes = cubelens::for_each_file(&job, &inputs, folder.join("soft/{name}.tif"), |job, input, output| {
///     blur::file(job, input, output, &blur::Options::gaussian(2.0))
/// })?;
/// assert!(outcomes[0].result.is_err() && folder.join("soft/grey.tif").exists());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn for_each_file<T>(
    job: &Job,
    inputs: &[impl AsRef<Path>],
    output: impl AsRef<Path>,
    mut work: impl FnMut(&Job, &Path, &Path) -> Result<T>,
) -> Result<Vec<Outcome<T>>> {
    let items = items(inputs, output.as_ref())?;
    // Without a device all would fail.
    job.device()?;
    Ok(run(job, items, &job.guard().reads(inputs), |job, item| {
        item.output.parent().map_or(Ok(()), cubelens_io::create_folder)?;
        work(job, &item.input, &item.output)
    }))
}
