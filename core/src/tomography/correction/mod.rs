//! From a detector's counts to line integrals.

mod cpu;
mod kernels;

use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{Ix2, Ix3};

use crate::kernel::THREADS;
use crate::{Device, DeviceArray, Result, Sample};

/// How far along its row a bad pixel looks for a good one, to either side.
const SEARCH: usize = 8;

/// Turns raw projections into line integrals, and repairs bad pixels.
///
/// A pixel is bad if its transmission is not finite or not positive, or, without a flat, if its
/// value is not finite. It takes the mean of the nearest good pixels to its left and right, or zero
/// if none is within eight columns.
pub struct Correction {
    device: Device,
    /// The bad pixels so far, as the low and the high word of a 64-bit count.
    repaired: Buffer<u32>,
}

/// The flat field and the dark field of the rows being corrected.
type Fields<'a> = (&'a DeviceArray<f32, Ix2>, &'a DeviceArray<f32, Ix2>);

impl Correction {
    /// A correction that has repaired nothing yet.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { device: device.clone(), repaired: device.table(&[0, 0])? })
    }

    /// Writes `−ln((counts − dark) / (flat − dark))`, with `flat` and `dark` as `(rows, columns)`.
    pub fn normalize_into<T: Sample>(
        &mut self,
        counts: &DeviceArray<T, Ix3>,
        flat: &DeviceArray<f32, Ix2>,
        dark: &DeviceArray<f32, Ix2>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        flat.check("the flat", &self.device, &counts.shape()[1..])?;
        dark.check("the dark", &self.device, &counts.shape()[1..])?;
        self.correct(counts, Some((flat, dark)), integrals)
    }

    /// Converts and repairs values that are line integrals already.
    pub fn repair_into<T: Sample>(
        &mut self,
        values: &DeviceArray<T, Ix3>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        self.correct(values, None, integrals)
    }

    /// Waits for the device, and gives the number of bad pixels in all runs so far.
    #[cfg(not(target_family = "wasm"))]
    pub fn repaired(&self) -> Result<u64> {
        pollster::block_on(self.repaired_async())
    }

    /// Waits for the device, and gives the number of bad pixels in all runs so far.
    pub async fn repaired_async(&self) -> Result<u64> {
        let words = self.repaired.to_vec().await?;
        Ok(u64::from(words[1]) << 32 | u64::from(words[0]))
    }

    fn correct<T: Sample>(
        &mut self,
        raw: &DeviceArray<T, Ix3>,
        fields: Option<Fields>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        raw.check("the scan", &self.device, raw.shape())?;
        integrals.check("the result", &self.device, raw.shape())?;
        let (_, rows, columns) = raw.dim();
        if raw.is_empty() {
            return Ok(());
        }
        if self.device.is_cpu() {
            let fields = fields.map(|(flat, dark)| (flat.buffer.host(), dark.buffer.host()));
            let bad = cpu::correct(raw.buffer.host(), fields, columns, integrals.buffer.host_mut());
            let words = self.repaired.host_mut();
            let total = (u64::from(words[1]) << 32 | u64::from(words[0])) + bad;
            words.copy_from_slice(&[total as u32, (total >> 32) as u32]);
            return Ok(());
        }
        let integrals = &*integrals;
        Ok(on_gpu!(self.device.raw, |gpu| {
            // Without fields the kernel reads neither, but must be given something for both.
            let (flat, dark) = match fields {
                Some((flat, dark)) => (flat.buffer.arg(), dark.buffer.arg()),
                None => (raw.buffer.arg(), raw.buffer.arg()),
            };
            let scan = kernels::ScanLaunch::new(
                raw.buffer.arg(),
                flat,
                dark,
                rows * columns,
                size_of::<T>(),
                fields.is_some(),
            );
            launch!(
                gpu,
                raw.len().div_ceil(4 * THREADS),
                THREADS,
                kernels::correct(
                    scan,
                    integrals.buffer.arg(),
                    self.repaired.arg(),
                    raw.len(),
                    columns
                )
            )
        })?)
    }
}
