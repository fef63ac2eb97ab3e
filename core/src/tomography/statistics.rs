//! Estimates that a few outliers do not move.

/// The value that this share of the values are below, or NaN if there are none.
pub fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> f64 {
    let mut sorted = Vec::from_iter(values);
    sorted.sort_by(f64::total_cmp);
    let place = share * (sorted.len() as f64 - 1.0);
    let at = |place: f64| sorted.get(place as usize).copied().unwrap_or(f64::NAN);
    (at(place.floor()) + at(place.ceil())) / 2.0
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// The standard deviation of normal errors about zero, from the median of their sizes.
pub fn deviation(errors: impl IntoIterator<Item = f64>) -> f64 {
    1.4826 * median(errors.into_iter().map(f64::abs))
}

/// Where the parabola through three evenly spaced values has its vertex, in steps from the middle one.
pub fn vertex([before, own, after]: [f64; 3]) -> f64 {
    0.5 * (before - after) / (before - 2.0 * own + after)
}
