//! The parameters that a plan leaves with its slices, in the form that every later release reads.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::{Hardening, PipelineOptions, ReconPlan, StorageOptions, Tilt};
use crate::tomography::examine::Acquisition;

/// The options that change no slice's values, or only through what they find. Every other one is stored.
const UNSTORED: [&str; 4] = ["rows", "shard", "memory", "align"];

/// What a record means that lacks a key, whatever the defaults are today. Any other key is then null.
const ABSENT: &str = r#"{
    "allow_negative": false, "auto": false, "flat_method": "mean", "normalize_dose": false,
    "remove_zingers": false, "reverse": false
}"#;

/// The runs of chosen projections that are listed. The checksum covers all.
const MAX_RUNS: usize = 100;

/// All that decides a slice's values, as a JSON object.
#[derive(Clone, Debug)]
pub struct Stored(Map<String, Value>);

impl Stored {
    /// All that a plan knows. The checksums of its scan are still to be added.
    pub fn of(plan: &ReconPlan) -> Self {
        let (scan, radians) = (plan.whole(), plan.geometry.radians());
        let Value::Object(mut fields) = json!(plan.settings) else {
            unreachable!("options are plain data with named fields");
        };
        fields.retain(|key, _| !UNSTORED.contains(&key.as_str()));
        let degrees =
            |radians: Option<&f64>| radians.map(|it| (1e6 * it.to_degrees()).round() / 1e6);
        let mut stored = Self(fields)
            .with("allow_negative", plan.slices.allow_negative.unwrap_or(false))
            .with("auto", plan.depends_on_auto)
            .with("tilt", plan.settings.tilt.filter(|&tilt| tilt != Tilt::Degrees(0.0)))
            .with("beam_hardening", plan.settings.hardening().filter(|&it| it != 0.0))
            .with("input", &scan.name)
            // tifffile would take a key "shape" for the shape of the file itself.
            .with("frames", scan.shape)
            .with("flats", scan.flat)
            .with("darks", scan.dark)
            .with("angles", [degrees(radians.first()), degrees(radians.last())]);
        let aside = Some(plan.geometry.aside).filter(|&voxels| voxels != 0.0);
        // These tell all steps, which are evenly spaced.
        let steps = scan.steps.first().zip(scan.steps.last()).map(|(first, last)| {
            json!({ "count": scan.steps.len(), "first": [first.start, first.end], "last": [last.start, last.end] })
        });
        for (key, value) in [
            ("shifts", json!(scan.shifts)),
            ("polynomial", json!(scan.polynomial)),
            ("aside", json!(aside)),
            ("steps", json!(steps)),
        ] {
            stored.0.extend((!value.is_null()).then(|| (key.into(), value)));
        }
        if scan.is_flipped_up_down {
            stored = stored.with("upside_down", true);
        }
        if let first @ 1.. = scan.first_column {
            stored = stored.with("columns", [first, first + scan.shape[2]]);
        }
        if scan.numbers.len() < scan.stored_count {
            let runs =
                scan.numbers.chunk_by(|a, b| a + 1 == *b).map(|run| [run[0], run[0] + run.len()]);
            stored = stored.with("projections", Vec::from_iter(runs.take(MAX_RUNS)));
        }
        match plan.storage.window {
            Some(window) => stored.with("dtype", plan.storage.dtype).with("window", window),
            None => stored,
        }
    }

    /// The record of this or an earlier release, with the keys that it did not know.
    #[cfg_attr(target_family = "wasm", expect(dead_code, reason = "a browser resumes nothing"))]
    pub fn parse(text: &str) -> Self {
        let mut fields: Map<String, Value> = ABSENT.parse().expect("it is an object");
        fields.extend(text.parse::<Map<String, Value>>().unwrap_or_default());
        fields.retain(|key, value| key != "tilt" || value.as_f64() != Some(0.0));
        Self(fields)
    }

    /// Whether its slices have corrections that no other option can ask for.
    #[cfg(not(target_family = "wasm"))]
    pub(super) fn is_auto(&self) -> bool {
        self.get("auto") == Some(true)
    }

    /// Gives the options what has to be known before a frame is examined: whether anything is corrected unasked,
    /// and a tilt that turns the frames.
    #[cfg(not(target_family = "wasm"))]
    pub fn orient(&self, options: &mut PipelineOptions) {
        options.auto &= self.is_auto();
        let tilt = self.get::<f64>("tilt").filter(|degrees| degrees.abs() > 45.0);
        if matches!(options.tilt, None | Some(Tilt::Auto)) && tilt.is_some() {
            options.tilt = tilt.map(Tilt::Degrees);
        }
    }

    /// The record of a volume that is no reconstruction.
    #[cfg(not(target_family = "wasm"))]
    pub fn empty() -> Self {
        Self(Map::new())
    }

    pub fn with(mut self, key: &str, value: impl serde::Serialize) -> Self {
        self.0.insert(key.into(), json!(value));
        self
    }

    pub fn text(&self) -> String {
        let mut fields = self.0.clone();
        fields.sort_keys();
        Value::Object(fields).to_string()
    }

    fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        T::deserialize(self.0.get(key)?).ok()
    }

    /// The first way in which another record is not this one.
    #[cfg(not(target_family = "wasm"))]
    pub fn difference(&self, other: &str) -> Option<String> {
        let (theirs, absent) = (Self::parse(other).0, Self::parse("").0);
        // An older record is held to its own checksum, which is too weak to do without the scan's name.
        let ignored =
            if theirs.contains_key("frames_checksum") { "input" } else { "frames_checksum" };
        let values = |key: &str| {
            [&theirs, &self.0]
                .map(|fields| fields.get(key).or(absent.get(key)).unwrap_or(&Value::Null))
        };
        let differs = |key: &&str| *key != ignored && values(key)[0] != values(key)[1];
        let keys = self.0.keys().chain(theirs.keys()).map(String::as_str);
        Some(match ["checksum", "frames_checksum"].into_iter().chain(keys).find(differs)? {
            "checksum" | "frames_checksum" => "another scan, flat, dark or list of angles".into(),
            "shifts" => "other shifts".into(),
            key => format!("{key} {}, not {}", values(key)[0], values(key)[1]),
        })
    }

    /// Gives the options what they leave to the data, as the run that made this record chose it.
    pub(super) fn fill(
        &self,
        options: &mut PipelineOptions,
        storage: &mut StorageOptions,
        scan: &mut Acquisition,
    ) {
        let shifts = self.get::<Vec<[f64; 2]>>("shifts").filter(|all| all.len() == scan.shape[0]);
        if options.align != Some(false) {
            scan.shifts = shifts.or(scan.shifts.take());
        }
        options.beam.center_row = options.beam.center_row.or(self.get("center_row"));
        if options.beam_hardening == Some(Hardening::Auto) {
            options.beam_hardening =
                Some(Hardening::Coefficient(self.get("beam_hardening").unwrap_or(0.0)));
        }
        let center = self.get("center").filter(|&center| scan.check_center(center).is_ok());
        options.center = options.center.or(center);
        if matches!(options.tilt, None | Some(Tilt::Auto)) {
            options.tilt = self.get("tilt").or(Some(Tilt::Degrees(0.0)));
        }
        options.remove_zingers = options.remove_zingers.or(self.get("remove_zingers"));
        options.half_acquisition = options.half_acquisition.or(self.get("half_acquisition"));
        options.reverse = options.reverse.or(self.get("reverse"));
        options.remove_rings = options.remove_rings.or(self.get("remove_rings"));
        if scan.flat.is_some() {
            options.normalize_dose = options.normalize_dose.or(self.get("normalize_dose"));
        }
        let method = &mut options.plan;
        if method.method.is_iterative() && self.get("method") == Some(method.method) {
            method.weight = method.weight.or(self.get("weight"));
            method.extend = method.extend.or(self.get("extend"));
            method.allow_negative = method.allow_negative.or(self.get("allow_negative"));
        }
        if self.get("dtype") == Some(storage.dtype) {
            storage.window = storage.window.or(self.get("window"));
        }
    }
}
