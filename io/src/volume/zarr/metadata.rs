//! The JSON of a store: Zarr 2 with OME-Zarr 0.4, or Zarr 3 with OME-Zarr 0.5.

use std::sync::Arc;

use serde_json::{Map, Value, json};
use zarrs::array::Array;
use zarrs::storage::store::MemoryStore;

use super::pyramid::Level;
use super::{Store, Version};
use crate::error::Problem;
use crate::volume::SOFTWARE;
use crate::{SampleType, VolumeInfo};

/// Higher levels of Zstandard gain next to nothing on noise, and take several times as long.
const LEVEL: u8 = 1;

impl Version {
    /// The file with a group's attributes.
    pub(super) fn group_file(self) -> &'static str {
        if self == Self::Two { ".zattrs" } else { "zarr.json" }
    }

    pub(super) fn array_file(self) -> &'static str {
        if self == Self::Two { ".zarray" } else { "zarr.json" }
    }
}

/// Each type, with its names in both versions.
pub(super) const TYPES: [(SampleType, &str, &str); 3] = [
    (SampleType::U8, "|u1", "uint8"),
    (SampleType::U16, "<u2", "uint16"),
    (SampleType::F32, "<f4", "float32"),
];

/// The values of the three axes of space, after that of time if the volume is a series.
fn with_time<T>(info: &VolumeInfo, time: T, space: [T; 3]) -> Vec<T> {
    info.steps.map(|_| time).into_iter().chain(space).collect()
}

pub(super) fn of_array(version: Version, level: &Level, info: &VolumeInfo) -> Value {
    let (_, code, name) =
        TYPES.into_iter().find(|(kind, ..)| *kind == info.sample_type).expect("it has all");
    let shape = with_time(info, info.steps.unwrap_or(1), level.shape);
    let chunk = with_time(info, 1, level.chunk());
    match version {
        Version::Two => json!({
            "zarr_format": 2,
            "shape": shape,
            "chunks": chunk,
            "dtype": code,
            "compressor": { "id": "zstd", "level": LEVEL },
            "fill_value": 0,
            "order": "C",
            "filters": null,
            "dimension_separator": "/",
        }),
        Version::Three => json!({
            "zarr_format": 3,
            "node_type": "array",
            "shape": shape,
            "data_type": name,
            "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": chunk } },
            "chunk_key_encoding": { "name": "default", "configuration": { "separator": "/" } },
            "fill_value": 0,
            "codecs": [
                { "name": "bytes", "configuration": { "endian": "little" } },
                { "name": "zstd", "configuration": { "level": LEVEL, "checksum": false } },
            ],
            "dimension_names": with_time(info, "t", ["z", "y", "x"]),
        }),
    }
}

/// What names and encodes the chunks of such an array. It stores none: the library's own stores
/// neither write a file whole or not at all, nor sync its name.
pub(super) fn encoder(number: usize, metadata: Value) -> Result<Array<MemoryStore>, Problem> {
    Ok(Array::new_with_metadata(
        Arc::new(MemoryStore::new()),
        &format!("/{number}"),
        serde_json::from_value(metadata)?,
    )?)
}

fn multiscales(store: &Store) -> Value {
    let size = store.info.voxel_size.unwrap_or([1.0; 3]);
    let axes = ["z", "y", "x"].map(|name| match store.info.voxel_size {
        Some(_) => json!({ "name": name, "type": "space", "unit": "micrometer" }),
        None => json!({ "name": name, "type": "space" }),
    });
    let info = &store.info;
    let time = match info.interval() {
        Some(_) => json!({ "name": "t", "type": "time", "unit": "second" }),
        None => json!({ "name": "t", "type": "time" }),
    };
    let (interval, start) = info.interval().map_or((1.0, 0.0), |it| (it, info.times[0]));
    let dataset = |(number, level): (usize, &Level)| {
        let scale = [0, 1, 2].map(|axis| size[axis] * level.factors[axis] as f64);
        // A coordinate is that of a voxel's middle.
        let translation = [0, 1, 2].map(|axis| (scale[axis] - size[axis]) / 2.0);
        json!({
            "path": number.to_string(),
            "coordinateTransformations": [
                { "type": "scale", "scale": with_time(info, interval, scale) },
                { "type": "translation", "translation": with_time(info, start, translation) },
            ],
        })
    };
    json!({
        "name": store.path.file_stem().unwrap_or_default().to_string_lossy(),
        "axes": with_time(info, time, axes),
        "datasets": Vec::from_iter(store.levels.iter().enumerate().map(dataset)),
        "type": "mean",
        "metadata": { "method": SOFTWARE },
    })
}

/// The contents of a group's file, with the store's parameters among these attributes.
pub(super) fn of_group(store: &Store, mut attributes: Map<String, Value>) -> Value {
    attributes.insert("parameters".into(), json!(store.info.parameters));
    attributes.remove("times");
    attributes.extend(store.info.times.first().map(|_| ("times".into(), json!(store.info.times))));
    // It is no image yet, and each version has a place of its own for saying so.
    attributes.remove("multiscales");
    if let Some(Value::Object(ome)) = attributes.get_mut("ome") {
        ome.remove("multiscales");
    }
    match store.version {
        Version::Two => attributes.into(),
        Version::Three => {
            json!({ "zarr_format": 3, "node_type": "group", "attributes": attributes })
        }
    }
}

/// The attributes in a group's file, of either version.
pub(super) fn attributes(group: Map<String, Value>) -> Map<String, Value> {
    match group.get("attributes") {
        Some(Value::Object(attributes)) if group.contains_key("node_type") => attributes.clone(),
        _ => group,
    }
}

/// Only the group of a whole store says that it is an image.
pub(super) fn mark(store: &Store, group: &mut Value, is_whole: bool) {
    let (place, version) = match store.version {
        Version::Two => ("", "0.4"),
        Version::Three => ("/attributes/ome", "0.5"),
    };
    if let (true, Version::Three, Some(Value::Object(attributes))) =
        (is_whole, store.version, group.get_mut("attributes"))
    {
        attributes.entry("ome").or_insert(json!({ "version": version }));
    }
    let Some(Value::Object(fields)) = group.pointer_mut(place) else { return };
    if !is_whole {
        fields.remove("multiscales");
        return;
    }
    let mut image = multiscales(store);
    if store.version == Version::Two {
        image["version"] = json!(version);
    }
    fields.entry("multiscales").or_insert(json!([image]));
}

/// The parameters in a group's file, if it is ours.
pub(super) fn parameters(group: &Value) -> Option<&str> {
    let text = group.get("attributes").unwrap_or(group).get("parameters")?.as_str()?;
    text.parse::<Value>().ok()?.get("checksum").map(|_| text)
}
