//! An HDF5 file on disk.

use std::path::PathBuf;
use std::sync::Arc;

use rust_hdf5::{H5Dataset, H5File};

use super::dataset::{self, Frames, find};
use super::links::check_sources;
use crate::Stack;
use crate::error::Problem;
use crate::input::Input;

pub(super) struct Container {
    path: PathBuf,
    file: H5File,
}

impl Container {
    pub fn open(input: &Input) -> Result<Self, Problem> {
        Ok(Self {
            path: input.path.clone(),
            file: dataset::open_file(&input.path).map_err(|it| it.problem)?,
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
            .map(|it| (it.clone(), group.group(&it).is_ok()))
            .collect()
    }

    /// Nothing, if there is no such dataset. A link to a missing file is an error.
    pub fn shape(&self, name: &str) -> Result<Option<Vec<usize>>, Problem> {
        find(&self.file, name)?.as_ref().map(dataset::shape).transpose()
    }

    fn whole(&self, name: &str) -> Result<H5Dataset, Problem> {
        check_sources(&self.path, &self.file, name).map_err(|cause| format!("{name}: {cause}"))?;
        Ok(self.file.dataset(name)?)
    }

    pub fn numbers(&self, name: &str) -> Result<Vec<f64>, Problem> {
        dataset::numbers(&self.whole(name)?)
    }

    pub fn text_attribute(&self, name: &str, attribute: &str) -> Option<String> {
        self.file.dataset(name).ok()?.attr(attribute).ok()?.read_strings_lossy().ok()?.pop()
    }

    pub fn frames(&self, name: &str) -> Result<Arc<dyn Stack>, Problem> {
        Ok(Arc::new(Frames::new(&self.path, name, self.whole(name)?)?))
    }
}
