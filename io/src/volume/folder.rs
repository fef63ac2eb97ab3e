//! Writes a volume as a TIFF file for each slice.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use ndarray::{ArrayView3, Axis};
use rayon::prelude::*;
use tiff::encoder::TiffEncoder;
use tiff::tags::Tag;

use super::write_page;
use crate::error::At;
use crate::input::Input;
use crate::output::{unfinished, write_whole};
use crate::picture::encode::needs_big_tiff;
use crate::picture::tiff as pages;
use crate::{Result, SliceSink};

/// A folder of `slice_00012.tif`, each numbered by its row and each whole or absent. Several
/// processes may add different rows to one folder.
#[derive(Clone, Debug)]
pub struct SliceFolder {
    path: PathBuf,
    parameters: String,
}

impl SliceFolder {
    /// Makes the folder if there is none. `parameters` becomes each slice's description.
    pub fn create(path: impl AsRef<Path>, parameters: &str) -> Result<Self> {
        let path = path.as_ref();
        std::fs::create_dir_all(path).at(path)?;
        Ok(Self { path: path.into(), parameters: parameters.into() })
    }

    fn file(&self, row: usize) -> PathBuf {
        self.path.join(format!("slice_{row:05}.tif"))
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
                .filter(|&it| self.file(it) == file.path)?;
            let mut reader = pages::open(file).ok()?;
            pages::describe_page(&mut reader, file.len().ok()?).ok()?;
            Some((row, reader.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default()))
        };
        Ok(crate::folder::entries(&self.path)?.par_iter().filter_map(describe).collect())
    }

    /// Removes what a killed process left of these rows. No other may be writing them.
    pub fn tidy(&self, rows: &[usize]) -> Result<()> {
        let files: HashSet<_> = rows.iter().map(|&row| self.file(row)).collect();
        for entry in std::fs::read_dir(&self.path).at(&self.path)? {
            let path = entry.at(&self.path)?.path();
            if unfinished(&path).is_some_and(|it| files.contains(&it)) {
                std::fs::remove_file(&path).at(&path)?;
            }
        }
        Ok(())
    }
}

impl SliceSink for SliceFolder {
    fn write(&mut self, rows: &[usize], slices: ArrayView3<'_, f32>) -> Result<()> {
        let pairs: Vec<_> = rows.iter().zip(slices.axis_iter(Axis(0))).collect();
        pairs.into_par_iter().with_max_len(1).try_for_each(|(&row, slice)| {
            write_whole(&self.file(row), |file| match needs_big_tiff(4 * slice.len() as u64, 1) {
                true => write_page(&mut TiffEncoder::new_big(file)?, slice, &self.parameters),
                false => write_page(&mut TiffEncoder::new(file)?, slice, &self.parameters),
            })
        })
    }

    fn fork(&self) -> Option<Box<dyn SliceSink>> {
        Some(Box::new(self.clone()))
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}
