//! Writes a volume as a TIFF file for each slice.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::Write;
use std::path::{Path, PathBuf};

use ndarray::ArrayView3;
use rayon::prelude::*;
use tiff::tags::Tag;

use super::VolumeInfo;
use crate::error::{At, unsuitable};
use crate::format::Format;
use crate::input::Input;
use crate::output::{create_folder, remove_file, sync_folder, tidy, write_shared};
use crate::picture::tiff as pages;
use crate::{Result, SliceSink, ownership};

/// A whole `slice_*.tif` in a folder, or one that another program has written.
#[derive(Debug)]
pub struct Entry {
    /// Its file.
    pub path: PathBuf,
    /// The number in its name, if that is all that follows `slice_`.
    pub row: Option<usize>,
    /// How it was made, if it is ours.
    pub parameters: Option<String>,
}

impl Entry {
    /// Looks at a file. One of ours that is cut short counts as absent.
    pub fn of(path: &Path) -> Option<Self> {
        let stem = path.file_stem()?.to_str()?.strip_prefix("slice_")?;
        (Format::of(path) == Some(Format::Tiff) && path.is_file()).then_some(())?;
        let entry = |parameters| Self { path: path.into(), row: stem.parse().ok(), parameters };
        if ownership::foreign(path).is_some() {
            return path.exists().then(|| entry(None));
        }
        let file = Input::new(path);
        let mut reader = pages::open(&file).ok()?;
        pages::describe_page(&mut reader, file.len().ok()?).ok()?;
        Some(entry(Some(reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default())))
    }

    /// Removes its file, if that is still there.
    pub fn remove(&self) -> Result<()> {
        remove_file(&self.path)
    }
}

/// A folder of `slice_00012.tif`, each numbered by its row and each whole or absent. A slice is
/// on the disk once it is written. Several processes may add to one folder.
#[derive(Clone, Debug)]
pub struct SliceFolder {
    path: PathBuf,
    parameters: String,
}

impl SliceFolder {
    /// Makes the folder if there is none. `parameters` becomes each slice's description.
    pub fn create(path: impl AsRef<Path>, parameters: &str) -> Result<Self> {
        let path = path.as_ref();
        create_folder(path)?;
        Ok(Self { path: path.into(), parameters: parameters.into() })
    }

    /// Where a folder has, or would have, the slice of a row.
    pub fn slice_path(folder: impl AsRef<Path>, row: usize) -> PathBuf {
        folder.as_ref().join(format!("slice_{row:05}.tif"))
    }

    /// Where a folder has, or would have, the slices of a step of a series.
    pub fn step_path(folder: impl AsRef<Path>, step: usize) -> PathBuf {
        folder.as_ref().join(format!("step_{step:05}"))
    }

    /// The folders of steps in one, which need not exist, in their order.
    pub(super) fn steps(folder: &Path) -> Vec<PathBuf> {
        let number = |entry: std::fs::DirEntry| {
            entry.file_name().to_str()?.strip_prefix("step_")?.parse::<usize>().ok()
        };
        let steps = BTreeSet::from_iter(
            folder.read_dir().into_iter().flatten().flatten().filter_map(number),
        );
        steps
            .into_iter()
            .map(|step| Self::step_path(folder, step))
            .filter(|it| it.is_dir())
            .collect()
    }

    /// Removes the folders of the steps from `first` on that are empty.
    #[doc(hidden)]
    pub fn remove_steps_from(folder: &Path, first: usize) {
        let kept = BTreeSet::from_iter((0..first).map(|step| Self::step_path(folder, step)));
        let later = Self::steps(folder).into_iter().filter(|step| !kept.contains(step));
        later.for_each(|step| drop(std::fs::remove_dir(step)));
    }

    fn file(&self, row: usize) -> PathBuf {
        Self::slice_path(&self.path, row)
    }

    /// All that a reader would take for a slice in a folder and in those of its steps, by name. It need not
    /// exist.
    #[doc(hidden)]
    pub fn entries(folder: &Path) -> Result<Vec<Entry>> {
        let mut files = if folder.is_dir() { crate::folder::entries(folder)? } else { Vec::new() };
        for step in Self::steps(folder) {
            files.extend(crate::folder::entries(&step)?);
        }
        Ok(files.par_iter().filter_map(|file| Entry::of(&file.path)).collect())
    }

    /// The rows of the slices that are there and whole, each with its parameters.
    pub fn slices(&self) -> Result<BTreeMap<usize, String>> {
        let describe = |entry: Entry| {
            Some((entry.row.filter(|&row| self.file(row) == entry.path)?, entry.parameters?))
        };
        Ok(Self::entries(&self.path)?.into_iter().filter_map(describe).collect())
    }

    /// Removes what a killed process left of these rows. A run that is still writing one of them
    /// writes it again.
    pub fn tidy(&self, rows: &[usize]) -> Result<()> {
        let files: HashSet<_> = rows.iter().map(|&row| self.file(row)).collect();
        tidy(&self.path, |destination| files.contains(destination))
    }

    /// Removes the slices of these rows, where they are there.
    pub fn remove(&self, rows: &[usize]) -> Result<()> {
        rows.par_iter().try_for_each(|&row| remove_file(&self.file(row)))?;
        sync_folder(&self.path)
    }

    /// Writes a slice of such a volume for each of `rows`.
    #[doc(hidden)]
    pub fn put(&self, volume: &VolumeInfo, rows: &[usize], bytes: &[u8]) -> Result<()> {
        let [_, height, width] = volume.shape;
        let one = VolumeInfo {
            shape: [1, height, width],
            parameters: self.parameters.clone(),
            sample_type: volume.sample_type,
            voxel_size: volume.voxel_size,
            ..VolumeInfo::default()
        };
        let header = super::tiff::header(&one, false).at(&self.path)?;
        let slices = rows.par_iter().zip(bytes.par_chunks(one.slice_bytes().max(1)));
        slices
            .with_max_len(1)
            .try_for_each(|(&row, slice)| self.write_slice(row, &header, slice))?;
        sync_folder(&self.path)
    }

    fn write_slice(&self, row: usize, header: &[u8], slice: &[u8]) -> Result<()> {
        write_shared(&self.file(row), |file| {
            file.write_all(header)?;
            Ok(file.write_all(slice)?)
        })
    }
}

impl SliceSink for SliceFolder {
    fn write(&mut self, rows: &[usize], slices: ArrayView3<'_, f32>) -> Result<()> {
        let (count, height, width) = slices.dim();
        if count != rows.len() || (count > 0 && height.min(width) == 0) {
            let problem = format!(
                "slices of {:?} are empty, or not one for each of {} rows",
                slices.shape(),
                rows.len()
            );
            return Err(unsuitable(problem)).at(&self.path);
        }
        let volume = VolumeInfo { shape: [count, height, width], ..VolumeInfo::default() };
        let slices = slices.as_standard_layout();
        self.put(
            &volume,
            rows,
            bytemuck::cast_slice(slices.as_slice().expect("the layout is standard")),
        )
    }

    fn fork(&self) -> Option<Box<dyn SliceSink>> {
        Some(Box::new(self.clone()))
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}
