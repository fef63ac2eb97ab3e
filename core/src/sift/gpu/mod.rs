//! The extractor on a GPU: one upload, and no read-back until all stages have run.

mod describe;
mod detect;
mod levels;

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, launch, on_gpu};

use super::pyramid::Pyramid;
use super::{Found, LENGTH, Options};
use crate::kernel::THREADS;
use crate::separable::Sweep;
use crate::{Device, Result, Sample};
use levels::LevelsLaunch;

/// The words of an entry in a list: the bits of x, y, sigma, the turns and the response, then the
/// octave and the layer. Entry 0 holds the count, also past the list's room.
const RECORD: usize = 8;
/// The cubes that share a list, whose length only the device knows.
const CUBES: usize = 8192;

/// What the stages append to.
struct Lists {
    room: usize,
    places: Buffer<[u32; RECORD]>,
    /// Its second word repeats the count of the places, to save a download.
    keypoints: Buffer<[u32; RECORD]>,
    descriptors: Buffer<[u8; LENGTH]>,
}

impl Lists {
    fn new(device: &Device, room: usize) -> Result<Self> {
        let (places, keypoints) = (device.buffer(room + 1)?, device.buffer(room + 1)?);
        Ok(Self { room, places, keypoints, descriptors: device.buffer(room)? })
    }
}

pub struct Extractor {
    pyramid: Pyramid,
    /// In the order of their use: the first level, then each octave's others.
    blurs: Vec<Sweep>,
    samples: Buffer<u8>,
    buffers: [Buffer<f32>; 2],
    /// For each octave: its start, height, width, and the tiles up to its end.
    octaves: Buffer<[u32; 4]>,
    tiles: usize,
    lists: Lists,
}

impl Extractor {
    pub fn new(device: &Device, pyramid: Pyramid) -> Result<Self> {
        let (mut blurs, mut octaves, mut tiles) = (Vec::new(), Vec::new(), 0);
        for octave in &pyramid.octaves {
            for level in usize::from(!blurs.is_empty())..pyramid.levels() {
                let [down, across] = pyramid.blur(octave, level)?;
                blurs.push(Sweep::new(device, &down, &across)?);
            }
            tiles += detect::tiles(octave.height, octave.width);
            octaves.push([octave.start, octave.height, octave.width, tiles].map(|it| it as u32));
        }
        let pixels = pyramid.shape.0 * pyramid.shape.1;
        Ok(Self {
            blurs,
            samples: device.buffer(4 * pixels)?,
            buffers: [device.buffer(pyramid.len)?, device.buffer(pyramid.len)?],
            octaves: device.table(&octaves)?,
            tiles,
            // Few photos have more; for those the lists grow.
            lists: Lists::new(device, pixels / 48 + 1)?,
            pyramid,
        })
    }

    pub async fn run<T: Sample>(
        &mut self,
        device: &Device,
        samples: &[T],
        gain: f32,
        options: &Options,
    ) -> Result<(Vec<Found>, Vec<[u8; LENGTH]>)> {
        self.samples.write(bytemuck::cast_slice(samples))?;
        on_gpu!(device.raw, |gpu| self.build(gpu, size_of::<T>(), gain))?;
        let count = loop {
            on_gpu!(device.raw, |gpu| self.extract(gpu, options))?;
            let mut header = [[0; RECORD]];
            self.lists.keypoints.read(&mut header).await?;
            let [keypoints, places] = [header[0][0], header[0][1]].map(|it| it as usize);
            if keypoints.max(places) <= self.lists.room {
                break keypoints;
            }
            self.lists = Lists::new(device, keypoints.max(places) / 2 * 3 + 2)?;
        };
        let (mut records, mut descriptors) =
            (vec![[0; RECORD]; count + 1], vec![[0; LENGTH]; count]);
        self.lists.keypoints.read(&mut records).await?;
        self.lists.descriptors.read(&mut descriptors).await?;
        let found = |record: &[u32; RECORD]| {
            let [x, y, sigma, turns, response, ..] = record.map(f32::from_bits);
            Found { octave: record[5] as usize, x, y, sigma, turns, response }
        };
        Ok((records[1..].iter().map(found).collect(), descriptors))
    }

    fn build<R: Runtime>(
        &self,
        gpu: &Gpu<R>,
        sample_bytes: usize,
        gain: f32,
    ) -> backends::Result<()> {
        let (pyramid, [even, odd]) = (&self.pyramid, &self.buffers);
        let (first, (height, width)) = (pyramid.octaves[0], pyramid.shape);
        let picture =
            levels::PictureLaunch::new(self.samples.arg(), height, width, gain, sample_bytes);
        launch!(
            gpu,
            first.pixels().div_ceil(THREADS),
            THREADS,
            levels::enlarge(picture, odd.arg(), pyramid.doubles)
        )?;
        self.blurs[0].launch(gpu, 1, (odd, 0), (even, 0))?;
        for (number, blurs) in self.blurs[1..].chunks(pyramid.levels() - 1).enumerate() {
            let octave = &pyramid.octaves[number];
            let at = |level: usize| (&self.buffers[level % 2], octave.offset(level));
            for (level, blur) in blurs.iter().enumerate() {
                blur.launch(gpu, 1, at(level), at(level + 1))?;
            }
            if let Some(next) = pyramid.octaves.get(number + 1) {
                let step = levels::HalvingLaunch::new(
                    at(pyramid.layers).1,
                    octave.width,
                    next.start,
                    next.height,
                    next.width,
                );
                let cubes = next.pixels().div_ceil(THREADS);
                launch!(
                    gpu,
                    cubes,
                    THREADS,
                    levels::halve(odd.arg(), even.arg(), step, pyramid.layers % 2 == 1)
                )?;
            }
        }
        Ok(())
    }

    fn extract<R: Runtime>(&self, gpu: &Gpu<R>, options: &Options) -> backends::Result<()> {
        let Lists { room, places, keypoints, descriptors } = &self.lists;
        let levels =
            || LevelsLaunch::new(self.buffers[0].arg(), self.buffers[1].arg(), self.octaves.arg());
        let limits = detect::ThresholdsLaunch::new(
            options.least_response(),
            options.edge_limit(),
            options.layers,
        );
        let (octaves, cubes) = (self.pyramid.octaves.len(), CUBES.min(*room));
        launch!(gpu, 1, 1, levels::clear_counts(places.arg(), keypoints.arg()))?;
        launch!(
            gpu,
            self.tiles,
            THREADS,
            detect::detect(levels(), limits, places.arg(), octaves, *room)
        )?;
        launch!(
            gpu,
            cubes,
            describe::TEAM,
            describe::orient(levels(), places.arg(), keypoints.arg(), *room, options.upright)
        )?;
        launch!(
            gpu,
            cubes,
            LENGTH,
            describe::describe(levels(), keypoints.arg(), descriptors.arg(), *room, options.root)
        )
    }
}
