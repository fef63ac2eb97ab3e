//! The sizes of a job and of its buffers, as plain data.

use cubelens_io::SampleType;

use super::crossing::{Buffers, Demand};
use crate::tomography::calibrate::stripes::PIECE_ROWS;
use crate::tomography::preprocess::parts::{PAGANIN_COPIES, RingShape, padded};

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
    /// The projections that are searched for stripes.
    pub surveyed_frames: usize,
    /// What combining their frames takes on the device, three times.
    pub piece_bytes: u64,
    pub removes_rings: bool,
    /// The columns of a half acquisition's sinogram, or zero.
    pub widened: usize,
    /// The values that are delivered for each row, and their type.
    pub slice_pixels: usize,
    pub sample_type: SampleType,
    /// The buffers that the method needs for a pair of slices.
    pub pair_bytes: Vec<u64>,
    /// From the number of one slice to the next.
    pub slice_step: usize,
    /// What the method needs, if its rays cross the slices.
    pub crossing: Option<Demand>,
    /// Its slices take so long that progress is told after a few.
    pub is_iterative: bool,
    /// The output holds the bytes of so many slices on the host.
    pub held_slices: usize,
    /// Whether transfers need copies on the host, and pairs scratch of their own.
    pub is_gpu: bool,
}

/// How a job is cut up.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    /// The rows of a slice batch. They are even, since rows are reconstructed in pairs.
    pub batch_rows: usize,
    /// The slice batches of a slab.
    pub slab_batches: usize,
    /// The angles of a view batch.
    pub batch_views: usize,
    /// The batches of either kind that may be under way.
    pub ring: usize,
    pub accumulator: Buffers,
}

impl Layout {
    pub const LEAST: Self = Self {
        batch_rows: 2,
        slab_batches: 1,
        batch_views: 1,
        ring: 1,
        accumulator: Buffers::LEAST,
    };
}

/// The bytes that a layout needs.
pub struct Needs {
    pub device: u64,
    pub host: u64,
    pub largest: u64,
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

    /// Whether view batches go straight on to be back-projected, and no sinogram is ever whole.
    pub fn streams_views(&self) -> bool {
        self.crossing.is_some() && !self.removes_rings
    }

    /// The most rows of a slab.
    pub fn slab_rows(&self, layout: &Layout) -> usize {
        match self.crossing.as_ref().filter(|_| self.streams_views()) {
            Some(demand) => demand.rows(&layout.accumulator).max(2),
            None => layout.slab_batches * layout.batch_rows,
        }
    }

    /// The floats of each of a slab's buffers.
    pub fn sinograms_len(&self, layout: &Layout) -> u64 {
        let [angles, rows] = match self.streams_views() {
            true => [layout.batch_views, self.slab_rows(layout)],
            false => [self.raw[0], self.batch_rows(layout)],
        };
        angles as u64 * rows as u64 * self.columns() as u64
    }

    /// The most rows of a slice batch.
    pub fn batch_rows(&self, layout: &Layout) -> usize {
        layout.batch_rows.min(self.height())
    }

    /// The most raw pixels of one projection of a view batch.
    pub fn frame(&self, layout: &Layout) -> usize {
        (self.slab_rows(layout) + 2 * self.margin_rows()).min(self.height())
            * self.bin[0]
            * self.raw[2]
    }

    /// The bytes of a frame in Paganin's filter, with the FFT's padding of each row.
    pub fn filtered_bytes(&self, layout: &Layout) -> u64 {
        let rows = self.slab_rows(layout).min(self.height());
        self.margin.map_or(0, |[down, across]| {
            4 * padded(rows, down) as u64 * (padded(self.columns(), across) as u64 + 32)
        })
    }

    pub fn needs(&self, layout: &Layout) -> Needs {
        let [angles, rows, frame, views, ring] = [
            self.raw[0],
            self.batch_rows(layout),
            self.frame(layout),
            layout.batch_views,
            layout.ring,
        ]
        .map(|count| count as u64);
        let raw = views * frame * self.sample_bytes as u64;
        let slices = 4 * rows * self.slice_pixels as u64;
        let pairs = if self.is_gpu { rows.div_ceil(2) } else { 1 };
        // The bytes of each kind of buffer, and how many there are.
        let mut buffers = vec![
            (raw, ring),
            (4 * frame, self.fields.max(2) as u64),
            (self.piece_bytes, 3),
            (4 * angles, 2),
            (4 * views * frame, 1 + u64::from(self.halo > 0)),
            (views * self.filtered_bytes(layout), PAGANIN_COPIES),
            (self.filtered_bytes(layout), 2),
            (4 * self.sinograms_len(layout), layout.slab_batches as u64),
            (4 * angles * rows * self.widened as u64, 1),
            (slices, ring + u64::from(self.sample_type != SampleType::F32)),
        ];
        buffers.extend(self.pair_bytes.iter().map(|&bytes| (bytes, pairs)));
        buffers.extend(self.crossing.iter().flat_map(|demand| demand.bytes(&layout.accumulator)));
        if self.removes_rings {
            let shape =
                RingShape { angles: self.raw[0], rows: rows as usize, columns: self.columns() };
            buffers.extend(shape.bytes().map(|bytes| (bytes, 1)));
            // The CPU holds a sinogram sorted and smoothed instead.
            buffers.push((4 * angles * self.columns() as u64, if self.is_gpu { 0 } else { 2 }));
        }
        let surveyed = frame.min((PIECE_ROWS.max(self.grain[1]) * self.raw[2]) as u64);
        Needs {
            device: buffers.iter().fold(0, |sum, (bytes, count)| {
                sum.saturating_add((bytes + 256).saturating_mul(*count))
            }),
            host: (FIELD_BYTES + 4 * self.fields.max(2) as u64 * ring) * frame
                + 4 * self.surveyed_frames as u64 * surveyed
                + (self.held_slices * self.sample_type.bytes()) as u64 * self.slice_pixels as u64
                + if self.is_gpu { ring * (raw + slices) } else { 0 },
            largest: buffers.iter().fold(0, |most, (bytes, _)| most.max(*bytes)),
        }
    }
}
