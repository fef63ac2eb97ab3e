//! The JSON of a store: Zarr 2 with OME-Zarr 0.4, or Zarr 3 with OME-Zarr 0.5.

use std::sync::Arc;

use serde_json::{Value, json};
use zarrs::array::Array;
use zarrs::storage::store::MemoryStore;

use super::pyramid::Level;
use super::{Store, Version};
use crate::SampleType;
use crate::error::Problem;
use crate::volume::SOFTWARE;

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

pub(super) fn of_array(version: Version, level: &Level, kind: SampleType) -> Value {
    let (code, name) = match kind {
        SampleType::U8 => ("|u1", "uint8"),
        SampleType::U16 => ("<u2", "uint16"),
        SampleType::F32 => ("<f4", "float32"),
    };
    match version {
        Version::Two => json!({
            "zarr_format": 2,
            "shape": level.shape,
            "chunks": level.chunk(),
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
            "shape": level.shape,
            "data_type": name,
            "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": level.chunk() } },
            "chunk_key_encoding": { "name": "default", "configuration": { "separator": "/" } },
            "fill_value": 0,
            "codecs": [
                { "name": "bytes", "configuration": { "endian": "little" } },
                { "name": "zstd", "configuration": { "level": LEVEL, "checksum": false } },
            ],
            "dimension_names": ["z", "y", "x"],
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
    let dataset = |(number, level): (usize, &Level)| {
        let scale = [0, 1, 2].map(|axis| size[axis] * level.factors[axis] as f64);
        // A coordinate is that of a voxel's middle.
        let translation = [0, 1, 2].map(|axis| (scale[axis] - size[axis]) / 2.0);
        json!({
            "path": number.to_string(),
            "coordinateTransformations": [
                { "type": "scale", "scale": scale },
                { "type": "translation", "translation": translation },
            ],
        })
    };
    json!({
        "name": store.path.file_stem().unwrap_or_default().to_string_lossy(),
        "axes": axes,
        "datasets": Vec::from_iter(store.levels.iter().enumerate().map(dataset)),
        "type": "mean",
        "metadata": { "method": SOFTWARE },
    })
}

/// Only a whole store says that it is an image.
pub(super) fn of_group(store: &Store, is_whole: bool) -> Value {
    let mut attributes = json!({ "parameters": store.info.parameters });
    if store.version == Version::Three {
        if is_whole {
            attributes["ome"] = json!({ "version": "0.5", "multiscales": [multiscales(store)] });
        }
        return json!({ "zarr_format": 3, "node_type": "group", "attributes": attributes });
    }
    if is_whole {
        attributes["multiscales"] = json!([multiscales(store)]);
        attributes["multiscales"][0]["version"] = json!("0.4");
    }
    attributes
}

/// The parameters in a group's file, if it is ours.
pub(super) fn parameters(group: &Value) -> Option<&str> {
    let text = group.get("attributes").unwrap_or(group).get("parameters")?.as_str()?;
    text.parse::<Value>().ok()?.get("checksum").map(|_| text)
}
