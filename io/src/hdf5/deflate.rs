//! Reads frames that are compressed with gzip alone, as most detectors' writers store them.
//!
//! Decoding bounds such a scan. libdeflate, into memory that is used again, does it faster than the
//! HDF5 library.

use std::ops::Range;

use libdeflater::Decompressor;
use rust_hdf5::{DatatypeMessage, FilterPipeline, H5Dataset};

/// Larger chunks are left to the library, which keeps no memory for them.
const MAX_CHUNK_BYTES: usize = 128 << 20;

/// A dataset whose chunks are whole rows of one frame.
pub(super) struct Deflated {
    chunk_rows: usize,
    row_bytes: usize,
    /// The last chunk of which only some rows were wanted.
    chunk: Vec<u8>,
}

impl Deflated {
    /// Nothing, unless the dataset is stored so, and its samples need no conversion.
    pub fn of(dataset: &H5Dataset) -> Option<Self> {
        let [_, _, columns] = dataset.shape().ok()?[..] else { return None };
        let [1, rows, width] = dataset.chunk_dims()?[..] else { return None };
        let [filter] = &dataset.filters().ok()?[..] else { return None };
        let plain =
            [DatatypeMessage::u8_type(), DatatypeMessage::u16_type(), DatatypeMessage::f32_type()];
        let row_bytes = usize::try_from(columns).ok()?.checked_mul(dataset.element_size())?;
        let chunk_rows = usize::try_from(rows).ok()?;
        let suits = width == columns
            && filter.id == FilterPipeline::deflate(1).filters[0].id
            && cfg!(target_endian = "little")
            && plain.contains(&dataset.datatype().ok()?)
            && (1..=MAX_CHUNK_BYTES).contains(&chunk_rows.checked_mul(row_bytes)?);
        suits.then_some(Self { chunk_rows, row_bytes, chunk: Vec::new() })
    }

    /// Fills the bytes of `(frames, rows, columns)`. It gives nothing if a chunk is missing, damaged or
    /// stored as it is: the library knows what to make of those.
    pub fn read(
        &mut self,
        dataset: &H5Dataset,
        frames: Range<usize>,
        rows: Range<usize>,
        mut rest: &mut [u8],
    ) -> Option<()> {
        let Self { chunk_rows, row_bytes, .. } = *self;
        let mut decoder = Decompressor::new();
        for frame in frames.filter(|_| !rows.is_empty()) {
            for band in rows.start / chunk_rows..rows.end.div_ceil(chunk_rows) {
                let place = [frame as u64, band as u64, 0];
                let (stored, 0) = dataset.read_chunk_raw_at(&place).ok()? else { return None };
                let mut decode = |chunk: &mut [u8]| {
                    (decoder.zlib_decompress(&stored, chunk).ok()? == chunk.len()).then_some(())
                };
                let first = band * chunk_rows;
                let wanted = rows.start.saturating_sub(first)..chunk_rows.min(rows.end - first);
                let target = rest.split_off_mut(..wanted.len() * row_bytes)?;
                if wanted.len() == chunk_rows {
                    decode(target)?;
                } else {
                    self.chunk.resize(chunk_rows * row_bytes, 0);
                    decode(&mut self.chunk)?;
                    target.copy_from_slice(&self.chunk[wanted.start * row_bytes..][..target.len()]);
                }
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};
    use rust_hdf5::H5File;

    use super::*;

    #[test]
    fn any_rows_are_read_from_any_chunks_and_a_damaged_one_is_refused() {
        let counts = Array3::from_shape_fn((3, 7, 50), |(a, b, c)| (977 * a + 61 * b + c) as u16);
        let folder = tempfile::tempdir().unwrap();
        for height in [1, 3, 7] {
            let path = folder.path().join(format!("{height}.h5"));
            let file = H5File::create(&path).unwrap();
            let builder = file.new_dataset::<u16>().shape([3, 7, 50]).chunk(&[1, height, 50]);
            let data = builder.deflate(4).create("data").unwrap();
            data.write_slice(&[0; 3], &[3, 7, 50], counts.as_slice().unwrap()).unwrap();
            let (mut damaged, _) = data.read_chunk_raw_at(&[0; 3]).unwrap();
            *damaged.last_mut().unwrap() ^= 1;
            data.write_chunk_raw_at(&[0; 3], &damaged, 0).unwrap();
            drop(data);
            file.close().unwrap();

            let data = H5File::open(&path).unwrap().dataset("data").unwrap();
            let mut reader = Deflated::of(&data).unwrap();
            for rows in (0..7).flat_map(|first| (first + 1..=7).map(move |end| first..end)) {
                let mut found = Array3::from_elem((2, rows.len(), 50), u16::MAX);
                let bytes = bytemuck::cast_slice_mut(found.as_slice_mut().unwrap());
                reader.read(&data, 1..3, rows.clone(), bytes).unwrap();
                assert_eq!(found, counts.slice(s![1.., rows, ..]));
            }
            assert!(reader.read(&data, 0..1, 0..1, &mut [0; 100]).is_none());
        }
    }
}
