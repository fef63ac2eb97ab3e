//! One kernel for every rearrangement.

use cubecl::prelude::*;

use crate::border::OUTSIDE;
use crate::kernel::{ReadOnly, thread_index};

/// The last three axes of an array.
#[derive(CubeType, CubeLaunch)]
pub struct Shape {
    pages: usize,
    rows: usize,
    columns: usize,
}

/// A thread owns an element of `words` words. `sources` holds the input's index for each page of
/// the output, then for each row, then for each column.
#[cube(launch_unchecked)]
pub fn rearrange(
    input: &ReadOnly<u32>,
    sources: &ReadOnly<u32>,
    output: &mut Array<u32>,
    from: &Shape,
    to: &Shape,
    len: usize,
    #[comptime] words: usize,
) {
    let index = thread_index();
    if index < len {
        let line = index / to.columns;
        let page = sources[line / to.rows % to.pages];
        let row = sources[to.pages + line % to.rows];
        let column = sources[to.pages + to.rows + index % to.columns];
        let is_inside = page != OUTSIDE && row != OUTSIDE && column != OUTSIDE;
        let source_line =
            (line / to.rows / to.pages * from.pages + page as usize) * from.rows + row as usize;
        let source = select(is_inside, source_line * from.columns + column as usize, 0);
        #[unroll]
        for word in 0..words {
            output[index * words + word] = select(is_inside, input[source * words + word], 0);
        }
    }
}
