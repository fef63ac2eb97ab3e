//! The steps from slices to a volume that is smaller to store and easier to look at.
//!
//! The pipeline runs a [`CircleMask`] first, and then a [`Window`].

mod circle;
mod window;

pub use circle::CircleMask;
pub use window::Window;
