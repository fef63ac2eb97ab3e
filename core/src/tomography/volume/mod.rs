//! The steps from slices to a volume that is smaller to store and easier to look at.
//!
//! The pipeline runs a [`CircleMask`] first, and then a [`Window`]. A [`Rendering`] shows a whole volume.

mod circle;
mod rendering;
mod window;

pub use circle::CircleMask;
pub use rendering::{Compositing, Rendering};
pub use window::Window;
