//! Our own files in the Data Exchange layout, which has its datasets in the group `exchange`.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use rust_hdf5::{FillTime, H5Dataset, H5File, H5Group, H5Type, VarLenUnicode};

use crate::error::{At, Problem};
use crate::input::Input;
use crate::output::Pending;
use crate::{Result, SampleType, Stack, VolumeInfo};

fn create_file(pending: &Pending) -> Result<H5File, Problem> {
    Ok(pending.open_by_path(|hidden| H5File::options().best_effort_locking().create(hidden))?)
}

fn write_axis(group: &H5Group, name: &str, values: &[f64], unit: &str) -> Result<(), Problem> {
    let axis = group.new_dataset::<f64>().shape([values.len() as u64]).create(name)?;
    axis.write_raw(values)?;
    Ok(axis.new_attr::<VarLenUnicode>().shape(()).create("units")?.write_string(unit)?)
}

fn write_parameters(data: &H5Dataset, parameters: &str) -> Result<(), Problem> {
    if !parameters.is_empty() {
        data.new_attr::<VarLenUnicode>()
            .shape(())
            .create("parameters")?
            .write_string(parameters)?;
    }
    Ok(())
}

/// Writes all of a volume in `/exchange/data` but its values, and tells where in `file` they go.
pub(crate) fn create_volume(
    pending: &Pending,
    file: &File,
    info: &VolumeInfo,
) -> Result<u64, Problem> {
    fn create<T: H5Type>(group: &H5Group, info: &VolumeInfo) -> rust_hdf5::Result<H5Dataset> {
        let shape = Vec::from_iter(info.axes().into_iter().map(|len| len as u64));
        let dataset = group.new_dataset::<T>().shape(&shape[..]);
        dataset.early_allocation().fill_time(FillTime::Never).create("data")
    }
    let container = create_file(pending)?;
    let group = container.create_group("exchange")?;
    let data = match info.sample_type {
        SampleType::U8 => create::<u8>(&group, info),
        SampleType::U16 => create::<u16>(&group, info),
        SampleType::F32 => create::<f32>(&group, info),
    }?;
    write_parameters(&data, &info.parameters)?;
    if let Some(size) = info.voxel_size {
        data.new_attr::<f64>().shape([3]).create("element_size_um")?.write_array(&size)?;
    }
    if !info.degrees.is_empty() {
        write_axis(&group, "theta", &info.degrees, "degrees")?;
    }
    if !info.times.is_empty() {
        write_axis(&group, "time", &info.times, "s")?;
    }
    container.close_no_sync()?;
    super::address::of_values(file, &["exchange", "data"])
}

/// The slices of such a volume, and what it says of them but for their shape.
pub(crate) fn open_volume(input: &Input) -> Result<(Arc<dyn Stack>, VolumeInfo), Problem> {
    const DATA: &str = "/exchange/data";
    let file = super::Container::open(input)?;
    file.shape(DATA)?.ok_or("it has no volume in /exchange/data")?;
    let size = file.number_attribute(DATA, "element_size_um");
    let info = VolumeInfo {
        parameters: file.text_attribute(DATA, "parameters").unwrap_or_default(),
        voxel_size: size.and_then(|size| size.try_into().ok()),
        times: file.numbers("/exchange/time").unwrap_or_default(),
        ..VolumeInfo::default()
    };
    Ok((file.frames(DATA, false)?, info))
}

/// Writes a raw DXchange scan, asking `projection` for the frame at each of `degrees` in turn.
/// `parameters` say how it was made, and may be empty.
pub fn write_dxchange(
    path: impl AsRef<Path>,
    degrees: &[f64],
    parameters: &str,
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
        write_parameters(&data, parameters)?;
        for index in 0..degrees.len() {
            put(&data, index, projection(index).view())?;
        }
        write_axis(&group, "theta", degrees, "degrees")?;
        Ok(file.close_no_sync()?)
    };
    write().at(path)?;
    pending.commit()
}
