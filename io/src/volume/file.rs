//! Writes a volume into one file, slice by slice.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use ndarray::{ArrayView2, ArrayView3, Axis};
use rust_hdf5::{H5Dataset, H5File};
use tiff::encoder::{TiffEncoder, TiffKindBig};

use super::write_page;
use crate::error::{At, Problem, unsuitable};
use crate::format::Format;
use crate::output::Pending;
use crate::picture::encode::{Encoder, needs_big_tiff};
use crate::{Result, SampleType, SliceSink, hdf5, npy};

enum Writer {
    Npy(File),
    Tiff(TiffEncoder<File>),
    BigTiff(TiffEncoder<File, TiffKindBig>),
    Hdf5(H5File, H5Dataset),
    Png(Encoder<File>),
}

/// One file for a whole volume: `.npy`, multi-page `.tif` or `.h5` of f32, or `.png`, which shows the
/// middle slice scaled for viewing.
pub struct VolumeFile {
    writer: Writer,
    pending: Pending,
    /// Slices, height and width.
    shape: [usize; 3],
    parameters: String,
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
        let bytes = shape.iter().fold(4u64, |bytes, &len| bytes.saturating_mul(len as u64));
        let (pending, mut file) = Pending::create(path)?;
        let begin = || -> Result<_, Problem> {
            Ok(match Format::of(path) {
                Some(Format::Npy) => {
                    file.write_all(&npy::header::<f32>(shape)?)?;
                    Writer::Npy(file)
                }
                Some(Format::Tiff) if needs_big_tiff(bytes, whole[0]) => {
                    Writer::BigTiff(TiffEncoder::new_big(file)?)
                }
                Some(Format::Tiff) => Writer::Tiff(TiffEncoder::new(file)?),
                Some(Format::Hdf5) => {
                    let (file, data) = hdf5::create_volume(&pending, whole, parameters)?;
                    Writer::Hdf5(file, data)
                }
                Some(Format::Png) => Writer::Png(Encoder::new(
                    file,
                    path,
                    [whole[0], whole[1], whole[2], 1],
                    SampleType::F32,
                )?),
                _ => {
                    return Err(unsuitable(
                        "a volume is written as .npy, .tif, .h5 or .png, or to a folder, whose name ends with a slash",
                    ));
                }
            })
        };
        Ok(Self {
            writer: begin().at(path)?,
            pending,
            shape: whole,
            parameters: parameters.into(),
            written: 0,
        })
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

    fn write_slice(&mut self, slice: ArrayView2<f32>) -> Result<(), Problem> {
        let [slices, height, width] = self.shape;
        if slice.dim() != (height, width) || self.written == slices {
            return Err(unsuitable(format!(
                "a slice of {:?} does not fit {:?}",
                slice.shape(),
                self.shape
            )));
        }
        let slice = slice.as_standard_layout();
        let values = slice.as_slice().expect("the layout is standard");
        let parameters = if self.written == 0 { &self.parameters[..] } else { "" };
        match &mut self.writer {
            Writer::Npy(file) => file.write_all(bytemuck::cast_slice(values))?,
            Writer::Tiff(tiff) => write_page(tiff, slice.view(), parameters)?,
            Writer::BigTiff(tiff) => write_page(tiff, slice.view(), parameters)?,
            Writer::Hdf5(_, data) => data.write_slice(
                &[self.written as u64, 0, 0],
                &[1, height as u64, width as u64],
                values,
            )?,
            Writer::Png(encoder) => {
                encoder.write(slice.view().insert_axis(Axis(2)).insert_axis(Axis(0)))?
            }
        }
        self.written += 1;
        Ok(())
    }
}

impl std::fmt::Debug for VolumeFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("VolumeFile").field(&self.pending.destination).field(&self.shape).finish()
    }
}

impl SliceSink for VolumeFile {
    fn write(&mut self, _rows: &[usize], slices: ArrayView3<'_, f32>) -> Result<()> {
        let written = slices.outer_iter().try_for_each(|slice| self.write_slice(slice));
        written.at(&self.pending.destination)
    }

    fn finish(self) -> Result<()> {
        let Self { writer, pending, shape: [slices, ..], written, .. } = self;
        if written < slices {
            let problem = format!("only {written} of its {slices} slices were written");
            return Err(unsuitable(problem)).at(&pending.destination);
        }
        match writer {
            Writer::Hdf5(file, _) => file.close_no_sync().at(&pending.destination)?,
            other => drop(other),
        }
        pending.commit()
    }
}
