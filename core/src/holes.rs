//! Keeps a sample that is not finite from spoiling all of a convolution by FFT.
//!
//! The transforms take such a hole as zero, and then all that the kernel reaches from it becomes NaN. On a GPU
//! the host never learns whether there was one: the two launches that do this end at once if there was none.

use std::borrow::Cow;

use cubecl::prelude::*;
use cubelens_backends::{Buffer, launch, on_gpu};
use rayon::prelude::*;

use crate::border::OUTSIDE;
use crate::device::{Scratch, all_finite, signal_not_finite};
use crate::kernel::{ReadOnly, THREADS, is_finite, thread_index};
use crate::{Device, Result};

/// What a transform takes a sample as.
#[cube]
pub fn or_zero(value: f32) -> f32 {
    select(is_finite(value), value, 0.0)
}

/// The same for the CPU. It is a copy only if there is a hole.
fn filled(values: &[f32]) -> Cow<'_, [f32]> {
    let or_zero = |&value: &f32| if value.is_finite() { value } else { 0.0 };
    if all_finite(values) { values.into() } else { values.par_iter().map(or_zero).collect() }
}

/// One axis of a convolution. Result `i` is made from the `taps` samples that `sources` lists from `i` on.
#[derive(CubeType, CubeLaunch)]
struct Footprint {
    sources: ReadOnly<u32>,
    len: usize,
    taps: usize,
}

/// There is a hole if `found` holds the number of this run.
#[derive(CubeType, CubeLaunch)]
struct Signal {
    found: ReadOnly<u32>,
    run: u32,
}

/// A thread owns a column of a page. It writes a bit for each row, which tells whether a hole reaches that.
#[cube(launch_unchecked)]
fn mark_columns(
    input: &ReadOnly<f32>,
    marks: &mut Array<u32>,
    signal: &Signal,
    down: &Footprint,
    width: usize,
    pages: usize,
) {
    let (page, column) = (thread_index() / width, thread_index() % width);
    if page < pages && signal.found[0] == signal.run {
        // The results before this one are reached by a hole so far.
        let mut clear = 0usize;
        let mut word = 0u32;
        for place in 0..down.len + down.taps - 1 {
            let source = down.sources[place];
            let row = select(source == OUTSIDE, 0, source as usize);
            if source != OUTSIDE && !is_finite(input[(page * down.len + row) * width + column]) {
                clear = place + 1;
            }
            if place + 1 >= down.taps {
                let result = place + 1 - down.taps;
                word |= u32::cast_from(result < clear) << (result % 32) as u32;
                if result % 32 == 31 || result + 1 == down.len {
                    marks[(page * down.len.div_ceil(32) + result / 32) * width + column] = word;
                    word = 0u32;
                }
            }
        }
    }
}

/// A thread owns a row of the output, which has `filters` planes for each page.
#[cube(launch_unchecked)]
fn spoil_rows(
    marks: &ReadOnly<u32>,
    output: &mut Array<u32>,
    signal: &Signal,
    across: &Footprint,
    height: usize,
    filters: usize,
    planes: usize,
) {
    let (plane, row) = (thread_index() / height, thread_index() % height);
    if plane < planes && signal.found[0] == signal.run {
        let words = (plane / filters * height.div_ceil(32) + row / 32) * across.len;
        let mut clear = 0usize;
        for place in 0..across.len + across.taps - 1 {
            let source = across.sources[place];
            let word = marks[words + select(source == OUTSIDE, 0, source as usize)];
            if source != OUTSIDE && ((word >> (row % 32) as u32) & 1) == 1 {
                clear = place + 1;
            }
            if place + 1 >= across.taps && place + 1 < clear + across.taps {
                // As bits, since WGSL has no NaN among its constants.
                output[thread_index() * across.len + place + 1 - across.taps] = 0x7fc0_0000u32;
            }
        }
    }
}

/// Tells for each result along a line whether its `taps` sources hold a hole.
fn reached<'a>(
    sources: &'a [u32],
    taps: usize,
    is_hole: impl Fn(usize) -> bool + 'a,
) -> impl Iterator<Item = bool> + 'a {
    let left = sources.iter().scan(0, move |left: &mut usize, &source| {
        let is_new = source != OUTSIDE && is_hole(source as usize);
        *left = if is_new { taps } else { left.saturating_sub(1) };
        Some(*left > 0)
    });
    left.skip(taps - 1)
}

/// Makes NaN of what a convolution reaches from the holes in its input.
pub struct Holes {
    shape: [usize; 2],
    taps: [usize; 2],
    sources: [Buffer<u32>; 2],
    found: Buffer<u32>,
    run: u32,
    marks: Scratch<u32>,
}

impl Holes {
    /// `sources` has the row, and then the column, at each position that a tap reaches.
    pub fn new(device: &Device, shape: [usize; 2], sources: [Vec<u32>; 2]) -> Result<Self> {
        Ok(Self {
            shape,
            taps: [0, 1].map(|axis| sources[axis].len() + 1 - shape[axis]),
            sources: [device.table(&sources[0])?, device.table(&sources[1])?],
            found: Buffer::from_slice(&device.raw, &[0])?,
            run: 0,
            marks: Scratch::default(),
        })
    }

    /// `output` has `filters` planes for each of `pages` in `input`.
    pub fn spoil(
        &mut self,
        device: &Device,
        [pages, filters]: [usize; 2],
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
    ) -> Result<()> {
        let ([height, width], taps, sources) = (self.shape, self.taps, &self.sources);
        if device.is_cpu() {
            let [rows, columns] = sources.each_ref().map(Buffer::host);
            let results = output.host_mut().chunks_mut(filters * height * width);
            for (page, results) in input.host().chunks(height * width).zip(results) {
                let column = |x: usize| {
                    Vec::from_iter(reached(rows, taps[0], |y| !page[y * width + x].is_finite()))
                };
                let marks: Vec<_> = (0..width).into_par_iter().map(column).collect();
                results.par_chunks_mut(width).enumerate().for_each(|(line, values)| {
                    let spoilt = reached(columns, taps[1], |x| marks[x][line % height]);
                    let values = values.iter_mut().zip(spoilt).filter(|(_, is_spoilt)| *is_spoilt);
                    values.for_each(|(value, _)| *value = f32::NAN);
                });
            }
            return Ok(());
        }
        self.run = self.run.wrapping_add(1);
        signal_not_finite(device, input, pages * height * width, &mut self.found, self.run)?;
        let marks = self.marks.reserve(device, pages * height.div_ceil(32) * width)?;
        let (found, run, planes) = (&self.found, self.run, pages * filters);
        Ok(on_gpu!(device.raw, |gpu| {
            let signal = || SignalLaunch::new(found.arg(), run);
            let down = FootprintLaunch::new(sources[0].arg(), height, taps[0]);
            let across = FootprintLaunch::new(sources[1].arg(), width, taps[1]);
            // Bounds: the sources lie in a page, and `marks` has a word for each 32 rows of a column.
            launch!(
                gpu,
                (pages * width).div_ceil(THREADS),
                THREADS,
                mark_columns(input.arg(), marks.arg_out(), signal(), down, width, pages)
            )?;
            // Bounds: likewise, and the output has `planes` planes.
            launch!(
                gpu,
                (planes * height).div_ceil(THREADS),
                THREADS,
                spoil_rows(
                    marks.arg(),
                    output.arg_mut(),
                    signal(),
                    across,
                    height,
                    filters,
                    planes
                )
            )
        })?)
    }

    /// Runs a convolution on the CPU, which is given its input [`filled`].
    pub fn around(
        &mut self,
        device: &Device,
        counts: [usize; 2],
        input: &Buffer<f32>,
        output: &mut Buffer<f32>,
        convolve: impl FnOnce(&[f32], &mut [f32]),
    ) -> Result<()> {
        let values = filled(input.host());
        convolve(&values, output.host_mut());
        match values {
            Cow::Borrowed(_) => Ok(()),
            Cow::Owned(_) => self.spoil(device, counts, input, output),
        }
    }
}
