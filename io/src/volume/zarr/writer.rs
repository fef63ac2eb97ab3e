//! Gathers slices into chunks, at every level of the pyramid.

use std::collections::BTreeSet;
use std::io::Write;

use rayon::prelude::*;
use zarrs::array::{ArrayBytes, ArrayToBytesCodecTraits, CodecOptions};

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

/// Takes whole blocks, each with its slices in order.
pub struct Writer<'a> {
    store: &'a Store,
    layers: Vec<Layer>,
}

impl<'a> Writer<'a> {
    /// Allocates a layer for each level.
    pub fn new(store: &'a Store) -> Result<Self> {
        let layers = store.levels.iter().map(|level| {
            let bytes =
                level.held() * level.shape[1] * level.shape[2] * store.info.sample_type.bytes();
            Ok(Layer { words: zeroed(&[bytes.div_ceil(4)])?, first: 0, count: 0 })
        });
        Ok(Self { store, layers: layers.collect::<Result<_, Problem>>().at(&store.path)? })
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
                SampleType::U8 => flush::<u8>(store, step, &mut self.layers, is_last),
                SampleType::U16 => flush::<u16>(store, step, &mut self.layers, is_last),
                SampleType::F32 => flush::<f32>(store, step, &mut self.layers, is_last),
            }?;
            if is_last {
                store.write_receipt(store.block_of(overall))?;
            }
        }
        Ok(())
    }
}

/// Passes the means of each layer that is full or ends its block on to the next, and then writes them all.
fn flush<T: Voxel>(
    store: &Store,
    step: usize,
    layers: &mut [Layer],
    ends_block: bool,
) -> Result<()> {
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
        write_shared(path, |file| encode::<T>(store, *number, &layers[*number], place, file))
    })?;
    for layer in &mut layers[..full] {
        layer.first += std::mem::take(&mut layer.count);
    }
    folders.into_iter().try_for_each(sync_folder)
}

/// Writes the chunk at a place of a level, from that level's layer.
fn encode<T: Voxel>(
    store: &Store,
    number: usize,
    layer: &Layer,
    place: &[u64],
    file: &mut impl Write,
) -> Result<(), Problem> {
    let level = &store.levels[number];
    let [_, height, width] = level.shape;
    let chunk @ [_, down, across] = level.chunk();
    let [first, top, left] =
        std::array::from_fn(|axis| place[place.len() - 3 + axis] as usize * chunk[axis]);
    let slices = layer.values::<T>(level).chunks(height * width).skip(first - layer.first);
    let len = across.min(width - left);
    // Past the volume's edge, a chunk has zeros.
    let mut tile = zeroed::<T>(&chunk)?;
    for (page, slice) in tile.chunks_mut(down * across).zip(slices) {
        for (line, row) in page.chunks_mut(across).zip(slice[top * width..].chunks(width)) {
            line[..len].copy_from_slice(&row[left..left + len]);
        }
    }
    let array = &store.encoders[number];
    let encoded = array.codecs().encode(
        ArrayBytes::new_flen(bytemuck::cast_slice::<T, u8>(&tile)),
        &array.chunk_shape(place)?,
        array.data_type(),
        array.fill_value(),
        &CodecOptions::default(),
    )?;
    Ok(file.write_all(&encoded)?)
}
