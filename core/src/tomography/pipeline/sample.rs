//! A fixed sample of a scan's rows, from which whatever holds for all of them is chosen.

use std::ops::Range;

use cubelens_io::keep_rows;
use ndarray::{Array3, Axis};

use super::layout::{Block, Delivery};
use super::slots::Reader;
use super::{Examination, Pipeline, PipelineOptions};
use crate::tomography::directions::Directions;
use crate::tomography::{Center, Options};
use crate::{Device, Error, PlanCache, Result};

/// The pairs of rows in it; fewer where each needs over as many rows beside it.
const PAIRS: [usize; 2] = [8, 3];
/// So much of a compressed scan may be kept, to sample it in one decoding.
const KEPT_BYTES: u64 = 1 << 30;

/// The pairs in the middles of `count` even parts of the rows.
fn spread_pairs(height: usize, count: usize) -> Vec<Range<usize>> {
    if height <= 2 * count {
        return std::iter::once(0..height).collect();
    }
    let pair = |part: usize| (2 * part + 1) * height / (4 * count) * 2;
    (0..count).map(pair).map(|first| first..height.min(first + 2)).collect()
}

impl Pipeline {
    /// What reads the sample, whatever its own rows are, and the blocks and the number of its slices.
    pub(super) fn sample(&self, may_keep_rows: bool) -> (Reader, Vec<Block>, usize) {
        let mut reader = self.reader.clone();
        let workload = &self.reader.workload;
        let is_oblique = workload.volumetric.is_some();
        let count = PAIRS[usize::from(is_oblique || workload.margin_rows() > PAIRS[0])];
        let runs = spread_pairs(workload.height(), count);
        let slices = runs.iter().map(Range::len).sum();
        let blocks = Vec::from_iter(workload.blocks(reader.layout, runs));

        let firsts = blocks.iter().filter(|block| block.angles.start == 0);
        let read = Vec::from_iter(
            firsts
                .map(|block| block.read.start * workload.bin[0]..block.read.end * workload.bin[0]),
        );
        let [angles, height, columns] = workload.raw;
        let bytes = read.iter().map(Range::len).sum::<usize>() as u64
            * (columns * workload.sample_bytes) as u64
            * angles as u64;
        let room =
            cubelens_backends::host_room().map_or(KEPT_BYTES, |room| KEPT_BYTES.min(room / 4));
        if may_keep_rows
            && !is_oblique
            && workload.grain[1] >= height
            && read.len() > 1
            && bytes <= room
        {
            reader.scan.projections = keep_rows(&reader.scan.projections, read);
        }

        (reader, blocks, slices)
    }

    /// The sample's sinograms as the plan takes them, `(angles, rows, columns)`.
    async fn sampled_sinograms(&mut self, may_keep_rows: bool) -> Result<Array3<f32>> {
        let (reader, blocks, _) = self.sample(may_keep_rows);
        let mut sinograms = Vec::new();
        let mut spare = None;
        for block in blocks {
            let loaded = reader.read(block, spare).await?.upload()?;
            for rows in self.stages.take(&loaded)? {
                sinograms.push(self.stages.planned_sinograms(&loaded.block, rows).await?);
            }
            spare = Some(loaded.samples);
        }
        Ok(ndarray::concatenate(Axis(1), &Vec::from_iter(sinograms.iter().map(|part| part.view())))
            .expect("they are alike"))
    }
}

impl Examination {
    /// The options with all that an iterative method leaves to the data, chosen once for the whole scan.
    /// `progress` hears how many weights have been tried.
    pub(super) async fn settle(
        &self,
        device: &Device,
        mut options: PipelineOptions,
        found: Option<Center>,
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<PipelineOptions> {
        options.plan.iterations = options.plan.iteration_count();
        let is_half = self.is_half_acquisition(options.half_acquisition);
        if is_half && options.plan.method.is_iterative() {
            // The two halves are weighted so that only their sum is a projection.
            let directions = Directions::new(&Vec::from_iter(
                self.degrees(true).into_iter().map(f64::to_radians),
            ));
            if 20 * directions.groups.iter().filter(|(_, lines)| lines.len() == 1).count()
                > directions.groups.len()
            {
                let problem =
                    "it takes a half acquisition only where each view has one exactly opposite";
                return Err(Error::option("method", problem));
            }
        }
        if options.plan.is_settled() {
            return Ok(options);
        }
        let direct = Options {
            pixel_size: options.plan.pixel_size,
            roi: Some([0, 0, 1, 1]),
            ..Options::default()
        };
        let corrections =
            PipelineOptions { rows: None, shard: None, ..options.clone() }.plan(direct);
        let mut pipeline = Pipeline::of_examined(
            device,
            self,
            corrections,
            found,
            Delivery::default(),
            &PlanCache::default(),
        )?;
        let sample = pipeline.sampled_sinograms(options.memory.is_none()).await?;
        let geometry = pipeline.planned_geometry();
        drop(pipeline);
        options.plan = options.plan.settle(device, &geometry, sample.view(), progress).await?;
        Ok(options)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::options::tests::seeded())]

        #[test]
        fn sampled_rows_rise_and_are_on_the_detector(height in 1..200usize, count in 1..9usize) {
            let runs = spread_pairs(height, count);
            prop_assert!(runs.iter().all(|run| run.start % 2 == 0 && !run.is_empty() && run.end <= height));
            prop_assert!(runs.windows(2).all(|pair| pair[0].end <= pair[1].start));
        }
    }
}
