//! An HDF5 file on disk.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use rust_hdf5::{H5Dataset, H5File};

use super::dataset::{self, Frames, find};
use super::storage::Storage;
use crate::Stack;
use crate::error::{Problem, within};
use crate::input::Input;

pub(super) struct Container {
    input: Input,
    file: H5File,
    /// The files of all datasets whose values have been asked for.
    files: RefCell<BTreeSet<PathBuf>>,
}

impl Container {
    pub fn open(input: &Input) -> Result<Self, Problem> {
        Ok(Self {
            input: input.clone(),
            file: dataset::open_file(&input.place).map_err(crate::Error::into_problem)?,
            files: RefCell::default(),
        })
    }

    /// The names in a group, and whether each is a group. A dangling link is none.
    pub fn children(&self, group: &str) -> Vec<(String, bool)> {
        let root = self.file.root_group();
        let Ok(group) = (if group.is_empty() { Ok(root) } else { root.group(group) }) else {
            return Vec::new();
        };
        group
            .link_names()
            .unwrap_or_default()
            .into_iter()
            .map(|member| (member.clone(), group.group(&member).is_ok()))
            .collect()
    }

    /// Nothing, if there is no such dataset. A link to a missing file is an error.
    pub fn shape(&self, name: &str) -> Result<Option<Vec<usize>>, Problem> {
        find(&self.file, name)?.as_ref().map(dataset::shape).transpose()
    }

    fn located(&self, name: &str) -> Result<(H5Dataset, Storage), Problem> {
        let dataset = self.file.dataset(name)?;
        let storage =
            Storage::new(&self.input.place, name, &dataset).map_err(|cause| within(name, cause))?;
        storage.add_files(&mut self.files.borrow_mut());
        Ok((dataset, storage))
    }

    /// Every file that has been, or will be, read from.
    pub fn files(&self) -> Vec<PathBuf> {
        self.files.borrow().iter().cloned().collect()
    }

    pub fn numbers(&self, name: &str) -> Result<Vec<f64>, Problem> {
        dataset::numbers(&self.located(name)?.0)
    }

    /// The first string of a dataset.
    pub fn text(&self, name: &str) -> Option<String> {
        self.texts(name).into_iter().next()
    }

    pub fn texts(&self, name: &str) -> Vec<String> {
        self.file.dataset(name).and_then(|it| it.read_strings_lossy()).unwrap_or_default()
    }

    pub fn number_attribute(&self, name: &str, attribute: &str) -> Option<Vec<f64>> {
        self.file.dataset(name).ok()?.attr(attribute).ok()?.read_numeric_as().ok()
    }

    /// Whether a scalar is there, and neither zero nor false. h5py stores a Boolean as an enum.
    pub fn is_set(&self, name: &str) -> bool {
        let is_scalar = |shape: Vec<usize>| shape.iter().all(|&len| len == 1);
        let bytes = || self.file.dataset(name).ok()?.read_raw_bytes().ok();
        self.shape(name).ok().flatten().is_some_and(is_scalar)
            && bytes().is_some_and(|bytes| bytes.iter().any(|&byte| byte != 0))
    }

    /// An attribute of a group, which may be written as text.
    pub fn group_number(&self, group: &str, attribute: &str) -> Option<f64> {
        let attribute = self.file.root_group().group(group).ok()?.attr(attribute).ok()?;
        let written = || attribute.read_strings_lossy().ok()?.pop()?.trim().parse().ok();
        attribute.read_numeric_as::<f64>().ok().and_then(|mut values| values.pop()).or_else(written)
    }

    pub fn group_text(&self, group: &str, attribute: &str) -> Option<String> {
        self.file
            .root_group()
            .group(group)
            .ok()?
            .attr(attribute)
            .ok()?
            .read_strings_lossy()
            .ok()?
            .pop()
    }

    pub fn text_attribute(&self, name: &str, attribute: &str) -> Option<String> {
        self.file.dataset(name).ok()?.attr(attribute).ok()?.read_strings_lossy().ok()?.pop()
    }

    /// `is_field` says that they are flats or darks.
    pub fn frames(&self, name: &str, is_field: bool) -> Result<Arc<dyn Stack>, Problem> {
        let (dataset, storage) = self.located(name)?;
        Ok(Arc::new(Frames::new(&self.input, name, dataset, storage, is_field)?))
    }
}
