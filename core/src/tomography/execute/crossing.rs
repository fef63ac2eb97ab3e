//! What the methods share whose rays cross the slices. Each makes a slab of slices from *passes* of views.
//!
//! A pass reads only its own angles, unless rings are removed. That takes whole sinograms, so then each pass
//! reads all angles, and is as long as the memory allows.

use std::ops::Range;
use std::sync::Arc;

use cubelens_backends::Buffer;

use super::accumulator::{Accumulator, lengths};
use super::rebinner::Rebinner;
use super::solver::{Problem, Solver};
use crate::layout::block::{Corner, copy_block};
use crate::tomography::analytic::backproject::{Part, Sizes};
use crate::tomography::analytic::{BackProjection, rebinned};
use crate::tomography::geometry::orbit::Orbit;
use crate::tomography::iterative::Checkpoint;
use crate::tomography::plan::ReconPlan;
use crate::{Device, Error, Result, pieces};

/// The buffers of a slab and a pass. A circle has several of each kind, since a device limits their size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Buffers {
    /// For a circle it is a power of two.
    pub slices_each: usize,
    pub of_slices: usize,
    pub views_each: usize,
    pub of_views: usize,
}

impl Buffers {
    pub const LEAST: Self = Self { slices_each: 1, of_slices: 1, views_each: 1, of_views: 1 };

    /// Pieces of `len`, counted from where a buffer would begin, so that kernels' tiles are full.
    pub fn cut(
        &self,
        slices: Range<usize>,
        len: usize,
    ) -> impl Iterator<Item = Range<usize>> + use<> {
        let origin = slices.start / self.slices_each * self.slices_each;
        pieces(origin..slices.end, len).map(move |piece| piece.start.max(slices.start)..piece.end)
    }
}

/// Some views on their way into a slab of slices.
#[derive(Clone, Debug)]
pub struct Pass {
    pub slices: Range<usize>,
    /// The views and the rows that those need.
    pub all_angles: Range<usize>,
    pub rows: Range<usize>,
    pub angles: Range<usize>,
    /// The view batch that has this is the last of the pass.
    pub is_complete: bool,
}

impl Pass {
    pub fn is_first(&self) -> bool {
        self.angles.start == self.all_angles.start
    }

    /// Copies line integrals into a buffer of its angles and rows, as far as they belong there.
    pub fn gather(
        &self,
        device: &Device,
        Part { values, angles, rows }: Part<&Buffer<f32>>,
        columns: usize,
        target: &mut Buffer<f32>,
    ) -> Result<()> {
        let views = angles.start.max(self.angles.start)..angles.end.min(self.angles.end);
        let from = Corner {
            shape: [angles.len(), rows.len(), columns],
            first: [views.start - angles.start, 0, 0],
        };
        let to = Corner {
            shape: [self.angles.len(), self.rows.len(), columns],
            first: [views.start - self.angles.start, rows.start - self.rows.start, 0],
        };
        copy_block(device, (values, from), (target, to), [views.len(), rows.len(), columns], 1.0)
    }
}

pub trait SlabMaker: Send + Sync {
    /// Takes line integrals, as far as they belong to this pass.
    fn take(&mut self, pass: &Pass, integrals: Part<&Buffer<f32>>) -> Result<()>;

    /// The pass has all its views.
    fn complete(&mut self, _: &Pass) -> Result<()> {
        Ok(())
    }

    /// The slices of a slab that are held together.
    fn parts(&self, pass: &Pass) -> Vec<Range<usize>> {
        vec![pass.slices.clone()]
    }

    /// After a slab's last pass, writes some slices of one of its parts to the beginning of a buffer.
    fn copy(
        &mut self,
        pass: &Pass,
        batch: Range<usize>,
        target: &mut Buffer<f32>,
        checkpoint: &mut Checkpoint,
    ) -> Result<()>;
}

/// A method, with what it takes of the scan and of the memory.
#[derive(Clone, Debug)]
pub enum Demand {
    Circle {
        sizes: Sizes,
        table_bytes: u64,
    },
    Rebinned(Arc<rebinned::Layout>),
    /// Each slab takes one pass.
    Iteration(Arc<Problem>),
}

/// Makes the method, once its buffers are chosen.
pub type Build<'a> = Box<dyn FnOnce(Buffers) -> Result<Box<dyn SlabMaker>> + 'a>;

impl Demand {
    pub fn of<'a>(device: &'a Device, plan: &'a ReconPlan) -> Result<(Self, Build<'a>)> {
        let geometry = plan.binned_geometry();
        if plan.is_coupled() {
            let problem = Arc::new(Problem::of(plan));
            Ok((
                Self::Iteration(problem.clone()),
                Box::new(|_| Ok(Box::new(Solver::new(device, problem)))),
            ))
        } else if geometry.is_circular() {
            let method = BackProjection::new(device, &geometry, plan.slices.clone())?;
            let demand = Self::Circle { sizes: method.sizes, table_bytes: method.filter.bytes() };
            Ok((
                demand,
                Box::new(|buffers| Ok(Box::new(Accumulator::new(device, method, buffers)?))),
            ))
        } else {
            let problem =
                || Error::option("method", "the views lie near no circle and no helix; give cgls");
            let layout = Arc::new(rebinned::Layout::new(
                Orbit::of(&geometry).ok_or_else(problem)?,
                plan.region().1,
            ));
            Ok((
                Self::Rebinned(layout.clone()),
                Box::new(|_| Ok(Box::new(Rebinner::new(device, layout, &plan.slices)?))),
            ))
        }
    }

    /// The most rows that a slab needs.
    pub fn rows(&self, buffers: &Buffers) -> usize {
        let slices = buffers.of_slices * buffers.slices_each;
        match self {
            Self::Circle { sizes, .. } => sizes.footprint.most_rows(slices),
            Self::Rebinned(layout) => layout.orbit.most_rows(slices),
            Self::Iteration(problem) => problem.slabs.most_rows(slices),
        }
    }

    /// The views and the rows that these slices need.
    pub fn footprint(&self, slices: Range<usize>) -> [Range<usize>; 2] {
        match self {
            Self::Circle { sizes, .. } => [0..sizes.angles, sizes.footprint.rows(slices)],
            Self::Rebinned(layout) => layout.orbit.footprint(slices),
            Self::Iteration(problem) => {
                let slab = problem.slabs.slab(&slices);
                [slab.views, slab.rows]
            }
        }
    }

    pub fn slabs(&self, buffers: &Buffers, run: Range<usize>) -> Vec<Range<usize>> {
        match self {
            Self::Circle { .. } => {
                buffers.cut(run, buffers.of_slices * buffers.slices_each).collect()
            }
            Self::Iteration(problem) => problem.cut(buffers.slices_each, run),
            Self::Rebinned(_) => {
                pieces(run.clone(), run.len().div_ceil(run.len().div_ceil(buffers.slices_each)))
                    .collect()
            }
        }
    }

    /// The bytes of each kind of buffer, and how many there are.
    pub fn bytes(&self, buffers: &Buffers) -> Vec<(u64, u64)> {
        match self {
            Self::Circle { sizes, table_bytes } => {
                let [views, slices] = lengths(sizes, buffers);
                vec![
                    (4 * views, buffers.of_views as u64),
                    (4 * slices, buffers.of_slices as u64),
                    (*table_bytes, 1),
                ]
            }
            Self::Rebinned(layout) => {
                let ([.., width, height], rows) = (layout.region, self.rows(buffers));
                let own = [
                    [buffers.views_each, rows, layout.orbit.circle.columns()],
                    [buffers.slices_each, height, width],
                ];
                let own = own.map(|shape| shape.iter().fold(4, |bytes, &len| bytes * len as u64));
                own.into_iter()
                    .chain(layout.bytes(buffers.views_each, rows))
                    .map(|bytes| (bytes, 1))
                    .collect()
            }
            Self::Iteration(problem) => problem.bytes(buffers.slices_each),
        }
    }
}
