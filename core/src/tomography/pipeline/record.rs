//! What slices and volumes say of how they were made.

use std::hash::Hasher;

use cubelens_io::{Field, SampleType, Scan, VolumeInfo};
use fnv::FnvHasher;
use serde_json::{Map, Value, json};

use super::{Pipeline, PipelineOptions, Tilt};
use crate::Result;
use crate::tomography::Geometry;

/// The options that change no slice's values. Every other one is stored.
const UNSTORED: [&str; 3] = ["rows", "shard", "memory"];

/// What a record means that lacks a key, whatever the defaults are today. Any other key is then null.
#[cfg(not(target_family = "wasm"))]
const ABSENT: &str = r#"{
    "allow_negative": false, "flat_method": "mean", "normalize_dose": false, "remove_zingers": false
}"#;

/// The runs of chosen projections that are listed. The checksum covers all.
const MAX_RUNS: usize = 100;

/// All that decides a slice's values, as a JSON object.
#[derive(Clone)]
pub struct Record(String);

fn stored(options: &PipelineOptions) -> Map<String, Value> {
    let Ok(Value::Object(mut fields)) = serde_json::to_value(options) else {
        unreachable!("options are plain data with named fields");
    };
    fields.retain(|key, _| !UNSTORED.contains(&key.as_str()));
    fields["allow_negative"] = options.plan.allow_negative.unwrap_or(false).into();
    fields
}

/// FNV-1a of the angles, and of the middle row of the flat, the dark and the first and last
/// projections. It tells apart scans of one name and shape, wherever they have been moved.
fn checksum(scan: &Scan, geometry: &Geometry) -> Result<String> {
    let [angles, rows, columns] = scan.projections.shape();
    let middle = rows / 2..rows / 2 + 1;
    let mut values = Vec::from_iter(geometry.radians().iter().map(|&angle| angle as f32));
    for frame in [0, angles - 1] {
        values.extend(scan.projections.samples(frame..frame + 1, middle.clone())?.into_f32());
    }
    for field in scan.flat.iter().chain(&scan.dark) {
        values.extend(field.mean(middle.clone(), columns)?);
    }
    let mut hasher = FnvHasher::default();
    values.iter().for_each(|value| hasher.write(&value.to_le_bytes()));
    Ok(format!("{:016x}", hasher.finish()))
}

/// The rows that [`frames_checksum`] reads. There are several, since a detector may have a gap at one.
#[cfg(not(target_family = "wasm"))]
pub fn checked_rows(height: usize) -> [std::ops::Range<usize>; 3] {
    [1, 2, 3].map(|quarters| quarters * height / 4).map(|row| row..row + 1)
}

/// FNV-1a of a few stored rows of every frame: the projections, the flats and the darks.
#[cfg(not(target_family = "wasm"))]
pub fn frames_checksum(scan: &Scan) -> Result<String> {
    use cubelens_io::keep_rows;
    use rayon::prelude::*;

    let fields = scan.flat.iter().chain(&scan.dark).filter_map(|field| match field {
        Field::Frames(stack) => Some(stack),
        _ => None,
    });
    let mut hasher = FnvHasher::default();
    for stack in [&scan.projections].into_iter().chain(fields) {
        let [count, height, _] = stack.shape();
        let [step, tall] = stack.grain();
        let rows = checked_rows(height);
        // Rows that are compressed together are decoded once.
        let stack = if tall >= height { keep_rows(stack, rows.to_vec()) } else { stack.clone() };
        let of_run = |first: usize| -> Result<Vec<u64>> {
            let frames = first..count.min(first + step);
            let mut hashers = Vec::from_iter(frames.clone().map(|_| FnvHasher::default()));
            for row in rows.clone() {
                let values = stack.samples(frames.clone(), row)?.into_f32();
                for (hasher, line) in hashers.iter_mut().zip(values.outer_iter()) {
                    line.iter().for_each(|value| hasher.write(&value.to_le_bytes()));
                }
            }
            Ok(hashers.iter().map(Hasher::finish).collect())
        };
        let runs: Vec<_> =
            (0..count).into_par_iter().step_by(step).map(of_run).collect::<Result<_>>()?;
        runs.iter().flatten().for_each(|hash| hasher.write(&hash.to_le_bytes()));
    }
    Ok(format!("{:016x}", hasher.finish()))
}

impl Record {
    pub fn new(pipeline: &Pipeline, options: &PipelineOptions) -> Result<Self> {
        let scan = &pipeline.reader.scan;
        let geometry = pipeline.geometry();
        let input = scan.projections.path();
        let input = input.canonicalize().unwrap_or(input.into());
        let degrees =
            |angle: Option<&f64>| angle.map(|radians| (1e6 * radians.to_degrees()).round() / 1e6);
        let field = |field: &Option<Field>| match field {
            Some(Field::Frames(stack)) => json!({ "frames": stack.shape()[0] }),
            Some(Field::Constant(value)) => json!({ "constant": value }),
            _ => Value::Null,
        };
        let of_scan = [
            ("input", json!(input.file_name().unwrap_or_default().to_string_lossy())),
            // tifffile would take a key "shape" for the shape of the file itself.
            ("frames", json!(scan.projections.shape())),
            ("checksum", json!(checksum(scan, geometry)?)),
            ("flats", field(&scan.flat)),
            ("darks", field(&scan.dark)),
            (
                "angles",
                json!([degrees(geometry.radians().first()), degrees(geometry.radians().last())]),
            ),
            ("center", json!(pipeline.center())),
        ];
        let mut fields = stored(&PipelineOptions {
            tilt: pipeline.tilt().map(Tilt::Degrees),
            half_acquisition: pipeline.is_half_acquisition,
            ..options.clone()
        });
        fields.extend(of_scan.map(|(key, value)| (key.into(), value)));
        if scan.is_flipped_up_down {
            fields.insert("upside_down".into(), true.into());
        }
        if let first @ 1.. = scan.first_column() {
            fields.insert("columns".into(), json!([first, first + geometry.columns()]));
        }
        let (numbers, count) = scan.projection_numbers();
        if numbers.len() < count {
            let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[0] + run.len()]);
            fields.insert("projections".into(), json!(Vec::from_iter(runs.take(MAX_RUNS))));
        }
        Ok(Self::of(fields))
    }

    fn of(mut fields: Map<String, Value>) -> Self {
        fields.sort_keys();
        Self(Value::Object(fields).to_string())
    }

    /// All that a file of floats says of the pipeline's volume.
    pub fn describe(&self, pipeline: &Pipeline, options: &PipelineOptions) -> Result<VolumeInfo> {
        let scan = &pipeline.reader.scan;
        let [down, across] = pipeline.reader.workload.bin.map(|factor| factor as f64);
        let voxel_size = options.plan_at_axis()?.micrometres()?.or(scan.pixel_size).map(|width| {
            let aspect =
                scan.pixel_height.zip(scan.pixel_size).map_or(1.0, |(tall, wide)| tall / wide);
            [width * aspect * down, width * across, width * across]
        });
        Ok(VolumeInfo {
            shape: pipeline.volume_shape(),
            is_lone_slice: scan.is_sinogram,
            sample_type: SampleType::F32,
            window: None,
            voxel_size,
            degrees: Vec::new(),
            parameters: self.0.clone(),
        })
    }
}

#[cfg(not(target_family = "wasm"))]
impl Record {
    /// With more keys.
    pub fn with<const N: usize>(self, more: [(&str, Value); N]) -> Self {
        let mut fields: Map<String, Value> = self.0.parse().expect("it was an object");
        fields.extend(more.map(|(key, value)| (key.into(), value)));
        Self::of(fields)
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// The first way in which another record is not this one.
    pub fn difference(&self, other: &str) -> Option<String> {
        if other == self.0 {
            return None;
        }
        // Both are parsed, since parsing may move a number's last bit.
        let [mut ours, mut theirs] = [self.text(), other].map(parse);
        // An older record is held to its own checksum, which is too weak to do without the scan's name.
        let ignored =
            if theirs.contains_key("frames_checksum") { "input" } else { "frames_checksum" };
        ours.remove(ignored);
        theirs.remove(ignored);
        let value =
            |fields: &Map<String, Value>, key: &str| fields.get(key).cloned().unwrap_or_default();
        let differs = |key: &&str| value(&theirs, key) != value(&ours, key);
        let keys = ours.keys().chain(theirs.keys()).map(String::as_str);
        Some(match ["checksum", "frames_checksum"].into_iter().chain(keys).find(differs)? {
            "checksum" | "frames_checksum" => "another scan, flat, dark or list of angles".into(),
            key => format!("{key} {}, not {}", value(&theirs, key), value(&ours, key)),
        })
    }
}

/// The fields of a stored record, with those that its release did not know.
#[cfg(not(target_family = "wasm"))]
pub fn parse(text: &str) -> Map<String, Value> {
    let mut fields: Map<String, Value> = ABSENT.parse().expect("it is an object");
    fields.extend(text.parse::<Map<String, Value>>().unwrap_or_default());
    fields
}
