//! From projections to a volume, whole or in parts.

use std::ops::Range;

use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{ArrayViewMut3, Ix3};

use super::cpu;
use super::filter::RowFilter;
use super::kernels::{BeamLaunch, TILE, ViewsLaunch, VoxelsLaunch, back_project, batch, deepest};
use crate::device::Scratch;
use crate::fft::engine::fast_length;
use crate::tomography::geometry::{Footprint, Geometry, Region};
use crate::tomography::options::{Method, Options};
use crate::{Device, DeviceArray, Error, Result};

/// Some rows of some views, at the beginning of a buffer.
#[derive(Clone)]
pub struct Part<B> {
    pub values: B,
    pub angles: Range<usize>,
    pub rows: Range<usize>,
}

/// The lengths that a geometry leads to on a device.
#[derive(Clone, Copy, Debug)]
pub struct Sizes {
    pub angles: usize,
    pub columns: usize,
    /// The column nearest to the rotation axis.
    pub axis: usize,
    /// A row after padding.
    pub padded: usize,
    /// The columns about the axis that are kept of a filtered row.
    pub kept: usize,
    pub region: Region,
    /// The slices that are made together at the least cost for each.
    pub depth: usize,
    pub footprint: Footprint,
}

impl Sizes {
    fn new(device: &Device, geometry: &Geometry, options: &Options) -> Result<Self> {
        let (angles, rows, columns) = geometry.scan_shape();
        let side = geometry.side();
        let region = options.region(side)?;
        let room = device.limits().buffer_bytes / (4 * region.width as u64 * region.height as u64);
        Ok(Self {
            angles,
            columns,
            axis: (geometry.center().round() as usize).min(columns - 1),
            padded: fast_length((2 * side).max(16)),
            kept: 2 * (5 * side / 8 + 2),
            region,
            depth: match room.min(rows as u64) {
                _ if device.is_cpu() => cpu::DEPTH,
                0..4 => 1,
                4..32 => 8,
                32.. => deepest(device.limits().shared_bytes),
            },
            footprint: geometry.footprint(region)?,
        })
    }

    /// The most views that are added at once.
    pub fn batch(&self) -> usize {
        batch(self.depth).min(self.angles)
    }

    /// The floats of so many rows of one filtered view.
    pub fn filtered_len(&self, rows: usize) -> usize {
        self.kept * (rows + 1)
    }
}

/// The geometry as the sums take it.
pub struct ProjectionParameters {
    /// The x and the y of a slice's first voxel.
    pub left: f32,
    pub top: f32,
    pub kept: usize,
    /// Among the kept columns.
    pub center: f32,
    pub center_row: f32,
    pub divergence: f32,
    pub sine: f32,
    pub cosine: f32,
}

/// Reconstructs a cone beam by the method of Feldkamp, Davis and Kress, or laminography by filtered
/// back-projection.
///
/// A cone beam may make a full turn or an arc of at least 180° plus its fan. Above and below the
/// detector its edge is repeated. Values that are not finite count as zero.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::{BackProjection, Geometry, Options, Projector};
///
/// let device = Device::best()?;
/// let turn = Geometry::from_degrees(32, (0..360).step_by(4).map(f64::from));
/// let geometry = turn.cone(24, 80.0);
/// let cube = ndarray::Array3::from_shape_fn((24, 32, 32), |(z, y, x)| {
///     f32::from([z + 4, y, x].iter().all(|place| (10..22).contains(place)))
/// });
/// let scan = Projector::new(&device, &geometry)?.forward(&device.upload(cube.view())?)?;
/// let volume = BackProjection::new(&device, &geometry, Options::default())?.run(&scan)?;
/// assert!((volume.download()?[(12, 16, 16)] - 1.0).abs() < 0.03);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct BackProjection {
    device: Device,
    rows: usize,
    pub(crate) sizes: Sizes,
    parameters: ProjectionParameters,
    directions: Buffer<[f32; 2]>,
    pub(crate) filter: RowFilter,
    batch: Scratch<f32>,
}

impl BackProjection {
    /// Checks the geometry and the options. It takes their filter and their region, and their pixel
    /// size as that of a voxel.
    pub fn new(device: &Device, geometry: &Geometry, options: Options) -> Result<Self> {
        geometry.validate_crossing()?;
        Self::check(&options)?;
        let sizes = Sizes::new(device, geometry, &options)?;
        let middle = (geometry.side() as f64 - 1.0) / 2.0;
        let (sine, cosine) = geometry.rays.radians.sin_cos();
        let parameters = ProjectionParameters {
            left: (sizes.region.x as f64 - middle) as f32,
            top: (middle - sizes.region.y as f64) as f32,
            kept: sizes.kept,
            center: (geometry.center() - sizes.axis as f64 + (sizes.kept / 2) as f64) as f32,
            center_row: geometry.center_row as f32,
            divergence: geometry.rays.divergence as f32,
            sine: sine as f32,
            cosine: cosine as f32,
        };
        Ok(Self {
            device: device.clone(),
            rows: geometry.rows,
            sizes,
            parameters,
            filter: RowFilter::new(device, geometry, &options, sizes)?,
            directions: device.table(&geometry.directions())?,
            batch: Scratch::default(),
        })
    }

    fn check(options: &Options) -> Result<()> {
        if options.method != Method::default() {
            let problem = "a back-projection takes none; a `Pipeline` has the iterative ones";
            return Err(Error::option("method", problem));
        }
        options.check()
    }

    /// `(slices, height, width)`
    pub fn volume_shape(&self) -> (usize, usize, usize) {
        (self.rows, self.sizes.region.height, self.sizes.region.width)
    }

    /// The volume of a whole scan of line integrals.
    pub fn run(&mut self, projections: &DeviceArray<f32, Ix3>) -> Result<DeviceArray<f32, Ix3>> {
        let (slices, height, width) = self.volume_shape();
        let mut volume = DeviceArray::unwritten(&self.device, Ix3(slices, height, width))?;
        self.run_into(projections, &mut volume).map(|()| volume)
    }

    /// As [`run`](Self::run), into an existing volume.
    pub fn run_into(
        &mut self,
        projections: &DeviceArray<f32, Ix3>,
        volume: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        projections.check(
            "the scan",
            &self.device,
            &[self.sizes.angles, self.rows, self.sizes.columns],
        )?;
        volume.check("the volume", &self.device, &<[usize; 3]>::from(self.volume_shape()))?;
        self.run_part(projections, 0, volume, 0)
    }

    /// For a scan or a volume that no one array holds: adds the views from `first_view` on to the slab
    /// of slices from `first_slice` on. View 0 replaces what the slab held. With all views in their
    /// order, it has the bits of the whole.
    pub fn run_part(
        &mut self,
        views: &DeviceArray<f32, Ix3>,
        first_view: usize,
        slab: &mut DeviceArray<f32, Ix3>,
        first_slice: usize,
    ) -> Result<()> {
        self.run_checked((views, first_view), (slab, first_slice), &mut || Ok(()))
    }

    /// The same, which calls `checkpoint` before each batch of views.
    pub(crate) fn run_checked(
        &mut self,
        (views, first_view): (&DeviceArray<f32, Ix3>, usize),
        (slab, first_slice): (&mut DeviceArray<f32, Ix3>, usize),
        checkpoint: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let (all_slices, height, width) = self.volume_shape();
        let run = |role: &str, first: usize, count: usize, all: usize| match first
            .saturating_add(count)
        {
            end if end <= all => Ok(first..end),
            end => Err(Error::Input(format!("the {role} {first}..{end} are not among 0..{all}"))),
        };
        let angles = run("views", first_view, views.dim().0, self.sizes.angles)?;
        let slices = run("slices", first_slice, slab.dim().0, all_slices)?;
        views.check("the scan", &self.device, &[angles.len(), self.rows, self.sizes.columns])?;
        slab.check("the volume", &self.device, &[slices.len(), height, width])?;
        if slices.is_empty() {
            return Ok(());
        }
        let rows = self.sizes.footprint.rows(slices.clone());
        let len = self.sizes.filtered_len(rows.len());
        let room = self
            .device
            .limits()
            .buffer_bytes
            .min(self.batch.bytes() + self.device.raw.free_memory() / 2);
        let step = ((room / Buffer::<f32>::bytes(len)) as usize)
            .min(angles.len())
            .clamp(1, self.sizes.batch());
        self.batch.reserve(&self.device, step * len)?;
        for first in angles.clone().step_by(step) {
            checkpoint()?;
            let some = first..angles.end.min(first + step);
            let source = Part { values: &views.buffer, angles: angles.clone(), rows: 0..self.rows };
            let target =
                Part { values: self.batch.buffer_mut(), angles: some.clone(), rows: rows.clone() };
            self.filter.run(&self.device, source, target)?;
            let filtered = Part { values: self.batch.buffer(), angles: some, rows: rows.clone() };
            self.add(filtered, slices.clone(), &mut slab.buffer)?;
        }
        Ok(())
    }

    /// Adds up to a [batch](Sizes::batch) of filtered views, with all the rows that they need, to the slices at the
    /// beginning of `volume`.
    pub(crate) fn add(
        &self,
        Part { values, angles, rows }: Part<&Buffer<f32>>,
        slices: Range<usize>,
        volume: &mut Buffer<f32>,
    ) -> Result<()> {
        assert!(angles.len() <= self.sizes.batch() && angles.end <= self.sizes.angles);
        let Sizes { region: Region { width, height, .. }, depth, kept, .. } = self.sizes;
        let parameters = &self.parameters;
        if self.device.is_cpu() {
            let volume =
                ArrayViewMut3::from_shape((slices.len(), height, width), volume.host_mut());
            let views = Part { values: values.host(), angles, rows };
            cpu::back_project(
                parameters,
                self.directions.host(),
                views,
                slices,
                volume.expect("it holds them"),
            );
            return Ok(());
        }
        let layers = slices.end.div_ceil(depth) - slices.start / depth;
        let cubes = layers * width.div_ceil(TILE) * height.div_ceil(TILE);
        let continues = angles.start > 0;
        Ok(on_gpu!(self.device.raw, |gpu| {
            let views = ViewsLaunch::new(
                values.arg(),
                self.directions.arg(),
                angles.start,
                angles.len(),
                rows.start as i32,
                rows.len() as i32,
                kept as i32,
            );
            let beam = BeamLaunch::new(
                parameters.center,
                parameters.center_row,
                parameters.divergence,
                parameters.sine,
                parameters.cosine,
            );
            let voxels = VoxelsLaunch::new(
                parameters.left,
                parameters.top,
                width,
                height,
                slices.start,
                slices.len(),
                width * height,
                depth,
                continues.into(),
            );
            let volume = if continues { volume.arg_mut() } else { volume.arg_out() };
            // Bounds: reads are clamped to the views and to the patch, and only voxels of the slices
            // are loaded and stored.
            launch!(gpu, cubes, TILE * TILE, back_project(views, beam, voxels, volume, depth))
        })?)
    }
}
