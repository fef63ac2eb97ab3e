//! Convolution by FFT on a GPU, by overlap-save in strips.
//!
//! The continued picture is transformed once, in strips of its whole width and a few times the
//! filters' height. Short columns keep the filters' spectra small, and let a cube take many at once.
//! Each pair of filters, as one complex filter, then costs one inverse pass along each axis.

use cubelens_backends::{Buffer, on_gpu};
use num_complex::Complex32;

use super::Workload;
use super::strips::{
    BLOCK, Continued, ContinuedLaunch, FilterPairs, FilterPairsLaunch, Overlapping,
    OverlappingLaunch, Products, ProductsLaunch, Responses, ResponsesLaunch, Valid, ValidLaunch,
    WalkLaunch,
};
use crate::fft::engine::{Axis, AxisOut, Order, Route, Transform, fast_length};
use crate::{Device, Result};

/// How the continued picture is cut.
#[derive(Clone, Copy, Debug)]
pub struct Strips {
    pub count: usize,
    pub height: usize,
    pub width: usize,
    /// The rows of results that each gives, and so the distance from one to the next.
    pub advance: usize,
}

impl Strips {
    pub fn new(workload: &Workload) -> Self {
        let height = (6 * workload.rows)
            .next_power_of_two()
            .max(64)
            .min(fast_length(workload.height + workload.rows - 1));
        let advance = height - workload.rows + 1;
        Self {
            count: workload.height.div_ceil(advance),
            height,
            width: fast_length(workload.width + workload.columns - 1),
            advance,
        }
    }
}

pub struct Spectral {
    workload: Workload,
    strips: Strips,
    rows: Buffer<u32>,
    columns: Buffer<u32>,
    /// Along the rows and along the columns.
    forward: [Transform; 2],
    inverse: [Transform; 2],
    /// `(pairs, strip height, pitch)`
    gains: Buffer<Complex32>,
    /// `(strips, strip height, pitch)`
    spectra: Buffer<Complex32>,
    /// Whatever is transformed along its rows only.
    between: Buffer<Complex32>,
}

impl Spectral {
    pub fn new(device: &Device, workload: Workload, bank: &Buffer<f32>) -> Result<Self> {
        let strips = Strips::new(&workload);
        let pairs = workload.filters.div_ceil(2);
        let pitch = strips.width.next_multiple_of(BLOCK);
        let reach = strips.count * strips.advance + workload.rows - 1;
        let lens = [
            pairs * strips.height,
            strips.count * strips.height,
            reach.max(pairs * workload.height.max(workload.rows)),
        ];
        let [gains, spectra, between] = lens.map(|rows| rows.saturating_mul(pitch));
        device.raw.check_room(&[gains, spectra, between].map(Buffer::<Complex32>::bytes))?;
        let transforms = |route, lines: [usize; 2]| -> Result<_> {
            let mut rows = Transform::new(device, strips.width, Order::Along, route)?;
            let mut columns = Transform::new(device, strips.height, Order::Across, route)?;
            rows.reserve(device, lines[0])?;
            columns.reserve(device, lines[1] * pitch).map(|()| [rows, columns])
        };
        let mut this = Self {
            workload,
            strips,
            rows: device.table(&workload.source_rows(reach))?,
            columns: device.table(&workload.source_columns(strips.width))?,
            forward: transforms(
                Route::Forward,
                [reach.max(pairs * workload.rows), pairs.max(strips.count)],
            )?,
            inverse: transforms(Route::Inverse, [pairs * workload.height, pairs * strips.count])?,
            gains: device.buffer(gains)?,
            spectra: device.buffer(spectra)?,
            between: device.buffer(between)?,
        };
        on_gpu!(device.raw, |gpu| {
            let taps = FilterPairsLaunch::new(
                bank.arg(),
                workload.filters,
                workload.rows,
                workload.columns,
            );
            this.forward[0].run::<FilterPairs, AxisOut, _>(
                gpu,
                pairs * workload.rows,
                taps,
                AxisOut::of(this.between.arg_out(), pitch, 1),
            )?;
            let source =
                OverlappingLaunch::new(this.between.arg(), pitch, workload.rows, workload.rows);
            let factor = 1.0 / (strips.height * strips.width) as f32;
            let target = AxisOut::scaled(this.gains.arg_out(), strips.height, pitch, factor);
            this.forward[1].run::<Overlapping, AxisOut, _>(gpu, pairs * pitch, source, target)
        })?;
        Ok(this)
    }

    pub fn run(
        &mut self,
        device: &Device,
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let Self { workload, strips, between, .. } = self;
        let pairs = workload.filters.div_ceil(2);
        let pitch = strips.width.next_multiple_of(BLOCK);
        Ok(on_gpu!(device.raw, |gpu| {
            let picture = ContinuedLaunch::new(
                input.arg(),
                self.rows.arg(),
                self.columns.arg(),
                workload.width,
            );
            self.forward[0].run::<Continued, AxisOut, _>(
                gpu,
                self.rows.len(),
                picture,
                AxisOut::of(between.arg_out(), pitch, 1),
            )?;
            let source =
                OverlappingLaunch::new(between.arg(), pitch, strips.advance, strips.height);
            let target = AxisOut::of(self.spectra.arg_out(), strips.height, pitch);
            self.forward[1].run::<Overlapping, AxisOut, _>(
                gpu,
                strips.count * pitch,
                source,
                target,
            )?;

            let walk = || WalkLaunch::new(pairs, strips.count, pitch);
            let products =
                ProductsLaunch::new(self.spectra.arg(), self.gains.arg(), walk(), strips.height);
            let valid = ValidLaunch::new(
                between.arg_out(),
                walk(),
                workload.height,
                workload.rows - 1,
                strips.advance,
            );
            self.inverse[1].run::<Products, Valid, _>(
                gpu,
                pairs * strips.count * pitch,
                products,
                valid,
            )?;
            let responses = ResponsesLaunch::new(
                output.arg_out(),
                workload.filters,
                workload.height,
                workload.width,
                workload.columns - 1,
            );
            self.inverse[0].run::<Axis, Responses, _>(
                gpu,
                pairs * workload.height,
                Axis::of(between.arg(), pitch, 1),
                responses,
            )
        })?)
    }
}
