//! Which method is faster. The constants are fitted to `cubelens bench gaussian`, on an H100 and
//! on two cores of an AMD EPYC, and only their ratios matter.

use super::Taps;
use super::direct::MAX_TAPS;

/// In units of one tap's multiplication: a trip of the picture through memory, and a round trip
/// through the FFT of each sample of a padded line.
const GPU: (f64, f64) = (40.0, 150.0);
const CPU: (f64, f64) = (10.0, 180.0);

pub fn prefers_fft(axes: &[Taps; 2], on_cpu: bool) -> bool {
    let (trip, transform) = if on_cpu { CPU } else { GPU };
    let counts = axes.each_ref().map(|taps| taps.weights.len());
    let trips = match counts.map(|count| count.div_ceil(MAX_TAPS)) {
        [down, across] if !on_cpu && down.max(across) > 1 => down + across,
        _ => 1,
    };
    let direct = trip * trips as f64 + (counts[0] + counts[1]) as f64;
    let padding = |taps: &Taps| super::spectral::length(taps) as f64 / taps.len as f64;
    transform * axes.iter().filter(|axis| !axis.is_identity()).map(padding).sum::<f64>().max(1.0)
        < direct
}
