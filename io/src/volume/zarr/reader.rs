//! Reads the levels of an OME-Zarr image, chunk by chunk.

use std::fs;
use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ndarray::{ArrayView3, ArrayViewMut3, s};
use rayon::prelude::*;
use serde_json::Value;
use zarrs::array::{Array, ArrayToBytesCodecTraits, CodecOptions};
use zarrs::storage::store::MemoryStore;

use super::metadata::{self, TYPES};
use super::{Version, read_json};
use crate::error::{At, Problem, within};
use crate::input::absolute;
use crate::scan::{check_frame, check_read};
use crate::{Result, SampleType, SamplesMut, Stack, VolumeInfo};

const MAX_CHUNK_VOXELS: usize = 1 << 28;

/// The slices of all steps of one level.
struct Level {
    /// The store's, as it was named.
    path: PathBuf,
    /// The array's folder, and the file there that describes it.
    folder: PathBuf,
    description: PathBuf,
    array: Array<MemoryStore>,
    /// Only the first axis before those of space may be longer than 1.
    leading: Vec<usize>,
    shape: [usize; 3],
    chunk: [usize; 3],
    sample_type: SampleType,
    /// A chunk that is not there is lost, since we write even those that hold only zeros.
    is_ours: bool,
}

impl Level {
    fn open(path: &Path, name: &str, version: Version, is_ours: bool) -> Result<Self, Problem> {
        let folder = absolute(path).join(name);
        let description = folder.join(version.array_file());
        let fields: Value = read_json(&description).ok_or("its array is not described")?;
        let named = |(_, code, name): &(_, &str, &str)| {
            fields["dtype"] == *code || fields["data_type"] == *name
        };
        let (sample_type, ..) =
            TYPES.into_iter().find(named).ok_or("only uint8, uint16 and float32 are read")?;
        let array = metadata::encoder(0, fields)?;
        let lens = Vec::from_iter(array.shape().iter().map(|&len| len as usize));
        let chunk = array.chunk_shape(&vec![0; lens.len()])?;
        let chunk = Vec::from_iter(chunk.iter().map(|len| len.get() as usize));
        let ((leading, &shape), (across_time, &chunk)) =
            lens.split_last_chunk().zip(chunk.split_last_chunk()).ok_or("it has no three axes")?;
        if leading.iter().skip(1).chain(across_time).any(|&len| len != 1) {
            return Err("it has several channels, or several times in a chunk".into());
        }
        check_frame(shape[1], shape[2])?;
        if chunk.iter().fold(1usize, |size, &len| size.saturating_mul(len)) > MAX_CHUNK_VOXELS {
            return Err(
                format!("its chunks are past the limit of {MAX_CHUNK_VOXELS} voxels").into()
            );
        }
        let (path, leading) = (path.into(), leading.into());
        Ok(Self { path, folder, description, array, leading, shape, chunk, sample_type, is_ours })
    }

    /// The bytes of a chunk, unless it holds only zeros.
    fn decode(&self, step: usize, place: [usize; 3]) -> Result<Option<Vec<u8>>, Problem> {
        let leading = (0..self.leading.len()).map(|axis| if axis == 0 { step } else { 0 });
        let place = Vec::from_iter(leading.chain(place).map(|index| index as u64));
        let key = self.array.chunk_key(&place);
        let name = key.as_str().strip_prefix("0/").expect("the array has that name");
        let stored = match fs::read(self.folder.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound && !self.is_ours => return Ok(None),
            stored => stored.map_err(|cause| within(format!("its chunk {name}"), cause))?,
        };
        let decoded = self.array.codecs().decode(
            stored.into(),
            &self.array.chunk_shape(&place)?,
            self.array.data_type(),
            self.array.fill_value(),
            &CodecOptions::default(),
        );
        let decoded = decoded.map_err(|cause| within(format!("its chunk {name}"), cause))?;
        Ok(Some(decoded.into_fixed()?.into_owned()))
    }
}

impl Stack for Level {
    fn path(&self) -> &Path {
        &self.path
    }

    fn shape(&self) -> [usize; 3] {
        let [depth, height, width] = self.shape;
        [depth.saturating_mul(self.leading.first().copied().unwrap_or(1)), height, width]
    }

    fn sample_type(&self) -> SampleType {
        self.sample_type
    }

    fn read(&self, frames: Range<usize>, rows: Range<usize>, mut target: SamplesMut) -> Result<()> {
        check_read(self, &frames, &rows, &mut target)?;
        let ([depth, _, width], [deep, down, across]) = (self.shape, self.chunk);
        let size = self.sample_type.bytes();
        let shape = (frames.len(), rows.len(), width * size);
        let mut target = ArrayViewMut3::from_shape(shape, target.bytes()).expect("it is checked");
        let mut first = frames.start;
        while first < frames.end && !rows.is_empty() {
            let (step, z) = (first / depth, first % depth);
            let count = (deep - z % deep).min(depth - z).min(frames.end - first);
            let tops = rows.start / down..rows.end.div_ceil(down);
            let places = Vec::from_iter(
                tops.flat_map(|y| (0..width.div_ceil(across)).map(move |x| [z / deep, y, x])),
            );
            let chunks = places.par_iter().map(|&place| self.decode(step, place).at(&self.path));
            for ([_, y, x], chunk) in places.iter().zip(chunks.collect::<Result<Vec<_>>>()?) {
                let lines = rows.start.max(y * down)..rows.end.min((y + 1) * down);
                let bytes = x * across * size..width.min((x + 1) * across) * size;
                let (done, top) = (first - frames.start, lines.start - rows.start);
                let mut part =
                    target.slice_mut(s![done..done + count, top..top + lines.len(), bytes.clone()]);
                let Some(chunk) = chunk else {
                    part.fill(0);
                    continue;
                };
                let chunk = ArrayView3::from_shape((deep, down, across * size), &chunk);
                let chunk = chunk.map_err(|_| "a chunk has another size").at(&self.path)?;
                let (front, top) = (z % deep, lines.start % down);
                part.assign(&chunk.slice(s![
                    front..front + count,
                    top..top + lines.len(),
                    ..bytes.len()
                ]));
            }
            first += count;
        }
        Ok(())
    }

    fn frames_per_step(&self) -> Option<usize> {
        self.leading.first().filter(|&&steps| steps > 1 || self.is_ours).map(|_| self.shape[0])
    }

    fn grain(&self) -> [usize; 2] {
        [self.chunk[0], self.chunk[1]]
    }

    fn files(&self) -> Vec<PathBuf> {
        vec![self.description.clone()]
    }
}

/// The size of the finest level's voxels, if it is in µm.
fn voxel_size(image: &Value) -> Option<[f64; 3]> {
    let scale = image.pointer("/datasets/0/coordinateTransformations/0/scale")?;
    let scale: Vec<f64> = serde_json::from_value(scale.clone()).ok()?;
    scale.last_chunk().copied().filter(|_| {
        image["axes"]
            .as_array()
            .and_then(|axes| axes.last())
            .is_some_and(|x| x["unit"] == "micrometer")
    })
}

type Levels = Vec<Arc<dyn Stack>>;

/// The levels of the store at `path`, the finest first, and what it says of them. Nothing, if it is no store.
pub(in crate::volume) fn open(path: &Path) -> Result<Option<(Levels, VolumeInfo)>, Problem> {
    let group = |version: Version| Some((version, read_json(&path.join(version.group_file()))?));
    let Some((version, group)) = group(Version::Three).or_else(|| group(Version::Two)) else {
        return Ok(None);
    };
    let attributes = Value::from(metadata::attributes(group));
    let parameters = metadata::parameters(&attributes);
    let image = attributes.get("ome").unwrap_or(&attributes).pointer("/multiscales/0");
    let image =
        image.ok_or("it is no OME-Zarr image, or some of its slices are still to be made")?;
    let level = |dataset: &Value| -> Result<Arc<dyn Stack>, Problem> {
        let is_within = |name: &&str| !name.contains("..") && !name.starts_with('/');
        let name = dataset["path"].as_str().filter(is_within).ok_or("a level has no path in it")?;
        let level = Level::open(path, name, version, parameters.is_some());
        Ok(Arc::new(level.map_err(|cause| within(format!("its level {name}"), cause))?))
    };
    let levels = image["datasets"].as_array().filter(|all| !all.is_empty());
    let levels = levels.ok_or("it has no level")?.iter().map(level).collect::<Result<_, _>>()?;
    let info = VolumeInfo {
        parameters: parameters.unwrap_or_default().into(),
        voxel_size: voxel_size(image),
        times: serde_json::from_value(attributes["times"].clone()).unwrap_or_default(),
        ..VolumeInfo::default()
    };
    Ok(Some((levels, info)))
}
