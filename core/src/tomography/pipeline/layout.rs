//! How a scan is cut up to fit the memory, as plain data.
//!
//! A *slab* is the rows whose sinograms are on the device together. It is read in *blocks* of
//! angles, and reconstructed in *chunks* of rows. A slab is tall only where a short one would read
//! much twice: for Paganin's margins, or where many rows are compressed together. Rows and columns
//! are binned ones, unless they are called raw.
//! Where rays cross the slices, a [`sweep`](super::sweep) says which slabs are read.

use std::ops::Range;

use cubelens_io::SampleType;

use super::sweep::{Pass, Sweep, Volumetric};
use crate::tomography::correct::parts::{PAGANIN_COPIES, RingShape, padded};

/// Past these sizes, nothing gets faster.
const CHUNK_ROWS: usize = 32;
const ITERATED_ROWS: usize = 8;
const CHUNK_BYTES: u64 = 128 << 20;
const BLOCK_BYTES: u64 = 64 << 20;
/// Page-locking a block takes longer than filling it several times. So a short run is cut into so
/// many blocks, down to this size.
const FEWEST_BLOCKS: u64 = 32;
const SMALL_BLOCK_BYTES: u64 = 16 << 20;
const FILTERED_BYTES: u64 = 256 << 20;
/// A file system gives its speed only to runs of about this length.
const RUN_BYTES: usize = 256 << 10;
/// One block or chunk is with the kernels, one on the bus, and the others with the files.
const RING: usize = if cfg!(target_family = "wasm") { 1 } else { 5 };
/// The host's bytes for each pixel of a flat and a dark while they are averaged.
const FIELD_BYTES: u64 = 48;

/// What the layout depends on.
#[derive(Clone, Debug)]
pub struct Workload {
    /// Angles, rows and columns, raw.
    pub raw: [usize; 3],
    pub sample_bytes: usize,
    pub grain: [usize; 2],
    /// Down, and across.
    pub bin: [usize; 2],
    /// Paganin's, down and across.
    pub margin: Option<[usize; 2]>,
    /// The rows to either side that zingers and a tilt need.
    pub halo: usize,
    /// The flat, the dark and perhaps a second flat.
    pub fields: usize,
    /// What combining their frames takes on the device, three times.
    pub piece_bytes: u64,
    pub removes_rings: bool,
    /// The columns of a half acquisition's sinogram, or zero.
    pub widened: usize,
    pub slice_pixels: usize,
    /// The plan's buffers for a pair of slices.
    pub pair_bytes: Vec<u64>,
    /// Of a cone beam or laminography.
    pub volumetric: Option<Volumetric>,
    /// Its slices take so long that progress is told after a few.
    pub is_iterative: bool,
    pub delivery: Delivery,
    /// Whether transfers need copies on the host, and pairs scratch of their own.
    pub is_gpu: bool,
}

/// What becomes of the slices.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery {
    pub sample_type: SampleType,
    /// The output holds the bytes of so many on the host.
    pub held_slices: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// Even, since rows are reconstructed in pairs.
    pub chunk_rows: usize,
    pub chunks: usize,
    pub block_angles: usize,
    /// The blocks, and the chunks, that may be under way.
    pub ring: usize,
    pub sweep: Sweep,
}

/// The bytes that a layout needs.
pub struct Needs {
    pub device: u64,
    pub host: u64,
    pub largest: u64,
}

/// Some angles of a slab.
#[derive(Clone, Debug)]
pub struct Block {
    pub angles: Range<usize>,
    /// It starts and ends with whole pairs, counted from row 0.
    pub slab: Range<usize>,
    /// The slab's rows that are asked for.
    pub wanted: Range<usize>,
    /// The slab with its margins, as far as the detector has them.
    pub read: Range<usize>,
    /// What it is back-projected with, unless its rows are slices of their own.
    pub pass: Option<Pass>,
}

impl Layout {
    pub const LEAST: Self =
        Self { chunk_rows: 2, chunks: 1, block_angles: 1, ring: 1, sweep: Sweep::LEAST };
}

/// The last of `1..=most` that `fits`, or 1.
pub fn largest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most.max(1));
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}

impl Workload {
    pub fn height(&self) -> usize {
        self.raw[1] / self.bin[0]
    }

    pub fn columns(&self) -> usize {
        self.raw[2] / self.bin[1]
    }

    pub fn margin_rows(&self) -> usize {
        self.margin.map_or(0, |margin| margin[0]) + self.halo
    }

    /// Whether blocks go straight on to be back-projected, and no sinogram is ever whole.
    pub fn streams_views(&self) -> bool {
        self.volumetric.is_some() && !self.removes_rings
    }

    /// The most rows of a slab.
    pub fn slab_rows(&self, layout: &Layout) -> usize {
        match self.volumetric.filter(|_| self.streams_views()) {
            Some(volumetric) => volumetric.rows(&layout.sweep).max(2),
            None => layout.chunks * layout.chunk_rows,
        }
    }

    /// The floats of each of a slab's buffers.
    pub fn chunk_len(&self, layout: &Layout) -> u64 {
        let lines = |angles: usize, rows: usize| angles as u64 * rows as u64;
        self.columns() as u64
            * match self.streams_views() {
                // It also holds the pair of sinograms that one may ask to see.
                true => {
                    lines(layout.block_angles, self.slab_rows(layout)).max(lines(self.raw[0], 2))
                }
                false => lines(self.raw[0], self.chunk_rows(layout)),
            }
    }

    /// The most rows of a chunk.
    pub fn chunk_rows(&self, layout: &Layout) -> usize {
        layout.chunk_rows.min(self.height())
    }

    /// The most raw pixels of one projection of a block.
    pub fn frame(&self, layout: &Layout) -> usize {
        (self.slab_rows(layout) + 2 * self.margin_rows()).min(self.height())
            * self.bin[0]
            * self.raw[2]
    }

    /// The shape of the pictures that Paganin's filter takes.
    fn padded(&self, layout: &Layout) -> Option<[usize; 2]> {
        let rows = self.slab_rows(layout).min(self.height());
        self.margin.map(|[down, across]| [padded(rows, down), padded(self.columns(), across)])
    }

    fn rings(&self, layout: &Layout) -> RingShape {
        RingShape { angles: self.raw[0], rows: self.chunk_rows(layout), columns: self.columns() }
    }

    /// With the FFT's padding of each row.
    fn filtered_bytes(&self, layout: &Layout) -> u64 {
        self.padded(layout).map_or(0, |[rows, columns]| 4 * rows as u64 * (columns as u64 + 32))
    }

    pub fn needs(&self, layout: &Layout) -> Needs {
        let [angles, rows, frame, block, ring] = [
            self.raw[0],
            self.chunk_rows(layout),
            self.frame(layout),
            layout.block_angles,
            layout.ring,
        ]
        .map(|count| count as u64);
        let raw = block * frame * self.sample_bytes as u64;
        let slices = 4 * rows * self.slice_pixels as u64;
        let pairs = if self.is_gpu { rows.div_ceil(2) } else { 1 };
        // The bytes of each kind of buffer, and how many there are.
        let mut buffers = vec![
            (raw, ring),
            (4 * frame, self.fields.max(2) as u64),
            (self.piece_bytes, 3),
            (4 * angles, 2),
            (4 * block * frame, 1 + u64::from(self.halo > 0)),
            (block * self.filtered_bytes(layout), PAGANIN_COPIES),
            (self.filtered_bytes(layout), 2),
            (4 * self.chunk_len(layout), layout.chunks as u64),
            (4 * angles * rows * self.widened as u64, 1),
            (slices, ring + u64::from(self.delivery.sample_type != SampleType::F32)),
        ];
        buffers.extend(self.pair_bytes.iter().map(|&bytes| (bytes, pairs)));
        buffers.extend(
            self.volumetric.iter().flat_map(|volumetric| volumetric.buffers(&layout.sweep)),
        );
        if self.removes_rings {
            buffers.extend(self.rings(layout).bytes().map(|bytes| (bytes, 1)));
            // The CPU holds a sinogram sorted and smoothed instead.
            buffers.push((4 * angles * self.columns() as u64, if self.is_gpu { 0 } else { 2 }));
        }
        Needs {
            device: buffers.iter().fold(0, |sum, (bytes, count)| {
                sum.saturating_add((bytes + 256).saturating_mul(*count))
            }),
            host: (FIELD_BYTES + 4 * self.fields.max(2) as u64 * ring) * frame
                + (self.delivery.held_slices * self.delivery.sample_type.bytes()) as u64
                    * self.slice_pixels as u64
                + if self.is_gpu { ring * (raw + slices) } else { 0 },
            largest: buffers.iter().fold(0, |most, (bytes, _)| most.max(*bytes)),
        }
    }

    /// The fastest layout for runs of up to `rows` rows. `fits` tells whether one takes at most a
    /// share of the memory that [`Layout::LEAST`] leaves.
    pub fn lay_out(&self, rows: usize, fits: impl Fn(&Needs, f64) -> bool) -> Layout {
        let fits = |layout: Layout, share| fits(&self.needs(&layout), share);
        let mut layout = Layout::LEAST;
        layout.ring =
            largest(RING, |ring| fits(Layout { ring, ..layout }, if ring > 3 { 0.1 } else { 0.5 }));

        let row_bytes = self.raw[2] * self.sample_bytes * self.bin[0];
        let tall =
            (4 * self.margin_rows() + 4 * self.halo).max(self.grain[1].div_ceil(self.bin[0]));
        if let Some(volumetric) = self.volumetric {
            return self.lay_out_sweep(volumetric, layout, rows, tall, fits);
        }
        // Where a short slab costs so much, it comes before a tall chunk.
        let share = if tall > CHUNK_ROWS { 0.25 } else { 0.6 };
        let useful =
            self.useful_chunk_rows().min(rows + 1).min(match (self.is_iterative, self.is_gpu) {
                (false, _) => usize::MAX,
                (true, true) => ITERATED_ROWS,
                (true, false) => 2,
            });
        layout.chunk_rows = 2 * largest(useful / 2, |pairs| {
            fits(Layout { chunk_rows: 2 * pairs, ..layout }, share)
        });

        let wanted = tall.max((RUN_BYTES / row_bytes).min(2 * CHUNK_ROWS)).min(rows);
        let share = if wanted > tall { 0.6 } else { 0.85 };
        layout.chunks = largest(wanted.div_ceil(layout.chunk_rows), |chunks| {
            fits(Layout { chunks, ..layout }, share)
        });

        // Compressed frames need a large block, to keep all cores busy.
        let run_bytes = self.raw[0] as u64 * rows as u64 * row_bytes as u64;
        let brief = (run_bytes / FEWEST_BLOCKS).max(SMALL_BLOCK_BYTES)
            / (self.frame(&layout) * self.sample_bytes) as u64;
        let most = if self.is_gpu && self.grain == [1, 1] { brief } else { u64::MAX };
        layout.block_angles = self.block_angles(layout, self.raw[0], |layout| {
            layout.block_angles as u64 <= most && fits(layout, 1.0)
        });
        layout
    }

    pub fn useful_chunk_rows(&self) -> usize {
        ((CHUNK_BYTES / 4) as usize / self.slice_pixels).min(CHUNK_ROWS)
    }

    /// The angles of a block, for runs of `angles`.
    pub fn block_angles(
        &self,
        layout: Layout,
        angles: usize,
        fits: impl Fn(Layout) -> bool,
    ) -> usize {
        let frame_bytes = (self.frame(&layout) * self.sample_bytes) as u64;
        let useful = (BLOCK_BYTES / frame_bytes)
            .min(FILTERED_BYTES / self.filtered_bytes(&layout).max(1))
            as usize;
        let together = self.grain[0].clamp(1, angles);
        let most = largest(useful.max(together).min(angles), |block_angles| {
            fits(Layout { block_angles, ..layout })
        });
        let even = angles.div_ceil(angles.div_ceil(most));
        if together > 1 && most > together { most / together * together } else { even }
    }

    /// The rows of the whole pairs that `wanted` touches.
    pub fn paired(&self, wanted: &Range<usize>) -> Range<usize> {
        wanted.start / 2 * 2..wanted.end.next_multiple_of(2).min(self.height())
    }

    /// The blocks that make these runs of slices, in turn.
    pub fn blocks(
        &self,
        layout: Layout,
        runs: Vec<Range<usize>>,
    ) -> Box<dyn Iterator<Item = Block> + Send> {
        match self.volumetric {
            Some(volumetric) => Box::new(self.sweep_blocks(volumetric, layout, runs)),
            None => Box::new(self.sinogram_blocks(layout, runs)),
        }
    }

    /// Those that make the sinograms of these runs of rows.
    pub fn sinogram_blocks(
        &self,
        layout: Layout,
        runs: Vec<Range<usize>>,
    ) -> impl Iterator<Item = Block> + Send + use<> {
        let workload = self.clone();
        runs.into_iter().flat_map(move |run| {
            workload.blocks_of(layout, 0..workload.raw[0], workload.paired(&run), run)
        })
    }

    /// Some angles of each slab of `rows`.
    pub fn blocks_of(
        &self,
        layout: Layout,
        angles: Range<usize>,
        rows: Range<usize>,
        wanted: Range<usize>,
    ) -> impl Iterator<Item = Block> + Send + use<> {
        let height = self.height();
        let margin = self.margin_rows();
        pieces(rows, self.slab_rows(&layout)).flat_map(move |slab| {
            let wanted =
                wanted.start.clamp(slab.start, slab.end)..wanted.end.clamp(slab.start, slab.end);
            pieces(angles.clone(), layout.block_angles).map(move |angles| Block {
                angles,
                slab: slab.clone(),
                wanted: wanted.clone(),
                read: slab.start.saturating_sub(margin)..height.min(slab.end + margin),
                pass: None,
            })
        })
    }
}

/// A range in pieces of `len`, of which the last may be shorter.
pub fn pieces(range: Range<usize>, len: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    range.clone().step_by(len).map(move |first| first..range.end.min(first + len))
}
