//! Single slices of a scan, for trying one setting after another.

use cubelens_io::{Scan, VolumeInfo};
use ndarray::{Array2, Axis};

use super::layout::Delivery;
use super::record::Record;
use super::{Examination, Pipeline, PipelineOptions, diagnose};
use crate::tomography::{Center, CenterOptions, Options, find_center};
use crate::{Device, PlanCache, Result, Warning};

/// Reconstructs one row of a scan at a time. It keeps the centre that it found and the last corrected
/// sinogram, so another centre, method or filter costs no reading.
///
/// The `rows`, `shard` and `memory` of the options are ignored.
#[derive(Clone, Debug)]
pub struct Preview {
    scan: Scan,
    examination: Option<Examination>,
    center: Option<(CenterOptions, Center)>,
    /// Each of these has the options that it was made with.
    verdict: Option<(PipelineOptions, Center, Vec<Warning>)>,
    sinogram: Option<(PipelineOptions, Array2<f32>, Vec<Warning>)>,
    /// The method's options, once the data have settled them.
    settled: Option<(PipelineOptions, Options)>,
    warnings: Vec<Warning>,
}

/// The options for one row, with nothing else left out.
fn of_row(row: usize, options: &PipelineOptions) -> PipelineOptions {
    PipelineOptions { shard: None, memory: None, ..options.clone() }
        .rows(row..row.saturating_add(1))
}

impl Preview {
    /// Reads nothing yet.
    pub fn new(scan: Scan) -> Self {
        Self {
            scan,
            examination: None,
            center: None,
            verdict: None,
            sinogram: None,
            settled: None,
            warnings: Vec::new(),
        }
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

    fn pipeline(&mut self, device: &Device, options: PipelineOptions) -> Result<Pipeline> {
        let known = self.center.as_ref().filter(|(searched, _)| *searched == options.search());
        let found = known.map(|(_, found)| *found);
        Pipeline::of_examined(
            device,
            self.examination()?,
            options,
            found,
            Delivery::default(),
            &PlanCache::default(),
        )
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

    /// Finds the axis, and gives the warnings of a run with these options that need no slice.
    pub fn examine(&mut self, options: &PipelineOptions) -> Result<(Center, Vec<Warning>)> {
        let completed = of_row(0, options).completed(&self.scan)?;
        let PipelineOptions { flat_method, normalize_dose, tilt, .. } = completed;
        let search = completed.search();
        let asked = PipelineOptions {
            flat_method,
            normalize_dose,
            tilt,
            ..PipelineOptions::of_search(&search)
        };
        let (found, mut warnings) =
            match self.verdict.take().filter(|(judged, ..)| *judged == asked) {
                Some((_, found, warnings)) => (found, warnings),
                None => {
                    let (found, later) = self.examination()?.judge(&asked)?;
                    (found, [diagnose(&self.scan)?, later].concat())
                }
            };
        self.center = Some((search, found));
        self.verdict = Some((asked, found, warnings.clone()));
        warnings.extend(found.warning().filter(|_| options.center.is_none()));
        Ok((found, warnings))
    }

    /// Those that the latest slice has called for. [`examine`](Self::examine) has the rest, and may repeat some.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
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
        let middle = self.scan.first_column() + self.scan.projections.shape()[2] / 2;
        let center = if options.tilt.is_some() { options.center } else { Some(middle as f64) };
        let corrections =
            PipelineOptions { center, circle: None, ..of_row(row, options).plan(plan) };
        let known = match self.sinogram.take().filter(|(used, ..)| *used == corrections) {
            Some(known) => known,
            None => {
                let mut pipeline = self.pipeline(device, corrections.clone())?;
                let sinogram = pipeline.sinogram_async().await?;
                let of_pixels = pipeline.bad_pixel_warning_async().await?;
                (corrections, sinogram, pipeline.findings.into_iter().chain(of_pixels).collect())
            }
        };
        Ok(&self.sinogram.insert(known).1)
    }

    /// The completed options, with the centre and with all that an iterative method leaves to the data.
    async fn settle(
        &mut self,
        device: &Device,
        options: PipelineOptions,
    ) -> Result<PipelineOptions> {
        let center = options
            .center
            .map_or_else(|| self.center(options.search()).map(|found| found.column), Ok)?;
        let given = of_row(0, &options).center(center);
        let plan = match self.settled.take().filter(|(before, _)| *before == given) {
            Some((_, plan)) => plan,
            None => {
                self.examination()?.settle(device, given.clone(), None, &mut |_| Ok(())).await?.plan
            }
        };
        self.settled = Some((given, plan.clone()));
        Ok(options.plan(plan).center(center))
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
        self.warnings.clear();
        let options = self.settle(device, of_row(row, options).completed(&self.scan)?).await?;
        // The centre and the region speak of the detector's pixels, which a binned sinogram has lost.
        let mut pipeline = if options.bin == 1 && options.beam.is_parallel() {
            let sinogram = self.sinogram_async(device, row, &options).await?.clone();
            self.warnings.extend(self.sinogram.iter().flat_map(|(.., warnings)| warnings.clone()));
            let mut corrected = Scan::from_samples(self.scan.projections.path(), sinogram)?;
            let examination = self.examination()?;
            let is_half = examination.is_half_acquisition(options.half_acquisition);
            corrected.degrees = Some(examination.degrees(is_half));
            corrected.is_flipped_left_right = examination.scan.is_flipped_left_right;
            let PipelineOptions { plan, circle, center, .. } = options;
            let center = center.map(|column| column - examination.scan.first_column() as f64);
            let remaining = PipelineOptions { plan, circle, center, ..PipelineOptions::default() };
            Pipeline::new(device, corrected, remaining.half_acquisition(is_half))?
        } else {
            self.pipeline(device, options)?
        };
        let volume = pipeline.volume_async().await?;
        self.warnings.extend(
            pipeline.warnings().into_iter().chain(pipeline.bad_pixel_warning_async().await?),
        );
        Ok(volume.index_axis_move(Axis(0), 0))
    }

    /// The pipeline of the options' `rows`, and what a file of its volume says.
    #[doc(hidden)]
    pub async fn whole_async(
        &mut self,
        device: &Device,
        options: &PipelineOptions,
    ) -> Result<(Pipeline, VolumeInfo)> {
        let options = self.settle(device, options.for_file(&self.scan)?).await?;
        let pipeline = self.pipeline(device, options.clone())?;
        let info = Record::new(&pipeline, &options)?.describe(&pipeline, &options)?;
        Ok((pipeline, info))
    }
}
