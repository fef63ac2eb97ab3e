//! Writes a volume as a TIFF file for each slice.

use std::collections::{BTreeMap, HashSet};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use ndarray::ArrayView3;
use rayon::prelude::*;
use tiff::tags::Tag;

use super::VolumeInfo;
use crate::error::{At, unsuitable};
use crate::input::Input;
use crate::output::{Pending, create_folder, remove_file, sync_folder, unfinished};
use crate::picture::tiff as pages;
use crate::{Result, SliceSink};

/// How often a slice is written again after other runs have tidied it away.
const RETRIES: usize = 8;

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

    fn file(&self, row: usize) -> PathBuf {
        Self::slice_path(&self.path, row)
    }

    /// The rows of the slices that are there and whole, each with its parameters.
    pub fn slices(&self) -> Result<BTreeMap<usize, String>> {
        let describe = |file: &Input| {
            let name = file.path.file_name()?.to_str()?;
            let row = name
                .strip_prefix("slice_")?
                .strip_suffix(".tif")?
                .parse()
                .ok()
                .filter(|&number| self.file(number) == file.path)?;
            let mut reader = pages::open(file).ok()?;
            pages::describe_page(&mut reader, file.len().ok()?).ok()?;
            Some((row, reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default()))
        };
        Ok(crate::folder::entries(&self.path)?.par_iter().filter_map(describe).collect())
    }

    /// Removes what a killed process left of these rows. A run that is still writing one of them
    /// writes it again.
    pub fn tidy(&self, rows: &[usize]) -> Result<()> {
        let files: HashSet<_> = rows.iter().map(|&row| self.file(row)).collect();
        for entry in std::fs::read_dir(&self.path).at(&self.path)? {
            let path = entry.at(&self.path)?.path();
            if unfinished(&path).is_some_and(|target| files.contains(&target)) {
                remove_file(&path)?;
            }
        }
        Ok(())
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
            ..volume.clone()
        };
        let header = super::tiff::header(&one, false).at(&self.path)?;
        let slices = rows.par_iter().zip(bytes.par_chunks(one.slice_bytes().max(1)));
        slices
            .with_max_len(1)
            .try_for_each(|(&row, slice)| self.write_slice(row, &header, slice))?;
        sync_folder(&self.path)
    }

    fn write_slice(&self, row: usize, header: &[u8], slice: &[u8]) -> Result<()> {
        let attempt = || {
            let pending = Pending::filled(&self.file(row), |file| {
                file.write_all(header)?;
                Ok(file.write_all(slice)?)
            });
            pending?.rename()
        };
        // NFS has a kind of its own for a file that another machine has removed.
        let is_gone =
            |kind| matches!(kind, ErrorKind::NotFound | ErrorKind::StaleNetworkFileHandle);
        (0..RETRIES).fold(attempt(), |outcome, _| match outcome {
            Err(error) if is_gone(error.kind()) => attempt(),
            outcome => outcome,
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
