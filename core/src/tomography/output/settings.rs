//! Writes the settings that repeat a plan.

use cubelens_io::Scan;
use serde_json::json;

use crate::options::{as_written, fields_of};
use crate::tomography::plan::ReconPlan;
use crate::{Error, Result};

impl ReconPlan {
    /// A file of settings, in TOML, with all that was found or chosen for this scan.
    pub fn config(&self, scan: &Scan) -> Result<String> {
        let mut options = self.options();
        options.pipeline.shard = None;
        let mut source = scan.opened_with.clone();
        source.extend(self.found_angles.clone().map(|angles| ("angles".into(), angles)));
        source.extend(self.corrections.references.level.map(|level| ("flat".into(), level.into())));
        if self.whole().shifts.is_some() {
            source.remove("no_shifts");
            source.insert("shifts".into(), json!(self.shifts()));
        }
        let mut fields = fields_of(&options)?;
        fields.retain(|key, value| {
            !value.is_null() && !["resume", "dry_run"].contains(&key.as_str())
        });
        let mut text =
            format!("# Written by cubelens {}, for `recon --config`.\n", env!("CARGO_PKG_VERSION"));
        for (key, value) in source.into_iter().chain(fields) {
            let value = toml::Value::try_from(as_written(value))
                .map_err(|error| Error::option("save-config", format!("{key}: {error}")))?;
            text += &format!("{} = {value}\n", key.replace('_', "-"));
        }
        Ok(text)
    }
}
