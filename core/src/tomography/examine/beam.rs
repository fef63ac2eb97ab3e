//! What a sample of the projections tells of the beam and the detector.

use cubelens_io::{Field, SampleType, Scan};
use ndarray::{ArrayView2, Axis};

use crate::tomography::calibrate::Band;
use crate::tomography::preprocess::dose::{air, strips};
use crate::tomography::statistics::{deviation, median, quantile};

/// A projection is blank with less than this share of the usual transmission.
const BLANK: f64 = 0.05;
/// Air is level: across its strip it changes by less than this share of the sample's contrast. The
/// shadow of a sample that is wider than the detector changes by an eighth.
const LEVEL: f64 = 0.04;
/// The full scales of cameras with fewer bits than their files.
const FULL_SCALES: [f32; 8] = [1023.0, 2047.0, 4095.0, 8191.0, 16383.0, 65520.0, 65532.0, 65535.0];
/// Noise leaves fewer samples than this on the very highest count.
const PILE: usize = 8;

/// The projections without beam, rising.
pub fn blank_frames(band: &Band) -> Vec<usize> {
    let transmissions = band.values.map_axis(Axis(1), |profile| {
        profile.iter().filter(|value| value.is_finite()).map(|&value| f64::from(value)).sum::<f64>()
            / profile.len() as f64
    });
    let usual = quantile(transmissions.iter().copied(), 0.9).min(1.0);
    Vec::from_iter(
        (0..transmissions.len())
            .filter(|&frame| usual > 0.0 && transmissions[frame] < BLANK * usual),
    )
}

/// The count at which the detector saturates, or with which it marks a gap.
pub fn saturation(scan: &Scan, band: &Band) -> f32 {
    let (peak, count) = band.peak;
    let saturation = match scan.projections.sample_type() {
        _ if count >= PILE && FULL_SCALES.contains(&peak) => peak,
        SampleType::U8 => u8::MAX.into(),
        SampleType::U16 => u16::MAX.into(),
        _ => i32::MAX as f32,
    };
    // Frames that are scaled to their flat have their air there.
    if matches!(scan.flat, Some(Field::Constant(flat)) if flat >= saturation) {
        f32::MAX
    } else {
        saturation
    }
}

/// The air beside the sample.
#[derive(Clone, Debug, Default)]
pub struct Air {
    /// For each projection, the line integral of the clearer side.
    pub levels: Vec<f32>,
    /// The greatest, the usual and the least transmission, if most projections surely show air.
    pub transmissions: Option<[f64; 3]>,
    /// The deviation of its line integral from one projection to the next.
    pub noise: f64,
}

impl Air {
    /// Measures line integrals `(angles, columns)`.
    pub fn of(sinogram: ArrayView2<f32>) -> Self {
        let all = Vec::from_iter(sinogram.outer_iter().map(strips));
        let levels = all.iter().map(|&sides| air(sides) as f32).collect();
        let Some(clear) = clear_levels(sinogram, &all) else {
            return Self { levels, ..Self::default() };
        };
        let transmissions =
            [0.0, 0.5, 1.0].map(|share| (-quantile(clear.iter().copied(), share)).exp());
        let noise = deviation(clear.windows(2).map(|pair| pair[1] - pair[0]));
        Self { levels, transmissions: Some(transmissions), noise }
    }
}

/// The air's line integral in the projections that surely show air, if most do.
fn clear_levels(sinogram: ArrayView2<f32>, all: &[[[f64; 2]; 2]]) -> Option<Vec<f64>> {
    if sinogram.ncols() < 32 {
        return None;
    }
    let profile = sinogram.mean_axis(Axis(0))?;
    let contrast = quantile(profile.iter().map(|&value| value.into()), 0.95)
        - median(all.iter().map(|&sides| air(sides)));
    let slope = |[outer, inner]: [f64; 2]| inner - outer;
    let is_air = [0, 1]
        .map(|side| median(all.iter().map(|sides| slope(sides[side]))).abs() < LEVEL * contrast);
    // A side that is air may still be covered at some angles.
    let levels = all.iter().filter_map(|sides| {
        let is_clear = |&side: &usize| {
            sides[side].iter().all(|&half| half < 0.0)
                || is_air[side] && slope(sides[side]).abs() < LEVEL * contrast
        };
        (0..2).filter(is_clear).map(|side| sides[side][0].min(sides[side][1])).reduce(f64::min)
    });
    Some(Vec::from_iter(levels)).filter(|levels| 2 * levels.len() > all.len())
}
