//! Files of keypoints and descriptors.

use std::f32::consts::{PI, TAU};
use std::io::{Cursor, ErrorKind, Write};
use std::path::Path;

use ndarray::{ArrayView1, ArrayView2};
use ndarray_npy::NpzWriter;

use crate::error::{At, Problem, unsuitable};
use crate::{Error, Result};

/// The bytes of a descriptor.
const LENGTH: usize = 128;
/// Some readers of Lowe's format count its lines.
const LOWE_LINE: usize = 20;

/// A file of features. Its keypoints come as rows of x, y, sigma, angle and response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[cfg_attr(feature = "clap", derive(clap::ValueEnum))]
#[non_exhaustive]
pub enum FeatureFormat {
    /// NumPy's archive of the arrays `keypoints` and `descriptors`.
    Npz,
    /// The text that COLMAP's `feature_importer` reads.
    Colmap,
    /// Lowe's `.key`, which has the row before the column, and angles toward the top.
    Lowe,
}

impl FeatureFormat {
    /// The format that a path's extension stands for.
    pub fn of(path: impl AsRef<Path>) -> Result<Self> {
        let extension = path.as_ref().extension().unwrap_or_default();
        let mut formats = [Self::Npz, Self::Colmap, Self::Lowe].into_iter();
        formats.find(|format| extension.eq_ignore_ascii_case(format.extension())).ok_or_else(|| {
            Error::of_kind(
                ErrorKind::InvalidInput,
                path,
                "features are written as .npz, .txt (COLMAP) or .key (Lowe)",
            )
        })
    }

    /// `npz`, `txt` or `key`.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Npz => "npz",
            Self::Colmap => "txt",
            Self::Lowe => "key",
        }
    }

    /// The file's bytes, for keypoints `(n, 5)` and descriptors `(n, 128)`.
    pub fn encode(
        self,
        keypoints: ArrayView2<'_, f32>,
        descriptors: ArrayView2<'_, u8>,
    ) -> Result<Vec<u8>> {
        self.bytes(keypoints, descriptors).at(Path::new("features"))
    }

    /// Writes the file.
    #[cfg(not(target_family = "wasm"))]
    pub fn save(
        self,
        path: impl AsRef<Path>,
        keypoints: ArrayView2<'_, f32>,
        descriptors: ArrayView2<'_, u8>,
    ) -> Result<()> {
        let fill = |file: &mut std::io::BufWriter<_>| {
            Ok(file.write_all(&self.bytes(keypoints, descriptors)?)?)
        };
        crate::output::Pending::filled(path.as_ref(), fill)?.commit()
    }

    fn bytes(
        self,
        keypoints: ArrayView2<f32>,
        descriptors: ArrayView2<u8>,
    ) -> Result<Vec<u8>, Problem> {
        check_shapes(keypoints, descriptors)?;
        let mut file = Cursor::new(Vec::new());
        if self == Self::Npz {
            let mut archive = NpzWriter::new(&mut file);
            archive.add_array("keypoints", &keypoints)?;
            archive.add_array("descriptors", &descriptors)?;
            archive.finish()?;
            return Ok(file.into_inner());
        }
        write!(file, "{} {LENGTH}", keypoints.nrows())?;
        for (keypoint, descriptor) in keypoints.outer_iter().zip(descriptors.outer_iter()) {
            let [first, second, sigma, angle] = match self {
                Self::Lowe => {
                    [keypoint[1], keypoint[0], keypoint[2], (PI - keypoint[3]).rem_euclid(TAU) - PI]
                }
                _ => for_colmap(keypoint),
            };
            write!(file, "\n{first} {second} {sigma} {angle}")?;
            for (bin, value) in descriptor.iter().enumerate() {
                let gap = if self == Self::Lowe && bin % LOWE_LINE == 0 { "\n " } else { " " };
                write!(file, "{gap}{value}")?;
            }
        }
        writeln!(file)?;
        Ok(file.into_inner())
    }
}

/// COLMAP's origin is the corner of the first pixel.
pub(crate) fn for_colmap(keypoint: ArrayView1<f32>) -> [f32; 4] {
    [keypoint[0] + 0.5, keypoint[1] + 0.5, keypoint[2], keypoint[3]]
}

pub(crate) fn check_shapes(
    keypoints: ArrayView2<f32>,
    descriptors: ArrayView2<u8>,
) -> Result<(), Problem> {
    match (keypoints.dim(), descriptors.dim()) {
        ((count, 5), (rows, LENGTH)) if count == rows => Ok(()),
        shapes => {
            Err(unsuitable(format!("the shapes {shapes:?} are not (n, 5) and (n, {LENGTH})")))
        }
    }
}
