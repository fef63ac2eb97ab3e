//! Chooses the fastest layout that fits the memory.

use cubelens_backends::{Bytes, check_host_room, host_room};

use super::crossing::{Buffers, Demand};
use super::workload::{Layout, Needs, Workload};
use crate::tomography::analytic::backproject::Sizes;
use crate::{Device, Error, Result};

/// Past these sizes of a batch, nothing gets faster.
const BATCH_ROWS: usize = 32;
/// The views that are added to a slab at once.
const SLAB_VIEWS: usize = 64;
const ITERATED_ROWS: usize = 8;
const SLICE_BATCH_BYTES: u64 = 128 << 20;
const VIEW_BATCH_BYTES: u64 = 64 << 20;
/// Page-locking a view batch takes longer than filling it several times. So a short run is cut into so
/// many, down to this size.
const FEWEST_VIEW_BATCHES: u64 = 32;
const SMALL_VIEW_BATCH_BYTES: u64 = 16 << 20;
const FILTERED_BYTES: u64 = 256 << 20;
/// A file system gives its speed only to runs of about this length.
const RUN_BYTES: usize = 256 << 10;
/// One batch is with the kernels, one on the bus, and the others with the files.
const RING: usize = if cfg!(target_family = "wasm") { 1 } else { 5 };
/// More slices in a back-projected slab would save little reading, and lose more work to a run that is killed.
const SLAB_SLICES: usize = 512;

/// The last of `1..=most` that `fits`, or 1.
pub(super) fn largest(most: usize, fits: impl Fn(usize) -> bool) -> usize {
    let (mut low, mut high) = (1, most.max(1));
    while low < high {
        let middle = high - (high - low) / 2;
        (low, high) = if fits(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}

impl Workload {
    /// The layout for runs of up to `rows` rows on a device, within `memory` bytes if those are given.
    pub fn fit(&self, device: &Device, rows: usize, memory: Option<u64>) -> Result<Layout> {
        let least = self.needs(&Layout::LEAST);
        let free = device.raw.free_memory();
        let total = |needs: &Needs| needs.device.saturating_add(needs.host);
        device.raw.check_room(&[least.largest])?;
        if least.device > free {
            let [needed, free] = [least.device, free].map(Bytes);
            return Err(Error::Limit(format!(
                "{needed} of memory are needed, but the device has {free} free"
            )));
        }
        if let Some(given) = memory.filter(|&bytes| bytes < total(&least)) {
            let [given, needed] = [given, total(&least)].map(Bytes);
            return Err(Error::option(
                "memory",
                format!("{given} is less than the {needed} that two slices need"),
            ));
        }
        // The host holds the device's buffers too, unless that is a real GPU.
        let is_separate = device.info().is_hardware_gpu();
        let on_host = |needs: &Needs| if is_separate { needs.host } else { total(needs) };
        check_host_room(on_host(&least))?;
        let host_room = host_room().map_or(u64::MAX, |room| on_host(&least).max(room / 2));
        let memory =
            memory.unwrap_or(if self.is_gpu { u64::MAX } else { total(&least).max(free / 2) });
        Ok(self.lay_out(rows, |layout, share| {
            let needs = &self.needs(&layout);
            let fits = |needed: u64, least: u64, room: u64| {
                (needed - least) as f64 <= share * (room - least) as f64
            };
            needs.largest <= device.limits().buffer_bytes
                && fits(needs.device, least.device, free)
                && fits(total(needs), total(&least), memory)
                && fits(on_host(needs), on_host(&least), host_room)
        }))
    }

    /// `fits` tells whether a layout takes at most a share of the memory that [`Layout::LEAST`] leaves.
    fn lay_out(&self, rows: usize, fits: impl Fn(Layout, f64) -> bool) -> Layout {
        let mut layout = Layout::LEAST;
        layout.ring =
            largest(RING, |ring| fits(Layout { ring, ..layout }, if ring > 3 { 0.1 } else { 0.5 }));

        let row_bytes = self.raw[2] * self.sample_bytes * self.bin[0];
        let tall =
            (4 * self.margin_rows() + 4 * self.halo).max(self.grain[1].div_ceil(self.bin[0]));
        match &self.crossing {
            Some(Demand::Circle { sizes, .. }) => {
                return self.lay_out_back_projection(sizes, layout, rows, tall, fits);
            }
            Some(demand) => return self.lay_out_slab(demand, layout, rows, fits),
            None => {}
        }
        // Where a short slab costs so much, it comes before a tall slice batch.
        let share = if tall > BATCH_ROWS { 0.25 } else { 0.6 };
        let useful =
            self.useful_batch_rows().min(rows + 1).min(match (self.is_iterative, self.is_gpu) {
                (false, _) => usize::MAX,
                (true, true) => ITERATED_ROWS,
                (true, false) => 2,
            });
        layout.batch_rows = 2 * largest(useful / 2, |pairs| {
            fits(Layout { batch_rows: 2 * pairs, ..layout }, share)
        });

        let wanted = tall.max((RUN_BYTES / row_bytes).min(2 * BATCH_ROWS)).min(rows);
        let share = if wanted > tall { 0.6 } else { 0.85 };
        layout.slab_batches = largest(wanted.div_ceil(layout.batch_rows), |slab_batches| {
            fits(Layout { slab_batches, ..layout }, share)
        });

        // Compressed frames need a large view batch, to keep all cores busy.
        let run_bytes = self.raw[0] as u64 * rows as u64 * row_bytes as u64;
        let brief = (run_bytes / FEWEST_VIEW_BATCHES).max(SMALL_VIEW_BATCH_BYTES)
            / (self.frame(&layout) * self.sample_bytes) as u64;
        let most = if self.is_gpu && self.grain == [1, 1] { brief } else { u64::MAX };
        layout.batch_views = self.batch_views(layout, self.raw[0], |layout| {
            layout.batch_views as u64 <= most && fits(layout, 1.0)
        });
        layout
    }

    /// Completes a layout for runs of up to `slices`. `tall` are the rows that are best read together.
    fn lay_out_back_projection(
        &self,
        sizes: &Sizes,
        mut layout: Layout,
        slices: usize,
        tall: usize,
        fits: impl Fn(Layout, f64) -> bool,
    ) -> Layout {
        let angles = self.raw[0];
        let with =
            |layout: Layout, accumulator, share| fits(Layout { accumulator, ..layout }, share);
        // The filtered views take what the slices leave.
        let share = if self.removes_rings { 0.35 } else { 0.6 };
        let depth = sizes.depth.min(slices.next_power_of_two());
        let powers = largest(depth.ilog2() as usize + 1, |powers| {
            with(layout, Buffers { slices_each: 1 << (powers - 1), ..layout.accumulator }, share)
        });
        let slices_each = 1 << (powers - 1);
        layout.accumulator.slices_each = slices_each;
        layout.batch_rows =
            2 * largest(self.useful_batch_rows().min(slices_each.max(8)) / 2, |pairs| {
                let layout = Layout { batch_rows: 2 * pairs, ..layout };
                with(layout, Buffers::LEAST, 0.2) && fits(layout, share + 0.1)
            });
        let useful =
            (slices + slices_each - 1).min(SLAB_SLICES).min(self.height()).div_ceil(slices_each);
        layout.accumulator.of_slices = largest(useful, |of_slices| {
            with(layout, Buffers { of_slices, ..layout.accumulator }, share + 0.1)
        });
        if self.removes_rings {
            let Buffers { of_slices, slices_each, .. } = layout.accumulator;
            let useful = tall
                .min(sizes.footprint.most_rows(of_slices * slices_each))
                .div_ceil(layout.batch_rows);
            layout.slab_batches =
                largest(useful, |slab_batches| fits(Layout { slab_batches, ..layout }, 0.65));
            layout.batch_views = self.batch_views(layout, angles, |layout| fits(layout, 0.7));
        }
        let views_each = largest(sizes.batch(), |views_each| {
            with(layout, Buffers { views_each, ..layout.accumulator }, 0.85)
        });
        layout.accumulator.views_each = views_each;
        if self.removes_rings {
            layout.accumulator.of_views = largest(angles.div_ceil(views_each), |of_views| {
                with(layout, Buffers { of_views, ..layout.accumulator }, 1.0)
            });
        } else {
            layout.batch_views = self.batch_views(layout, views_each, |layout| fits(layout, 1.0));
        }
        layout
    }

    /// The same for a method that holds a slab in one buffer. An iterative one wastes the less on its margins the
    /// deeper that is.
    fn lay_out_slab(
        &self,
        demand: &Demand,
        mut layout: Layout,
        slices: usize,
        fits: impl Fn(Layout, f64) -> bool,
    ) -> Layout {
        let (angles, is_iterative) = (self.raw[0], matches!(demand, Demand::Iteration(_)));
        let with =
            |layout: Layout, accumulator, share| fits(Layout { accumulator, ..layout }, share);
        let (useful, share) =
            if is_iterative { (slices, 0.9) } else { (slices.min(SLAB_SLICES), 0.5) };
        layout.accumulator.slices_each = largest(useful, |slices_each| {
            with(layout, Buffers { slices_each, ..Buffers::LEAST }, share)
        });
        layout.batch_rows = 2 * largest(self.useful_batch_rows().min(ITERATED_ROWS) / 2, |pairs| {
            fits(Layout { batch_rows: 2 * pairs, ..layout }, share + 0.05)
        });
        let useful = if self.removes_rings { angles } else { angles.min(SLAB_VIEWS) };
        let fitting = || {
            largest(useful, |views_each| {
                with(layout, Buffers { views_each, ..layout.accumulator }, 0.85)
            })
        };
        layout.accumulator.views_each = if is_iterative { angles } else { fitting() };
        let read = if self.removes_rings { angles } else { layout.accumulator.views_each };
        layout.batch_views = self.batch_views(layout, read, |layout| fits(layout, 1.0));
        layout
    }

    fn useful_batch_rows(&self) -> usize {
        ((SLICE_BATCH_BYTES / 4) as usize / self.slice_pixels).min(BATCH_ROWS)
    }

    /// The angles of a view batch, for runs of `angles`.
    fn batch_views(&self, layout: Layout, angles: usize, fits: impl Fn(Layout) -> bool) -> usize {
        let frame_bytes = (self.frame(&layout) * self.sample_bytes) as u64;
        let useful = (VIEW_BATCH_BYTES / frame_bytes)
            .min(FILTERED_BYTES / self.filtered_bytes(&layout).max(1))
            as usize;
        let together = self.grain[0].clamp(1, angles);
        let most = largest(useful.max(together).min(angles), |batch_views| {
            fits(Layout { batch_views, ..layout })
        });
        let even = angles.div_ceil(angles.div_ceil(most));
        if together > 1 && most > together { most / together * together } else { even }
    }
}
