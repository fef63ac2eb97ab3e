//! What a whole scan's reconstruction can be asked for.

use std::ops::Range;

use crate::tomography::Options;
use crate::tomography::paganin::Propagation;

/// The settings of a [`Pipeline`](super::Pipeline). Rows, columns and the pixel size are the
/// detector's, before any binning.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PipelineOptions {
    pub(super) plan: Options,
    pub(super) center: Option<f64>,
    pub(super) rows: Option<Range<usize>>,
    pub(super) bin: Option<usize>,
    pub(super) removes_rings: bool,
    pub(super) ring_size: Option<usize>,
    pub(super) propagation: Option<Propagation>,
    pub(super) is_half_acquisition: bool,
    pub(super) shard: Option<(usize, usize)>,
    pub(super) memory: Option<u64>,
}

impl PipelineOptions {
    /// The method, filter, region and unit.
    pub fn plan(mut self, options: Options) -> Self {
        self.plan = options;
        self
    }

    /// The column of the rotation axis. By default it is [found](crate::tomography::find_center)
    /// from all the detector's rows.
    pub fn center(mut self, center: f64) -> Self {
        self.center = Some(center);
        self
    }

    /// Reconstructs only these rows. A slice has the same bits whichever rows are asked for with
    /// it, except for the rounding of [`paganin`](Self::paganin).
    pub fn rows(mut self, rows: Range<usize>) -> Self {
        self.rows = Some(rows);
        self
    }

    /// Averages blocks of `factor × factor` pixels, from the top left. Rows and columns that fill
    /// no block are dropped. Without a pixel size, values are per binned pixel.
    pub fn bin(mut self, factor: usize) -> Self {
        self.bin = Some(factor);
        self
    }

    /// Removes dead, wide and narrow stripes from each sinogram, the last by Vo's sorting method.
    pub fn remove_rings(mut self, removes: bool) -> Self {
        self.removes_rings = removes;
        self
    }

    /// The columns of the median across sorted sinograms, after binning: from 3 to 101, rounded up
    /// to odd. The default is 21, or a fortieth of a narrow detector's width.
    pub fn ring_size(mut self, columns: usize) -> Self {
        self.ring_size = Some(columns);
        self
    }

    /// Retrieves the phase by Paganin's method, for the material's δ/β, the energy in keV and the
    /// distance from the sample to the detector in millimetres. It needs the plan's pixel size.
    pub fn paganin(mut self, delta_beta: f64, kev: f64, millimetres: f64) -> Self {
        self.propagation = Some(Propagation { delta_beta, kev, millimetres });
        self
    }

    /// The scan is a full turn about an axis near the detector's edge. The slice then reaches as
    /// far as the detector's other edge, and a scan without angles is taken to span 360°.
    pub fn half_acquisition(mut self, is_half: bool) -> Self {
        self.is_half_acquisition = is_half;
        self
    }

    /// Makes only part `index`, from 0, of `count` even parts of the rows. A part may be empty.
    pub fn shard(mut self, index: usize, count: usize) -> Self {
        self.shard = Some((index, count));
        self
    }

    /// Bounds the bytes of all buffers together, on the host and on the device. By default the
    /// bound is what a GPU has free, or half of the CPU's budget.
    pub fn memory(mut self, bytes: u64) -> Self {
        self.memory = Some(bytes);
        self
    }
}
