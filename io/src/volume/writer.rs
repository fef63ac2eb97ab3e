//! Writes a volume into one file, from several threads and in any order.
//!
//! In every format but PNG the slices lie one after another, from a place that is known at the start.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};

use ndarray::Array4;
use rayon::prelude::*;

use super::mrc::{self, Statistics};
use super::{VolumeInfo, tiff};
use crate::error::{At, Problem, unsuitable};
use crate::format::Format;
use crate::output::Pending;
use crate::picture::encode::Encoder;
use crate::{Result, SampleType, hdf5, npy, values_in};

/// A hidden file that takes its name at [`finish`](Self::finish).
pub struct VolumeWriter {
    pending: Pending,
    file: File,
    format: Format,
    info: VolumeInfo,
    /// Where the first slice is.
    start: u64,
    /// The statistics of each slice, which MRC stores.
    statistics: Mutex<Vec<Statistics>>,
    written: AtomicUsize,
}

#[cfg(unix)]
fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    std::os::unix::fs::FileExt::write_all_at(file, bytes, offset)
}

#[cfg(not(unix))]
fn write_at(mut file: &File, offset: u64, bytes: &[u8]) -> io::Result<()> {
    static CURSOR: Mutex<()> = Mutex::new(());
    let _alone = CURSOR.lock();
    io::Seek::seek(&mut file, io::SeekFrom::Start(offset))?;
    io::Write::write_all(&mut file, bytes)
}

fn format_of(path: &Path) -> Result<Format> {
    let is_volume = |format: &Format| {
        matches!(format, Format::Npy | Format::Tiff | Format::Hdf5 | Format::Mrc | Format::Png)
    };
    let problem = "a volume is written as .npy, .tif, .ome.tif, .h5, .mrc or .png; a reconstruction also as .zarr, or to a folder, whose name ends with a slash";
    Format::of(path).filter(is_volume).ok_or_else(|| unsuitable(problem)).at(path)
}

impl VolumeWriter {
    /// Refuses a name that tells no format of volumes.
    pub fn check_name(path: &Path) -> Result<()> {
        format_of(path).map(drop)
    }

    /// Begins a volume in the format of `path`.
    pub fn create(path: &Path, info: VolumeInfo) -> Result<Self> {
        let (pending, file) = Pending::create(path)?;
        let format = format_of(path)?;
        let mut writer = Self {
            pending,
            file,
            format,
            info,
            start: 0,
            statistics: Mutex::default(),
            written: AtomicUsize::new(0),
        };
        writer.start = writer.begin().at(path)?;
        Ok(writer)
    }

    /// The name that it will have.
    pub fn path(&self) -> &Path {
        &self.pending.destination
    }

    /// What it was begun with.
    pub fn info(&self) -> &VolumeInfo {
        &self.info
    }

    /// Gives the file its header and its whole length, and tells where the slices go.
    fn begin(&mut self) -> Result<u64, Problem> {
        let info = &self.info;
        if info.shape.contains(&0) && !matches!(self.format, Format::Npy | Format::Hdf5) {
            return Err(unsuitable(format!("a volume cannot have the shape {:?}", info.shape)));
        }
        let shape = &info.axes()[usize::from(info.is_lone_slice)..];
        let header = match (self.format, info.sample_type) {
            (Format::Png, _) => return Ok(0),
            (Format::Hdf5, _) => return hdf5::create_volume(&self.pending, &self.file, info),
            (Format::Npy, SampleType::U8) => npy::header::<u8>(shape)?,
            (Format::Npy, SampleType::U16) => npy::header::<u16>(shape)?,
            (Format::Npy, SampleType::F32) => npy::header::<f32>(shape)?,
            (Format::Mrc, _) => {
                self.statistics = Mutex::new(vec![Statistics::default(); info.slice_count()]);
                mrc::header(info, &[])?
            }
            _ => {
                let inner = self.path().file_stem().map(Path::new).and_then(Path::extension);
                tiff::header(info, inner.is_some_and(|word| word.eq_ignore_ascii_case("ome")))?
            }
        };
        write_at(&self.file, 0, &header)?;
        let start = header.len() as u64;
        self.file.set_len(info.bytes().saturating_mul(self.widening()).saturating_add(start))?;
        Ok(start)
    }

    /// How many times its size a sample takes in the file.
    fn widening(&self) -> u64 {
        let kind = self.info.sample_type;
        if self.format == Format::Mrc {
            (mrc::stored_type(kind).bytes() / kind.bytes()) as u64
        } else {
            1
        }
    }

    /// Writes `count` slices, from the number `first` on, which counts through all steps. Each is to be
    /// written once.
    pub fn put(&self, first: usize, count: usize, bytes: &[u8]) -> Result<()> {
        self.put_slices(first, count, bytes).at(self.path())?;
        self.written.fetch_add(count, Relaxed);
        Ok(())
    }

    /// Writes these rows of all the slices. Each row is to be written once, and the last ones last.
    pub fn put_rows(&self, rows: std::ops::Range<usize>, bytes: &[u8]) -> Result<()> {
        let [slices, height, _] = self.info.shape;
        let row_bytes = self.info.slice_bytes() / height.max(1);
        if matches!(self.format, Format::Mrc | Format::Png) || rows.is_empty() || rows.end > height
        {
            return Err(unsuitable("so large a scan is written as .npy, .tif or .h5"))
                .at(self.path());
        }
        for (slice, part) in bytes.chunks(rows.len() * row_bytes).enumerate().take(slices) {
            let offset =
                self.start + (slice as u64 * height as u64 + rows.start as u64) * row_bytes as u64;
            write_at(&self.file, offset, part).at(self.path())?;
        }
        self.written.store(if rows.end == height { slices } else { 0 }, Relaxed);
        Ok(())
    }

    fn put_slices(&self, first: usize, count: usize, bytes: &[u8]) -> Result<(), Problem> {
        let VolumeInfo { shape: shape @ [_, height, width], sample_type: kind, .. } = self.info;
        let (slices, slice_bytes) = (self.info.slice_count(), self.info.slice_bytes());
        if first + count > slices || bytes.len() != count * slice_bytes {
            return Err(unsuitable(format!(
                "slices {:?} do not fit {shape:?}",
                first..first + count
            )));
        }
        let offset = self.start + first as u64 * slice_bytes as u64 * self.widening();
        match self.format {
            Format::Png => {
                let place = (slices / 2).checked_sub(first);
                let Some(middle) = place.and_then(|place| bytes.chunks(slice_bytes).nth(place))
                else {
                    return Ok(());
                };
                let page = Array4::from_shape_vec(
                    (1, height, width, 1),
                    values_in(kind, middle).collect(),
                )?;
                Encoder::new(
                    &self.file,
                    self.path(),
                    [1, height, width, 1],
                    kind,
                    Default::default(),
                )?
                .write(page.view())
            }
            Format::Mrc => {
                let found: Vec<_> = bytes
                    .par_chunks(slice_bytes)
                    .map(|slice| Statistics::of(kind, slice))
                    .collect();
                self.statistics.lock().unwrap_or_else(PoisonError::into_inner)
                    [first..first + count]
                    .copy_from_slice(&found);
                if self.widening() == 1 {
                    return self.write(offset, bytes);
                }
                let words: Vec<u16> = bytes.iter().map(|&byte| byte.into()).collect();
                self.write(offset, bytemuck::cast_slice(&words))
            }
            _ => self.write(offset, bytes),
        }
    }

    fn write(&self, offset: u64, bytes: &[u8]) -> Result<(), Problem> {
        Ok(write_at(&self.file, offset, bytes)?)
    }

    /// Puts the file on the disk and gives it its name, if it has all its slices.
    pub fn finish(self) -> Result<()> {
        let written = self.written.load(Relaxed);
        let slices = self.info.slice_count();
        if written < slices {
            let problem = format!("only {written} of its {slices} slices were written");
            return Err(unsuitable(problem)).at(self.path());
        }
        if self.format == Format::Mrc {
            let statistics = self.statistics.lock().unwrap_or_else(PoisonError::into_inner);
            let header = mrc::header(&self.info, &statistics).at(self.path())?;
            write_at(&self.file, 0, &header).at(self.path())?;
        }
        self.pending.commit()
    }
}
