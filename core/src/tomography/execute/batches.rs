//! The order in which a scan is read.

use std::ops::Range;

use super::crossing::{Demand, Pass};
use super::workload::{Layout, Workload};
use crate::pieces;

/// Some angles of a slab.
#[derive(Clone, Debug)]
pub struct ViewBatch {
    pub angles: Range<usize>,
    /// It starts and ends with whole pairs, counted from row 0.
    pub slab: Range<usize>,
    /// The slab's rows that are asked for.
    pub wanted: Range<usize>,
    /// The slab with its margins, as far as the detector has them.
    pub read: Range<usize>,
    /// It is the first batch of its rows, and so brings their flat and dark.
    pub is_first: bool,
    /// What it is back-projected with, unless its rows are slices of their own.
    pub pass: Option<Pass>,
}

pub type ViewBatches = Box<dyn Iterator<Item = ViewBatch> + Send>;

impl Workload {
    /// The rows of the whole pairs that `wanted` touches.
    pub fn paired(&self, wanted: &Range<usize>) -> Range<usize> {
        wanted.start / 2 * 2..wanted.end.next_multiple_of(2).min(self.height())
    }

    /// The rows that a run of slices is made from, without their margins.
    pub fn rows_for(&self, slices: Range<usize>) -> Range<usize> {
        self.crossing.as_ref().map_or(slices.clone(), |demand| demand.footprint(slices)[1].clone())
    }

    /// The batches that make these runs of slices, in turn.
    pub fn view_batches(&self, layout: Layout, runs: Vec<Range<usize>>) -> ViewBatches {
        if let Some(demand) = self.crossing.clone() {
            return self.passes(demand, layout, runs);
        }
        let workload = self.clone();
        let of_run =
            move |run| workload.batches_of(layout, 0..workload.raw[0], workload.paired(&run), run);
        Box::new(runs.into_iter().flat_map(of_run))
    }

    /// Some angles of each slab of `rows`.
    fn batches_of(
        &self,
        layout: Layout,
        angles: Range<usize>,
        rows: Range<usize>,
        wanted: Range<usize>,
    ) -> impl Iterator<Item = ViewBatch> + Send + use<> {
        let (height, margin) = (self.height(), self.margin_rows());
        pieces(rows, self.slab_rows(&layout)).flat_map(move |slab| {
            let wanted =
                wanted.start.clamp(slab.start, slab.end)..wanted.end.clamp(slab.start, slab.end);
            let first = angles.start;
            pieces(angles.clone(), layout.batch_views).map(move |angles| ViewBatch {
                is_first: angles.start == first,
                angles,
                slab: slab.clone(),
                wanted: wanted.clone(),
                read: slab.start.saturating_sub(margin)..height.min(slab.end + margin),
                pass: None,
            })
        })
    }

    /// A row is wanted, and so has its bad pixels counted, only the first time that it is read.
    fn passes(&self, demand: Demand, layout: Layout, runs: Vec<Range<usize>>) -> ViewBatches {
        let (buffers, count) = (layout.accumulator, self.raw[0]);
        let mut counted = 0;
        let slabs = Vec::from_iter(runs.into_iter().flat_map(|run| demand.slabs(&buffers, run)));
        let passes = slabs.into_iter().flat_map(move |slices| {
            let [all_angles, rows] = demand.footprint(slices.clone());
            let end = rows.end.max(counted);
            let fresh = std::mem::replace(&mut counted, end)..end;
            pieces(all_angles.clone(), buffers.of_views * buffers.views_each).map(move |angles| {
                let (slices, all_angles, rows) = (slices.clone(), all_angles.clone(), rows.clone());
                (Pass { slices, all_angles, rows, angles, is_complete: false }, fresh.clone())
            })
        });
        let workload = self.clone();
        Box::new(passes.flat_map(move |(pass, fresh)| {
            let streams = workload.streams_views();
            let (read, wanted) = match streams {
                true => (pass.angles.clone(), fresh),
                false => (0..count, if pass.is_first() { fresh } else { 0..0 }),
            };
            workload.batches_of(layout, read.clone(), pass.rows.clone(), wanted).map(move |views| {
                let is_complete = views.angles.end == read.end && views.slab.end == pass.rows.end;
                let is_first = views.is_first && (pass.is_first() || !streams);
                ViewBatch { is_first, pass: Some(Pass { is_complete, ..pass.clone() }), ..views }
            })
        }))
    }
}
