//! The extractor on a GPU: one upload, and no read-back until all stages have run.

mod describe;
mod detect;
mod levels;
mod rank;
mod small;

use std::ops::Range;

use cubecl::prelude::Runtime;
use cubelens_backends::{self as backends, Buffer, Gpu, launch, on_gpu};
use ndarray::Ix2;

use super::buffer::batch_len;
use super::pyramid::{Octave, Pyramid, Source};
use super::{FeatureBuffer, LENGTH, Options, Scale};
use crate::kernel::THREADS;
use crate::separable::Sweep;
use crate::{Device, DeviceArray, Result, Sample};
use levels::LevelsLaunch;

/// The words of a record in a list: those of a [`OctaveKeypoint`](super::OctaveKeypoint), then its layer and its
/// rank. Record 0 holds the count, also past the list's room.
const RECORD: usize = 8;
/// The cubes that share a list, whose length only the device knows.
const CUBES: usize = 8192;

/// What the stages append to.
struct Lists {
    room: usize,
    places: Buffer<[u32; RECORD]>,
    /// Its second word repeats the count of the places.
    keypoints: Buffer<[u32; RECORD]>,
    batch: Buffer<u32>,
}

impl Lists {
    fn new(device: &Device, room: usize) -> Result<Self> {
        let places = device.buffer(room + 1)?;
        let keypoints = device.buffer(room + 1)?;
        Ok(Self { room, places, keypoints, batch: device.buffer(batch_len(room))? })
    }
}

pub struct Extractor {
    pyramid: Pyramid,
    /// In the order of their use: the first level, then the others of each large octave.
    blurs: Vec<Sweep>,
    /// For the small octaves.
    taps: Buffer<f32>,
    samples: Buffer<u8>,
    buffers: [Buffer<f32>; 2],
    rest: Buffer<f32>,
    /// For each octave: its start, height, width, and the tiles up to its end.
    octaves: Buffer<[u32; 4]>,
    lists: Lists,
    buckets: Buffer<u32>,
    /// The keypoints of the last run.
    last_count: usize,
}

impl Extractor {
    pub fn new(device: &Device, pyramid: Pyramid) -> Result<Self> {
        let mut blurs = Vec::new();
        let mut octaves = Vec::new();
        let mut tiles = 0;
        for octave in &pyramid.octaves {
            let levels = if octave.pixels() > small::MAX_PIXELS { pyramid.levels() } else { 1 };
            for level in usize::from(!blurs.is_empty())..levels {
                let [down, across] = pyramid.blur(octave, level)?;
                blurs.push(Sweep::new(device, &down, &across)?);
            }
            tiles += detect::tiles(octave.height, octave.width);
            octaves.push(
                [octave.start, octave.height, octave.width, tiles].map(|number| number as u32),
            );
        }
        let mut taps = Vec::new();
        for level in 1..pyramid.levels() {
            let own = pyramid.taps_from_first(level, small::REACH);
            taps.push((own.len() / 2) as f32);
            taps.extend(own.iter().map(|&tap| tap as f32));
            taps.resize(level * small::PITCH, 0.0);
        }
        let pixels = pyramid.shape.0 * pyramid.shape.1;
        Ok(Self {
            blurs,
            taps: device.table(&taps)?,
            samples: device.buffer(4 * pixels)?,
            buffers: [device.buffer(pyramid.len)?, device.buffer(pyramid.len)?],
            rest: device.buffer(pyramid.rest.map_or(0, |(height, width)| height * width))?,
            octaves: device.table(&octaves)?,
            // Few photos have more; for those the lists grow.
            lists: Lists::new(device, pixels / 48 + 1)?,
            buckets: device.buffer(rank::WORDS)?,
            last_count: 0,
            pyramid,
        })
    }

    /// Takes the next tile from the host.
    pub fn upload<T: Sample>(&mut self, samples: &[T]) -> Result<()> {
        Ok(self.samples.write(bytemuck::cast_slice(samples))?)
    }

    /// Takes the next tile, as floats, from this row and column of a picture on the device.
    pub fn crop<T: Sample>(
        &mut self,
        picture: &DeviceArray<T, Ix2>,
        [top, left]: [usize; 2],
    ) -> Result<()> {
        let (height, width) = self.pyramid.shape;
        let pitch = picture.dim().1;
        // Bounds: the tile lies within the picture, and `samples` holds a float for each of its pixels.
        Ok(on_gpu!(picture.device.raw, |gpu| launch!(
            gpu,
            (height * width).div_ceil(THREADS),
            THREADS,
            levels::crop(
                picture.buffer.arg(),
                self.samples.arg_out(),
                top * pitch + left,
                pitch,
                height,
                width,
                size_of::<T>()
            )
        ))?)
    }

    /// Searches the tile. It writes the next batch of `output`, and fills `rest` if the pyramid has one.
    pub async fn run(
        &mut self,
        device: &Device,
        (sample_bytes, scale): (usize, Scale),
        options: &Options,
        output: &mut FeatureBuffer,
        rest: &mut [f32],
    ) -> Result<()> {
        on_gpu!(device.raw, |gpu| {
            self.begin(gpu, sample_bytes, scale)?;
            self.clear(gpu)?;
            self.search(gpu, options)?;
            self.describe(gpu, options)
        })?;
        // Pictures of a series are alike, so one download mostly brings the count and the batch.
        let mut expected = self.last_count + self.last_count / 8;
        self.last_count = loop {
            let batch = output.next_batch(expected.min(self.lists.room))?;
            self.lists.batch.read(batch).await?;
            let [keypoints, places] = [batch[0], batch[1]].map(|count| count as usize);
            if keypoints.max(places) > self.lists.room {
                self.lists = Lists::new(device, keypoints.max(places) / 2 * 3 + 2)?;
                on_gpu!(device.raw, |gpu| {
                    self.clear(gpu)?;
                    self.detect(gpu, options, 0..self.pyramid.octaves.len())?;
                    self.describe(gpu, options)
                })?;
            } else if keypoints <= expected {
                break keypoints;
            }
            expected = keypoints;
        };
        if !rest.is_empty() {
            self.rest.read(rest).await?;
        }
        Ok(())
    }

    /// Makes the first level of the first octave.
    fn begin<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        sample_bytes: usize,
        Scale { base, gain }: Scale,
    ) -> backends::Result<()> {
        let pyramid = &self.pyramid;
        let [even, odd] = &mut self.buffers;
        let (height, width) = pyramid.shape;
        let picture =
            levels::PictureLaunch::new(self.samples.arg(), height, width, base, gain, sample_bytes);
        // Bounds: the buffer holds the first octave, and neighbours are clamped to the picture.
        launch!(
            gpu,
            (height * width).div_ceil(THREADS),
            THREADS,
            levels::enlarge(picture, odd.arg_out(), pyramid.source == Source::Doubled)
        )?;
        self.blurs[0].launch(gpu, 1, (odd, 0), (even, 0))
    }

    /// Makes all other levels, and lists their extrema. An octave's last two levels are not needed for the
    /// next, so they and its search go into the background if there is one.
    fn search<R: Runtime>(&mut self, gpu: &Gpu<R>, options: &Options) -> backends::Result<()> {
        let layers = self.pyramid.layers;
        let count = self.pyramid.octaves.len();
        let background = gpu.background();
        let mut searched = 0;
        for number in 0..count {
            self.blur(gpu, number, 0..layers)?;
            match background.as_ref().filter(|_| self.blurs_of(number).is_some()) {
                Some(background) => {
                    background.run(|| {
                        self.blur(gpu, number, layers..layers + 2)?;
                        self.detect(gpu, options, number..number + 1)
                    })?;
                    searched = number + 1;
                }
                None => self.blur(gpu, number, layers..layers + 2)?,
            }
            self.end_octave(gpu, number)?;
        }
        self.detect(gpu, options, searched..count)
    }

    /// The blurs of an octave, unless it is a small one.
    fn blurs_of(&self, number: usize) -> Option<Range<usize>> {
        let each = self.pyramid.levels() - 1;
        Some(1 + number * each..1 + (number + 1) * each).filter(|all| all.end <= self.blurs.len())
    }

    /// Makes the level above each of these, if the octave is a large one.
    fn blur<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        number: usize,
        mut levels: Range<usize>,
    ) -> backends::Result<()> {
        let Some(blurs) = self.blurs_of(number) else { return Ok(()) };
        let octave = self.pyramid.octaves[number];
        let [even, odd] = &mut self.buffers;
        levels.try_for_each(|level| {
            let (source, target) =
                if level % 2 == 0 { (&*even, &mut *odd) } else { (&*odd, &mut *even) };
            let (from, to) = (octave.offset(level), octave.offset(level + 1));
            self.blurs[blurs.start + level].launch(gpu, 1, (source, from), (target, to))
        })
    }

    /// Makes all levels of a small octave, and of any the first level of what comes after it.
    fn end_octave<R: Runtime>(&mut self, gpu: &Gpu<R>, number: usize) -> backends::Result<()> {
        let is_small = self.blurs_of(number).is_none();
        let pyramid = &self.pyramid;
        let layers = pyramid.layers;
        let octave = pyramid.octaves[number];
        let next = pyramid.octaves.get(number + 1);
        let [even, odd] = &mut self.buffers;
        if is_small {
            let Octave { start, height, width } = octave;
            let to = next.map_or(0, |octave| octave.start);
            let extent = small::ExtentLaunch::new(start, height, width, layers, to);
            // Bounds: positions are mirrored into the octave, and the next one has its half.
            launch!(
                gpu,
                (layers + 2) * small::tiles(height, width),
                THREADS,
                small::build_octave(even.arg_mut(), odd.arg_mut(), self.taps.arg(), extent)
            )?;
        }
        let is_even = layers.is_multiple_of(2);
        let (source, target, to, (height, width)) = match (next, pyramid.rest) {
            (Some(next), _) if !is_small => {
                (odd.arg(), even.arg_mut(), next.start, (next.height, next.width))
            }
            (None, Some(shape)) => {
                (if is_even { even.arg() } else { odd.arg() }, self.rest.arg_out(), 0, shape)
            }
            _ => return Ok(()),
        };
        let step =
            levels::HalvingLaunch::new(octave.offset(layers), octave.width, to, height, width);
        let in_place = is_even && next.is_some();
        // Bounds: the target is at most half as high and wide as the level.
        launch!(
            gpu,
            (height * width).div_ceil(THREADS),
            THREADS,
            levels::halve(source, target, step, in_place)
        )
    }

    fn clear<R: Runtime>(&mut self, gpu: &Gpu<R>) -> backends::Result<()> {
        let Lists { places, keypoints, .. } = &mut self.lists;
        let buckets = self.buckets.arg_out();
        // Bounds: each list has its record 0, and there are `rank::WORDS` buckets.
        launch!(gpu, 1, THREADS, rank::clear(places.arg_out(), keypoints.arg_out(), buckets))
    }

    fn levels<R: Runtime>(&self) -> LevelsLaunch<R> {
        LevelsLaunch::new(self.buffers[0].arg(), self.buffers[1].arg(), self.octaves.arg())
    }

    /// Appends the extrema of these octaves to the places.
    fn detect<R: Runtime>(
        &mut self,
        gpu: &Gpu<R>,
        options: &Options,
        octaves: Range<usize>,
    ) -> backends::Result<()> {
        if octaves.is_empty() {
            return Ok(());
        }
        let [first, end] = [octaves.start, octaves.end].map(|count| {
            let earlier = self.pyramid.octaves[..count].iter();
            earlier.map(|octave| detect::tiles(octave.height, octave.width)).sum::<usize>()
        });
        let limits = detect::ThresholdsLaunch::new(
            options.least_response(),
            options.edge_limit(),
            options.layers,
        );
        let levels = self.levels();
        let Lists { room, places, .. } = &mut self.lists;
        // Bounds: samples keep a margin from the octave's edges, and `append` tests the room.
        launch!(
            gpu,
            end - first,
            THREADS,
            detect::detect(levels, limits, places.arg_mut(), octaves.end, *room, first)
        )
    }

    /// Makes the batch of the places.
    fn describe<R: Runtime>(&mut self, gpu: &Gpu<R>, options: &Options) -> backends::Result<()> {
        let [to_orient, to_describe] = [self.levels(), self.levels()];
        let Lists { room, places, keypoints, batch } = &mut self.lists;
        let buckets = &mut self.buckets;
        let faintest = options.least_response().to_bits();
        let cubes = CUBES.min(*room);
        // Bounds: a patch is cut to its octave, and `append` tests the room.
        launch!(
            gpu,
            cubes,
            describe::TEAM,
            describe::orient(
                to_orient,
                places.arg(),
                keypoints.arg_mut(),
                buckets.arg_mut(),
                *room,
                faintest,
                options.upright
            )
        )?;
        // Bounds: counts are cut to the room, and buckets to their number.
        launch!(
            gpu,
            rank::cubes(*room),
            THREADS,
            rank::rank(keypoints.arg_mut(), buckets.arg(), *room, faintest)
        )?;
        // Bounds: a patch is cut to its octave, and ranks are below the count, which the batch fits.
        launch!(
            gpu,
            cubes,
            LENGTH,
            describe::describe(
                to_describe,
                keypoints.arg(),
                batch.arg_out(),
                *room,
                options.root_sift
            )
        )
    }
}
