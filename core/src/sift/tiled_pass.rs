//! Runs the extractor over the tiles of one pass.

use ndarray::{Array2, ArrayView2, Ix2, s};

use super::pyramid::Source;
use super::tiling::{Cut, STEP, Tiling};
use super::{FeatureBuffer, Options, Scale, cpu, gpu};
use crate::{Device, DeviceArray, Result, Sample};

/// The CPU's budget is the whole machine, and a larger buffer gains it nothing.
const CPU_BUFFER_BYTES: u64 = 512 << 20;

enum Engine {
    Cpu(Box<cpu::Extractor>),
    Gpu(Box<gpu::Extractor>),
}

/// A picture. Only a GPU takes one from the device.
#[derive(Clone, Copy)]
pub enum Input<'a, T> {
    Host(ArrayView2<'a, T>),
    Device(&'a DeviceArray<T, Ix2>),
}

/// Searches some octaves of a picture, a tile at a time.
pub struct TiledPass {
    engine: Engine,
    zoom: usize,
    tile: (usize, usize),
    cuts: [Vec<Cut>; 2],
    /// What a tile gives of [`rest`](Self::rest).
    piece: Array2<f32>,
    /// The next pass's picture. It is empty in the last.
    pub rest: Array2<f32>,
}

impl TiledPass {
    /// Nothing, if the picture is too small for an octave.
    pub fn new(
        device: &Device,
        shape: (usize, usize),
        source: Source,
        octaves: usize,
        options: &Options,
    ) -> Result<Option<Self>> {
        let largest = if device.is_cpu() { CPU_BUFFER_BYTES } else { device.limits().buffer_bytes };
        // Two buffers take two thirds, which leaves some for the lists and the later passes.
        let room = largest.min(device.raw.free_memory() / 3) / 4;
        let Tiling { pyramid, cuts } = Tiling::new(shape, source, octaves, options, room as usize);
        if pyramid.octaves.is_empty() {
            return Ok(None);
        }
        device.raw.check_room(&[4 * pyramid.len as u64; 2])?;
        let zoom = source.zoom();
        let tile = pyramid.shape;
        let piece = pyramid.rest;
        let rest = piece.map(|_| (shape.0 * zoom / STEP, shape.1 * zoom / STEP));
        let [piece, rest] = [piece, rest].map(|shape| Array2::zeros(shape.unwrap_or_default()));
        let engine = match device.is_cpu() {
            true => Engine::Cpu(cpu::Extractor::new(device, pyramid)?.into()),
            false => Engine::Gpu(gpu::Extractor::new(device, pyramid)?.into()),
        };
        Ok(Some(Self { engine, zoom, tile, cuts, piece, rest }))
    }

    /// Adds the picture's features to `output`, with their octaves counted from `first_octave`.
    pub async fn run<T: Sample>(
        &mut self,
        device: &Device,
        (picture, scale): (Input<'_, T>, Scale),
        first_octave: usize,
        options: &Options,
        output: &mut FeatureBuffer,
    ) -> Result<()> {
        for down in &self.cuts[0] {
            for across in &self.cuts[1] {
                let (top, left) = (down.start / self.zoom, across.start / self.zoom);
                let piece = self.piece.as_slice_mut().expect("the layout is standard");
                match (&mut self.engine, &picture) {
                    (engine, Input::Host(picture)) => {
                        let tile =
                            picture.slice(s![top..top + self.tile.0, left..left + self.tile.1]);
                        let tile = tile.as_standard_layout();
                        let samples = tile.as_slice().expect("the layout is standard");
                        match engine {
                            Engine::Cpu(cpu) => {
                                cpu.run((samples, scale), options, output, piece)?
                            }
                            Engine::Gpu(gpu) => {
                                gpu.upload(samples)?;
                                gpu.run(device, (size_of::<T>(), scale), options, output, piece)
                                    .await?
                            }
                        }
                    }
                    (Engine::Gpu(gpu), Input::Device(picture)) => {
                        gpu.crop(picture, [top, left])?;
                        gpu.run(device, (size_of::<f32>(), scale), options, output, piece).await?
                    }
                    (Engine::Cpu(_), Input::Device(_)) => {
                        unreachable!("the CPU's arrays are on the host")
                    }
                }
                let [(left, columns), (top, rows)] = [across, down]
                    .map(|cut| (cut.start as f32, cut.core.start as f32..cut.core.end as f32));
                output.keep(|mut found| {
                    let scale = (1u32 << found.octave) as f32;
                    found.x += left / scale;
                    found.y += top / scale;
                    found.octave += first_octave as u32;
                    let is_own = columns.contains(&(found.x * scale).max(0.0))
                        && rows.contains(&(found.y * scale).max(0.0));
                    is_own.then(|| found.in_picture(options.double))
                });
                if !self.rest.is_empty() {
                    let part = |cut: &Cut, origin: usize| {
                        (cut.core.start - origin) / STEP..(cut.core.end - origin) / STEP
                    };
                    let piece =
                        self.piece.slice(s![part(down, down.start), part(across, across.start)]);
                    self.rest.slice_mut(s![part(down, 0), part(across, 0)]).assign(&piece);
                }
            }
        }
        Ok(())
    }
}
