//! Files of keypoints and descriptors.

use std::path::Path;

use ndarray::ArrayView2;
use ndarray_npy::NpzWriter;

use crate::output::write_whole;
use crate::{Error, Result};

/// Writes a `.npz` of `keypoints`, whose rows are x, y, sigma, angle and response, and of their
/// `descriptors`.
pub fn write_features(
    path: impl AsRef<Path>,
    keypoints: ArrayView2<'_, f32>,
    descriptors: ArrayView2<'_, u8>,
) -> Result<()> {
    let path = path.as_ref();
    if !path.extension().is_some_and(|it| it.eq_ignore_ascii_case("npz")) {
        return Err(Error::new(path, "features are written as .npz"));
    }
    write_whole(path, |file| {
        let mut archive = NpzWriter::new(file);
        archive.add_array("keypoints", &keypoints)?;
        archive.add_array("descriptors", &descriptors)?;
        archive.finish()?;
        Ok(())
    })
}
