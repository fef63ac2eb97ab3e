//! Single slices of a scan, for trying one setting after another.

use cubelens_io::Scan;
use ndarray::{Array2, Axis};

use super::layout::Delivery;
use super::{Examination, Pipeline, PipelineOptions};
use crate::tomography::{Center, CenterOptions, Options, find_center};
use crate::{Device, PlanCache, Result};

/// Reconstructs one row of a scan at a time. It keeps the centre that it found and the last corrected
/// sinogram, so another centre, method or filter costs no reading.
///
/// The `rows`, `shard` and `memory` of the options are ignored.
#[derive(Clone, Debug)]
pub struct Preview {
    scan: Scan,
    examination: Option<Examination>,
    center: Option<(CenterOptions, Center)>,
    /// With the options that made it.
    sinogram: Option<(PipelineOptions, Array2<f32>)>,
    /// Some options, before and after the data have settled them.
    settled: Option<[PipelineOptions; 2]>,
}

/// The options for one row, with nothing else left out.
fn of_row(row: usize, options: &PipelineOptions) -> PipelineOptions {
    PipelineOptions { shard: None, memory: None, ..options.clone() }
        .rows(row..row.saturating_add(1))
}

impl Preview {
    /// Reads nothing yet.
    pub fn new(scan: Scan) -> Self {
        Self { scan, examination: None, center: None, sinogram: None, settled: None }
    }

    /// The scan that it shows.
    pub fn scan(&self) -> &Scan {
        &self.scan
    }

    fn examination(&mut self) -> Result<&Examination> {
        let examination = self
            .examination
            .take()
            .map_or_else(|| Examination::new(self.scan.clone(), None), Ok)?;
        Ok(self.examination.insert(examination))
    }

    /// As [`find_center`].
    pub fn center(&mut self, options: CenterOptions) -> Result<Center> {
        let known = self.center.take().filter(|(searched, _)| *searched == options);
        let found = match known {
            Some((_, found)) => found,
            None if options.rows.is_some() => find_center(&self.scan, options.clone())?,
            None => {
                let settings = PipelineOptions::of_search(&options).completed(&self.scan)?;
                self.examination()?.align(&settings, true)?.0.center
            }
        };
        self.center = Some((options, found));
        Ok(found)
    }

    /// The corrected line integrals of a row, `(angles, columns)`.
    pub async fn sinogram_async(
        &mut self,
        device: &Device,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<&Array2<f32>> {
        // Only a tilt makes a sinogram depend on the centre. With one given, none is searched for.
        let plan = Options { pixel_size: options.plan.pixel_size, ..Options::default() };
        let center = if options.tilt.is_some() {
            options.center
        } else {
            Some(self.scan.first_column() as f64)
        };
        let corrections =
            PipelineOptions { center, circle: None, ..of_row(row, options).plan(plan) };
        let sinogram = match self.sinogram.take().filter(|(used, _)| *used == corrections) {
            Some((_, sinogram)) => sinogram,
            None => {
                Pipeline::of_examined(
                    device,
                    self.examination()?,
                    corrections.clone(),
                    None,
                    Delivery::default(),
                    &PlanCache::default(),
                )?
                .sinogram_async()
                .await?
            }
        };
        Ok(&self.sinogram.insert((corrections, sinogram)).1)
    }

    /// The slice of a row.
    #[cfg(not(target_family = "wasm"))]
    pub fn slice(
        &mut self,
        device: &Device,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        pollster::block_on(self.slice_async(device, row, options))
    }

    /// The slice of a row.
    pub async fn slice_async(
        &mut self,
        device: &Device,
        row: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        let options = &of_row(0, options).completed(&self.scan)?;
        let search = options.search();
        let center =
            options.center.map_or_else(|| self.center(search).map(|found| found.column), Ok)?;
        let given = of_row(0, options).center(center);
        let settled = match self.settled.take().filter(|[before, _]| *before == given) {
            Some([_, after]) => after,
            None => {
                self.examination()?.settle(device, given.clone(), None, &mut |_| Ok(())).await?
            }
        };
        self.settled = Some([given, settled.clone()]);
        let options = &settled;
        // The centre and the region speak of the detector's pixels, which a binned sinogram has lost.
        let mut pipeline = if options.bin == 1 && options.beam.is_parallel() {
            let sinogram = self.sinogram_async(device, row, options).await?.clone();
            let mut corrected = Scan::from_samples(self.scan.projections.path(), sinogram)?;
            let examination = self.examination()?;
            let is_half = examination.is_half_acquisition(options.half_acquisition);
            corrected.degrees = Some(examination.degrees(is_half));
            corrected.is_flipped_left_right = examination.scan.is_flipped_left_right;
            let PipelineOptions { plan, circle, .. } =
                options.clone().completed(&examination.scan)?;
            let remaining = PipelineOptions { plan, circle, ..PipelineOptions::default() }
                .center(center - examination.scan.first_column() as f64);
            Pipeline::new(device, corrected, remaining.half_acquisition(is_half))?
        } else {
            Pipeline::of_examined(
                device,
                self.examination()?,
                of_row(row, options),
                None,
                Delivery::default(),
                &PlanCache::default(),
            )?
        };
        let volume = pipeline.volume_async().await?;
        Ok(volume.index_axis_move(Axis(0), 0))
    }
}
