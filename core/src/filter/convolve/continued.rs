//! The picture past its edges, as every kernel of a bank reads it.

use cubecl::prelude::*;

use crate::border::OUTSIDE;

/// The sample at a row and a column from the border's tables, or zero if either is [`OUTSIDE`].
#[cube]
pub fn sample(values: &Array<f32>, width: usize, row: u32, column: u32) -> f32 {
    let is_inside = row != OUTSIDE && column != OUTSIDE;
    let value = values[select(is_inside, row as usize * width + column as usize, 0)];
    select(is_inside, value, 0.0)
}
