//! The Data Exchange layout: `data`, `data_white`, `data_dark` and `theta` in the group `exchange`.

use std::path::Path;

use ndarray::{Array2, ArrayView2};
use rust_hdf5::{H5Dataset, H5File, VarLenUnicode};

use super::dataset::{Frames, find, numbers, open_file};
use crate::error::{At, Problem};
use crate::output::Pending;
use crate::{Field, Result, Scan, Stack};

pub(crate) fn open_scan(path: &Path) -> Result<Scan> {
    read_scan(path, &open_file(path)?).at(path)
}

fn read_scan(path: &Path, file: &H5File) -> Result<Scan, Problem> {
    let frames = |name| find(file, name)?.map(|it| Frames::new(path, name, it)).transpose();
    let field = |name| -> Result<_, Problem> {
        Ok(frames(name)?.filter(|it| it.shape()[0] > 0).map(|it| Field::Frames(Box::new(it))))
    };
    let projections =
        frames("exchange/data")?.ok_or("it has no /exchange/data, as DXchange files do")?;
    Ok(Scan {
        flat: field("exchange/data_white")?,
        dark: field("exchange/data_dark")?,
        degrees: find(file, "exchange/theta")?.as_ref().map(degrees).transpose()?,
        ..Scan::new(Box::new(projections))
    })
}

/// Angles without a unit are degrees, as DXchange specifies.
fn degrees(angles: &H5Dataset) -> Result<Vec<f64>, Problem> {
    let unit = angles.attr("units").and_then(|it| it.read_string()).unwrap_or_default();
    let values = numbers(angles)?;
    match unit.trim().to_lowercase().as_str() {
        "" | "°" | "deg" | "degree" | "degrees" => Ok(values),
        "rad" | "radian" | "radians" => Ok(values.into_iter().map(f64::to_degrees).collect()),
        _ => Err(format!("the unit of its angles is \"{unit}\", not degrees or radians").into()),
    }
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
        let file = H5File::options().best_effort_locking().create(&pending.temporary)?;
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
        Ok(file.close()?)
    };
    write().at(path)?;
    pending.commit()
}
