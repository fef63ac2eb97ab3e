//! OME-Zarr with a pyramid of means (Moore et al., Histochemistry and Cell Biology 160, 2023).
//!
//! Each [`BLOCK`] of slices owns its chunks at every level, so several processes can write one store
//! without a word between them. A block's hidden receipt is written after its chunks, and has their
//! sizes.

mod metadata;
mod pyramid;
mod writer;

use std::fs;
use std::io::{ErrorKind, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use zarrs::array::Array;
use zarrs::storage::store::MemoryStore;

use super::VolumeInfo;
use crate::error::At;
use crate::output::{Pending, create_folder, folder_of, remove_file, sync_folder, unfinished};
use crate::{Claim, Result};
use pyramid::Level;
pub use writer::Writer;

/// The slices of a block.
pub const BLOCK: usize = 64;
/// A [`Writer`] holds up to the bytes of so many slices: its layers, and chunks being compressed.
pub const HELD_SLICES: usize = 4 * pyramid::CHUNK[0];
/// The files at the top of a store.
const TOP_FILES: [&str; 4] = [".zattrs", ".zgroup", ".zarray", "zarr.json"];

/// Of Zarr's specification.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// For OME-Zarr 0.4.
    Two,
    /// For OME-Zarr 0.5.
    Three,
}

/// What is in a store's place.
#[derive(Debug)]
pub enum Occupant {
    /// No folder, or an empty one.
    Nothing,
    /// A store of ours.
    Ours {
        /// How it was made.
        parameters: String,
        /// The file that has those.
        file: PathBuf,
        /// Whether another program has put something beside its levels, such as labels.
        has_additions: bool,
    },
    /// Another program's store.
    Store,
    /// A file, or a folder that is no store.
    Other,
}

/// A folder's entries, but for the hidden files of runs.
fn contents(folder: &Path) -> Result<Vec<PathBuf>> {
    let paths = fs::read_dir(folder).at(folder)?.map(|entry| Ok(entry.at(folder)?.path()));
    let mut paths: Vec<_> = paths.collect::<Result<_>>()?;
    paths.retain(|path| unfinished(path).is_none() && !Claim::is_named(path));
    Ok(paths)
}

fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(path).ok()?).ok()
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    let fill =
        |file: &mut std::io::BufWriter<_>| Ok(file.write_all(&serde_json::to_vec_pretty(value)?)?);
    Pending::filled(path, fill)?.commit()
}

impl Occupant {
    /// Looks at a place.
    pub fn of(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Ok(if path.exists() { Self::Other } else { Self::Nothing });
        }
        // A store's parameters are written first and read last, so one that is being begun is told.
        let entries = contents(path)?;
        let is_top_file = |entry: &PathBuf| TOP_FILES.iter().any(|name| entry.ends_with(name));
        let is_level = |entry: &PathBuf| {
            entry.file_name().and_then(|name| name.to_str()?.parse::<u8>().ok()).is_some()
        };
        for file in [Version::Two, Version::Three].map(|version| path.join(version.group_file())) {
            if let Some(parameters) =
                read_json::<Value>(&file).as_ref().and_then(metadata::parameters)
            {
                // A file manager may leave hidden files.
                let is_hidden = |entry: &PathBuf| {
                    entry.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
                };
                let has_additions = !entries
                    .iter()
                    .all(|entry| is_top_file(entry) || is_level(entry) || is_hidden(entry));
                return Ok(Self::Ours { parameters: parameters.into(), file, has_additions });
            }
        }
        Ok(match () {
            _ if entries.is_empty() => Self::Nothing,
            _ if entries.iter().any(is_top_file) => Self::Store,
            _ => Self::Other,
        })
    }
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    parameters: String,
    sizes: Vec<u64>,
}

/// The store of a volume, which may not be on the disk yet.
pub struct Store {
    path: PathBuf,
    info: VolumeInfo,
    version: Version,
    levels: Vec<Level>,
    encoders: Vec<Array<MemoryStore>>,
}

impl Store {
    /// For a volume with at least one voxel. It touches no file.
    pub fn new(path: &Path, info: VolumeInfo, version: Version) -> Result<Self> {
        let levels = pyramid::levels(info.shape);
        let encoder = |(number, level)| {
            metadata::encoder(number, metadata::of_array(version, level, info.sample_type)).at(path)
        };
        let encoders = levels.iter().enumerate().map(encoder).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), info, version, levels, encoders })
    }

    /// How many blocks the volume has.
    pub fn blocks(&self) -> usize {
        self.info.shape[0].div_ceil(BLOCK)
    }

    /// The place and the file of each chunk that has some of these slices of a level.
    fn chunks(
        &self,
        number: usize,
        slices: Range<usize>,
    ) -> impl Iterator<Item = ([u64; 3], PathBuf)> {
        let level = &self.levels[number];
        let [deep, down, across] = level.chunk();
        let layers = slices.start / deep..slices.end.min(level.shape[0]).div_ceil(deep);
        let grid = ndarray::indices((
            layers.len(),
            level.shape[1].div_ceil(down),
            level.shape[2].div_ceil(across),
        ));
        grid.into_iter().map(move |(z, y, x)| {
            let place = [layers.start + z, y, x].map(|index| index as u64);
            (place, self.path.join(self.encoders[number].chunk_key(&place).as_str()))
        })
    }

    fn files_of(&self, block: usize) -> impl Iterator<Item = PathBuf> {
        self.levels.iter().enumerate().flat_map(move |(number, level)| {
            let depth = BLOCK / level.factors[0];
            self.chunks(number, block * depth..(block + 1) * depth).map(|(_, path)| path)
        })
    }

    fn sizes(&self, block: usize) -> Result<Vec<u64>> {
        self.files_of(block).map(|path| Ok(path.metadata().at(&path)?.len())).collect()
    }

    /// Readers list the files of a group, but not those of an array.
    fn receipt_path(&self, block: usize) -> PathBuf {
        self.path.join("0").join(format!(".block_{block:05}"))
    }

    fn write_receipt(&self, block: usize) -> Result<()> {
        let receipt =
            Receipt { parameters: self.info.parameters.clone(), sizes: self.sizes(block)? };
        write_json(&self.receipt_path(block), &receipt)
    }

    /// The parameters of a block, if it is all there.
    pub fn parameters_of(&self, block: usize) -> Option<String> {
        let receipt: Receipt = read_json(&self.receipt_path(block))?;
        (self.sizes(block).ok()? == receipt.sizes).then_some(receipt.parameters)
    }

    /// Writes the group. Only if it `is_whole` do readers take it for an image.
    pub fn write_group(&self, is_whole: bool) -> Result<()> {
        write_json(&self.path.join(self.version.group_file()), &metadata::of_group(self, is_whole))
    }

    /// Removes all but the file of [`write_group`](Self::write_group), which comes first.
    pub fn clear(&self) -> Result<()> {
        for entry in contents(&self.path)? {
            match entry.symlink_metadata() {
                _ if entry.ends_with(self.version.group_file()) => {}
                Ok(found) if found.is_dir() => fs::remove_dir_all(&entry).at(&entry)?,
                _ => remove_file(&entry)?,
            }
        }
        sync_folder(&self.path)
    }

    /// Writes the rest of what comes before any chunk.
    pub fn write_arrays(&self) -> Result<()> {
        if self.version == Version::Two {
            write_json(&self.path.join(".zgroup"), &json!({ "zarr_format": 2 }))?;
        }
        self.levels.iter().enumerate().try_for_each(|(number, level)| {
            let folder = self.path.join(number.to_string());
            create_folder(&folder)?;
            write_json(
                &folder.join(self.version.array_file()),
                &metadata::of_array(self.version, level, self.info.sample_type),
            )
        })
    }

    /// Removes what a killed process left of a block.
    pub fn tidy(&self, block: usize) -> Result<()> {
        let mut folders =
            Vec::from_iter(self.files_of(block).map(|path| folder_of(&path).to_owned()));
        folders.dedup();
        for folder in folders {
            let entries = match fs::read_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                entries => entries.at(&folder)?,
            };
            let paths = entries.flatten().map(|entry| entry.path());
            paths
                .filter(|path| unfinished(path).is_some())
                .try_for_each(|path| remove_file(&path))?;
        }
        Ok(())
    }

    /// Removes a block.
    pub fn remove(&self, block: usize) -> Result<()> {
        [self.receipt_path(block)]
            .into_iter()
            .chain(self.files_of(block))
            .try_for_each(|path| remove_file(&path))
    }
}
