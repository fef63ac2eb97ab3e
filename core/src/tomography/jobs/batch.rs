//! Many scans with one set of options.

use std::path::Path;

use cubelens_io::create_folder;

use super::recon::Destination;
use super::{SourceOptions, open_scan, reconstruct};
use crate::job::batch::{self, Item};
use crate::tomography::plan::{Place, ReconOptions, ReconReport};
use crate::{Job, Outcome, Result};

/// With the item's name in the paths of its flats, darks and angles.
fn source_of(item: &Item, source: &SourceOptions) -> SourceOptions {
    let mut source = source.clone();
    source.paths().for_each(|path| *path = item.fill(path));
    source
}

/// [Reconstructs](reconstruct) each scan in turn on one device, and goes on after one that fails.
///
/// In `output`, `save_config` and the paths of `source`, `{name}` stands for a file's stem or a folder's name.
/// Missing folders are made. No output replaces a file of any of the scans. Options that would suit no
/// scan, and inputs of one name, are an error before any work.
///
/// ```
/// use cubelens::tomography::{PhantomOptions, ReconOptions, SourceOptions, reconstruct_batch, write_phantom};
/// use cubelens::{Job, JobOptions};
///
/// # let folder = tempfile::tempdir()?;
/// # let folder = folder.path();
/// # let phantom = PhantomOptions { size: 64, ..Default::default() };
/// let job = Job::new(JobOptions::default());
/// let scans = [folder.join("absent.h5"), folder.join("head.h5")];
/// write_phantom(&job, &phantom, &scans[1])?;
/// let output = folder.join("out/{name}.zarr");
/// let outcomes = reconstruct_batch(&job, &scans, &SourceOptions::default(), &ReconOptions::default(), output)?;
/// assert!(outcomes[0].result.is_err() && outcomes[1].result.is_ok());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn reconstruct_batch(
    job: &Job,
    inputs: &[impl AsRef<Path>],
    source: &SourceOptions,
    options: &ReconOptions,
    output: impl AsRef<Path>,
) -> Result<Vec<Outcome<ReconReport>>> {
    let items = batch::items(inputs, output.as_ref())?;
    for (name, path) in
        [("save-config", &options.save_config), ("save-shifts", &options.save_shifts)]
    {
        path.iter().try_for_each(|pattern| batch::check_pattern(name, inputs.len(), pattern))?;
    }
    source.check(usize::MAX, usize::MAX)?;
    options.for_output(output.as_ref())?;
    let mut guard = job.guard().reads(inputs.iter().filter(|input| !input.as_ref().is_dir()));
    for (number, item) in items.iter().enumerate() {
        job.progress("inputs", number, items.len())?;
        // One that does not open with these options has its files all the same.
        let scan = open_scan(&item.input, &source_of(item, source))
            .or_else(|_| open_scan(&item.input, &SourceOptions::default()));
        guard = scan.iter().fold(guard, |guard, scan| guard.reads_scan(scan));
    }
    if !options.dry_run {
        // Without a device all would fail.
        pollster::block_on(job.device_of_rank(Place::of(options.pipeline.shard)?.local))?;
    }
    Ok(batch::run(job, items, &guard, |job, item| {
        let scan = open_scan(&item.input, &source_of(item, source))?;
        let options = ReconOptions {
            save_config: options.save_config.as_ref().map(|path| item.fill(path)),
            save_shifts: options.save_shifts.as_ref().map(|path| item.fill(path)),
            ..options.clone()
        };
        let is_file = Destination::of(&item.output) == Destination::File && !options.dry_run;
        let files = options
            .save_config
            .iter()
            .chain(&options.save_shifts)
            .chain(is_file.then_some(&item.output));
        files.filter_map(|file| file.parent()).try_for_each(create_folder)?;
        reconstruct(job, scan, &options, &item.output)
    }))
}
