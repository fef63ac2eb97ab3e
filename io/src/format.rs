//! File formats, by extension.

use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Npy,
    Tiff,
    Hdf5,
    Fits,
    Mrc,
    Nikon,
    Bruker,
    Phoenix,
    Zeiss,
    Png,
    Jpeg,
    Pnm,
    /// These two are only read.
    Bmp,
    Webp,
}

impl Format {
    pub fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "npy" => Some(Self::Npy),
            "tif" | "tiff" => Some(Self::Tiff),
            "h5" | "hdf5" | "hdf" | "nxs" | "nx" => Some(Self::Hdf5),
            "fits" | "fit" | "fts" => Some(Self::Fits),
            "mrc" | "mrcs" | "st" | "ali" => Some(Self::Mrc),
            "xtekct" | "xtekhelixct" => Some(Self::Nikon),
            "log" => Some(Self::Bruker),
            "pca" => Some(Self::Phoenix),
            "txrm" => Some(Self::Zeiss),
            "png" => Some(Self::Png),
            "jpg" | "jpeg" => Some(Self::Jpeg),
            "pnm" | "pbm" | "pgm" | "ppm" => Some(Self::Pnm),
            "bmp" => Some(Self::Bmp),
            "webp" => Some(Self::Webp),
            _ => None,
        }
    }
}

/// Whether a file of this name holds numbers, and not a picture to look at.
pub fn holds_numbers(path: &Path) -> bool {
    matches!(Format::of(path), Some(Format::Npy | Format::Tiff))
}

/// Whether a file of this name is a picture, and not NumPy's array.
pub fn is_picture(path: &Path) -> bool {
    use Format::{Bmp, Jpeg, Png, Pnm, Tiff, Webp};
    matches!(Format::of(path), Some(Png | Jpeg | Tiff | Pnm | Bmp | Webp))
}

/// Whether a volume of this name shows only its middle slice.
pub fn shows_one_slice(path: &Path) -> bool {
    Format::of(path) == Some(Format::Png)
}

/// Whether a file of this name is HDF5.
pub fn is_hdf5(path: &Path) -> bool {
    Format::of(path) == Some(Format::Hdf5)
}

/// Whether an output is a folder: it ends with a slash, or is one already.
pub fn names_folder(path: &Path) -> bool {
    path.to_string_lossy().ends_with(std::path::is_separator) || path.is_dir()
}

/// Whether an output is a Zarr store. A folder of slices that has such a name stays one.
#[cfg(not(target_family = "wasm"))]
pub fn names_zarr(path: &Path) -> bool {
    let is_slice =
        |entry: std::fs::DirEntry| entry.file_name().to_string_lossy().starts_with("slice_");
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zarr"))
        && !std::fs::read_dir(path).is_ok_and(|entries| entries.flatten().any(is_slice))
}
