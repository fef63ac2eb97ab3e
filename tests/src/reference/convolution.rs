//! Convolution by explicit sums.

use cubelens::Border;
use ndarray::{Array2, ArrayRef2, Axis, aview1};

/// The sample that a position repeats, found by stepping back inside.
pub fn source(mut position: isize, len: usize, border: Border) -> Option<usize> {
    let last = len as isize - 1;
    while !(0..=last).contains(&position) {
        let (edge, inward) = if position < 0 { (0, 1) } else { (last, -1) };
        position = match border {
            Border::Reflect => 2 * edge - position - inward,
            Border::Mirror if last > 0 => 2 * edge - position,
            Border::Wrap => position + inward * (last + 1),
            Border::Constant => return None,
            _ => edge,
        };
    }
    Some(position as usize)
}

/// `scipy.ndimage.convolve`
pub fn convolve(
    picture: &ArrayRef2<impl Copy + Into<f64>>,
    kernel: &ArrayRef2<f64>,
    border: Border,
) -> Array2<f64> {
    let (height, width) = picture.dim();
    let (rows, columns) = kernel.dim();
    Array2::from_shape_fn((height, width), |(y, x)| {
        let term = |((row, column), tap): ((usize, usize), &f64)| {
            let y = source((y + rows / 2) as isize - row as isize, height, border)?;
            let x = source((x + columns / 2) as isize - column as isize, width, border)?;
            Some(tap * picture[(y, x)].into())
        };
        kernel.indexed_iter().filter_map(term).sum()
    })
}

/// One axis after the other.
pub fn separable(
    picture: &ArrayRef2<f32>,
    down: &[f64],
    across: &[f64],
    border: Border,
) -> Array2<f64> {
    let columns = convolve(picture, &aview1(down).insert_axis(Axis(1)), border);
    convolve(&columns, &aview1(across).insert_axis(Axis(0)), border)
}

/// `scipy.ndimage.gaussian_filter`
pub fn gaussian(picture: &ArrayRef2<f32>, sigma: f64, border: Border) -> Array2<f64> {
    let radius = (4.0 * sigma + 0.5).floor() as i32;
    let taps: Vec<f64> = (-radius..=radius)
        .map(|offset| (-f64::from(offset * offset) / (2.0 * sigma * sigma)).exp())
        .collect();
    separable(picture, &taps, &taps, border) / taps.iter().sum::<f64>().powi(2)
}
