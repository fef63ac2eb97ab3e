//! Turns a scan's frames by quarters, for an axis that lies nearer to the rows than to the columns.

use std::sync::Arc;

use super::derived::{mirrored, permuted};
use crate::error::At;
use crate::{Field, Result, Scan, Stack};

fn turned(stack: &Arc<dyn Stack>) -> Result<Arc<dyn Stack>> {
    Ok(mirrored(&permuted(stack.clone(), [0, 2, 1]).at(stack.path())?))
}

impl Scan {
    /// With its frames turned so that the tilt of the axis is less by 90° for each of the `quarters`. One
    /// quarter makes the stored columns the rows, and the last stored row the first column.
    pub fn turned(mut self, quarters: u8) -> Result<Self> {
        for _ in 0..quarters % 4 {
            self.projections = turned(&self.projections)?;
            for field in self.flat.iter_mut().chain(&mut self.dark) {
                if let Field::Frames(stack) = field {
                    *stack = turned(stack)?;
                }
            }
            self.shifts.iter_mut().flatten().for_each(|shift| *shift = [shift[1], -shift[0]]);
            std::mem::swap(&mut self.is_flipped_up_down, &mut self.is_flipped_left_right);
            if self.pixel_height.is_some() {
                std::mem::swap(&mut self.pixel_size, &mut self.pixel_height);
            }
            (self.center, self.center_row, self.is_sinogram) = (None, None, false);
            self.choice.first_column = 0;
            self.choice.quarter_turns = (self.choice.quarter_turns + 1) % 4;
        }
        Ok(self)
    }

    /// The quarters by which its frames have been [turned](Self::turned).
    pub fn quarter_turns(&self) -> u8 {
        self.choice.quarter_turns
    }
}
