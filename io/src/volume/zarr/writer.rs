//! Gathers slices into chunks, at every level of the pyramid.

use std::collections::BTreeSet;
use std::io::Write;
use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;
use zstd::bulk::Compressor;

use super::metadata::LEVEL;
use super::pyramid::{Level, Voxel, shrink};
use super::{BLOCK, Store};
use crate::error::{At, Problem, unsuitable};
use crate::output::{create_folder, folder_of, sync_folder, write_shared};
use crate::samples::zeroed;
use crate::{Result, SampleType};

/// One thread copies so much at a time.
const PIECE_BYTES: usize = 1 << 20;

/// The slices of one level that wait for their chunks to be whole.
struct Layer {
    /// Words, which are aligned for every type of voxel.
    words: Vec<u32>,
    /// The level's number of its first slice, and how many it has so far.
    first: usize,
    count: usize,
}

impl Layer {
    fn values<T: Voxel>(&self, level: &Level) -> &[T] {
        &bytemuck::cast_slice(&self.words)[..self.count * level.shape[1] * level.shape[2]]
    }
}

/// What a thread needs to write a chunk. Fresh memory for each would cost as much as the compression.
#[derive(Default)]
struct Packer {
    compressor: Compressor<'static>,
    tile: Vec<u8>,
    packed: Vec<u8>,
}

/// Takes whole blocks, each with its slices in order.
pub struct Writer<'a> {
    store: &'a Store,
    layers: Vec<Layer>,
    idle: Mutex<Vec<Packer>>,
}

impl<'a> Writer<'a> {
    /// Allocates a layer for each level.
    pub fn new(store: &'a Store) -> Result<Self> {
        let layers = store.levels.iter().map(|level| {
            let bytes =
                level.held() * level.shape[1] * level.shape[2] * store.info.sample_type.bytes();
            Ok(Layer { words: zeroed(&[bytes.div_ceil(4)])?, first: 0, count: 0 })
        });
        let layers = layers.collect::<Result<_, Problem>>().at(&store.path)?;
        Ok(Self { store, layers, idle: Mutex::default() })
    }

    /// Takes the volume's slices from the number `first` on, which counts through all steps. A block is on the disk once its last has come.
    pub fn put(&mut self, first: usize, bytes: &[u8]) -> Result<()> {
        let store = self.store;
        let slice_bytes = store.info.slice_bytes();
        for (slice, overall) in bytes.chunks(slice_bytes).zip(first..) {
            let (step, number) = (overall / store.info.shape[0], overall % store.info.shape[0]);
            if number % BLOCK == 0 {
                for (layer, level) in self.layers.iter_mut().zip(&store.levels) {
                    layer.first = number / level.factors[0];
                    layer.count = 0;
                }
            }
            let finest = &mut self.layers[0];
            if number != finest.first + finest.count || overall >= store.info.slice_count() {
                return Err(unsuitable(format!("slice {number} comes out of turn")))
                    .at(&store.path);
            }
            let place = &mut bytemuck::cast_slice_mut::<_, u8>(&mut finest.words)
                [finest.count * slice_bytes..][..slice_bytes];
            let pieces = place.par_chunks_mut(PIECE_BYTES).zip(slice.par_chunks(PIECE_BYTES));
            pieces.for_each(|(to, from)| to.copy_from_slice(from));
            finest.count += 1;

            let is_last = (number + 1) % BLOCK == 0 || number + 1 == store.info.shape[0];
            match store.info.sample_type {
                SampleType::U8 => flush::<u8>(self, step, is_last),
                SampleType::U16 => flush::<u16>(self, step, is_last),
                SampleType::F32 => flush::<f32>(self, step, is_last),
            }?;
            if is_last {
                store.write_receipt(store.block_of(overall))?;
            }
        }
        Ok(())
    }
}

/// Passes the means of each layer that is full or ends its block on to the next, and then writes them all.
fn flush<T: Voxel>(writer: &mut Writer, step: usize, ends_block: bool) -> Result<()> {
    let (store, layers, idle) = (writer.store, &mut writer.layers, &writer.idle);
    let mut full = 0;
    while let Some((layer, coarser)) = layers[full..].split_first_mut()
        && (ends_block || layer.count == store.levels[full].held())
    {
        let level = &store.levels[full];
        full += 1;
        if let (Some(next), Some(coarse)) = (coarser.first_mut(), store.levels.get(full)) {
            let pixels = coarse.shape[1] * coarse.shape[2];
            let added = layer.count.div_ceil(coarse.factors[0] / level.factors[0]);
            let means = &mut bytemuck::cast_slice_mut(&mut next.words)[next.count * pixels..];
            shrink::<T>(level, layer.values(level), coarse, &mut means[..added * pixels]);
            next.count += added;
        }
    }
    let chunks_of = |(number, layer): (usize, &Layer)| {
        let chunks = store.chunks(number, step, layer.first..layer.first + layer.count);
        chunks.map(move |(place, path)| (number, place, path))
    };
    let chunks = Vec::from_iter(layers[..full].iter().enumerate().flat_map(chunks_of));
    let folders = BTreeSet::from_iter(chunks.iter().map(|(.., path)| folder_of(path)));
    folders.iter().try_for_each(|folder| create_folder(folder))?;
    chunks.par_iter().with_max_len(1).try_for_each(|(number, place, path)| {
        let idle = || idle.lock().unwrap_or_else(PoisonError::into_inner);
        let mut packer = idle().pop().unwrap_or_default();
        let packed = packer.pack::<T>(&store.levels[*number], &layers[*number], place).at(path)?;
        write_shared(path, |file| Ok(file.write_all(packed)?)).map(|()| idle().push(packer))
    })?;
    for layer in &mut layers[..full] {
        layer.first += std::mem::take(&mut layer.count);
    }
    folders.into_iter().try_for_each(sync_folder)
}

impl Packer {
    /// The chunk at a place of a level, from that level's layer.
    fn pack<T: Voxel>(
        &mut self,
        level: &Level,
        layer: &Layer,
        place: &[u64],
    ) -> Result<&[u8], Problem> {
        let [_, height, width] = level.shape;
        let chunk @ [deep, down, across] = level.chunk();
        let [first, top, left] =
            std::array::from_fn(|axis| place[place.len() - 3 + axis] as usize * chunk[axis]);
        let slices = layer.values::<T>(level).chunks(height * width).skip(first - layer.first);
        // Past the volume's edge, a chunk has zeros.
        let pad = |tile: &mut Vec<u8>, voxels: usize| tile.resize(voxels * size_of::<T>(), 0);
        self.tile.clear();
        for (page, slice) in slices.take(deep).enumerate() {
            for (line, row) in slice[top * width..].chunks(width).take(down).enumerate() {
                pad(&mut self.tile, (page * down + line) * across);
                self.tile
                    .extend_from_slice(bytemuck::cast_slice(&row[left..width.min(left + across)]));
            }
        }
        pad(&mut self.tile, deep * down * across);
        self.packed.clear();
        self.packed.reserve(zstd::zstd_safe::compress_bound(self.tile.len()));
        self.compressor.set_compression_level(LEVEL.into())?;
        self.compressor.compress_to_buffer(&self.tile, &mut self.packed)?;
        Ok(&self.packed)
    }
}
