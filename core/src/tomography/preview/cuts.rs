//! Cuts through a scan's volume, and a small copy of it, without the whole being in memory.

use ndarray::{Array2, Array3, ArrayView2, Axis, Ix3};

use super::overview::Overview;
use super::{OVERVIEW_SIDE, Preview, check_cut};
use crate::device::host_zeros;
use crate::tomography::execute::{BadPixels, Executor, Product};
use crate::tomography::plan::{PipelineOptions, ReconPlan};
use crate::tomography::preprocess::Binning;
use crate::{Job, Result, pieces};

/// An iterative method has to solve for a whole volume to give a vertical cut. It is then held, if it has no more
/// voxels than this.
const HELD_VOXELS: usize = if cfg!(target_family = "wasm") { 1 << 27 } else { 1 << 31 };
/// An iterative method makes so many parallel slices at a time on the CPU and on a GPU, so that its progress shows.
const SOLVED_SLICES: [usize; 2] = [2, 16];

/// A whole volume, and the plan that has made it.
pub struct Held(ReconPlan, Array3<f32>, BadPixels);

/// Tells a job how many of a plan's slices are done. In a browser a solver reports each iteration, and those are told
/// instead where all slices come at its end.
pub(super) fn reporter<'a>(
    job: &'a Job,
    plan: &ReconPlan,
) -> impl FnMut(usize) -> Result<()> + use<'a> {
    let (total, mut reports) = (plan.rows.len(), 0);
    let is_one_solve = plan.is_coupled() || total == 1;
    let iterations =
        plan.slices.iterations.filter(|_| cfg!(target_family = "wasm") && is_one_solve);
    move |done| {
        reports += 1;
        match iterations.filter(|_| done == 0) {
            Some(all) => job.progress("iterations", all.min(reports), all),
            None => job.progress("slices", done, total),
        }
    }
}

impl Preview {
    /// Hands `take` each slice of a plan, with its number among them.
    pub(super) async fn make(
        &mut self,
        job: &Job,
        plan: &ReconPlan,
        mut take: impl FnMut(usize, ArrayView2<f32>) + Send,
    ) -> Result<()> {
        let ([total, height, width], device) =
            (plan.volume_info().shape, job.device_async().await?);
        let is_solved = plan.slices.method.is_iterative() && !plan.is_coupled();
        let count = if is_solved { SOLVED_SLICES[usize::from(!device.is_cpu())] } else { total };
        let (source, runs) = (&self.planner.source, pieces(plan.rows.clone(), count));
        let mut executor = Executor::new(device, source, plan, runs, Product::Floats, &self.plans)?;
        let write = |rows: &[usize], bytes: &[u8]| {
            for (row, values) in rows.iter().zip(bytemuck::cast_slice(bytes).chunks(height * width))
            {
                let slice = ArrayView2::from_shape((height, width), values);
                take(row / plan.slice_step() - plan.rows.start, slice.expect("it is cut to size"));
            }
            Ok(())
        };
        executor.deliver(write, &mut reporter(job, plan)).await?;
        self.bad_pixels = executor.bad_pixels().await?;
        Ok(())
    }

    /// The volume of a plan, if it is one to be held.
    async fn held(&mut self, job: &Job, plan: &ReconPlan) -> Result<Option<&Array3<f32>>> {
        self.held.take_if(|Held(known, ..)| known != plan);
        let shape @ [depth, height, width] = plan.volume_info().shape;
        let room = cubelens_backends::host_room().map_or(u64::MAX, |bytes| bytes / 8);
        let fits =
            shape.iter().map(|&len| len as u64).product::<u64>() <= room.min(HELD_VOXELS as u64);
        if self.held.is_none() && plan.slices.method.is_iterative() && fits {
            let mut volume = host_zeros(Ix3(depth, height, width))?;
            self.make(job, plan, |z, slice| volume.index_axis_mut(Axis(0), z).assign(&slice))
                .await?;
            self.held = Some(Held(plan.clone(), volume, self.bad_pixels.clone()));
        }
        Ok(self.held.as_ref().map(|Held(_, volume, bad_pixels)| {
            self.bad_pixels.clone_from(bad_pixels);
            volume
        }))
    }

    /// Hands `take` each slice of a [plan](Self::plan_async), with its number among them.
    pub async fn stream_async(
        &mut self,
        job: &Job,
        plan: &ReconPlan,
        mut take: impl FnMut(usize, ArrayView2<f32>) + Send,
    ) -> Result<()> {
        let Some(volume) = self.held(job, plan).await? else {
            return self.make(job, plan, take).await;
        };
        volume.outer_iter().enumerate().for_each(|(z, slice)| take(z, slice));
        job.progress("slices", volume.dim().0, volume.dim().0)
    }

    /// The plane of the volume at a place along one of its axes: the slices, their rows or their columns.
    pub async fn cut_async(
        &mut self,
        job: &Job,
        axis: usize,
        place: usize,
        options: &PipelineOptions,
    ) -> Result<Array2<f32>> {
        let mut plan = self.plan_async(job, options).await?;
        check_cut(plan.volume_info().shape, axis, place)?;
        if let Some(volume) = self.held(job, &plan).await? {
            return Ok(volume.index_axis(Axis(axis), place).to_owned());
        }
        let (_, [left, top, width, height]) = plan.region();
        match axis {
            0 => plan.rows = plan.rows.start + place..plan.rows.start + place + 1,
            1 => plan.slices.roi = Some([left, top + place, width, 1]),
            _ => plan.slices.roi = Some([left + place, top, 1, height]),
        }
        let mut cut = Array3::zeros(plan.volume_info().shape);
        self.make(job, &plan, |z, slice| cut.index_axis_mut(Axis(0), z).assign(&slice)).await?;
        Ok(cut.remove_axis(Axis(axis)))
    }

    /// The whole volume, binned to be small enough for a [`Rendering`](crate::tomography::volume::Rendering). A direct
    /// method makes it from binned frames.
    pub async fn overview_async(
        &mut self,
        job: &Job,
        options: &PipelineOptions,
    ) -> Result<Array3<f32>> {
        let mut plan = self.plan_async(job, options).await?;
        let mut gain = 1.0;
        if !plan.slices.method.is_iterative() && plan.geometry.grid.is_none() {
            let longest = plan.volume_info().shape.into_iter().max().unwrap_or(1);
            let bin = (options.bin * longest.div_ceil(OVERVIEW_SIDE)).min(Binning::MAX_FACTOR);
            let binned = self.plan_async(job, &PipelineOptions { bin, ..options.clone() }).await;
            if let Ok(binned) = binned {
                // Without a pixel size, values are per pixel of the binned frames.
                let [own, other] = [&plan, &binned].map(|it| it.corrections.bin[1] as f32);
                gain = plan.slices.pixel_size.map_or(own / other, |_| 1.0);
                plan = binned;
            }
        }
        let mut overview = Overview::new(plan.volume_info().shape, OVERVIEW_SIDE);
        self.stream_async(job, &plan, |z, slice| overview.add(z, slice)).await?;
        Ok(overview.finish() * gain)
    }
}
