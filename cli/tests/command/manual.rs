//! Holds the manual's list of JSON keys to what the commands print.

use std::collections::BTreeSet;

use cubelens_tests::{environment, noise};
use serde_json::Value;

use crate::Workspace;

/// The keys of these are described elsewhere, or are not fixed.
const CLOSED: [&str; 4] = ["warnings", "corrections", "parameters", "unavailable"];

fn keys(value: &Value) -> BTreeSet<String> {
    let with_inner = |(key, value): (&String, &Value)| {
        let inner = keys(value).into_iter().filter(|_| !CLOSED.contains(&key.as_str()));
        Vec::from_iter(inner.map(|inner| format!("{key}.{inner}")).chain([key.clone()]))
    };
    match value {
        Value::Array(items) => items.iter().flat_map(keys).collect(),
        Value::Object(fields) => fields.iter().flat_map(with_inner).collect(),
        _ => BTreeSet::new(),
    }
}

#[test]
fn the_manual_lists_every_json_key() {
    let folder = Workspace::new();
    std::fs::create_dir(folder.path("photos")).unwrap();
    let rock = noise((40, 32, 32), 1);
    folder.save("a.npy", &rock.slice(ndarray::s![..30, .., ..]));
    folder.save("b.npy", &rock.slice(ndarray::s![10.., .., ..]));
    folder.save("image.npy", &noise((64, 64), 2));
    let mut text = String::from("\n| Command | Other keys |\n|---|---|\n");
    let mut of_recon = BTreeSet::new();
    for (name, line) in [
        ("`devices`", "devices"),
        ("`demo`", "demo"),
        ("`phantom`", "phantom --size 32 --rows 2 -o scan.h5"),
        ("`recon`", "recon scan.h5 -o volume.h5"),
        ("`recon` of a batch", "recon scan.h5 -o {name}.zarr"),
        ("`recon --try`", "recon scan.h5 --try bin=1 -o trials/"),
        ("`stitch`", "stitch a.npy b.npy -o whole.npy"),
        ("`project`", "project a.npy --views 4 -o views.npy"),
        ("`info` of a scan", "info scan.h5"),
        ("`info` of a volume", "info volume.h5"),
        ("`center`", "center scan.h5 --try 15..16 -o centers/"),
        ("`fft`", "fft image.npy -o spectrum.npy"),
        ("`complex`", "complex conj spectrum.npy -o other.npy"),
        ("`spectrum`", "spectrum image.npy -o other.npy"),
        ("`blur`, `edges`", "blur image.npy --sigma 1 -o photos/image.png"),
        ("`blur` and the like, of a batch", "blur image.npy --sigma 2 -o photos/{name}2.png"),
        ("`register`", "register image.npy image.npy -o other.npy"),
        ("`register` of a stack", "register a.npy -o other.npy"),
        ("`kernel`", "kernel gaussian --sigma 1 -o taps.npy"),
        ("`filter`", "filter image.npy --kernel taps.npy -o other.npy"),
        ("`sift`", "sift image.npy -o features.npz"),
        ("`match`", "match image.npy image.npy"),
        ("`colmap`", "colmap photos -o photos.db"),
        ("`bench`", "bench gaussian-2"),
        ("`completions`", "completions bash"),
    ] {
        let mut own = keys(&folder.run(line));
        if name == "`recon`" {
            of_recon.clone_from(&own);
        }
        let list =
            ["scans.", "trials."].into_iter().find(|list| own.contains(&format!("{list}written")));
        own.retain(|key| {
            let is_recons = list
                .and_then(|list| key.strip_prefix(list))
                .is_some_and(|key| of_recon.contains(key));
            !is_recons && !["backend", "device", "warnings"].contains(&key.as_str())
        });
        let shown = Vec::from_iter(own.iter().map(|key| format!("`{key}`"))).join(", ");
        let more = list.map_or("", |_| "; each item also has the keys of `recon`'s report");
        text += &format!("| {name} | {shown}{more} |\n");
    }
    environment::check_generated("docs/json.md", Some("-->\n"), &(text + "| `view` | `url` |\n"));
}
