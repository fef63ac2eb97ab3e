//! Scans in HDF5 files.

#[cfg(not(target_family = "wasm"))]
mod address;
#[cfg(target_family = "wasm")]
mod browser;
#[cfg(not(target_family = "wasm"))]
mod dataset;
#[cfg(not(target_family = "wasm"))]
mod deflate;
#[cfg(not(target_family = "wasm"))]
mod dxchange;
#[cfg(target_family = "wasm")]
mod linked;
#[cfg(not(target_family = "wasm"))]
mod links;
mod metadata;
#[cfg(not(target_family = "wasm"))]
mod native;
mod nxtomo;
#[cfg(not(target_family = "wasm"))]
mod ownership;
mod scan;
mod setup;
#[cfg(not(target_family = "wasm"))]
mod storage;
mod survey;

#[cfg(target_family = "wasm")]
use browser::Container;
#[cfg(not(target_family = "wasm"))]
pub use dxchange::write_dxchange;
#[cfg(not(target_family = "wasm"))]
pub(crate) use dxchange::{create_volume, open_volume};
#[cfg(not(target_family = "wasm"))]
use native::Container;
#[cfg(not(target_family = "wasm"))]
pub(crate) use ownership::is_foreign;
#[cfg(not(target_family = "wasm"))]
pub use ownership::{PHANTOM_DARK, PHANTOM_FLAT};
pub(crate) use scan::{open_reference, open_scan};

use crate::error::{Problem, within};
use crate::scan::check_frame;

/// A dataset of two axes is one frame.
fn frames_shape(name: &str, shape: &[usize]) -> Result<[usize; 3], Problem> {
    let shape = match *shape {
        [frames, rows, columns] => [frames, rows, columns],
        [rows, columns] => [1, rows, columns],
        _ => return Err(format!("{name} is {shape:?}, not (frames, rows, columns)").into()),
    };
    check_frame(shape[1], shape[2]).map(|()| shape).map_err(|cause| within(name, cause))
}

/// Where it takes no flat or no dark, APS's tomoscan leaves one frame unwritten.
fn may_be_unwritten(shape: [usize; 3], is_field: bool) -> bool {
    is_field && shape[0] == 1
}

fn unwritten(noun: &str, numbers: &[usize]) -> String {
    format!("it declares but does not hold {}", crate::name_runs(noun, numbers))
}
