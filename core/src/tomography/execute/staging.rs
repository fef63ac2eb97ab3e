//! The memory that a batch has on its way between a file and the device.

use std::ops::Range;

use bytemuck::Pod;
use cubelens_backends::{self as backends, Buffer, HostBuffer, Readback};
use ndarray::Array2;

use super::batches::ViewBatch;
use crate::{Device, Result};

/// A buffer on the device, and for a GPU its twin on the host.
pub struct Staged<T, Twin> {
    pub device: Buffer<T>,
    pub host: Option<Twin>,
}

/// Words, which are aligned for every type of sample.
pub type ViewMemory = Staged<u32, HostBuffer<u32>>;
/// Floats, or the words that whole numbers are packed in.
pub type SliceMemory = Staged<f32, Readback<f32>>;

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

/// A view batch's raw samples.
pub struct Loaded {
    pub views: ViewBatch,
    pub samples: ViewMemory,
    pub words: usize,
    /// The flat and dark fields of the rows that are read. They come with a slab's first batch.
    pub fields: Vec<Array2<f32>>,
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

/// A batch of slices.
pub struct Finished {
    pub slices: SliceMemory,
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
    pub fn write(self, write: &mut Write) -> Result<SliceMemory> {
        let Staged { device, host } = &self.slices;
        let words = host.as_ref().map_or_else(|| device.host(), Readback::values);
        write(&self.rows, &bytemuck::cast_slice(words)[self.wanted])?;
        Ok(self.slices)
    }

    /// Downloads the wanted bytes straight to their place, and gives back the memory.
    #[cfg(not(target_family = "wasm"))]
    pub async fn download_into(self, place: &mut [u8]) -> Result<SliceMemory> {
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
