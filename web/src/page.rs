//! The page's files, for a native process to hand out. They hold no WebAssembly.

use std::borrow::Cow;

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../page/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "adapter.js",
    "command.js",
    "controls.js",
    "dom.js",
    "dropped.js",
    "form.js",
    "grids.js",
    "icon.svg",
    "index.html",
    "jobs.js",
    "main.js",
    "package/connection.js",
    "package/index.js",
    "package/scan.js",
    "paint.js",
    "remote.js",
    "samples.js",
    "style.css",
    "view.js",
    "viewer.js",
    "views/device.js",
    "views/filters.js",
    "views/fourier.js",
    "views/pictures.js",
    "views/sift.js",
    "views/tomography/cuts.js",
    "views/tomography/index.js",
    "views/tomography/slices.js",
    "views/tomography/source.js",
    "views/tomography/window.js",
];

/// The name and the text of each. The document is marked as one whose calls go to a [`Remote`](crate::Remote).
pub fn files() -> impl Iterator<Item = (&'static str, Cow<'static, str>)> {
    FILES.iter().map(|&(name, text)| match name {
        "index.html" => (name, text.replacen("<html ", "<html data-remote ", 1).into()),
        _ => (name, text.into()),
    })
}
