//! The one loop that takes views and makes slices, and the simple ways to feed it.

use cubelens_backends::Readback;

use super::batches::ViewBatches;
use super::reader::Reader;
use super::stages::Stages;
use super::staging::{Finished, Loaded, SliceMemory, Staged, ViewMemory, Write};
use crate::tomography::iterative::paced;
use crate::{Device, Result};

/// Brings view batches to the device, and takes batches of slices away.
pub trait Conveyor {
    /// The next batch, on the device.
    async fn load(&mut self) -> Result<Option<Loaded>>;

    /// Takes back a batch's memory, once its kernels are queued.
    fn release(&mut self, memory: ViewMemory) -> Result<()>;

    /// Memory of so many words for a batch of slices.
    fn reserve(&mut self, words: usize) -> Result<SliceMemory>;

    async fn deliver(&mut self, slices: Finished) -> Result<()>;

    /// The slices that have reached their destination.
    fn delivered(&self) -> usize;
}

/// Hears how many slices are done, also when nothing has changed, and stops the work by failing.
pub type Progress<'a> = dyn FnMut(usize) -> Result<()> + 'a;

pub async fn run(
    device: &Device,
    stages: &mut Stages,
    conveyor: &mut impl Conveyor,
    progress: &mut Progress<'_>,
) -> Result<()> {
    while let Some(loaded) = conveyor.load().await? {
        let complete = stages.take(&loaded)?;
        conveyor.release(loaded.samples)?;
        for rows in complete {
            let memory = conveyor.reserve(stages.slice_words())?;
            let mut report = || progress(conveyor.delivered());
            report()?;
            let slices =
                stages.reconstruct(&loaded.views, rows, memory, &mut paced(device, report))?;
            conveyor.deliver(slices).await?;
        }
        progress(conveyor.delivered())?;
    }
    Ok(())
}

/// The ends of a conveyor that does one thing after another.
pub enum Ends<'a, 'b> {
    /// The scan is read on the host, and the slices go there.
    Host(&'a mut Write<'b>),
    /// Both are arrays on the device.
    #[cfg(not(target_family = "wasm"))]
    Device(&'a crate::DeviceArray<f32, ndarray::Ix3>, &'a mut cubelens_backends::Buffer<f32>),
}

/// A conveyor without threads, which uses one batch's memory of either kind over and over.
pub struct InTurn<'a, 'b> {
    reader: &'a Reader,
    batches: ViewBatches,
    ends: Ends<'a, 'b>,
    views: Option<ViewMemory>,
    slices: Option<SliceMemory>,
    delivered: usize,
}

impl<'a, 'b> InTurn<'a, 'b> {
    pub fn new(reader: &'a Reader, batches: ViewBatches, ends: Ends<'a, 'b>) -> Self {
        Self { reader, batches, ends, views: None, slices: None, delivered: 0 }
    }
}

impl Conveyor for InTurn<'_, '_> {
    async fn load(&mut self) -> Result<Option<Loaded>> {
        let Some(views) = self.batches.next() else { return Ok(None) };
        match self.ends {
            Ends::Host(_) => self.reader.read(views, self.views.take()).await?.upload().map(Some),
            #[cfg(not(target_family = "wasm"))]
            Ends::Device(array, _) => {
                self.reader.gather(array, views, self.views.take()).await.map(Some)
            }
        }
    }

    fn release(&mut self, memory: ViewMemory) -> Result<()> {
        self.views = Some(memory);
        Ok(())
    }

    fn reserve(&mut self, words: usize) -> Result<SliceMemory> {
        match (self.slices.take(), &self.ends) {
            (Some(memory), _) => Ok(memory),
            (None, Ends::Host(_)) => Staged::new(&self.reader.device, words, Readback::new),
            #[cfg(not(target_family = "wasm"))]
            (None, Ends::Device(..)) => Staged::on_device(&self.reader.device, words),
        }
    }

    async fn deliver(&mut self, finished: Finished) -> Result<()> {
        let count = finished.rows.len();
        self.slices = Some(match &mut self.ends {
            Ends::Host(write) => finished.download().await?.write(write)?,
            #[cfg(not(target_family = "wasm"))]
            Ends::Device(_, volume) => {
                let Finished { slices, wanted, .. } = finished;
                let target = (&mut **volume, self.delivered * self.reader.workload.slice_pixels);
                crate::device::copy(
                    &self.reader.device,
                    (&slices.device, wanted.start / 4),
                    target,
                    wanted.len() / 4,
                )?;
                slices
            }
        });
        self.delivered += count;
        Ok(())
    }

    fn delivered(&self) -> usize {
        self.delivered
    }
}
