//! The extractor on the CPU.

mod describe;
mod detect;

use cubelens_backends::Buffer;
use rayon::prelude::*;

use super::buffer::{COUNTS, KEYPOINT_WORDS};
use super::pyramid::{Octave, Pyramid, Source};
use super::{BRIGHTEST, FeatureBuffer, MARGIN, OctaveKeypoint, Options, Scale};
use crate::separable::{Taps, convolve_on_cpu};
use crate::{Device, Result, Sample};

/// The levels of one octave.
struct Levels<'a> {
    planes: Vec<&'a [f32]>,
    height: usize,
    width: usize,
}

pub struct Extractor {
    pyramid: Pyramid,
    /// For each octave and level.
    blurs: Vec<Vec<[Taps; 2]>>,
    buffers: [Buffer<f32>; 2],
}

impl Extractor {
    pub fn new(device: &Device, pyramid: Pyramid) -> Result<Self> {
        let blurs =
            |octave| (0..pyramid.levels()).map(|level| pyramid.blur(octave, level)).collect();
        let blurs = pyramid.octaves.iter().map(blurs).collect::<Result<_>>()?;
        Ok(Self {
            blurs,
            buffers: [device.buffer(pyramid.len)?, device.buffer(pyramid.len)?],
            pyramid,
        })
    }

    /// Writes the next batch of `output`, and fills `rest` if the pyramid has one.
    pub fn run<T: Sample>(
        &mut self,
        (samples, scale): (&[T], Scale),
        options: &Options,
        output: &mut FeatureBuffer,
        rest: &mut [f32],
    ) -> Result<()> {
        self.build(samples, scale);
        if let (Some((_, width)), Some(last)) = (self.pyramid.rest, self.pyramid.octaves.last()) {
            let layers = self.pyramid.layers;
            halve(&self.buffers[layers % 2].host()[last.offset(layers)..], last.width, rest, width);
        }
        let mut features: (Vec<_>, Vec<_>) = Default::default();
        for (number, octave @ &Octave { height, width, .. }) in
            self.pyramid.octaves.iter().enumerate()
        {
            let plane = |level: usize| {
                &self.buffers[level % 2].host()[octave.offset(level)..][..octave.pixels()]
            };
            let levels =
                &Levels { planes: (0..self.pyramid.levels()).map(plane).collect(), height, width };
            let places: Vec<_> = (MARGIN..height - MARGIN)
                .into_par_iter()
                .flat_map_iter(|row| detect::in_row(levels, number, row, options))
                .collect();
            features.par_extend(places.into_par_iter().flat_map_iter(|(place, layer)| {
                let turns = if options.upright {
                    vec![0.0]
                } else {
                    describe::directions(levels, layer, &place)
                };
                let turned = turns.into_iter().map(move |turns| OctaveKeypoint { turns, ..place });
                turned.map(move |found| {
                    (found, describe::descriptor(levels, layer, &found, options.root_sift))
                })
            }));
        }
        let (counts, words) = output.next_batch(features.0.len())?.split_at_mut(COUNTS);
        counts.fill(features.0.len() as u32);
        let (keypoints, descriptors) = words.split_at_mut(features.0.len() * KEYPOINT_WORDS);
        bytemuck::cast_slice_mut(keypoints).copy_from_slice(&features.0);
        bytemuck::cast_slice_mut(descriptors).copy_from_slice(features.1.as_flattened());
        Ok(())
    }

    fn build<T: Sample>(&mut self, samples: &[T], Scale { base, gain }: Scale) {
        let pyramid = &self.pyramid;
        let [even, odd] = self.buffers.each_mut().map(Buffer::host_mut);
        let first = pyramid.octaves[0];
        let (height, width) = pyramid.shape;
        let line = |row: usize| {
            let value = |&sample: &T| match sample.into() {
                value if value.is_finite() => ((value - base) * gain).clamp(-BRIGHTEST, BRIGHTEST),
                _ => 0.0,
            };
            Vec::from_iter(samples[row * width..][..width].iter().map(value))
        };
        let plane = &mut odd[..first.pixels()];
        if pyramid.source == Source::Doubled {
            plane.par_chunks_mut(2 * first.width).enumerate().for_each(|(row, pair)| {
                let [above, own, below] = [row.saturating_sub(1), row, (row + 1).min(height - 1)]
                    .map(|row| doubled(&line(row)));
                for (result, other) in pair.chunks_mut(first.width).zip([above, below]) {
                    result
                        .iter_mut()
                        .zip(own.iter().zip(other))
                        .for_each(|(to, (&near, far))| *to = mix(near, far));
                }
            });
        } else {
            plane
                .par_chunks_mut(first.width)
                .enumerate()
                .for_each(|(row, result)| result.copy_from_slice(&line(row)[..first.width]));
        }
        convolve_on_cpu(&self.blurs[0][0], &odd[..first.pixels()], &mut even[..first.pixels()]);

        for (number, octave) in pyramid.octaves.iter().enumerate() {
            for level in 1..pyramid.levels() {
                let (from, to) =
                    if level % 2 == 1 { (&*even, &mut *odd) } else { (&*odd, &mut *even) };
                let from = &from[octave.offset(level - 1)..][..octave.pixels()];
                convolve_on_cpu(
                    &self.blurs[number][level],
                    from,
                    &mut to[octave.offset(level)..][..octave.pixels()],
                );
            }
            let Some(next) = pyramid.octaves.get(number + 1) else { break };
            let (earlier, later) = even.split_at_mut(next.start);
            let from = &if pyramid.layers % 2 == 1 { &*odd } else { &*earlier }
                [octave.offset(pyramid.layers)..];
            halve(from, octave.width, &mut later[..next.pixels()], next.width);
        }
    }
}

/// A quarter of the way from one pixel to its neighbour.
fn mix(near: f32, far: f32) -> f32 {
    near + 0.25 * (far - near)
}

fn doubled(line: &[f32]) -> Vec<f32> {
    let between = line.windows(2).flat_map(|pair| [mix(pair[0], pair[1]), mix(pair[1], pair[0])]);
    let mut doubled = vec![line[0]];
    doubled.extend(between);
    doubled.push(line[line.len() - 1]);
    doubled
}

/// Keeps every other pixel of every other row.
fn halve(from: &[f32], from_width: usize, to: &mut [f32], width: usize) {
    for (line, source) in to.chunks_mut(width).zip(from.chunks(2 * from_width)) {
        line.iter_mut().zip(source.iter().step_by(2)).for_each(|(to, from)| *to = *from);
    }
}
