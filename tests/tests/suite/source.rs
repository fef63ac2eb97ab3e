//! Rules for the library's own source, which the compiler cannot hold it to.

use std::path::{Path, PathBuf};

/// The modules of `tomography`. Each may import only from those before it.
const LAYERS: [&str; 16] = [
    "statistics",
    "geometry",
    "options",
    "phantom",
    "volume",
    "preprocess",
    "analytic",
    "project",
    "iterative",
    "calibrate",
    "examine",
    "plan",
    "execute",
    "preview",
    "output",
    "jobs",
];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../core/src")
}

/// Each Rust file in a folder, with its text.
fn sources(path: &Path) -> Vec<(PathBuf, String)> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![(path.into(), std::fs::read_to_string(path).unwrap())],
    }
}

/// The first names of the paths that follow `prefix` outside comments, also within braces.
fn names_after(text: &str, prefix: &str) -> Vec<String> {
    let code =
        Vec::from_iter(text.lines().filter(|line| !line.trim_start().starts_with("//"))).join("\n");
    let word = |path: &str| {
        path.trim_start().chars().take_while(|&it| it.is_alphanumeric() || it == '_').collect()
    };
    let names = code.split(prefix).skip(1).flat_map(|rest| match rest.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').map(word).collect(),
        None => vec![word(rest)],
    });
    names.filter(|name: &String| !name.is_empty()).collect()
}

#[test]
fn tomography_imports_in_one_direction_and_nothing_imports_it() {
    let tomography = root().join("tomography");
    let mut faults = Vec::new();
    for (path, text) in sources(&root()) {
        let Ok(inner) = path.strip_prefix(&tomography) else {
            let code = text.split("#[cfg(all(test").next().unwrap();
            let imports = names_after(code, "crate::").contains(&"tomography".into());
            faults.extend(
                (imports && !path.ends_with("debug.rs"))
                    .then(|| format!("{path:?} imports tomography")),
            );
            continue;
        };
        let module = Path::new(inner.iter().next().unwrap()).file_stem().unwrap();
        let Some(rank) = LAYERS.iter().position(|layer| *layer == module) else {
            assert!(module == "mod", "{module:?} has no place among the layers");
            continue;
        };
        // So many steps up lead out of the layer.
        let depth = inner.iter().count() - usize::from(inner.ends_with("mod.rs"));
        // A module within the file counts its steps from itself.
        let code = text.split("mod ").scan(false, |is_inner, part| {
            *is_inner |= part.lines().next().is_some_and(|line| line.ends_with('{'));
            (!*is_inner).then_some(part)
        });
        let code: &str = &code.collect::<String>();
        let names = [
            names_after(&text, "crate::tomography::"),
            names_after(code, &"super::".repeat(depth)),
        ];
        // An item that is imported from the top would hide its layer.
        let wrong =
            names.concat().into_iter().filter(|name| !LAYERS[..=rank].contains(&name.as_str()));
        faults.extend(wrong.map(|name| format!("{inner:?} imports {name}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn each_launch_states_why_it_stays_in_bounds() {
    let mut launches = 0;
    for (path, text) in sources(&root()) {
        let mut is_stated = false;
        for (number, line) in text.lines().map(str::trim_start).enumerate() {
            is_stated &= !line.split(' ').take(3).any(|word| word == "fn");
            is_stated |= line.starts_with("// Bounds: ");
            if line.contains("launch!(") && !line.starts_with("//") {
                assert!(is_stated, "{}:{} has no `Bounds:` before it", path.display(), number + 1);
                launches += 1;
            }
        }
    }
    assert!(launches > 50);
}
