//! One phase correlation in three dimensions. The device transforms, and the host searches for the peaks.

use std::f64::consts::FRAC_PI_2;

use ndarray::{Array3, Axis, Ix3, Zip, s};

use crate::fft::{self, RealInversePlan, RealPlan, signed};
use crate::register::correlation::{multiply_phases, vertex, weights};
use crate::{Device, DeviceArray, Result};

/// Within so many voxels of a peak, no other one counts.
const PEAK_REACH: usize = 3;

pub struct Peak {
    /// Where it is, and what that is as a shift of the first volume onto the second.
    pub place: [usize; 3],
    pub shift: [f64; 3],
    pub height: f64,
    /// The same in standard deviations of the correlation.
    pub deviations: f64,
}

pub struct Correlation {
    values: Array3<f32>,
    deviation: f64,
}

/// Without the mean of its slices.
pub fn without_columns(values: Array3<f32>) -> Array3<f32> {
    let mean = values.mean_axis(Axis(0)).expect("it has slices");
    values - mean
}

/// Tukey's window, which rises over this share of an axis at either end.
fn window(len: usize, share: f64) -> Vec<f32> {
    let rise = |at: usize| (at.min(len - 1 - at) as f64 + 0.5) / (share * len as f64).max(1.0);
    (0..len).map(|at| (FRAC_PI_2 * rise(at).min(1.0)).sin().powi(2) as f32).collect()
}

impl Correlation {
    /// Both volumes are faded over these shares of their axes, and padded to `shape` with zeros.
    pub fn of(
        device: &Device,
        volumes: [&Array3<f32>; 2],
        shape: [usize; 3],
        fades: [f64; 3],
    ) -> Result<Self> {
        let ([depth, height, width], options) = (shape, fft::Options { dims: Some(3) });
        let mut forward = RealPlan::new(device, &shape, options.clone())?;
        let mut transform = |volume: &Array3<f32>| {
            let [deep, down, across] =
                [0, 1, 2].map(|axis| window(volume.shape()[axis], fades[axis]));
            let scale = volume.fold(f32::MIN_POSITIVE, |most, value| value.abs().max(most)).recip();
            let mut padded = Array3::zeros(shape);
            Zip::indexed(padded.slice_mut(s![..deep.len(), ..down.len(), ..across.len()]))
                .and(volume)
                .for_each(|(z, y, x), to, from| *to = scale * from * deep[z] * down[y] * across[x]);
            forward.run(&device.upload(padded.view())?)
        };
        let product = DeviceArray::unwritten(device, Ix3(depth, height, width / 2 + 1))?;
        let mut spectra = [transform(volumes[0])?, transform(volumes[1])?, product];
        let rows = weights(depth)
            .into_iter()
            .flat_map(|z| weights(height).into_iter().map(move |y| z * y));
        multiply_phases(&mut spectra, &device.table(&Vec::from_iter(rows.chain(weights(width))))?)?;
        let correlation = RealInversePlan::new(device, &shape, options)?.run(&spectra[2])?;
        let deviation = correlation.norm()? / (correlation.len() as f64).sqrt();
        Ok(Self { values: correlation.download()?, deviation })
    }

    /// The highest peak that it has not given yet.
    pub fn next_peak(&mut self) -> Peak {
        let lens: [usize; 3] = self.values.dim().into();
        let all = self.values.as_slice().expect("it is new").iter().enumerate();
        let (index, &top) =
            all.reduce(|best, it| if it.1 > best.1 { it } else { best }).expect("it has voxels");
        let place = [index / lens[2] / lens[1], index / lens[2] % lens[1], index % lens[2]];
        let (mut shift, mut height) = ([0.0; 3], f64::from(top));
        for axis in (0..3).filter(|_| top > 0.0) {
            let (offset, rise) = vertex([lens[axis] - 1, 0, 1].map(|step| {
                let mut near = place;
                near[axis] = (near[axis] + step) % lens[axis];
                self.values[near]
            }));
            (shift[axis], height) =
                (signed(place[axis], lens[axis]) as f64 + offset, height * rise);
        }
        for steps in ndarray::indices([2 * PEAK_REACH + 1; 3]) {
            let steps: [usize; 3] = steps.into();
            let near = |axis: usize| {
                (place[axis] + steps[axis] + PEAK_REACH * (lens[axis] - 1)) % lens[axis]
            };
            self.values[[0, 1, 2].map(near)] = 0.0;
        }
        Peak { place, shift, height, deviations: height / self.deviation.max(1e-30) }
    }
}
