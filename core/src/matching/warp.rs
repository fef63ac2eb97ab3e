//! Resamples a picture through a homography.

use cubecl::prelude::*;
use cubelens_backends::{launch, on_gpu};
use ndarray::Ix2;
use rayon::prelude::*;

use crate::kernel::{ReadOnly, THREADS, thread_index};
use crate::{DeviceArray, Error, Result};

/// A thread owns a pixel of the result. `table` is the inverse matrix, and then the filling.
#[cube(launch_unchecked)]
fn sample(
    picture: &ReadOnly<f32>,
    table: &ReadOnly<f32>,
    result: &mut Array<f32>,
    rows: usize,
    columns: usize,
    len: usize,
    width: usize,
) {
    let index = thread_index();
    if index < len {
        let (x, y) = (f32::cast_from(index % width), f32::cast_from(index / width));
        let depth = table[6] * x + table[7] * y + table[8];
        let across = (table[0] * x + table[1] * y + table[2]) / depth;
        let down = (table[3] * x + table[4] * y + table[5]) / depth;
        let last_row = f32::cast_from(rows - 1);
        let last_column = f32::cast_from(columns - 1);
        let mut value = table[9];
        if across >= -0.5 && across <= last_column + 0.5 && down >= -0.5 && down <= last_row + 0.5 {
            let (across, down) = (across.clamp(0.0, last_column), down.clamp(0.0, last_row));
            let left = usize::cast_from(across).min(columns - 1);
            let top = usize::cast_from(down).min(rows - 1);
            let right = (left + 1).min(columns - 1);
            let bottom = (top + 1).min(rows - 1);
            let share = across - f32::cast_from(left);
            let lower = down - f32::cast_from(top);
            let above = (1.0 - share) * picture[top * columns + left]
                + share * picture[top * columns + right];
            let below = (1.0 - share) * picture[bottom * columns + left]
                + share * picture[bottom * columns + right];
            value = (1.0 - lower) * above + lower * below;
        }
        result[index] = value;
    }
}

/// The picture as it looks after `matrix`, which maps its `(x, y, 1)` into a frame of `shape`.
/// Values are interpolated linearly, and pixels that the picture does not reach are `filling`.
///
/// ```
/// let picture = cubelens::Device::best()?.upload(ndarray::arr2(&[[1.0, 2.0, 3.0]]).view())?;
/// let to_the_right = [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
/// let moved = cubelens::matching::warp(&picture, to_the_right, (1, 3), 0.0)?;
/// assert_eq!(moved.download()?, ndarray::arr2(&[[0.0, 1.0, 2.0]]));
/// # Ok::<(), cubelens::Error>(())
/// ```
pub fn warp(
    picture: &DeviceArray<f32, Ix2>,
    matrix: [[f64; 3]; 3],
    shape: (usize, usize),
    filling: f32,
) -> Result<DeviceArray<f32, Ix2>> {
    let cofactor = |row: usize, column: usize| {
        let at = |down: usize, right: usize| matrix[(row + down) % 3][(column + right) % 3];
        at(1, 1) * at(2, 2) - at(1, 2) * at(2, 1)
    };
    let determinant: f64 = (0..3).map(|column| matrix[0][column] * cofactor(0, column)).sum();
    let inverse: [f32; 9] =
        std::array::from_fn(|element| (cofactor(element % 3, element / 3) / determinant) as f32);
    if picture.is_empty() || !inverse.iter().all(|element| element.is_finite()) {
        return Err(Error::Input(
            "a warp needs a picture, and a matrix that has an inverse".into(),
        ));
    }
    let device = picture.device();
    let (rows, columns) = picture.dim();
    let mut result = DeviceArray::unwritten(device, Ix2(shape.0, shape.1))?;
    if device.is_cpu() {
        let source = picture.buffer.host();
        result.buffer.host_mut().par_iter_mut().enumerate().for_each(|(index, value)| {
            let (x, y) = ((index % shape.1) as f32, (index / shape.1) as f32);
            let [across, down, depth] = [0, 3, 6]
                .map(|first| inverse[first] * x + inverse[first + 1] * y + inverse[first + 2]);
            *value = match (neighbours(down / depth, rows), neighbours(across / depth, columns)) {
                (Some(down), Some(across)) => {
                    let line = |row: usize| {
                        across
                            .iter()
                            .map(|(column, share)| share * source[row * columns + column])
                            .sum::<f32>()
                    };
                    down.iter().map(|&(row, share)| share * line(row)).sum()
                }
                _ => filling,
            };
        });
        return Ok(result);
    }
    let table = device.table(&[&inverse[..], &[filling]].concat())?;
    let len = result.len();
    // Bounds: every position is clamped to the picture, which is not empty.
    on_gpu!(device.raw, |gpu| launch!(
        gpu,
        len.div_ceil(THREADS),
        THREADS,
        sample(
            picture.buffer.arg(),
            table.arg(),
            result.buffer.arg_out(),
            rows,
            columns,
            len,
            shape.1
        )
    ))?;
    Ok(result)
}

/// The two pixels around a position with their shares, if it is on the picture.
fn neighbours(position: f32, len: usize) -> Option<[(usize, f32); 2]> {
    let inside = position.clamp(0.0, len as f32 - 1.0);
    let first = (inside as usize).min(len - 1);
    let share = inside.fract();
    ((position - inside).abs() <= 0.5)
        .then_some([(first, 1.0 - share), ((first + 1).min(len - 1), share)])
}
