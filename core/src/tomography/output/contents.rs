//! What any output is given to write. Slices are counted through the rows of all steps.

use std::ops::Range;
use std::path::Path;

use cubelens_io::{self as io, VolumeInfo, VolumeWriter};

use crate::tomography::plan::AutoCorrection;
use crate::tomography::plan::stored::Stored;
use crate::{Job, Result, Warning};

/// A volume or a series, and this process's part of it.
pub struct Contents {
    pub record: Stored,
    pub volume: VolumeInfo,
    /// For each slice of a step, the number that a folder gives it.
    pub rows: Vec<usize>,
    pub own: Range<usize>,
    /// Slices that are there already stay.
    pub resumes: bool,
    /// The output is only checked.
    pub is_dry_run: bool,
}

/// What has become of the slices.
#[derive(Default)]
pub struct Made {
    pub written: usize,
    pub bad_pixels: u64,
    /// The warnings that only the slices could give.
    pub warnings: Vec<Warning>,
    /// The stripes of the rows that were made, which the examined ones may lack.
    pub repairs: Option<AutoCorrection>,
}

/// Whether a slice is to be made.
pub type Wanted<'a> = dyn Fn(usize) -> bool + 'a;

/// Makes slices for a writer, which gets some neighbours in one step at a time, with the number of the first.
pub trait Maker: Sized {
    /// They come in order.
    fn stream(
        self,
        wanted: &Wanted,
        write: impl FnMut(usize, &[u8]) -> io::Result<()> + Send,
    ) -> Result<Made>;

    /// They may come in any order, from several threads.
    fn stream_in_parallel(
        self,
        wanted: &Wanted,
        write: impl Fn(usize, &[u8]) -> io::Result<()> + Sync + Send,
    ) -> Result<Made> {
        self.stream(wanted, write)
    }
}

/// Writes all slices into one file, whose place has been checked.
pub fn write_file(job: &Job, path: &Path, volume: VolumeInfo, maker: impl Maker) -> Result<Made> {
    let size = volume.slice_bytes().max(1);
    let file = VolumeWriter::create(path, volume)?;
    let made = maker
        .stream_in_parallel(&|_| true, |first, bytes| file.put(first, bytes.len() / size, bytes))?;
    job.warn_of(made.warnings.clone())?;
    Ok(file.finish().map(|()| made)?)
}
