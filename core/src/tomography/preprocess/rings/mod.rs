//! Removes the stripes of a sinogram, which become rings in its slice. `wavelet` has one method.
//! The other, by sorting, has three steps:
//!
//! 1. A column that varies far less than its neighbours, or flickers far more, is dead: Vo's
//!    unresponsive and fluctuating stripes. It is interpolated from the nearest live ones.
//! 2. A wide stripe is a pair of steps in the columns' means. The slopes that stand out from their
//!    neighbours are summed up, and what a wide median does not keep of that sum is subtracted.
//! 3. Each column is sorted, a median is taken across the columns, and the sorting is undone
//!    (Vo, Atwood and Drakopoulos, Optics Express 26, 2018).

mod cpu;
mod sort;
mod stripes;
mod wavelet;

use std::ops::Range;

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, launch, on_gpu};
use ndarray::Ix3;
use serde::{Deserialize, Serialize};

use crate::kernel::THREADS;
use crate::tomography::geometry::Geometry;
use crate::{Device, DeviceArray, Error, Result, Warning, WarningKind};
use wavelet::Wavelet;

/// The median's network grows with it.
const MAX_SIZE: usize = 101;
/// A column is dead if it changes this many times less from angle to angle than most around it.
const UNRESPONSIVE_RATIO: f32 = 10.0;
/// Or this many times more, if its second differences are [`NOISE_RATIO`] times its first.
const FLUCTUATING_RATIO: f32 = 3.0;
/// For noise that ratio is √3, and for a sample's shadow below 1.
const NOISE_RATIO: f32 = 1.5;
/// A wide stripe is subtracted only where it is this many times the median step. Below that it is
/// the random walk of the narrow ones.
const WIDE_STRIPE_RATIO: f32 = 6.0;
/// The slices that are sorted at once hold about this many entries, which stay in a large cache.
const BATCH_ENTRIES: usize = 8 << 20;

/// How stripes are told from the sample.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum RingMethod {
    /// Vo's median across sorted columns, after dead and wide stripes are mended.
    #[default]
    Sort,
    /// Münch's wavelet and Fourier filter, with log₂ of the ring size as its levels.
    Wavelet,
}

/// The settings of a [`RingRemoval`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[cfg_attr(feature = "clap", derive(clap::Args), group(skip), command(about = None, long_about = None))]
pub struct RingOptions {
    /// The columns across which rings are smoothed; by default 21, or less on a narrow detector
    #[cfg_attr(feature = "clap", arg(long, value_name = "N", help_heading = crate::options::headings::CORRECTIONS))]
    pub ring_size: Option<usize>,
    /// How rings are removed; by default by sorting
    #[cfg_attr(feature = "clap", arg(long, value_enum, ignore_case = true, help_heading = crate::options::headings::CORRECTIONS))]
    pub ring_method: Option<RingMethod>,
}

impl RingOptions {
    #[cfg(feature = "io")]
    pub(crate) fn check(&self) -> Result<()> {
        Reach::new(self.ring_size, 1).map(drop)
    }

    /// Warns of a median that is wide enough to cut into the sample's own edges, on a detector of so
    /// many columns.
    pub fn warning(&self, columns: usize) -> Option<Warning> {
        let most = (columns / 40).max(21);
        let size = self
            .ring_size
            .filter(|&size| size > most && self.ring_method != Some(RingMethod::Wavelet))?;
        let message = format!(
            "a `ring-size` of {size} is over {most}, and may add streaks at sharp edges; give less, or `ring-method` wavelet"
        );
        Some(Warning::new(WarningKind::RingSize, message))
    }
}

/// The columns to either side that each median takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Reach {
    narrow: usize,
    slope: usize,
    wide: usize,
}

impl Reach {
    /// Vo's size of 21 would blur the slice of a narrow detector, so there the default is less.
    fn new(size: Option<usize>, columns: usize) -> Result<Self> {
        let size = size.unwrap_or((columns / 40).clamp(5, 21));
        if !(3..=MAX_SIZE).contains(&size) {
            return Err(Error::option("ring-size", format!("{size} is not from 3 to {MAX_SIZE}")));
        }
        Ok(Self { narrow: size / 2, slope: (size / 2).max(5), wide: (size / 2 * 5).max(30) })
    }
}

/// The shape of the sinograms `(angles, rows, columns)`.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub angles: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    /// A column's entries while it is sorted.
    fn padded(&self) -> usize {
        self.angles.next_power_of_two().max(sort::SHORTEST)
    }

    /// The rows that are sorted at once.
    fn batch(&self) -> usize {
        (BATCH_ENTRIES / self.padded() / self.columns).clamp(1, self.rows)
    }

    /// The bytes of each buffer that the filter holds.
    #[cfg(feature = "io")]
    pub fn bytes(&self) -> [u64; 2] {
        let entries = self.batch() as u64 * self.columns as u64 * self.padded() as u64;
        let tables = 8
            * wavelet::MODES as u64
            * (self.rows as u64 * self.columns as u64 + self.angles as u64);
        [8 * entries, tables + (16 << 10)]
    }
}

/// What the stages know of each column.
struct Tables {
    surveys: Buffer<[f32; 4]>,
    dead: Buffer<u32>,
    bridges: Buffer<[f32; 4]>,
    steps: Buffer<f32>,
    offsets: Buffer<f32>,
    entries: Buffer<[u32; 2]>,
}

/// Removes stripes from sinograms, by the sorting method of Vo, Atwood and Drakopoulos (Optics Express
/// 26, 2018) or the wavelet filter of Münch, Trtik, Marone and Stampanoni (Optics Express 17, 2009).
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::Geometry;
/// use cubelens::tomography::correct::{RingOptions, RingRemoval};
///
/// let device = Device::best()?;
/// let striped = ndarray::Array3::from_shape_fn((90, 1, 64), |(.., x)| f32::from(x == 20));
/// let mut sinograms = device.upload(striped.view())?;
/// let geometry = Geometry::half_turn(64, 90);
/// RingRemoval::new(&device, &geometry, RingOptions::default())?.run_in_place(&mut sinograms)?;
/// assert_eq!(sinograms.download()?[(45, 0, 20)], 0.0);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct RingRemoval {
    device: Device,
    reach: Reach,
    /// For the most rows so far.
    shape: Shape,
    /// The projections by rising angle.
    order: Buffer<u32>,
    /// The CPU has none.
    tables: Option<Tables>,
    /// In place of the sorting method.
    wavelet: Option<Wavelet>,
}

impl RingRemoval {
    /// Plans for the columns and the angles of `geometry`. Its centre does not matter.
    pub fn new(device: &Device, geometry: &Geometry, options: RingOptions) -> Result<Self> {
        geometry.validate()?;
        let radians = geometry.radians();
        let mut order: Vec<u32> = (0..radians.len() as u32).collect();
        order.sort_by(|&a, &b| radians[a as usize].total_cmp(&radians[b as usize]));
        let reach = Reach::new(options.ring_size, geometry.columns())?;
        let wavelet = || Wavelet::new(device, &order, 2 * reach.narrow + 1);
        Ok(Self {
            device: device.clone(),
            reach,
            wavelet: (options.ring_method == Some(RingMethod::Wavelet))
                .then(wavelet)
                .transpose()?,
            shape: Shape { angles: radians.len(), rows: 0, columns: geometry.columns() },
            order: device.table(&order)?,
            tables: None,
        })
    }

    /// Filters each row of `projections`, which hold finite line integrals.
    pub fn run_in_place(&mut self, projections: &mut DeviceArray<f32, Ix3>) -> Result<()> {
        let rows = projections.dim().1;
        let shape = [self.shape.angles, rows, self.shape.columns];
        projections.check("the scan", &self.device, &shape)?;
        self.run_buffer(&mut projections.buffer, rows)
    }

    /// Makes room to filter so many rows at once.
    pub(crate) fn reserve(&mut self, rows: usize) -> Result<()> {
        if rows <= self.shape.rows || self.device.is_cpu() || self.wavelet.is_some() {
            return Ok(());
        }
        let device = &self.device;
        let shape = Shape { rows, ..self.shape };
        let count = rows * shape.columns;
        self.tables = Some(Tables {
            surveys: device.buffer(count)?,
            dead: device.buffer(count)?,
            bridges: device.buffer(count)?,
            steps: device.buffer(count)?,
            offsets: device.buffer(count)?,
            entries: device.buffer(shape.batch() * shape.columns * shape.padded())?,
        });
        self.shape = shape;
        Ok(())
    }

    /// Filters the `(angles, rows, columns)` at the beginning of a buffer.
    pub(crate) fn run_buffer(&mut self, sinograms: &mut Buffer<f32>, rows: usize) -> Result<()> {
        if rows == 0 {
            return Ok(());
        }
        self.reserve(rows)?;
        let device = &self.device;
        let shape = Shape { rows, ..self.shape };
        if let Some(wavelet) = &mut self.wavelet {
            return wavelet.run(device, sinograms, shape);
        }
        let Some(tables) = &mut self.tables else {
            cpu::filter(sinograms.host_mut(), shape, self.order.host(), self.reach);
            return Ok(());
        };
        let batch = self.shape.batch();
        Ok(on_gpu!(device.raw, |gpu| {
            tables.find_stripes(gpu, sinograms, &self.order, shape, self.reach)?;
            (0..rows).step_by(batch).try_for_each(|first| {
                tables.smooth(gpu, sinograms, shape, first..rows.min(first + batch), self.reach)
            })
        })?)
    }
}

impl Tables {
    fn find_stripes<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        sinograms: &Buffer<f32>,
        order: &Buffer<u32>,
        shape: Shape,
        reach: Reach,
    ) -> backends::Result<()> {
        let Tables { surveys, dead, bridges, steps, offsets, .. } = self;
        let count = shape.rows * shape.columns;
        let cubes = count.div_ceil(THREADS);
        let window = |reach| stripes::WindowLaunch::new(count, shape.columns, reach);
        // Bounds: each table has `count` entries, every window is clamped to its own row, and the
        // order lists each projection once.
        launch!(
            gpu,
            count.div_ceil(stripes::LANES),
            THREADS,
            stripes::survey(sinograms.arg(), order.arg(), surveys.arg_out(), shape.angles, count)
        )?;
        launch!(
            gpu,
            cubes,
            THREADS,
            stripes::find_dead(surveys.arg(), dead.arg_out(), window(reach.wide))
        )?;
        launch!(
            gpu,
            cubes,
            THREADS,
            stripes::bridge(surveys.arg(), dead.arg(), bridges.arg_out(), window(reach.wide))
        )?;
        launch!(
            gpu,
            cubes,
            THREADS,
            stripes::find_steps(bridges.arg(), steps.arg_out(), window(reach.slope))
        )?;
        launch!(
            gpu,
            cubes,
            THREADS,
            stripes::pair_steps(steps.arg(), offsets.arg_out(), window(reach.wide))
        )
    }

    /// Sorts a batch of rows, and writes their medians back.
    fn smooth<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        sinograms: &mut Buffer<f32>,
        shape: Shape,
        rows: Range<usize>,
        reach: Reach,
    ) -> backends::Result<()> {
        let Tables { bridges, offsets, entries, .. } = self;
        let padded = shape.padded();
        let lines = rows.len() * shape.columns;
        let batch = || {
            sort::BatchLaunch::new(
                shape.angles,
                shape.rows * shape.columns,
                shape.columns,
                rows.start * shape.columns,
                lines,
                padded,
            )
        };
        let levels = padded.ilog2();
        let tiles = (lines * padded).div_ceil(sort::TILE);
        // Bounds: `entries` holds `lines * padded`, against which each place is tested or clamped.
        // Bridges stay within their row, and an entry's projection is clamped.
        launch!(
            gpu,
            tiles,
            THREADS,
            sort::sort_tiles(
                sinograms.arg(),
                bridges.arg(),
                offsets.arg(),
                entries.arg_out(),
                batch(),
                levels
            )
        )?;
        for level in sort::TILE_BITS + 1..=levels {
            for top in (sort::TILE_BITS + 1..=level).rev().step_by(3) {
                launch!(
                    gpu,
                    tiles,
                    THREADS,
                    sort::merge_across(entries.arg_mut(), batch(), level, top)
                )?;
            }
            launch!(gpu, tiles, THREADS, sort::merge_tiles(entries.arg_mut(), batch(), level))?;
        }
        let cubes = shape.angles.div_ceil(sort::RANKS) * lines.div_ceil(THREADS / sort::RANKS);
        launch!(
            gpu,
            cubes,
            THREADS,
            sort::unsort_medians(entries.arg(), sinograms.arg_mut(), batch(), reach.narrow)
        )
    }
}
