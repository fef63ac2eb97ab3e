//! Writes a volume of floats into one file, slice by slice.

use std::path::Path;

use ndarray::ArrayView3;

use super::{VolumeInfo, VolumeWriter};
use crate::error::{At, unsuitable};
use crate::{Result, SliceSink};

/// One file for a whole volume: `.npy`, multi-page `.tif`, `.ome.tif`, `.h5` or `.mrc` of f32, or
/// `.png`, which shows the middle slice scaled for viewing.
pub struct VolumeFile {
    writer: VolumeWriter,
    written: usize,
}

impl VolumeFile {
    /// Begins a volume of `shape`, which is `[slices, height, width]` or, for a lone slice,
    /// `[height, width]`. The file takes its name at [`finish`](SliceSink::finish).
    ///
    /// TIFF keeps `parameters` as its first page's description, and HDF5 as an attribute.
    pub fn create(path: impl AsRef<Path>, shape: &[usize], parameters: &str) -> Result<Self> {
        let path = path.as_ref();
        let whole = match *shape {
            [height, width] => [1, height, width],
            [slices, height, width] => [slices, height, width],
            _ => {
                return Err(unsuitable(format!("a volume cannot have the shape {shape:?}")))
                    .at(path);
            }
        };
        let info = VolumeInfo {
            shape: whole,
            is_lone_slice: shape.len() == 2,
            parameters: parameters.into(),
            ..VolumeInfo::default()
        };
        Ok(Self { writer: VolumeWriter::create(path, info)?, written: 0 })
    }

    /// Writes a whole volume at once.
    pub fn save(
        path: impl AsRef<Path>,
        volume: ArrayView3<'_, f32>,
        parameters: &str,
    ) -> Result<()> {
        let mut file = Self::create(path, volume.shape(), parameters)?;
        file.write(&[], volume)?;
        file.finish()
    }
}

impl std::fmt::Debug for VolumeFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("VolumeFile")
            .field(&self.writer.path())
            .field(&self.writer.info().shape)
            .finish()
    }
}

impl SliceSink for VolumeFile {
    fn write(&mut self, _rows: &[usize], slices: ArrayView3<'_, f32>) -> Result<()> {
        let shape = self.writer.info().shape;
        for slice in slices.outer_iter() {
            if *slice.shape() != shape[1..] || self.written == shape[0] {
                let problem = format!("a slice of {:?} does not fit {shape:?}", slice.shape());
                return Err(unsuitable(problem)).at(self.writer.path());
            }
            let slice = slice.as_standard_layout();
            let values = slice.as_slice().expect("the layout is standard");
            self.writer.put(self.written, 1, bytemuck::cast_slice(values))?;
            self.written += 1;
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        self.writer.finish()
    }
}
