//! From a detector's counts to transmissions and line integrals, by the law of Beer and Lambert.

mod cpu;
mod kernels;

use std::ops::Range;

use bytemuck::Pod;
use cubelens_backends::{Buffer, launch, on_gpu};
use ndarray::{Ix2, Ix3};

use crate::kernel::THREADS;
use crate::{Device, DeviceArray, Result, Sample, Warning, WarningKind};

/// How far along its row a bad pixel looks for a good one, to either side.
const SEARCH: usize = 8;
/// A pixel whose flat has this value is known to be dead. It is repaired, but not counted as bad.
pub const MASKED: f32 = -1e30;
/// A larger share of replaced samples is a warning.
const BAD_SHARE: f64 = 0.01;

/// Turns raw projections into transmissions or line integrals, and repairs bad pixels.
///
/// A pixel is bad if its transmission is not finite or not positive, or, without a flat, if its
/// value is not finite. Its line integral becomes the mean of those of the nearest good pixels to
/// its left and right, or zero if none is within eight columns.
///
/// ```
/// use cubelens::Device;
/// use cubelens::tomography::correct::Correction;
///
/// let device = Device::best()?;
/// let counts = device.upload(ndarray::arr3(&[[[500u16, 0, 500]]]).view())?;
/// let flat = device.upload(ndarray::arr2(&[[1000.0, 1000.0, 1000.0]]).view())?;
/// let (dark, mut integrals) = (device.zeros((1, 3))?, device.zeros((1, 1, 3))?);
/// let mut correction = Correction::new(&device)?;
/// correction.normalize_into(&counts, &flat, &dark, &mut integrals)?;
/// assert!(integrals.download()?.iter().all(|it| (it - 2f32.ln()).abs() < 1e-5));
/// assert_eq!(correction.repaired()?, 1);
/// # Ok::<(), cubelens::Error>(())
/// ```
pub struct Correction {
    device: Device,
    /// The bad pixels so far, then the saturated ones, each as the low and the high word of a count.
    repaired: Buffer<u32>,
    /// Counts from here up are saturated.
    ceiling: f32,
}

/// The references of the rows being corrected.
#[derive(Clone, Copy)]
pub struct Fields<'a> {
    pub flat: &'a Buffer<f32>,
    pub dark: &'a Buffer<f32>,
    pub drift: Option<Drift<'a>>,
}

/// A flat that changes during the scan.
#[derive(Clone, Copy)]
pub struct Drift<'a> {
    /// The flat at its end.
    pub last_flat: &'a Buffer<f32>,
    /// For each projection of the scan, the share of that flat.
    pub shares: &'a Buffer<f32>,
    /// The place among those of the first projection of this run.
    pub first: usize,
}

/// What a run takes and gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Conversion {
    /// The input is counts, and has fields.
    normalizes: bool,
    /// The input is counts or transmissions.
    takes_light: bool,
    /// The output is transmissions.
    gives_light: bool,
}

impl Conversion {
    const REPAIR: Self = Self { normalizes: false, takes_light: false, gives_light: false };
    const LOGARITHM: Self = Self { takes_light: true, ..Self::REPAIR };
    const ABSORPTION: Self = Self { normalizes: true, ..Self::LOGARITHM };
    const TRANSMISSION: Self = Self { gives_light: true, ..Self::ABSORPTION };
}

/// What the beginning of a buffer holds.
pub struct Frames {
    /// Angles, rows and columns.
    pub shape: [usize; 3],
    pub sample_bytes: usize,
    /// The rows whose bad pixels are counted.
    pub counted: Range<usize>,
}

impl Correction {
    /// A correction that has repaired nothing yet.
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { device: device.clone(), repaired: device.table(&[0; 4])?, ceiling: f32::MAX })
    }

    /// Also takes counts of `ceiling` or more as bad: saturated ones, or a detector's marker for a gap.
    pub fn saturation(mut self, ceiling: f32) -> Self {
        self.ceiling = ceiling;
        self
    }

    /// Writes `−ln((counts − dark) / (flat − dark))`, with `flat` and `dark` as `(rows, columns)`.
    pub fn normalize_into<T: Sample>(
        &mut self,
        counts: &DeviceArray<T, Ix3>,
        flat: &DeviceArray<f32, Ix2>,
        dark: &DeviceArray<f32, Ix2>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let fields = self.fields(counts, flat, dark)?;
        self.convert_array(counts, Some(fields), Conversion::ABSORPTION, integrals)
    }

    /// As [`normalize_into`](Self::normalize_into), with a flat that goes linearly from the first of
    /// `flats` at the first projection to the second at the last.
    pub fn normalize_between_into<T: Sample>(
        &mut self,
        counts: &DeviceArray<T, Ix3>,
        flats: [&DeviceArray<f32, Ix2>; 2],
        dark: &DeviceArray<f32, Ix2>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let angles = counts.dim().0;
        let shares =
            Vec::from_iter((0..angles).map(|angle| angle as f32 / (angles.max(2) - 1) as f32));
        let shares = self.device.table(&shares)?;
        let drift = Drift {
            last_flat: self.fields(counts, flats[1], dark)?.flat,
            shares: &shares,
            first: 0,
        };
        let fields = Fields { drift: Some(drift), ..self.fields(counts, flats[0], dark)? };
        self.convert_array(counts, Some(fields), Conversion::ABSORPTION, integrals)
    }

    /// Gives `(counts − dark) / (flat − dark)`, with `flat` and `dark` as `(rows, columns)`.
    pub fn transmission<T: Sample>(
        &mut self,
        counts: &DeviceArray<T, Ix3>,
        flat: &DeviceArray<f32, Ix2>,
        dark: &DeviceArray<f32, Ix2>,
    ) -> Result<DeviceArray<f32, Ix3>> {
        let mut light = DeviceArray::unwritten(&self.device, counts.raw_dim())?;
        self.transmission_into(counts, flat, dark, &mut light).map(|()| light)
    }

    /// As [`transmission`](Self::transmission), into an existing array.
    pub fn transmission_into<T: Sample>(
        &mut self,
        counts: &DeviceArray<T, Ix3>,
        flat: &DeviceArray<f32, Ix2>,
        dark: &DeviceArray<f32, Ix2>,
        transmissions: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        let fields = self.fields(counts, flat, dark)?;
        self.convert_array(counts, Some(fields), Conversion::TRANSMISSION, transmissions)
    }

    /// Gives the line integrals `−ln(transmissions)`.
    pub fn minus_log(
        &mut self,
        transmissions: &DeviceArray<f32, Ix3>,
    ) -> Result<DeviceArray<f32, Ix3>> {
        let mut integrals = DeviceArray::unwritten(&self.device, transmissions.raw_dim())?;
        self.minus_log_into(transmissions, &mut integrals).map(|()| integrals)
    }

    /// As [`minus_log`](Self::minus_log), into an existing array.
    pub fn minus_log_into(
        &mut self,
        transmissions: &DeviceArray<f32, Ix3>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        self.convert_array(transmissions, None, Conversion::LOGARITHM, integrals)
    }

    /// Converts and repairs values that are line integrals already.
    pub fn repair_into<T: Sample>(
        &mut self,
        values: &DeviceArray<T, Ix3>,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        self.convert_array(values, None, Conversion::REPAIR, integrals)
    }

    /// Waits for the device, and gives the number of bad pixels in all runs so far.
    #[cfg(not(target_family = "wasm"))]
    pub fn repaired(&self) -> Result<u64> {
        pollster::block_on(self.repaired_async())
    }

    /// Waits for the device, and gives the number of bad pixels in all runs so far.
    pub async fn repaired_async(&self) -> Result<u64> {
        Ok(self.counts().await?[0])
    }

    /// Waits for the device, and warns if all runs so far, of so many samples, have met saturated pixels
    /// or repaired many.
    pub async fn warning_async(&self, samples: u64) -> Result<Option<Warning>> {
        self.warning_beyond(samples, 0.0).await
    }

    /// The same, where this share of them may be saturated.
    pub(crate) async fn warning_beyond(
        &self,
        samples: u64,
        allowed: f64,
    ) -> Result<Option<Warning>> {
        let [repaired, saturated] = self.counts().await?;
        let share = repaired as f64 / samples as f64;
        let advice = if saturated > 0 {
            format!("; {saturated} of them were saturated, or marked so by the detector")
        } else if share > 10.0 * BAD_SHARE {
            "; so many cannot be repaired, so check the flat and the dark".into()
        } else {
            String::new()
        };
        let percent = 100.0 * share;
        let message = format!(
            "{repaired} bad pixels, {percent:.1}% of all, were replaced from their neighbours{advice}"
        );
        Ok((share > BAD_SHARE || saturated as f64 > allowed * samples as f64)
            .then(|| Warning::new(WarningKind::BadPixels, message)))
    }

    /// The bad pixels so far, and those of them that were saturated.
    async fn counts(&self) -> Result<[u64; 2]> {
        let words = self.repaired.to_vec().await?;
        Ok([0, 2].map(|low| u64::from(words[low + 1]) << 32 | u64::from(words[low])))
    }

    fn fields<'a, T: Sample>(
        &self,
        counts: &DeviceArray<T, Ix3>,
        flat: &'a DeviceArray<f32, Ix2>,
        dark: &'a DeviceArray<f32, Ix2>,
    ) -> Result<Fields<'a>> {
        flat.check("the flat", &self.device, &counts.shape()[1..])?;
        dark.check("the dark", &self.device, &counts.shape()[1..])?;
        Ok(Fields { flat: &flat.buffer, dark: &dark.buffer, drift: None })
    }

    fn convert_array<T: Sample>(
        &mut self,
        raw: &DeviceArray<T, Ix3>,
        fields: Option<Fields>,
        conversion: Conversion,
        integrals: &mut DeviceArray<f32, Ix3>,
    ) -> Result<()> {
        raw.check("the scan", &self.device, raw.shape())?;
        integrals.check("the result", &self.device, raw.shape())?;
        let frames = Frames {
            shape: raw.dim().into(),
            sample_bytes: size_of::<T>(),
            counted: 0..raw.dim().1,
        };
        self.convert(&raw.buffer, &frames, fields, conversion, &mut integrals.buffer)
    }

    /// Writes the line integrals of counts with their fields, or else repairs line integrals.
    #[cfg(feature = "io")]
    pub(crate) fn run_buffers(
        &mut self,
        raw: &Buffer<u32>,
        frames: &Frames,
        fields: Option<Fields>,
        integrals: &mut Buffer<f32>,
    ) -> Result<()> {
        let conversion = if fields.is_some() { Conversion::ABSORPTION } else { Conversion::REPAIR };
        self.convert(raw, frames, fields, conversion, integrals)
    }

    fn convert<W: Pod + Send + Sync>(
        &mut self,
        raw: &Buffer<W>,
        frames: &Frames,
        fields: Option<Fields>,
        conversion: Conversion,
        integrals: &mut Buffer<f32>,
    ) -> Result<()> {
        let [angles, rows, columns] = frames.shape;
        let counted = &frames.counted;
        let len = angles * rows * columns;
        if len == 0 {
            return Ok(());
        }
        if self.device.is_cpu() {
            let integrals = &mut integrals.host_mut()[..len];
            let correct = match frames.sample_bytes {
                1 => cpu::correct::<u8>,
                2 => cpu::correct::<u16>,
                _ => cpu::correct::<f32>,
            };
            let found = correct(
                bytemuck::cast_slice(raw.host()),
                frames,
                fields,
                (conversion, self.ceiling),
                integrals,
            );
            for (words, count) in self.repaired.host_mut().chunks_mut(2).zip(found) {
                let total = (u64::from(words[1]) << 32 | u64::from(words[0])) + count;
                words.copy_from_slice(&[total as u32, (total >> 32) as u32]);
            }
            return Ok(());
        }
        Ok(on_gpu!(self.device.raw, |gpu| {
            // The kernel must be given something for each array, also for those that it does not read.
            let or_raw =
                |buffer: Option<&Buffer<f32>>| buffer.map_or_else(|| raw.arg(), Buffer::arg);
            let drift = fields.and_then(|fields| fields.drift);
            let scan = kernels::ScanLaunch::new(
                raw.arg(),
                or_raw(fields.map(|fields| fields.flat)),
                or_raw(fields.map(|fields| fields.dark)),
                or_raw(drift.map(|drift| drift.last_flat)),
                or_raw(drift.map(|drift| drift.shares)),
                drift.map_or(0, |drift| drift.first),
                self.ceiling,
                rows * columns,
                counted.start * columns,
                counted.end * columns,
                frames.sample_bytes,
                conversion,
                drift.is_some(),
            );
            // Bounds: indices are cut to `len`, which both buffers hold, the fields hold one frame, and
            // there is a share for each projection.
            launch!(
                gpu,
                len.div_ceil(4 * THREADS),
                THREADS,
                kernels::correct(scan, integrals.arg_out(), self.repaired.arg_mut(), len, columns)
            )
        })?)
    }
}
