//! The library's messages and options, with the names that JavaScript has for those.

use cubelens::{Device, Error, Warning, spell_options};
use heck::ToLowerCamelCase;
use serde_json::{Map, Value, json};

fn spell(message: &str) -> String {
    let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'-');
    spell_options(message, |name| {
        is_name(name).then(|| format!("`{}`", name.to_lower_camel_case()))
    })
}

pub fn message(error: &Error) -> String {
    match error {
        Error::Option { name, problem, .. } => {
            format!("invalid {}: {}", name.to_lower_camel_case(), spell(problem))
        }
        other => spell(&other.to_string()),
    }
}

pub fn warnings<'a>(all: impl IntoIterator<Item = &'a Warning>) -> Value {
    all.into_iter().map(|it| json!({ "kind": it.kind, "message": spell(&it.message) })).collect()
}

pub fn options<K: AsRef<str>>(named: impl IntoIterator<Item = (K, Value)>) -> Map<String, Value> {
    named.into_iter().map(|(name, value)| (name.as_ref().to_lower_camel_case(), value)).collect()
}

pub fn device(device: &Device) -> Value {
    let info = device.info();
    json!({ "backend": info.backend(), "name": info.name(), "isHardwareGpu": info.is_hardware_gpu() })
}
