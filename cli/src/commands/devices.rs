//! `cubelens devices`

use anyhow::Result;
use cubelens::Job;
use cubelens::{Backend, Device, Error};
use indicatif::BinaryBytes;
use serde_json::json;

use crate::report::Report;

pub fn run(job: &Job) -> Result<Report> {
    let mut lines = Vec::new();
    let mut devices = Vec::new();
    let mut unavailable = json!({});
    for &backend in Backend::ALL {
        match Device::list(backend) {
            Ok(found) => {
                for info in found {
                    let imitated = backend != Backend::Cpu && !info.is_hardware_gpu();
                    let memory = info.memory().map(|bytes| format!(", {}", BinaryBytes(bytes)));
                    let index = info.index();
                    let name = info.name();
                    let memory = memory.unwrap_or_default();
                    let remark = if imitated { ", in software" } else { "" };
                    lines.push(format!("{backend:4}  {index}  {name}{memory}{remark}"));
                    devices.push(json!({
                        "backend": backend.to_string(),
                        "index": index,
                        "name": name,
                        "hardware_gpu": info.is_hardware_gpu(),
                        "memory": info.memory(),
                    }));
                }
            }
            Err(error) => {
                let reason = match error {
                    Error::Unavailable { reason, .. } => reason,
                    other => other.to_string(),
                };
                lines.push(format!("{backend:4}  -  unavailable: {reason}"));
                unavailable[backend.to_string()] = json!(reason);
            }
        }
    }
    job.device()?;
    Ok(Report::answer(lines.join("\n"), json!({ "devices": devices, "unavailable": unavailable })))
}
