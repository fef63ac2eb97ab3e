//! Chooses what depends on the data: whether to extend the detector, whether values may be negative, and
//! the weight of the total variation, by how well a slice made of three quarters of the angles predicts the
//! others.

use ndarray::{Array3, ArrayView2, ArrayView3, Axis, s};
use num_complex::Complex64;
use rayon::prelude::*;

use super::extension::{self, Extension};
use super::tv::Tv;
use super::{Checkpoint, paced};
use crate::fft::engine::fast_length;
use crate::fft::{WidePlanner, signed};
use crate::tomography::geometry::Geometry;
use crate::tomography::geometry::directions::Directions;
use crate::tomography::options::{Filter, Method, Options};
use crate::tomography::project::Projector;
use crate::tomography::statistics::{deviation, median, quantile};
use crate::{Device, DeviceArray, Error, Result};

/// One in so many directions is held out.
pub const HELD_OUT: usize = 4;
/// Weights are a usual value of the volume times 2ᵏ. The search begins at the second k, and
/// stays between the others.
const POWERS: [i32; 3] = [-14, -4, 3];

impl Options {
    /// With all that an iterative method leaves to the data chosen, from some rows of line integrals
    /// `(angles, rows, columns)`. The options of a direct method stay as they are.
    ///
    /// ```
    /// use cubelens::Device;
    /// use cubelens::tomography::{Geometry, Method, Options, Phantom, Plan};
    ///
    /// let device = Device::best()?;
    /// let geometry = Geometry::half_turn(48, 16);
    /// let scan = Phantom::shepp_logan(22.0).sinogram(&geometry).insert_axis(ndarray::Axis(1));
    /// let options = Options { method: Method::Tv, ..Default::default() }.resolved(&device, &geometry, scan.view())?;
    /// assert!(options.weight > Some(0.0) && options.extend == Some(false));
    /// let slices = Plan::new(&device, &geometry, options)?.run(&device.upload(scan.view())?)?;
    /// assert_eq!(slices.min_max()?.map(|(least, _)| least), Some(0.0));
    /// # Ok::<(), cubelens::Error>(())
    /// ```
    #[cfg(not(target_family = "wasm"))]
    pub fn resolved(
        self,
        device: &Device,
        geometry: &Geometry,
        sample: ArrayView3<'_, f32>,
    ) -> Result<Self> {
        pollster::block_on(self.resolved_async(device, geometry, sample))
    }

    /// With all that an iterative method leaves to the data chosen, from some rows of line integrals.
    pub async fn resolved_async(
        self,
        device: &Device,
        geometry: &Geometry,
        sample: ArrayView3<'_, f32>,
    ) -> Result<Self> {
        self.resolve(device, geometry, sample, &mut |_| Ok(())).await
    }

    /// `progress` hears how many weights have been tried.
    pub(crate) async fn resolve(
        mut self,
        device: &Device,
        geometry: &Geometry,
        sample: ArrayView3<'_, f32>,
        progress: &mut dyn FnMut(usize) -> Result<()>,
    ) -> Result<Self> {
        self.check().and(geometry.validate_parallel())?;
        self.iterations = self.iteration_count();
        if self.is_resolved() {
            return Ok(self);
        }
        let (angles, rows, columns) = sample.dim();
        if rows == 0 || (angles, columns) != (geometry.radians().len(), geometry.columns()) {
            return Err(Error::Input(format!(
                "a sample of {:?} does not suit the geometry",
                sample.shape()
            )));
        }
        self.choose_bounds(sample, None);
        if !self.is_resolved() {
            let mut validation =
                Validation::new(device, geometry, &self, telling_rows(sample)).await?;
            let scale = validation.scale;
            let score = async |weight, checkpoint: &mut Checkpoint<'_>| {
                validation.score(weight, checkpoint).await
            };
            self.weight = Some(best_weight(device, scale, score, progress).await?);
        }
        Ok(self)
    }

    /// Chooses whether the sample is wider than the detector, and whether values may be negative. `center` is
    /// that of a half acquisition.
    pub(crate) fn choose_bounds(&mut self, sample: ArrayView3<f32>, center: Option<f64>) {
        self.extend.get_or_insert_with(|| extension::is_needed(sample, center));
        if self.method == Method::Tv {
            self.allow_negative.get_or_insert_with(|| shows_negative_values(sample));
        }
    }
}

/// Whether any of the rows of `(angles, rows, columns)` has line integrals that are negative beyond their
/// noise, over a few columns and in more than a few views. A flat's small error makes none.
fn shows_negative_values(sinograms: ArrayView3<f32>) -> bool {
    const COLUMNS: usize = 4;
    const SHARE_OF_PEAK: f64 = 0.04;
    const SHARE_OF_VIEWS: f64 = 0.05;
    let finite = |value: &f32| if value.is_finite() { f64::from(*value) } else { 0.0 };
    let extremes = |sinogram: ArrayView2<f32>| {
        let ends = Vec::from_iter(sinogram.outer_iter().map(|view| {
            let means = view.exact_chunks(COLUMNS).into_iter();
            let means = means.map(|run| run.iter().map(finite).sum::<f64>() / COLUMNS as f64);
            means.fold([0.0f64; 2], |[least, most], mean| [least.min(mean), most.max(mean)])
        }));
        let views = sinogram.slice(s![..;sinogram.nrows().div_ceil(16), ..]);
        let steps = views
            .windows((1, 2))
            .into_iter()
            .map(|pair| finite(&pair[(0, 1)]) - finite(&pair[(0, 0)]));
        let noise = deviation(steps) / (2.0 * COLUMNS as f64).sqrt();
        let least = quantile(ends.iter().map(|[least, _]| *least), SHARE_OF_VIEWS);
        (least + 5.0 * noise, median(ends.iter().map(|[_, most]| *most)))
    };
    let rows = (0..sinograms.dim().1).into_par_iter();
    let rows: Vec<_> = rows.map(|row| extremes(sinograms.index_axis(Axis(1), row))).collect();
    let peak = rows.iter().fold(0.0, |peak, (_, most)| most.max(peak));
    rows.iter().any(|(least, _)| *least < -SHARE_OF_PEAK * peak)
}

/// One pair is as fast as one row: the densest, and the median of the others.
fn telling_rows(sample: ArrayView3<f32>) -> Array3<f32> {
    let finite = sample.mapv(|value| if value.is_finite() { value } else { 0.0 });
    let energies = Vec::from_iter(
        finite
            .axis_iter(Axis(1))
            .map(|row| row.fold(0.0, |sum, &value| sum + f64::from(value).powi(2))),
    );
    let mut order = Vec::from_iter(0..energies.len());
    order.sort_by(|&a, &b| energies[b].total_cmp(&energies[a]));
    let mut chosen = vec![order[0], order[order.len() / 2]];
    chosen.dedup();
    finite.select(Axis(1), &chosen)
}

struct Validation<'a> {
    device: &'a Device,
    iterations: usize,
    solver: Tv,
    /// The continued projections that are fitted, and the root mean square of their back-projection.
    data: DeviceArray<f32, ndarray::Ix3>,
    scale: f64,
    slices: DeviceArray<f32, ndarray::Ix3>,
    projector: Projector,
    /// The views that are held out, as they were measured.
    held: Array3<f32>,
}

impl<'a> Validation<'a> {
    async fn new(
        device: &'a Device,
        geometry: &Geometry,
        options: &Options,
        sample: Array3<f32>,
    ) -> Result<Self> {
        let directions = Directions::new(geometry.radians());
        if directions.groups.len() < HELD_OUT {
            let count = directions.groups.len();
            return Err(Error::option(
                "weight",
                format!("of {count} directions none can be held out; give it"),
            ));
        }
        let [fitted, held] = [false, true].map(|is_held| {
            let groups = directions
                .groups
                .iter()
                .enumerate()
                .filter(|(number, _)| (number % HELD_OUT == HELD_OUT / 2) == is_held);
            Vec::from_iter(
                groups
                    .flat_map(|(_, (_, lines))| &directions.lines[lines.clone()])
                    .map(|line| line.projection),
            )
        });
        let extension = |chosen: &[usize]| {
            let angles = chosen.iter().map(|&projection| geometry.radians()[projection]);
            let part =
                Geometry::from_radians(geometry.columns(), angles).with_center(geometry.center());
            Extension::new(device, &part, options.extend == Some(true))
        };
        let wide = extension(&fitted)?;
        let mut solver =
            Tv::new(device, &wide.geometry, 0.0, options.allow_negative == Some(true))?;
        let rows = sample.dim().1;
        let side = wide.geometry.columns();
        let mut data = device.zeros((fitted.len(), rows, side))?;
        wide.continue_rows(
            device,
            &device.upload(sample.select(Axis(0), &fitted).view())?.buffer,
            rows,
            0..rows,
            &mut data.buffer,
        )?;
        let smeared = solver.back_project(device, &data.buffer, rows)?.to_vec().await?;
        Ok(Self {
            device,
            iterations: options.iteration_count().expect("the method is iterative"),
            solver,
            data,
            scale: (smeared.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>()
                / smeared.len() as f64)
                .sqrt(),
            slices: device.zeros((rows, side, side))?,
            projector: Projector::new(device, &extension(&held)?.geometry)?,
            held: sample.select(Axis(0), &held),
        })
    }

    async fn score(&mut self, weight: f64, checkpoint: &mut Checkpoint<'_>) -> Result<f64> {
        let rows = self.held.dim().1;
        self.solver.weight = weight as f32;
        self.device.fill(&mut self.slices.buffer, 0)?;
        self.solver.run(
            self.device,
            &self.data.buffer,
            rows,
            self.iterations,
            &mut self.slices.buffer,
            checkpoint,
        )?;
        let predicted = self.projector.forward(&self.slices)?.download_async().await?;
        Ok(held_out_error(predicted.view(), self.held.view()))
    }
}

/// The error of projections, which may have margins. The ramp makes it that of the volume.
pub fn held_out_error(predicted: ArrayView3<f32>, held: ArrayView3<f32>) -> f64 {
    let columns = held.dim().2;
    let margin = (predicted.dim().2 - columns) / 2;
    let len = fast_length(2 * columns);
    let transform = WidePlanner::new().plan_fft_forward(len);
    let gains = Vec::from_iter(
        (0..len)
            .map(|bin| signed(bin, len).abs() as f64 / len as f64)
            .map(|frequency| frequency * Filter::Hamming.window(frequency)),
    );
    let error = |(predicted, measured): (ndarray::ArrayView1<f32>, ndarray::ArrayView1<f32>)| {
        let misses = predicted
            .iter()
            .skip(margin)
            .zip(measured)
            .map(|(a, b)| Complex64::from(f64::from(a - b)));
        let mut bins = Vec::from_iter(misses);
        bins.resize(len, Complex64::ZERO);
        transform.process(&mut bins);
        bins.iter().zip(&gains).map(|(bin, gain)| bin.norm_sqr() * gain).sum::<f64>()
    };
    predicted.rows().into_iter().zip(held.rows()).map(error).sum()
}

/// Goes downhill by factors of two, and ends with a parabola through the last three.
pub async fn best_weight(
    device: &Device,
    scale: f64,
    mut error: impl AsyncFnMut(f64, &mut Checkpoint<'_>) -> Result<f64>,
    progress: &mut dyn FnMut(usize) -> Result<()>,
) -> Result<f64> {
    let [least, mut power, greatest] = POWERS;
    if scale == 0.0 {
        return Ok(0.0);
    }
    let mut tried = 0;
    let mut score = async |power: i32| {
        progress(tried)?;
        let score =
            error(scale * f64::from(power).exp2(), &mut paced(device, || progress(tried))).await;
        tried += 1;
        score
    };
    let mut scores = [score(power - 1).await?, score(power).await?, score(power + 1).await?];
    while let [lower, middle, upper] = scores
        && lower.min(upper) < middle
        && (least + 1..greatest).contains(&power)
    {
        power += if lower < upper { -1 } else { 1 };
        scores = match lower < upper {
            true => [score(power - 1).await?, lower, middle],
            false => [middle, upper, score(power + 1).await?],
        };
    }
    let [lower, middle, upper] = scores;
    let bend = lower + upper - 2.0 * middle;
    let offset = if bend > 0.0 { (0.5 * (lower - upper) / bend).clamp(-1.0, 1.0) } else { 0.0 };
    // With few digits, devices whose last bits differ agree on it too.
    let weight = scale * (f64::from(power) + (8.0 * offset).round() / 8.0).exp2();
    Ok(format!("{weight:.2e}").parse().expect("it is a number"))
}
