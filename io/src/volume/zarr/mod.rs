//! OME-Zarr with a pyramid of means (Moore et al., Histochemistry and Cell Biology 160, 2023).
//!
//! Each [`BLOCK`] of slices owns its chunks at every level, so several processes can write one store
//! without a word between them. A block's hidden receipt is written after its chunks, and has their
//! sizes.

mod metadata;
mod pyramid;
mod reader;
mod writer;

use std::collections::BTreeSet;
use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use zarrs::array::Array;
use zarrs::storage::store::MemoryStore;

use super::VolumeInfo;
use crate::error::At;
use crate::output::{
    create_folder, folder_of, remove_file, sync_folder, tidy, unfinished, write_shared,
};
use crate::{Claim, Result};
use pyramid::Level;
pub(super) use reader::open;
pub use writer::Writer;

/// The slices of a block.
pub const BLOCK: usize = 64;
/// A [`Writer`] holds up to the bytes of so many slices: its layers, and chunks being compressed.
pub const HELD_SLICES: usize = 4 * pyramid::CHUNK[0];
/// The files at the top of a store. The last is a copy of all its metadata, which readers may add.
const TOP_FILES: [&str; 5] = [".zattrs", ".zgroup", ".zarray", "zarr.json", ".zmetadata"];

/// A version of Zarr's specification.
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
    write_shared(path, |file| Ok(serde_json::to_writer_pretty(file, value)?))?;
    sync_folder(folder_of(path))
}

fn is_top_file(entry: &Path) -> bool {
    TOP_FILES.iter().any(|name| entry.ends_with(name))
}

fn is_level(entry: &Path) -> bool {
    entry.file_name().and_then(|name| name.to_str()?.parse::<u8>().ok()).is_some()
}

impl Occupant {
    /// Looks at a place.
    pub fn of(path: &Path) -> Result<Self> {
        if !path.is_dir() {
            return Ok(if path.exists() { Self::Other } else { Self::Nothing });
        }
        // A store's parameters are written first and read last, so one that is being begun is told.
        let entries = contents(path)?;
        for file in [Version::Two, Version::Three].map(|version| path.join(version.group_file())) {
            if let Some(parameters) =
                read_json::<Value>(&file).as_ref().and_then(metadata::parameters)
            {
                return Ok(Self::Ours { parameters: parameters.into(), file });
            }
        }
        Ok(match () {
            _ if entries.is_empty() => Self::Nothing,
            _ if entries.iter().any(|entry| is_top_file(entry)) => Self::Store,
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
            metadata::encoder(number, metadata::of_array(version, level, &info)).at(path)
        };
        let encoders = levels.iter().enumerate().map(encoder).collect::<Result<_>>()?;
        Ok(Self { path: path.into(), info, version, levels, encoders })
    }

    fn blocks_per_step(&self) -> usize {
        self.info.shape[0].div_ceil(BLOCK)
    }

    /// How many blocks all its steps have.
    pub fn blocks(&self) -> usize {
        self.info.steps.unwrap_or(1) * self.blocks_per_step()
    }

    /// The block of a slice. Both are counted through all steps.
    pub fn block_of(&self, slice: usize) -> usize {
        let depth = self.info.shape[0];
        slice / depth * self.blocks_per_step() + slice % depth / BLOCK
    }

    /// The place and the file of each chunk that has some of these slices of a level.
    fn chunks(
        &self,
        number: usize,
        step: usize,
        slices: Range<usize>,
    ) -> impl Iterator<Item = (Vec<u64>, PathBuf)> {
        let level = &self.levels[number];
        let [deep, down, across] = level.chunk();
        let layers = slices.start / deep..slices.end.min(level.shape[0]).div_ceil(deep);
        let grid = ndarray::indices((
            layers.len(),
            level.shape[1].div_ceil(down),
            level.shape[2].div_ceil(across),
        ));
        grid.into_iter().map(move |(z, y, x)| {
            let place = self.info.steps.map(|_| step).into_iter().chain([layers.start + z, y, x]);
            let place = Vec::from_iter(place.map(|index| index as u64));
            let file = self.path.join(self.encoders[number].chunk_key(&place).as_str());
            (place, file)
        })
    }

    fn files_of(&self, block: usize) -> impl Iterator<Item = PathBuf> {
        let (step, block) = (block / self.blocks_per_step(), block % self.blocks_per_step());
        self.levels.iter().enumerate().flat_map(move |(number, level)| {
            let depth = BLOCK / level.factors[0];
            self.chunks(number, step, block * depth..(block + 1) * depth).map(|(_, path)| path)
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

    /// The attributes of the group that is there, if that is ours.
    fn attributes(&self) -> Result<Map<String, Value>> {
        let Occupant::Ours { file, .. } = Occupant::of(&self.path)? else { return Ok(Map::new()) };
        Ok(read_json(&file).map(metadata::attributes).unwrap_or_default())
    }

    /// Says whether the store is whole, for only then do readers take it for an image. The attributes that
    /// others have added or changed stay.
    pub fn mark(&self, is_whole: bool) -> Result<()> {
        let path = self.path.join(self.version.group_file());
        let mut group = read_json(&path).unwrap_or_else(|| metadata::of_group(self, Map::new()));
        let before = path.exists().then(|| group.clone());
        metadata::mark(self, &mut group, is_whole);
        if before.as_ref() == Some(&group) { Ok(()) } else { write_json(&path, &group) }
    }

    /// Takes the place of another volume. If that is ours, what others have added to it stays.
    pub fn replace(&self) -> Result<()> {
        let is_ours = matches!(Occupant::of(&self.path)?, Occupant::Ours { .. });
        let group_file = self.path.join(self.version.group_file());
        // The new parameters come first, so that a run that is killed here can be resumed.
        write_json(&group_file, &metadata::of_group(self, self.attributes()?))?;
        for entry in contents(&self.path)? {
            if entry == group_file || is_ours && !is_top_file(&entry) && !is_level(&entry) {
                continue;
            }
            match entry.symlink_metadata() {
                Ok(found) if found.is_dir() => match fs::remove_dir_all(&entry) {
                    Err(error) if error.kind() == ErrorKind::NotFound => {}
                    outcome => outcome.at(&entry)?,
                },
                _ => remove_file(&entry)?,
            }
        }
        sync_folder(&self.path)
    }

    /// Writes the rest of what comes before any chunk, unless it is there. An array keeps its attributes.
    pub fn write_arrays(&self) -> Result<()> {
        let complete = |path: PathBuf, ours: Value| {
            let before: Map<String, Value> = read_json(&path).unwrap_or_default();
            let mut fields = before.clone();
            fields.extend(ours.as_object().cloned().unwrap_or_default());
            if fields == before { Ok(()) } else { write_json(&path, &fields) }
        };
        if self.version == Version::Two {
            complete(self.path.join(".zgroup"), json!({ "zarr_format": 2 }))?;
        }
        self.levels.iter().enumerate().try_for_each(|(number, level)| {
            let folder = self.path.join(number.to_string());
            create_folder(&folder)?;
            let array = metadata::of_array(self.version, level, &self.info);
            complete(folder.join(self.version.array_file()), array)
        })
    }

    /// Removes what killed processes left of these blocks, and of the metadata.
    pub fn tidy(&self, blocks: Range<usize>) -> Result<()> {
        let of_block = |block| self.files_of(block).chain([self.receipt_path(block)]);
        let arrays = (0..self.levels.len())
            .map(|number| self.path.join(number.to_string()).join(self.version.array_file()));
        let top = TOP_FILES.map(|name| self.path.join(name));
        let files: BTreeSet<_> = blocks.flat_map(of_block).chain(arrays).chain(top).collect();
        let folders = BTreeSet::from_iter(files.iter().map(|path| folder_of(path)));
        folders.into_iter().try_for_each(|folder| tidy(folder, |path| files.contains(path)))
    }

    /// Removes a block.
    pub fn remove(&self, block: usize) -> Result<()> {
        [self.receipt_path(block)]
            .into_iter()
            .chain(self.files_of(block))
            .try_for_each(|path| remove_file(&path))
    }
}
