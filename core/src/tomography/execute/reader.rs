//! Reads view batches, from files or from an array on the device.

use std::sync::Arc;

use cubelens_backends::HostBuffer;
use cubelens_io::{Scan, Stamps, fix_shapes, samples_in};

use super::batches::ViewBatch;
use super::flat_fields::FlatFields;
use super::staging::{Loaded, Staged, ViewMemory};
use super::workload::{Layout, Workload};
use crate::{Device, Result};

/// A scan whose shapes are fixed, with the state of its files before any was read.
#[derive(Clone, Debug)]
pub struct Source {
    pub scan: Scan,
    pub stamps: Stamps,
}

impl Source {
    pub fn new(scan: Scan) -> Self {
        Self { stamps: Stamps::of(&scan), scan: fix_shapes(scan) }
    }
}

pub struct Reader {
    pub device: Device,
    /// It has just the frames of the plan.
    pub source: Source,
    pub fields: Arc<FlatFields>,
    pub workload: Workload,
    pub layout: Layout,
}

impl Reader {
    /// `spare` is the memory of an earlier batch.
    pub async fn read(&self, views: ViewBatch, spare: Option<ViewMemory>) -> Result<Loaded> {
        let Self { device, source, workload, layout, .. } = self;
        let projections = &source.scan.projections;
        let room =
            (layout.batch_views * workload.frame(layout) * workload.sample_bytes).div_ceil(4);
        let mut samples =
            spare.map_or_else(|| Staged::new(device, room, HostBuffer::staging), Ok)?;
        let rows = views.read.start * workload.bin[0]..views.read.end * workload.bin[0];
        let bytes = views.angles.len() * rows.len() * workload.raw[2] * workload.sample_bytes;
        let words = samples.host.as_deref_mut().unwrap_or_else(|| samples.device.host_mut());
        let target =
            samples_in(projections.sample_type(), &mut bytemuck::cast_slice_mut(words)[..bytes]);
        let read = || projections.read_in_parallel(views.angles.clone(), rows.clone(), target);
        let fields = || self.fields.make(device, rows.clone());
        let (read, fields) = match views.angles.start {
            1.. => (read(), Ok(Vec::new())),
            #[cfg(not(target_family = "wasm"))]
            0 if !self.fields.is_on_device() => rayon::join(read, || pollster::block_on(fields())),
            0 => (read(), fields().await),
        };
        // No slice is complete before the last angles have come, so none is made of a file that has changed.
        if views.angles.end == workload.raw[0] || read.is_err() {
            source.stamps.check()?;
        }
        read?;
        Ok(Loaded { views, samples, words: bytes.div_ceil(4), fields: fields? })
    }

    /// As [`read`](Self::read) and an upload, from the array on the device that the scan was made of.
    #[cfg(not(target_family = "wasm"))]
    pub async fn gather(
        &self,
        array: &crate::DeviceArray<f32, ndarray::Ix3>,
        views: ViewBatch,
        spare: Option<ViewMemory>,
    ) -> Result<Loaded> {
        let Self { device, source: Source { scan, .. }, workload, layout, .. } = self;
        let room = layout.batch_views * workload.frame(layout);
        let mut samples = spare.map_or_else(|| Staged::on_device(device, room), Ok)?;
        let rows = views.read.start * workload.bin[0]..views.read.end * workload.bin[0];
        let columns = scan.first_column()..scan.first_column() + workload.raw[2];
        let frames = scan.projection_numbers().0[views.angles.clone()].to_vec();
        let sources = [frames, rows.clone().collect(), columns.collect()];
        let words = sources.iter().map(Vec::len).product();
        let sources =
            sources.map(|indices| Vec::from_iter(indices.into_iter().map(|index| index as u32)));
        crate::layout::select(array, array.dim().into(), sources, &mut samples.device, words)?;
        let fields =
            if views.is_first { self.fields.make(device, rows).await? } else { Vec::new() };
        Ok(Loaded { views, samples, words, fields })
    }
}
