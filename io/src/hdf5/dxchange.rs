//! Writes the Data Exchange layout, which has its datasets in the group `exchange`.

use std::path::Path;

use ndarray::{Array2, ArrayView2};
use rust_hdf5::{H5Dataset, H5File, VarLenUnicode};

use crate::Result;
use crate::error::{At, Problem};
use crate::output::Pending;

fn create_file(pending: &Pending) -> Result<H5File, Problem> {
    Ok(pending.open_by_path(|hidden| H5File::options().best_effort_locking().create(hidden))?)
}

/// Begins a volume in `/exchange/data`, with the attribute `parameters` unless that is empty.
pub(crate) fn create_volume(
    pending: &Pending,
    shape: [usize; 3],
    parameters: &str,
) -> Result<(H5File, H5Dataset), Problem> {
    let file = create_file(pending)?;
    let data = file
        .create_group("exchange")?
        .new_dataset::<f32>()
        .shape(shape.map(|len| len as u64))
        .create("data")?;
    if !parameters.is_empty() {
        data.new_attr::<VarLenUnicode>()
            .shape(())
            .create("parameters")?
            .write_string(parameters)?;
    }
    Ok((file, data))
}

/// Writes a raw DXchange scan, asking `projection` for the frame at each of `degrees` in turn.
pub fn write_dxchange(
    path: impl AsRef<Path>,
    degrees: &[f64],
    flat: ArrayView2<'_, u16>,
    dark: ArrayView2<'_, u16>,
    mut projection: impl FnMut(usize) -> Array2<u16>,
) -> Result<()> {
    let path = path.as_ref();
    let (pending, _) = Pending::create(path)?;
    let mut write = || -> Result<(), Problem> {
        let file = create_file(&pending)?;
        let group = file.create_group("exchange")?;
        let frame_shape = [1, flat.nrows() as u64, flat.ncols() as u64];
        let create = |name, frames: usize| {
            group
                .new_dataset::<u16>()
                .shape([frames as u64, frame_shape[1], frame_shape[2]])
                .create(name)
        };
        let put = |dataset: &H5Dataset, index: usize, frame: ArrayView2<u16>| {
            let frame = frame.as_standard_layout();
            let values = frame.as_slice().expect("the layout is standard");
            dataset.write_slice(&[index as u64, 0, 0], &frame_shape, values)
        };
        put(&create("data_white", 1)?, 0, flat)?;
        put(&create("data_dark", 1)?, 0, dark)?;
        let data = create("data", degrees.len())?;
        for index in 0..degrees.len() {
            put(&data, index, projection(index).view())?;
        }
        let theta = group.new_dataset::<f64>().shape([degrees.len() as u64]).create("theta")?;
        theta.write_raw(degrees)?;
        theta.new_attr::<VarLenUnicode>().shape(()).create("units")?.write_string("degrees")?;
        Ok(file.close_no_sync()?)
    };
    write().at(path)?;
    pending.commit()
}
