//! The memory that a block or a chunk has on its way between a file and the device.

use std::ops::Range;

use bytemuck::Pod;
use cubelens_backends::{self as backends, Buffer, HostBuffer, Readback};
use cubelens_io::{Scan, Stamps, samples_in};
use ndarray::Array2;

use super::layout::{Block, Layout, Workload};
use super::references::References;
use crate::{Device, Error, Result};

/// A buffer on the device, and for a GPU its twin on the host.
pub struct Staged<T, Twin> {
    pub device: Buffer<T>,
    host: Option<Twin>,
}

/// Words, which are aligned for every type of sample.
pub type BlockMemory = Staged<u32, HostBuffer<u32>>;
/// Floats, or the words that whole numbers are packed in.
pub type ChunkMemory = Staged<f32, Readback<f32>>;

impl<T: Pod + Send + Sync, Twin> Staged<T, Twin> {
    /// `twin` is the twin's constructor.
    pub fn new(
        device: &Device,
        len: usize,
        twin: fn(&backends::Device, usize) -> backends::Result<Twin>,
    ) -> Result<Self> {
        let host = (!device.is_cpu()).then(|| twin(&device.raw, len)).transpose()?;
        Ok(Self { device: device.buffer(len)?, host })
    }

    /// One without a twin.
    #[cfg(not(target_family = "wasm"))]
    pub fn on_device(device: &Device, len: usize) -> Result<Self> {
        Ok(Self { device: device.buffer(len)?, host: None })
    }
}

/// A block's raw samples.
pub struct Loaded {
    pub block: Block,
    pub samples: BlockMemory,
    words: usize,
    /// The fields of the rows that are read. They come with a slab's first block.
    pub fields: Vec<Array2<f32>>,
}

/// Reads blocks.
#[derive(Clone)]
pub struct Reader {
    pub device: Device,
    pub scan: Scan,
    pub stamps: Stamps,
    pub references: References,
    pub workload: Workload,
    pub layout: Layout,
}

impl Reader {
    /// `spare` is the memory of an earlier block.
    pub async fn read(&self, block: Block, spare: Option<BlockMemory>) -> Result<Loaded> {
        let Self { device, scan, stamps, references, workload, layout } = self;
        let room =
            (layout.block_angles * workload.frame(layout) * workload.sample_bytes).div_ceil(4);
        let mut samples =
            spare.map_or_else(|| Staged::new(device, room, HostBuffer::staging), Ok)?;
        let rows = block.read.start * workload.bin[0]..block.read.end * workload.bin[0];
        let columns = workload.raw[2];
        let count = block.angles.len() * rows.len() * columns;
        let words = samples.host.as_deref_mut().unwrap_or_else(|| samples.device.host_mut());
        let bytes = &mut bytemuck::cast_slice_mut(words)[..count * workload.sample_bytes];
        let target = samples_in(scan.projections.sample_type(), bytes);
        let read = || scan.projections.read_in_parallel(block.angles.clone(), rows.clone(), target);
        let fields = || references.make(device, rows.clone());
        let (read, fields) = match block.angles.start {
            1.. => (read(), Ok(Vec::new())),
            #[cfg(not(target_family = "wasm"))]
            0 if !references.is_on_device() => rayon::join(read, || pollster::block_on(fields())),
            0 => (read(), fields().await),
        };
        // No slice is complete before the last angles have come, so none is made of a file that has changed.
        if block.angles.end == workload.raw[0] || read.is_err() {
            stamps.check()?;
        }
        read?;
        Ok(Loaded {
            block,
            samples,
            words: (count * workload.sample_bytes).div_ceil(4),
            fields: fields?,
        })
    }
}

#[cfg(not(target_family = "wasm"))]
impl Reader {
    /// As [`read`](Self::read) and an upload, from the array on the device that the scan was made of.
    pub async fn gather(
        &self,
        array: &crate::DeviceArray<f32, ndarray::Ix3>,
        block: Block,
        spare: Option<BlockMemory>,
    ) -> Result<Loaded> {
        let Self { device, scan, references, workload, layout, .. } = self;
        let room = layout.block_angles * workload.frame(layout);
        let mut samples = spare.map_or_else(|| Staged::on_device(device, room), Ok)?;
        let rows = block.read.start * workload.bin[0]..block.read.end * workload.bin[0];
        let columns = scan.first_column()..scan.first_column() + workload.raw[2];
        let sources = [
            scan.projection_numbers().0[block.angles.clone()].to_vec(),
            rows.clone().collect(),
            columns.collect(),
        ];
        let words = sources.iter().map(Vec::len).product();
        let sources =
            sources.map(|indices| Vec::from_iter(indices.into_iter().map(|index| index as u32)));
        crate::layout::select(array, array.dim().into(), sources, &mut samples.device, words)?;
        let fields =
            if block.angles.start == 0 { references.make(device, rows).await? } else { Vec::new() };
        Ok(Loaded { block, samples, words, fields })
    }
}

impl Loaded {
    pub fn upload(mut self) -> Result<Self> {
        if let Some(host) = &self.samples.host {
            self.samples.device.write(&host[..self.words])?;
        }
        Ok(self)
    }
}

/// Takes the bytes of some slices, each with the first row of the detector that it is from.
pub type Write<'a> = dyn FnMut(&[usize], &[u8]) -> cubelens_io::Result<()> + Send + 'a;

/// A chunk's slices.
pub struct Finished {
    pub slices: ChunkMemory,
    /// The bytes of those that are asked for.
    pub wanted: Range<usize>,
    /// The detector's row for each of them.
    pub rows: Vec<usize>,
}

impl Finished {
    pub async fn download(mut self) -> Result<Self> {
        if let Some(host) = &mut self.slices.host {
            host.read(&self.slices.device, self.wanted.end.div_ceil(4)).await?;
        }
        Ok(self)
    }

    /// Gives back the memory.
    pub fn write(self, write: &mut Write) -> Result<ChunkMemory> {
        let Staged { device, host } = &self.slices;
        let words = host.as_ref().map_or_else(|| device.host(), Readback::values);
        write(&self.rows, &bytemuck::cast_slice(words)[self.wanted])?;
        Ok(self.slices)
    }

    /// Downloads the wanted bytes straight to their place, and gives back the memory.
    #[cfg(not(target_family = "wasm"))]
    pub async fn download_into(self, place: &mut [u8]) -> Result<ChunkMemory> {
        match bytemuck::try_cast_slice_mut(place) {
            Ok(words) if self.wanted.start == 0 => self.slices.device.read(words).await?,
            _ => {
                let words = self.slices.device.to_vec().await?;
                place.copy_from_slice(&bytemuck::cast_slice(&words)[self.wanted]);
            }
        }
        Ok(self.slices)
    }
}

/// Room on the host for a volume, which is not touched yet.
pub fn reserve_volume<T>(shape: [usize; 3]) -> Result<Vec<T>> {
    let mut values = Vec::new();
    cubelens_backends::check_host_room(
        shape.iter().fold(size_of::<T>() as u64, |bytes, &len| bytes.saturating_mul(len as u64)),
    )?;
    let reserved = values.try_reserve_exact(shape.into_iter().fold(1, usize::saturating_mul));
    reserved
        .map_err(|_| Error::Limit(format!("the host has no memory for a volume of {shape:?}")))?;
    Ok(values)
}
