//! Opens a browser's HDF5 file, with its compressions and its links to the other chosen files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use hdf5_reader::error::Error;
use hdf5_reader::storage::{Storage, StorageBuffer};
use hdf5_reader::{ExternalLinkResolver, FilterRegistry, Hdf5File, OpenOptions};
use rust_hdf5::format::messages::filter::{self, Filter, FilterPipeline};

use crate::blob;
use crate::input::{Handle, Input};
use crate::samples::zeroed;

/// The filters that the browser's library lacks, and the native one lends.
const FILTERS: [u16; 6] = [
    filter::FILTER_LZF,
    filter::FILTER_BLOSC,
    filter::FILTER_LZ4,
    filter::FILTER_BSHUF,
    filter::FILTER_ZSTD,
    filter::FILTER_BLOSC2,
];

impl Storage for Handle {
    fn len(&self) -> u64 {
        self.len
    }

    fn read_range(&self, offset: u64, len: usize) -> Result<StorageBuffer, Error> {
        let mut bytes = zeroed(&[len]).map_err(std::io::Error::other)?;
        self.read_at(offset, &mut bytes)?;
        Ok(StorageBuffer::from_vec(bytes))
    }
}

/// Where the links of a file and of those that it links to have led.
#[derive(Default)]
pub(super) struct Trail {
    pub found: BTreeSet<PathBuf>,
    /// The names of files that were not chosen, as often as they were asked for.
    pub missing: Vec<String>,
}

pub(super) fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Links {
    from: PathBuf,
    opened: Mutex<BTreeMap<PathBuf, Hdf5File>>,
    /// The link that each namesake stands for.
    taken: Mutex<BTreeMap<PathBuf, PathBuf>>,
    trail: Arc<Mutex<Trail>>,
}

impl Links {
    /// Chosen files have lost the folders above them. So one also counts if it lies beside the file that
    /// links, or in a folder of the right name, unless another link has taken it.
    fn locate(&self, link: &Path) -> Option<PathBuf> {
        let exact = blob::plain(&self.from.with_file_name(link));
        if blob::find(&exact).is_some() {
            return Some(exact);
        }
        let mut namesakes = blob::below(Path::new(""));
        namesakes.retain(|path| {
            let is_in_place = path.parent() == self.from.parent()
                || path.iter().rev().take(2).eq(link.iter().rev().take(2));
            path.file_name() == link.file_name() && *path != self.from && is_in_place
        });
        let [only] = <[_; 1]>::try_from(namesakes).ok()?;
        (lock(&self.taken).entry(only.clone()).or_insert(link.into()) == link).then_some(only)
    }
}

impl ExternalLinkResolver for Links {
    fn resolve_external_link(&self, name: &str) -> Result<Option<Hdf5File>, Error> {
        let Some(path) = self.locate(name.as_ref()) else {
            lock(&self.trail).missing.push(name.into());
            return Ok(None);
        };
        let known = lock(&self.opened).get(&path).cloned();
        let file = known.map_or_else(|| open(&Input::new(&path), &self.trail), Ok)?;
        lock(&self.opened).insert(path, file.clone());
        Ok(Some(file))
    }
}

pub(super) fn open(input: &Input, trail: &Arc<Mutex<Trail>>) -> Result<Hdf5File, Error> {
    let mut filters = FilterRegistry::new();
    for id in FILTERS {
        filters.register(
            id,
            Box::new(move |stored, bytes, _| {
                let filters = vec![Filter {
                    id,
                    flags: 0,
                    cd_values: stored.client_data.clone(),
                    name: None,
                }];
                let limit = hdf5_reader::DEFAULT_MAX_CHUNK_BYTES;
                filter::reverse_filters_masked_bounded(&FilterPipeline { filters }, bytes, 0, limit)
                    .map_err(|cause| Error::DecompressionError(cause.to_string()))
            }),
        );
    }
    lock(trail).found.insert(input.path.clone());
    let links = Links {
        from: input.path.clone(),
        opened: Mutex::default(),
        taken: Mutex::default(),
        trail: trail.clone(),
    };
    let options = OpenOptions::default()
        .with_filter_registry(filters)
        .with_external_link_resolver(Arc::new(links));
    Hdf5File::from_storage_with_options(Arc::new(input.open()?), options)
}
