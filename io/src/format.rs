//! File formats, by extension.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npy,
    Tiff,
    Hdf5,
    Png,
    Jpeg,
    Pnm,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "npy" => Some(Self::Npy),
            "tif" | "tiff" => Some(Self::Tiff),
            "h5" | "hdf5" | "hdf" | "nxs" | "nx" => Some(Self::Hdf5),
            "png" => Some(Self::Png),
            "jpg" | "jpeg" => Some(Self::Jpeg),
            "pnm" | "pbm" | "pgm" | "ppm" => Some(Self::Pnm),
            _ => None,
        }
    }
}
