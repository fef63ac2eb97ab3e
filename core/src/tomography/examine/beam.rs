//! What a sample of the projections tells of the beam and the detector.

use cubelens_io::{Field, SampleType, Scan};
use ndarray::Axis;

use crate::tomography::calibrate::Band;
use crate::tomography::statistics::quantile;

/// A projection is blank with less than this share of the usual transmission.
const BLANK: f64 = 0.05;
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
